"""Every file and row is checked against the model's codebook."""

import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from cts_core import Model, Study, run
from cts_core.cli import main
from cts_core.models.alignment import align
from cts_core.models.checks import check_file, check_rows
from cts_core.models.intake import new_patients
from cts_core.models.refusal import Misfit, as_option
from tests.cohorts import cohort_of
from tests.messages import refused

pytestmark = pytest.mark.xdist_group("scoring")
ONCE = {"fractions": [1.0], "repeats": 1}


def patients(seed, count=60):
    random = np.random.default_rng(seed)
    stays = pd.DataFrame(
        {
            "id": [f"p{seed}-{row}" for row in range(count)],
            "age": random.integers(25, 90, count).astype(float),
            "smoker": random.choice(["Y", "N"], count),
            "ward": random.choice(["east", "west"], count),
            "shock": random.integers(0, 2, count),
            "creatinine": random.lognormal(0, 0.4, count).round(2),
            "crp": random.lognormal(3.6, 0.8, count).round(1),
            "marker": random.lognormal(5, 0.6, count).round(),
            "weight": random.normal(80, 13, count).round(),
            "noise": random.normal(0, 1, count).round(2),
        }
    )
    logs = np.log(stays[["creatinine", "crp", "marker"]]) @ [2, 0.7, 1]
    risk = expit(logs - 9 + (stays["age"] - 55) / 20 + stays["shock"] + (stays["smoker"] == "Y"))
    stays["crp"] = stays["crp"].mask(random.random(count) < 0.2)
    return stays.assign(died=(random.random(count) < risk).astype(int), vendor=risk.round(3))


def train(folder, stays, events=(), method="linear", source=None, **keys):
    cohort = cohort_of(folder, stays, events, **keys)
    study = Study(methods=[method], cohort=cohort, target={"outcomes": ["died"]}, source=source, protocol=ONCE)
    run(study, folder / "out")
    return Model.load(folder / f"out/models/died/{method}.cts")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train(tmp_path_factory.mktemp("model"), patients(0, 900), ignore=["vendor"])


@pytest.fixture(scope="module")
def predict(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")

    def predict(stays, events=None, by=model, **keys):
        stays.to_csv(folder / "stays.csv", index=False)
        if events is not None:
            events.to_csv(folder / "events.csv", index=False)
        return by.predict(folder / "stays.csv", None if events is None else folder / "events.csv", **keys)

    return predict


def test_similar_patients_with_ordinary_gaps_are_scored(predict):
    stays = patients(1, 3000)
    table = predict(stays)
    assert list(table) == ["id", "prediction", "problem"]
    assert (table["prediction"].isna() == (table["problem"] != "")).all()
    assert table["prediction"].notna().mean() > 0.995
    assert predict(stays.head(1).drop(columns=["crp", "noise"]))["prediction"].notna().all()
    sicker = stays[stays["vendor"] > 0.7]
    assert predict(sicker)["prediction"].notna().mean() > 0.99


@pytest.mark.parametrize(
    ("column", "value", "code"),
    [
        ("creatinine", 97, "range"),
        ("age", 3, "range"),
        ("marker", -9, "range"),
        ("marker", 0.15, "range"),
        ("ward", "north", "category"),
        ("shock", 2, "category"),
        ("creatinine", np.nan, "gap"),
        (["age", "smoker", "shock", "creatinine", "crp", "marker", "weight"], np.nan, "incomplete"),
    ],
)
def test_a_row_that_the_model_cannot_vouch_for_gets_its_reason_and_spoils_no_other(predict, column, value, code):
    stays = patients(2)
    sound = predict(stays)
    stays.loc[3, column] = value
    table = predict(stays)
    assert np.isnan(table.loc[3, "prediction"])
    pd.testing.assert_frame_equal(table.drop(3), sound.drop(3), atol=1e-6)
    with refused(code, *([] if code == "incomplete" else [column]), error=Misfit) as refusal:
        predict(stays.loc[[3]])
    # Among other rows, its first reason is the one for which it is refused alone.
    reason = table.loc[3, "problem"].split("; ")[0]
    assert reason and reason.casefold() in refusal.value.issues[0].cause.casefold()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "factor", "unit"),
    [("age", 12, "months"), ("creatinine", 88.42, "µmol/L"), ("crp", 0.1, "mg/dL"), ("weight", 2.20462, "lb")],
)
def test_another_unit_is_refused_and_the_first_answer_puts_it_right(tmp_path, predict, column, factor, unit):
    units = {"crp": "mg/L", "weight": "kg", "creatinine": "mg/dL"}
    by, stays = train(tmp_path, patients(0, 400), ignore=["vendor"], units=units), patients(3)
    other = stays.assign(**{column: stays[column] * factor})
    with pytest.raises(Misfit) as refusal:
        predict(other, by=by)
    (issue,) = refusal.value.issues
    answers = issue.remedies
    assert issue.code in ("range", "scale") and issue.columns == (column,)
    assert answers[0].keys == {"units": {column: unit}}
    expected = predict(stays, by=by)["prediction"]
    np.testing.assert_allclose(predict(other, by=by, **answers[0].keys)["prediction"], expected, atol=1e-3)
    renamed = predict(other.rename(columns={column: "x"}), by=by, match={"x": column}, units={"x": unit})
    np.testing.assert_allclose(renamed["prediction"], expected, atol=1e-3)


