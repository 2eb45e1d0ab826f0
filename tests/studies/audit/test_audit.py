import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from cts_core import Model, run
from cts_core.cli import main
from cts_core.data.simulated import write_cohort
from cts_core.studies.audit import audit
from cts_core.studies.audit.association import auroc_margin
from cts_core.studies.describe import describe
from cts_core.studies.design import design
from cts_core.studies.study import Study
from tests.cohorts import cohort_of
from tests.messages import values_of

N = 800


def patients(seed=0, count=N):
    draw = np.random.default_rng(seed)
    y = (draw.random(count) < 0.2).astype(int)
    columns = {"id": [f"{seed}-{n}" for n in range(count)], "site": np.repeat(["A", "B"], count // 2), "y": y}
    return pd.DataFrame(columns | {"age": draw.normal(60 + 5 * y, 12).round(), "x": draw.normal(size=count)})


def study_of(folder, stays, events=(), source=None, outcome="y", **keys):
    values = {"methods": ["linear"], "cohort": cohort_of(folder, stays, events, **keys)}
    return Study.parse(values | {"target": {"outcomes": [outcome]}} | ({"source": source} if source else {}))


def stopped(study):
    return {finding.variable for finding in audit(design(study)) if finding.stops}


def reported(study, code):
    """The one finding with this code."""
    (finding,) = (finding for finding in audit(design(study)) if finding.code == code)
    return finding


GIVEAWAYS = {
    "copy": lambda y, draw: 1 - y,
    "copy with slips": lambda y, draw: np.where(draw.random(N) < 0.01, 1 - y, y),
    "score": lambda y, draw: draw.normal(5 * y),
    "blank": lambda y, draw: np.where(y, draw.normal(size=N), np.nan),
    "category": lambda y, draw: np.where(y, "expired", draw.choice(["home", "rehab", "ward"], N)),
    "code in the middle": lambda y, draw: np.where(y, 20, draw.choice([1, 6, 30, 62], N)),
    "value and blank": lambda y, draw: np.where(y, draw.uniform(0, 30, N), np.where(draw.random(N) < 0.5, np.nan, 99)),
}


@pytest.mark.parametrize("kind", GIVEAWAYS)
def test_a_giveaway_stops_until_trusted(tmp_path, kind):
    stays = patients()
    stays["z"] = GIVEAWAYS[kind](stays["y"].to_numpy(), np.random.default_rng(1))
    assert stopped(study_of(tmp_path, stays)) == {"z"}
    trusting = study_of(tmp_path, stays, trusted=["Z"])
    assert not stopped(trusting)
    giveaway = reported(trusting, "giveaway")
    assert giveaway.trusted and giveaway.columns == ("z",)


def test_giveaways_among_measurements_count_only_within_the_window(tmp_path):
    stays = patients()
    events = [(each, 1, "pulse", 80) for each in stays["id"]]
    for hour, name in [(20, "comfort care"), (30, "autopsy")]:
        events += [(each, hour, name, 1) for each in stays["id"][stays["y"] == 1]]
    events += [
        (each, 5, "order", "palliation" if y else "fluids") for each, y in zip(stays["id"], stays["y"], strict=True)
    ]
    assert stopped(study_of(tmp_path, stays, events, window_hours=24)) == {"comfort care", "order"}


def test_a_numeric_outcome_in_another_unit_stops(tmp_path):
    stays = patients().assign(cost=lambda frame: np.exp(frame["x"]), near=lambda frame: frame["x"] + frame["age"] / 20)
    assert stopped(study_of(tmp_path, stays, outcome="x", ignore=["age"])) == {"cost"}
    (joint,) = (each for each in audit(design(study_of(tmp_path, stays, outcome="x", ignore=["cost"]))) if each.stops)
    assert set(joint.columns) == {"near", "age"}


def test_strong_predictors_and_noise_do_not_stop(tmp_path):
    stays, draw = patients(), np.random.default_rng(1)
    stays["marker"] = draw.normal(2.5 * stays["y"])
    stays["name"] = [f"name {n // 6}" for n in range(N)]
    assert roc_auc_score(stays["y"], stays["marker"]) > 0.94
    assert not stopped(study_of(tmp_path, stays))
    tiny = pd.DataFrame(draw.normal(size=(16, 2000))).add_prefix("gene").assign(y=np.arange(16) % 3 == 0)
    assert not stopped(study_of(tmp_path, tiny))


def test_the_records_length_stops_whatever_its_name(tmp_path):
    stays = patients().assign(v=np.random.default_rng(1).uniform(0.5, 9, N))
    events = [
        (each, hour, "pulse", 80)
        for each, v in zip(stays["id"], stays["v"], strict=True)
        for hour in (1, v * 24 // 4 * 4)
    ]
    assert stopped(study_of(tmp_path, stays, events, window_hours=24)) == {"v"}


def test_suspect_names_warn(tmp_path):
    draw = np.random.default_rng(1)
    stays = patients().assign(serial=draw.permutation(N), los=draw.random(N), pre_icu_los=draw.random(N))
    stays = stays.assign(discharge_ward=draw.choice(["a", "b"], N), died_in_icu=draw.integers(0, 2, N))
    findings = audit(design(study_of(tmp_path, stays)))
    assert {each.variable for each in findings} - {None} == {"los", "discharge_ward", "died_in_icu"}
    assert not any(each.stops for each in findings)
    assert stopped(study_of(tmp_path, stays, window_hours=24)) == {"los"}


@pytest.mark.parametrize(
    ("name", "median", "spread", "scale", "offset"),
    [
        ("creatinine", 1, 0.5, 88.4, 0),
        ("bilirubin", 0.8, 0.8, 17.1, 0),
        ("temp", 37, 0.02, 1.8, 32),
        ("weight", 78, 0.2, 2.20462, 0),
    ],
)
def test_a_unit_mismatch_in_one_file_stops_until_the_advice_is_followed(tmp_path, name, median, spread, scale, offset):
    stays = patients()
    values = median * np.random.default_rng(1).lognormal(0, spread, N)
    stays[name] = np.where(stays["site"] == "A", values * scale + offset, values)
    source = {"where": {"site": "A"}}
    (finding,) = (each for each in audit(design(study_of(tmp_path, stays, source=source))) if each.stops)
    assert (finding.code, finding.columns) == ("mismatch", (name,))
    assert finding.remedies[0].label == ("Keep the conversion" if name in ("creatinine", "temp") else "Convert")
    (line,) = finding.remedies[0].lines({})
    fixed = study_of(tmp_path, stays, source=source, **tomllib.loads(line))
    assert not stopped(fixed)
    plan = design(fixed)
    assert plan.datasets[1].inputs.stays[name].median() == pytest.approx(
        plan.target.inputs.stays[name].median(), rel=0.2
    )


def test_another_cohorts_units_and_names_need_confirming(tmp_path):
    draw = np.random.default_rng(3)
    ours = patients(1).assign(
        Creatinine=88 * draw.lognormal(0, 0.5, N), dose=draw.lognormal(0, 0.5, N), Puls=draw.normal(85, 9, N)
    )
    theirs = patients(2).assign(
        creatinine=draw.lognormal(0, 0.5, N), dose=1000 * draw.lognormal(0, 0.5, N), hr=draw.normal(85, 9, N)
    )

    def study(**keys):
        return study_of(tmp_path, ours, source={"cohort": cohort_of(tmp_path, theirs, name="theirs", **keys)})

    assert stopped(study()) == {"Creatinine", "dose"}
    convert = next(finding for finding in audit(design(study())) if finding.variable == "Creatinine").remedies[0]
    assert convert.keys == {"match": {"creatinine": {"to": "Creatinine", "scale": pytest.approx(88.4, abs=0.1)}}}
    assert reported(study(), "unconfirmed-match").values["lines"] == 'hr = { to = "Puls" }'
    assert stopped(study(match={"creatinine": "Creatinine", "dose": {"to": "dose", "scale": 0.001}})) == {"Creatinine"}
    match = {"creatinine": {"to": "Creatinine", "scale": 88.4}, "dose": {"to": "dose", "scale": 0.001}, "hr": "Puls"}
    assert not stopped(study(match=match))
    assert "Puls" in design(study(match=match)).datasets[1].inputs.variables


def test_a_source_chosen_by_the_year_of_a_date_can_be_converted(tmp_path):
    stays = patients().drop(columns="site").assign(day=np.repeat(["2019-03-14", "2020-05-23"], N // 2))
    stays["creatinine"] = np.random.default_rng(1).lognormal(0, 0.5, N) * np.repeat([88.4, 1], N // 2)
    source = {"where": {"day": "2019"}}
    (finding,) = (each for each in audit(design(study_of(tmp_path, stays, source=source))) if each.stops)
    assert not stopped(study_of(tmp_path, stays, source=source, **finding.remedies[0].keys))


def test_shift_and_shared_patients_warn(tmp_path):
    ours = patients(1)
    theirs = pd.concat([patients(2).assign(x=lambda frame: frame["x"] + 2), ours[:100]])
    study = study_of(tmp_path, ours, source={"cohort": cohort_of(tmp_path, theirs, name="theirs")})
    assert reported(study, "shift").values["names"] == ["x"]
    assert reported(study, "shared-patients").values == {"count": 100}
    theirs["id"] = range(len(theirs))
    study = study_of(tmp_path, ours, source={"cohort": cohort_of(tmp_path, theirs, name="theirs")})
    assert reported(study, "twins").values == {"count": 100, "stays": 900}


def test_the_promised_interval_is_about_the_real_one():
    draw, truth = np.random.default_rng(0), np.repeat([1, 0], [30, 200])
    areas = [roc_auc_score(truth, draw.normal(0.954 * truth)) for _ in range(200)]
    assert auroc_margin(30, 200) == pytest.approx(1.96 * np.std(areas), rel=0.2)


def test_the_description_counts_and_compares(tmp_path):
    stays = patients().assign(sex=np.random.default_rng(1).choice(["f", "m"], N))
    stays.loc[::10, "y"] = np.nan
    tables = describe(design(study_of(tmp_path, stays, source={"where": {"site": "A"}}, include={"min_age": 50})))
    kept = stays[stays["age"] >= 50]
    theirs, ours = (group for _, group in kept.groupby("site"))
    flow = tables["flow"].query("side == 'target'")
    assert list(flow["remaining"]) == [N, len(kept), len(ours), ours["y"].count()]
    assert (flow["excluded"].sum(), flow["events"].sum()) == (N - ours["y"].count(), ours["y"].sum())
    rows = tables["characteristics"].set_index(["variable", "level"])
    pooled = np.sqrt((ours["age"].var() + theirs["age"].var()) / 2)
    assert rows.loc[("age", ""), "smd"] == pytest.approx((ours["age"].mean() - theirs["age"].mean()) / pooled)
    assert rows.loc[("sex", "f"), "source_count"] == (theirs["sex"] == "f").sum()


def test_check_on_the_command_line(tmp_path, capsys):
    cohort = write_cohort(tmp_path, stays=300)
    study = Study(
        methods=["linear"], cohort=cohort, target={"outcomes": ["mortality"]}, source={"where": {"hospital": "A"}}
    )
    (path := tmp_path / "study.toml").write_text(study.to_toml())
    assert main(["check", str(path), "--table"]) == 0
    assert "Difference" in capsys.readouterr().out
    path.write_text(study.with_(cohort=cohort.with_(ignore=[])).to_toml())
    assert main(["check", str(path)]) == 2
    assert "'icu_days' holds the record's length" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["heart-small", "kidney-esn", "mortality-benchmark", "other-outcomes", "phenotypes", "statin-drift"]
)
@pytest.mark.exhaustive
def test_real_studies_do_not_stop(real_data, name):
    assert not stopped(Study.load(real_data.parent / "studies" / f"{name}.toml"))


@pytest.mark.slow
def test_the_sepsis_study_stops_only_without_its_ignore_line(real_data):
    study = Study.load(real_data.parent / "studies" / "sepsis-two-hospitals.toml")
    assert not stopped(study)
    assert stopped(study.with_(cohort=study.cohort.with_(ignore=[]))) == {"sepsis_hour", "last_hour"}


def test_other_codes_for_one_column_stop_until_matched(tmp_path):
    sex = np.random.default_rng(1).integers(0, 2, N)

    def study(**keys):
        theirs = cohort_of(tmp_path, patients(2).assign(sex=np.where(sex, "M", "F")), name="theirs", **keys)
        return study_of(tmp_path, patients(1).assign(sex=sex), source={"cohort": theirs})

    assert stopped(study()) == {"sex"}
    matched = study(match={"sex": {"to": "sex", "values": {"F": 0, "M": 1}}})
    assert not stopped(matched)
    assert list(design(matched).datasets[1].inputs.stays["sex"]) == list(sex)


def test_impossible_values_and_mixed_units_do_not_corrupt_a_fit(tmp_path):
    draw, stays = np.random.default_rng(1), patients()
    stays = stays.assign(temp=draw.normal(37 + stays["y"], 0.6), resp=draw.normal(18 + 4 * stays["y"], 3))
    dirty = stays.assign(temp=stays["temp"].mask(stays.index % 7 == 0, stays["temp"] * 1.8 + 32))
    stays.loc[::50, "resp"], dirty.loc[::50, "resp"] = np.nan, 7_000_400
    found = {}
    for name, frame in {"clean": stays, "dirty": dirty}.items():
        study = study_of(tmp_path, frame, name=name).with_(protocol={"fractions": [1.0]})
        held_out = run(study, tmp_path / f"{name}-run").predictions["prediction"]
        model = Model.load(tmp_path / f"{name}-run" / "models" / "y" / "linear.cts")
        found[name] = np.append(held_out, model.predict(tmp_path / "clean.csv")["prediction"])
    np.testing.assert_allclose(found["dirty"], found["clean"], atol=1e-4)
    assert values_of(reported(study, "mixed-units").message)["others"] == [{"unit": "°F", "count": 115}]
    assert values_of(reported(study, "implausible").message)["counts"] == [{"name": "resp", "count": 16}]


def with_a_test(name, tested, factor, spread=1.2):
    """Patients of whom site A tests this share, and finds levels that are higher by `factor`."""
    stays = patients(count=2000)
    draw = np.random.default_rng(1)
    in_source = (stays["site"] == "A").to_numpy()
    level = draw.lognormal(np.log(0.2), spread, len(stays)) * np.where(in_source, factor, 1)
    return stays.assign(**{name: np.where(in_source & (draw.random(len(stays)) > tested), np.nan, level).round(2)})


@pytest.mark.parametrize(
    ("name", "tested", "factor", "spread", "stops"),
    [
        pytest.param("direct_bilirubin", 0.05, 9, 1.2, False, id="on suspicion"),
        pytest.param("direct_bilirubin", 0.05, 17.1, 0.3, True, id="in another unit"),
        pytest.param("direct_bilirubin", 0.05, 9 * 17.1, 1.2, True, id="both"),
        pytest.param("direct_bilirubin", 1.0, 9, 0.3, True, id="routine"),
        pytest.param("marker", 0.05, 9, 1.2, False, id="unknown, on suspicion"),
        pytest.param("marker", 0.05, 88.4, 1.2, True, id="unknown, in another unit"),
        pytest.param("marker", 0.05, 10, 0.3, True, id="unknown, with no values in common"),
    ],
)
def test_a_test_that_is_ordered_on_suspicion_is_no_other_unit(tmp_path, name, tested, factor, spread, stops):
    study = study_of(tmp_path, with_a_test(name, tested, factor, spread), source={"where": {"site": "A"}})
    assert stopped(study) == ({name} if stops else set())


def test_an_unknown_unit_within_one_file_can_be_converted(tmp_path):
    stays = with_a_test("marker", 0.05, 1000, 0.3)
    study = study_of(tmp_path, stays, source={"where": {"site": "A"}})
    stop = reported(study, "mismatch")
    assert "may instead be ordered for different patients" in stop.message
    converted = study.with_(cohort=study.cohort.with_(**stop.remedies[0].keys))
    assert not stopped(converted)
    n_tested = stays.loc[stays["site"] == "A", "marker"].count()
    assert f"'marker' was converted (× 0.001) in {n_tested} stays." in converted.cohort.load().notes
