"""Raw files through the command line: the lines of a stop, pasted into the study file, settle it."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

from cts_core import Model, Study, run
from cts_core.cli import main
from cts_core.data.roles import guess_roles
from cts_core.io.opening import read_table
from cts_core.studies.audit import audit
from cts_core.studies.design import design
from tests.cohorts import cohort_of
from tests.studies.audit.test_stops import N, follow_up, patients, settled, stops, study_of

DRAW = np.random.default_rng(5)
STUDY = """methods = ["linear"]
[cohort]
stays = "stays.csv"
id = "id"
{cohort}
[target]
outcomes = ["{outcome}"]
{target}
[protocol]
kind = "holdout"
fractions = [1.0]
"""


@pytest.fixture
def cts(tmp_path, capsys):
    def command(stays, cohort="ignore = []", outcome="y", target="", action=("check",), **written):
        stays.to_csv(tmp_path / "stays.csv", index=False, **written)
        (tmp_path / "study.toml").write_text(STUDY.format(cohort=cohort, outcome=outcome, target=target), "utf-8")
        status = main([action[0], str(tmp_path / "study.toml"), *action[1:]])
        return status, capsys.readouterr().err

    return command


def lines(message):
    return re.findall(r"^    ([^#].*)", message, re.M)


def test_one_message_holds_every_stop_and_one_line_for_a_shared_key(cts, tmp_path):
    stays, risk = patients()
    stays["futime"], stays["y"] = follow_up(risk)
    stays["cause"] = np.where(stays["y"], "cardiac", None)
    stays["autopsy"] = np.where(stays["y"], "done", None)
    status, message = cts(stays, cohort="", action=("run", "--out", str(tmp_path / "out")))
    assert status == 2 and all(each in message for each in ("`variables`", "'futime' looks like", "'cause' gives"))
    assert lines(message)[-1] == 'ignore = ["cause", "autopsy"]'
    assert cts(stays.drop(columns="futime"), lines(message)[-1])[0] == 0
    assert "in place of its `ignore`" in cts(stays)[1]


def test_the_line_for_a_time_to_event_fits_beside_the_table_of_another_outcome(cts):
    stays, risk = patients()
    stays["days"], stays["y"] = follow_up(risk)
    cohort = 'ignore = []\n{}\n[cohort.outcomes.death]\nkind = "event"\ncolumn = "days"\nunit = "days"\nonly_if = "y"\n'
    cohort += "to_hour = 43800"
    line = lines(cts(stays, cohort.format(""), "death")[1])[0]
    assert cts(stays, cohort.format(line), "death_timed")[0] == 0


def test_an_outcome_in_words_is_settled_by_its_lines(cts):
    stays, _ = patients()
    two = stays.assign(y=np.where(stays["y"], "overleden", "levend"))
    assert cts(two, target=lines(cts(two)[1])[1])[0] == 0
    stray = stays.assign(y=np.where(stays["y"], "yes", "no")).assign(y=lambda f: f["y"].mask(f["b"] > 1.5, "unsure"))
    assert cts(stray, "ignore = []\n" + lines(cts(stray)[1])[0])[0] == 0
    three = two.assign(y=two["y"].mask(DRAW.random(N) < 0.2, "weg"))
    assert cts(three, "ignore = []\n" + lines(cts(three)[1])[0], "y_is_overleden")[0] == 0


def test_a_run_shows_words_that_may_be_garbled(cts, tmp_path):
    stays = patients()[0].rename(columns={"b": "возраст"})
    status, said = cts(stays, action=("run", "--out", str(tmp_path / "out")), encoding="cp1251")
    assert status == 0 and "âîçðàñò" in said and "cp1251" in said


@pytest.mark.parametrize(
    ("name", "values", "is_patient"),
    [
        ("PT", DRAW.normal(85, 15, N).round(), False),
        ("Patient", DRAW.choice(["in", "out"], N), False),
        ("ID", np.arange(N) // 3, True),
    ],
)
def test_a_name_alone_makes_no_patient_id(tmp_path, name, values, is_patient):
    patients()[0].drop(columns="id").assign(**{name: values}).to_csv(tmp_path / "stays.csv", index=False)
    assert guess_roles(tmp_path / "stays.csv") == ({"patient": name} if is_patient else {})


def test_columns_divided_by_spaces_are_read(tmp_path):
    stays = patients()[0].assign(ward="North wing")
    stays.to_csv(tmp_path / "commas.csv", index=False)
    stays.to_csv(tmp_path / "spaces.dat", index=False, sep=" ")
    pd.testing.assert_frame_equal(read_table(tmp_path / "spaces.dat"), read_table(tmp_path / "commas.csv"))


def test_follow_up_stops_in_other_guises(tmp_path):
    stays, risk = patients()
    days, died = follow_up(risk)
    age = DRAW.normal(65, 12, N).round()
    alive = study_of(tmp_path, stays.drop(columns="y").assign(alive=1 - died, ζ=days), outcome="alive")
    assert settled(alive, "follow-up").cohort.outcomes["alive_timed"].values == [0]
    for columns in (
        {"y": 1 - died, "time": days},
        {"y": died, "age": age, "ζ": (age + days / 365).round(1)},
        {"y": died, "start": np.zeros(N), "stop": DRAW.integers(1, 900, N)},
        {"y": died, "followup": np.ceil(days / 365)},
    ):
        (stop,) = stops(study_of(tmp_path, stays.assign(**columns)))
        assert stop.variable == list(columns)[-1]


def test_weeks_of_gestation_are_no_follow_up(tmp_path):
    stays, _ = patients()
    assert not stops(study_of(tmp_path, stays.assign(weeks=(34 - 3 * stays["a"]).round()).drop(columns="a")))


def test_a_value_that_only_events_have_stops(tmp_path):
    stays, _ = patients()
    cause = np.where((stays["y"] == 1) & (DRAW.random(N) < 0.6), DRAW.choice(["u", "v"], N), None)
    assert settled(study_of(tmp_path, stays.assign(cause=cause)), "giveaway").cohort.ignore == ["cause"]


def test_a_diagnosis_that_shows_in_every_measurement_only_warns(tmp_path):
    findings = audit(design(study_of(tmp_path, load_breast_cancer(as_frame=True).frame, outcome="target")))
    assert not any(each.stops for each in findings) and any(each.code == "widely-settled" for each in findings)


def test_runs_of_rows_with_one_age_and_sex_stop_but_a_sorted_file_does_not(tmp_path):
    stays = patients()[0][["id", "a", "b", "y"]].assign(p=DRAW.integers(20, 90, N), q=DRAW.choice(["f", "m"], N))
    assert not stops(study_of(tmp_path, stays.sort_values(["q", "p"])))
    stays[["p", "q"]] = stays[["p", "q"]].iloc[np.arange(N) // 3].to_numpy()
    settled(study_of(tmp_path, stays), "patient")


def test_risks_by_another_horizon_are_not_taken_as_they_are(tmp_path):
    def timed(seed, horizon, unit):
        stays, risk = patients(seed)
        days, stays["y"] = follow_up(risk)
        stays["t"] = days / 365.25 if unit == "years" else days
        death = {"kind": "time-to-event", "column": "t", "unit": unit, "status": "y", "values": [1], "horizon": horizon}
        return cohort_of(tmp_path, stays, name=f"cohort{seed}", outcomes={"death": death})

    first = study_of(tmp_path, patients()[0]).with_(cohort=timed(2, 2, "years"), target={"outcomes": ["death"]})
    run(first, tmp_path / "out")
    borrowing = first.with_(source={"model": str(tmp_path / "out/models/death/linear.cts")}, methods=["as-is"])
    (stop,) = stops(borrowing.with_(cohort=timed(3, 365, "days")))
    assert stop.code == "horizon" and stop.values["horizon"] == pytest.approx(730.5)
    assert not stops(borrowing.with_(cohort=timed(3, 730, "days")))
    assert not stops(borrowing.with_(cohort=timed(3, 365, "days"), methods=["recalibrated"]))


def test_a_model_knows_its_sources_categories_and_says_how_to_score_despite_a_gap(tmp_path, capsys):
    ours, theirs = patients(0)[0].assign(ward=DRAW.choice(["u", "v"], N)), patients(1)[0]
    source = {"cohort": cohort_of(tmp_path, theirs.assign(ward=DRAW.choice(["u", "v", "w"], N)), name="theirs")}
    run(Study.parse(study_of(tmp_path, ours, source).as_written() | {"methods": ["pooled"]}), tmp_path / "out")
    model, new = tmp_path / "out/models/y/pooled.cts", ours.head(20).copy()
    new.loc[0, "ward"], new.loc[1, "ward"], new.loc[2, "a"] = "w", "x", np.nan
    new.to_csv(tmp_path / "new.csv", index=False)
    assert Model.load(model).predict(tmp_path / "new.csv")["prediction"].isna().tolist()[:4] == [0, 1, 1, 0]

    command = ["predict", str(model), str(tmp_path / "new.csv"), "--out", str(tmp_path / "risks.csv")]
    main(command)
    main([*command, *capsys.readouterr().err.split("add: ")[1].split()])
    assert pd.read_csv(tmp_path / "risks.csv")["prediction"].isna().tolist()[:4] == [0, 1, 0, 0]


def test_init_puts_the_line_for_the_event_where_it_can_be_uncommented(tmp_path, capsys):
    stays, study = patients()[0], tmp_path / "study.toml"
    stays.assign(y=stays["y"] + 1).to_csv(tmp_path / "stays.csv", index=False)
    main(["init", str(tmp_path / "stays.csv"), "--outcome", "y", "--out", str(study)])
    study.write_text(study.read_text().replace('#     event.y = "2"', 'event.y = "2"'))
    assert main(["check", str(study)]) == 0

    study.write_text(study.read_text().replace("ignore = []", 'ignore = []\nignore = ["a"]'))
    assert main(["check", str(study)]) == 2 and "keep one line" in capsys.readouterr().err


def test_a_source_in_pounds_or_with_its_outcome_reversed_stops(tmp_path):
    ours, theirs = (patients(seed)[0].assign(b=lambda frame: 80 + 15 * frame["b"]) for seed in (0, 1))

    def study(**changes):
        return study_of(tmp_path, ours, {"cohort": cohort_of(tmp_path, theirs.assign(**changes), name="theirs")})

    assert not stops(study(b=theirs["b"] + 15))
    assert settled(study(b=theirs["b"] * 2.2), "mismatch").cohort.ignore == ["b"]
    source = design(settled(study(y=1 - theirs["y"]), "reversed-outcome")).datasets[1]
    np.testing.assert_array_equal(source.outcomes["y"].values, theirs["y"])


def test_an_event_with_a_few_filled_in_values_is_no_amount(tmp_path):
    stays, _ = patients()
    study = settled(study_of(tmp_path, stays.assign(y=stays["y"].mask(stays.index < 20, 0.31))), "outcome-values")
    assert design(study).target.outcomes["y"].events == stays["y"][20:].sum()


@pytest.mark.parametrize("tick", ["x", "1"])
def test_an_outcome_that_is_ticked_or_blank_is_settled_by_its_line(cts, tick):
    stays, _ = patients()
    stays["y"] = np.where(stays["y"], tick, "")
    assert cts(stays, "ignore = []\n" + "\n".join(lines(cts(stays)[1])), "y_recorded")[0] == 0


def test_a_score_in_points_needs_a_method_that_makes_risks_of_it(tmp_path):
    stays, _ = patients()
    study = study_of(tmp_path, stays.assign(sofa=(8 + 3 * stays["a"]).round().clip(0)), {"score": "sofa"})
    assert "`recalibrated`" in stops(study.with_(methods=["as-is"]))[0].message
    assert not stops(study.with_(methods=["as-is", "recalibrated"]))


def test_a_quantity_is_not_taken_for_categories_because_its_patients_repeat(tmp_path):
    draw, who = np.random.default_rng(0), np.arange(N) // 6
    stays = patients()[0].assign(who=who, k=draw.integers(1, 9, N)[who], y=draw.integers(2, size=N)[who])
    assert not stops(study_of(tmp_path, stays, patient="who"))