def test_the_command_refuses_a_file_and_takes_the_mapping(model, predict, tmp_path, capsys):
    stays, out = patients(4), tmp_path / "risks.csv"
    other = stays.assign(marker=stays["marker"] / 1000, ward=stays["ward"].str[0], smoker=stays["smoker"] == "Y")
    other.rename(columns={"creatinine": "Lab 7"}).to_csv(tmp_path / "other.csv", index=False)
    model.save(tmp_path / "model.cts")
    command = ["predict", str(tmp_path / "model.cts"), str(tmp_path / "other.csv"), "--out", str(out)]
    assert main(command) == 2 and not out.exists()
    message = capsys.readouterr().err
    assert all(
        text in message for text in ("marker has a median", "The file has e, w", "creatinine is missing", "Lab 7")
    )
    maps = ['marker={to="marker", scale=1000}', 'ward={to="ward", values={e="east", w="west"}}', "Lab 7=creatinine"]
    assert main([*command, *(f"--set=match.{each}" for each in maps)]) == 0
    np.testing.assert_allclose(pd.read_csv(out)["prediction"], predict(stays)["prediction"], atol=1e-5)


def test_a_column_that_the_model_relies_on_must_be_there_unless_waived(predict):
    stays = patients(5).drop(columns="crp")
    with refused("gap", "crp", error=Misfit):
        predict(stays)
    assert predict(stays, trusted=["crp"])["prediction"].notna().all()
    with refused(name="marker", word="high"):
        predict(patients(5).assign(marker="high"))


@settings(max_examples=8)
@given(st.lists(st.tuples(st.sampled_from([0.6, 9, 45, 300]), st.sampled_from([36, 98.6, 0.37])), max_size=3))
def test_a_patients_risk_does_not_depend_on_who_else_is_in_the_file(predict, others):
    built_in = Model.load("icu-mortality")
    rows = [(str(row), 70, 110, 4.5, *values) for row, values in enumerate([(9, 101.3), *others])]
    stays = pd.DataFrame(rows, columns=["id", "age", "heart_rate", "lactate", "creatinine", "temperature"])
    alone, together = predict(stays.head(1), by=built_in), predict(stays, by=built_in)
    assert together.loc[0, "prediction"] == pytest.approx(alone.loc[0, "prediction"], abs=1e-6)


def test_a_built_in_model_refuses_children_and_an_age_alone(predict):
    built_in = Model.load("icu-mortality")
    with refused("range", "age", error=Misfit):
        predict(pd.DataFrame({"id": [1], "age": 2, "heart_rate": 130, "creatinine": 0.4}), by=built_in)
    with refused("incomplete", error=Misfit):
        predict(pd.DataFrame({"id": [1, 2], "age": 70}), by=built_in)


def test_times_in_another_unit_or_after_the_window_are_caught(tmp_path, predict):
    def monitored(seed, count):
        stays, random = patients(seed, count)[["id", "age", "died"]], np.random.default_rng(seed)
        events = stays.merge(pd.DataFrame({"hour": np.arange(0, 40, 3.0)}), how="cross")
        rate = random.normal(80 + 5 * events["died"], 12).round()
        return stays, events[["id", "hour"]].assign(variable="heart_rate", value=rate)

    by, (stays, events) = train(tmp_path, *monitored(0, 300), window_hours=24), monitored(1, 40)
    expected = predict(stays, events, by)
    assert expected["prediction"].notna().all()
    for unit, factor in (("minutes", 60), ("days", 1 / 24)):
        other = events.assign(hour=events["hour"] * factor)
        with refused("time", error=Misfit) as refusal:
            predict(stays, other, by)
        assert {"time_unit": unit} in [remedy.keys for remedy in refusal.value.issues[0].remedies]
        assert f"time_unit={unit}" in str(refusal.value)
        np.testing.assert_allclose(predict(stays, other, by, time_unit=unit)["prediction"], expected["prediction"], 0.2)
    first = events["id"] == stays.loc[0, "id"]
    late = predict(stays, events.assign(hour=events["hour"] + 30 * first), by)
    assert "after hour 24" in late.loc[0, "problem"] and late["prediction"].isna().sum() == 1
    assert "nothing was measured" in predict(stays, events[~first], by).loc[0, "problem"]


def test_a_model_of_a_risk_refuses_percentages_and_blanks(tmp_path, predict):
    columns = ["id", "age", "weight", "vendor", "died"]
    by = train(tmp_path, patients(0, 400)[columns], method="recalibrated", source={"score": "vendor"})
    stays = patients(6)[columns]
    with pytest.raises(Misfit, match="vendor"):
        predict(stays.assign(vendor=100 * stays["vendor"]), by=by)
    stays.loc[:1, "vendor"] = np.nan, 1.2
    table = predict(stays, by=by, trusted=["vendor"])
    assert table["prediction"].isna().tolist()[:3] == [True, True, False]


def test_derived_columns_are_computed_from_checked_ingredients(tmp_path, predict):
    keys = {"derived": {"ratio": "marker / weight"}, "variables": ["ratio", "age"]}
    by, stays = train(tmp_path, patients(0, 400), **keys), patients(7)
    given = stays.assign(ratio=stays["marker"] / stays["weight"])[["id", "age", "ratio"]]
    pd.testing.assert_frame_equal(predict(stays, by=by), predict(given, by=by), atol=1e-6)
    with pytest.raises(Misfit, match="marker"):
        predict(stays.assign(marker=stays["marker"] * 1000), by=by)


def test_the_checks_are_plain_functions(model, tmp_path):
    stays = patients(8)
    stays.assign(crp=stays["crp"] * 6, age=stays["age"].mask(stays.index == 0, 2)).to_csv(
        tmp_path / "a.csv", index=False
    )
    tables = align(model.card, new_patients(model.card, tmp_path / "a.csv", None, {})[0], {}).tables
    assert [(each.code, each.variable) for each in check_file(model.card, tables)] == [("scale", "crp")]
    (age,) = (each for each in check_rows(model.card, tables) if each.variable == "age")
    assert np.flatnonzero(age.rows).tolist() == [0]


def test_a_model_of_a_score_or_an_equation_needs_what_it_reads_and_nothing_else(tmp_path, predict):
    stays = patients(9)
    by = train(tmp_path, patients(0, 400), method="recalibrated", source={"score": "vendor"})
    assert predict(stays[["id", "vendor"]], by=by)["prediction"].notna().all()

    equation = {"link": "logit", "intercept": -5, "terms": {"age": 0.04, "log(crp)": 0.7}}
    (tmp_path / "equation").mkdir()
    complete = patients(0, 400).dropna(subset="crp")
    by = train(tmp_path / "equation", complete, method="as-is", source={"equation": equation})
    table = predict(stays[["id", "age", "crp"]], by=by)
    np.testing.assert_allclose(table["prediction"], expit(-5 + 0.04 * stays["age"] + 0.7 * np.log(stays["crp"])))
    assert table["problem"][stays["crp"].isna()].str.contains("log\\(crp\\) has no value").all()


def by_command(model, folder, stays, remedy):
    """The predictions that the command gives with this answer, typed as it is printed."""
    model.save(folder / "model.cts")
    stays.to_csv(folder / "new.csv", index=False)
    files = [str(folder / "model.cts"), str(folder / "new.csv"), "--out", str(folder / "risks.csv")]
    assert main(["predict", *files, *shlex.split(as_option(remedy))]) == 0
    return pd.read_csv(folder / "risks.csv")["prediction"]


@pytest.mark.parametrize(
    ("column", "codes"), [("shock", {0: 1, 1: 2}), ("shock", {0: "absent", 1: "present"}), ("smoker", {"Y": 1, "N": 2})]
)
def test_a_recoded_flag_gets_no_risk_until_its_codes_are_given(model, predict, tmp_path, column, codes):
    stays = patients(10).assign(
        shock=1 * (np.arange(60) < 2) if model.card.typical["shock"] == 0 else np.arange(60) % 2
    )
    other = stays.assign(**{column: stays[column].map(codes)})
    with refused("category", column, error=Misfit) as refusal:
        predict(other)
    risks = [by_command(model, tmp_path, other, remedy) for remedy in refusal.value.issues[0].remedies]
    np.testing.assert_allclose(risks[0], predict(stays)["prediction"], atol=1e-5)
    assert all(each.notna().mean() > 0.9 for each in risks)


@pytest.mark.parametrize("tick", ["X", 1])
def test_a_box_that_is_ticked_or_blank_is_a_yes_or_no(model, predict, tmp_path, tick):
    stays = patients(10)
    ticked = stays.assign(shock=stays["shock"].map({1: tick}))
    with pytest.raises(Misfit) as refusal:
        predict(ticked)
    risks = by_command(model, tmp_path, ticked, refusal.value.issues[0].remedies[0])
    np.testing.assert_allclose(risks, predict(stays)["prediction"], atol=1e-5)


def test_a_code_for_an_unknown_age_gets_no_risk_as_an_age(model, predict, tmp_path):
    stays = patients(10, 200)
    is_unknown = np.arange(200) % 8 == 0
    coded = stays.assign(age=stays["age"].mask(is_unknown, 99))
    with refused("missing-code", "age", error=Misfit) as refusal:
        predict(coded)
    blank, real = (by_command(model, tmp_path, coded, remedy) for remedy in refusal.value.issues[0].remedies)
    np.testing.assert_allclose(blank, predict(stays.assign(age=stays["age"].mask(is_unknown)))["prediction"], atol=1e-5)
    assert real[is_unknown].notna().any()


def test_sex_in_numbers_is_a_question_and_is_not_dropped(predict):
    built_in = Model.load("icu-mortality")
    stays = pd.DataFrame({"id": [1, 2], "age": 70, "heart_rate": 110, "lactate": 3, "creatinine": 1, "gender": [1, 2]})
    with refused("category", "sex", error=Misfit) as refusal:
        predict(stays, by=built_in)
    male_first, _, without = refusal.value.issues[0].remedies
    in_words = predict(stays.assign(gender=["M", "F"]), by=built_in)
    pd.testing.assert_frame_equal(predict(stays, by=built_in, **male_first.keys), in_words)
    lacking = predict(stays.drop(columns="gender"), by=built_in)
    pd.testing.assert_frame_equal(predict(stays, by=built_in, **without.keys), lacking)


@pytest.mark.parametrize(("column", "factor", "unit"), [("marker", 0.4, "same"), ("creatinine", 5, "mg/dL")])
def test_values_that_have_moved_are_a_question_that_any_answer_settles(model, predict, tmp_path, column, factor, unit):
    stays = patients(11, 200)
    stays[column] *= factor
    with refused("scale", column, error=Misfit) as refusal:
        predict(stays)
    remedies = refusal.value.issues[0].remedies
    (same,) = (each for each in remedies if each.keys == {"units": {column: unit}})
    (beyond,) = (each for each in remedies if "trusted" in each.keys)
    assert by_command(model, tmp_path, stays, same).notna().mean() > 0.5
    assert by_command(model, tmp_path, stays, beyond).notna().mean() > 0.99
