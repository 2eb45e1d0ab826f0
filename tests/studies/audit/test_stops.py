"""Each stop, and that its answers settle it with the right result."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from cts_core import Study, run
from cts_core.cli import main
from cts_core.features.base import Inputs
from cts_core.issues import DataError
from cts_core.studies.audit import audit, stop_on
from cts_core.studies.audit.association import auroc
from cts_core.studies.describe import flow
from cts_core.studies.design import design
from tests.cohorts import cohort_of
from tests.messages import refused, values_of

N = 600


def patients(seed=0, count=N):
    draw = np.random.default_rng(seed)
    stays = pd.DataFrame(draw.normal(size=(count, 6)).round(2), columns=list("abcdef"))
    risk = expit(1.3 * stays["a"] - 1).round(3)
    return stays.assign(id=[f"{seed}-{n}" for n in range(count)], y=(draw.random(count) < risk).astype(int)), risk


def study_of(folder, stays, source=None, outcome="y", **keys):
    values = {"methods": ["linear"], "cohort": cohort_of(folder, stays, **keys), "target": {"outcomes": [outcome]}}
    return Study.parse(
        values | {"protocol": {"kind": "holdout", "fractions": [1.0]}} | ({"source": source} if source else {})
    )


def stops(study):
    return [finding for finding in audit(design(study)) if finding.stops]


def settled(study, kind, answer=0):
    """The study with one of the answers to its only stop, whose lines are valid TOML."""
    (finding,) = stops(study)
    assert finding.code == kind
    remedy = finding.remedies[answer]
    lines = "\n".join(remedy.lines(remedy.table_in(study.as_written())))
    with pytest.raises(DataError) as stop:
        stop_on([finding], study)
    assert stop.value.issues == (finding,) and lines.splitlines()[0] in str(stop.value) and tomllib.loads(lines)
    study = remedy.settle(study, finding.variable)
    assert not stops(study)
    return study


def follow_up(risk):
    draw = np.random.default_rng(1)
    event, last = draw.exponential(600 / risk), draw.uniform(700, 2000, len(risk))
    return np.ceil(np.minimum(event, last)), (event <= last).astype(int)


def test_the_auroc_is_scikit_learns():
    stays, _ = patients()
    values = stays["a"].round().to_numpy()
    assert auroc(values, stays["y"].to_numpy()) == pytest.approx(roc_auc_score(stays["y"], values))


def test_follow_up_time_stops_under_any_name(tmp_path):
    stays, risk = patients()
    stays["ζ"], stays["y"] = follow_up(risk)
    assert settled(study_of(tmp_path, stays), "follow-up", answer=-2).cohort.ignore == ["ζ"]


def test_a_protective_measurement_is_no_follow_up_time(tmp_path):
    stays, _ = patients()
    assert not stops(
        study_of(tmp_path, stays.assign(a=(200 * np.exp(-0.7 * stays["a"])).round(), b=35 - 5 * stays["a"]))
    )


def test_an_event_during_follow_up_stops_though_its_time_is_left_out(tmp_path):
    stays, risk = patients()
    stays["t"], stays["y"] = follow_up(risk)
    stays["r"] = (stays["b"] > 0.5).astype(int)
    stays["u"] = np.ceil(stays["t"] / (1 + stays["r"]))
    assert {each.variable for each in stops(study_of(tmp_path, stays))} == {"t", "u", "r"}
    assert settled(study_of(tmp_path, stays, ignore=["t", "u"]), "follow-up").cohort.ignore[-1] == "r"


def test_another_outcome_stops_if_it_goes_with_this_one(tmp_path):
    stays, _ = patients()
    assert not stops(study_of(tmp_path, stays.assign(died=stays["b"] > 0.5)))
    settled(study_of(tmp_path, stays.assign(died=stays["b"] + stays["y"] > 1)), "other-outcome")


def test_two_day_counts_stop_together(tmp_path):
    stays, risk = patients()
    days, stays["y"] = follow_up(risk)
    stays["p"] = np.random.default_rng(2).integers(0, 9000, N)
    study = study_of(tmp_path, stays.assign(q=stays["p"] + days))
    assert stops(study)[0].columns == ("q", "p")
    assert settled(study, "follow-up", -1).cohort.trusted == ["q", "p"]


@pytest.mark.parametrize("rule", ["b - c > 0.5", "b > 1 or c > 1", "b * c > 0"])
def test_columns_that_define_the_outcome_stop_together(tmp_path, rule):
    stays, _ = patients()
    study = study_of(tmp_path, stays.assign(y=stays.eval(rule).astype(int)))
    assert set(stops(study)[0].columns) == {"b", "c"}
    settled(study, "joint-giveaway")


def test_censoring_before_the_horizon_stops(tmp_path):
    stays, risk = patients()
    stays["days"], stays["y"] = follow_up(risk)

    def study(days):
        event = {"kind": "event", "column": "days", "unit": "days", "only_if": "y", "to_hour": 24 * days}
        return study_of(tmp_path, stays, outcome="death", outcomes={"death": event})

    assert not stops(study(690))
    assert stops(study(1825))[0].remedies[0].keys["outcomes"]["death_timed"]["kind"] == "time-to-event"
    settled(study(1825), "censoring", -1)


def test_bands_in_the_source_are_converted_to_numbers(tmp_path):
    ours, theirs = (patients(seed)[0].assign(a=lambda frame: (30 + 8 * frame["a"]).round()) for seed in (0, 1))
    theirs["a"] = pd.cut(theirs["a"], [-99, 25, 35, 99], labels=["<=25", "25-35", ">35"])
    source = {"cohort": cohort_of(tmp_path, theirs, name="theirs")}
    converted = design(settled(study_of(tmp_path, ours, source), "mismatch")).datasets[1].inputs.stays["a"]
    assert list(converted.groupby(theirs["a"].array, observed=True).mean()) == pytest.approx([22, 30, 39], abs=1.5)


@pytest.mark.parametrize("written", ["1 - risk", "100 * risk", "100 - 100 * risk"])
def test_a_reversed_or_rescaled_score_gives_the_true_risks_once_settled(tmp_path, written):
    stays, risk = patients()
    plan = design(settled(study_of(tmp_path, stays.assign(s=pd.eval(written)), {"score": "s"}), "score"))
    score = plan.sources[""].fitted
    np.testing.assert_allclose(score.predict(Inputs.of(plan.target.tables, score.views())), risk, atol=1e-5)


def test_one_of_several_sources_is_settled_in_its_own_table(tmp_path):
    stays, risk = patients()
    sources = {"good": {"score": "s"}, "bad": {"score": "t"}}
    study = study_of(tmp_path, stays.assign(s=risk, t=1 - risk)).with_(sources=sources)
    assert stops(study)[0].remedies[0].path == ["sources", "bad"]
    assert [each.reverse for each in settled(study, "score").sources.values()] == [False, True]


def test_points_and_risks_need_no_question(tmp_path):
    stays, risk = patients()
    for score in (risk, (14 + 5 * stays["a"]).round().clip(0)):
        assert not stops(study_of(tmp_path, stays.assign(s=score), {"score": "s"}))


def test_a_stray_value_does_not_turn_risks_into_points(tmp_path):
    stays, risk = patients()
    study = settled(study_of(tmp_path, stays.assign(s=risk.mask(risk.index == 3, 2)), {"score": "s"}), "score")
    assert not design(study).sources[""].fitted.points


def test_stays_without_a_score_are_left_out_and_counted(tmp_path):
    stays, risk = patients()
    plan = design(study_of(tmp_path, stays.assign(s=risk[:450]), {"score": "s"}))
    assert list(plan.target.tables.stays.index) == list(stays["id"][:450])
    assert flow(plan).set_index("step")["excluded"]["Has the score 's'"] == 150
    assert [each.values["lost"] for each in audit(plan) if each.code == "lost-stays"] == [150]


@pytest.mark.parametrize("kind", ["holdout", "k-fold"])
def test_copies_stay_on_one_side_of_every_split(tmp_path, kind):
    stays, _ = patients()
    twice = pd.concat([stays, stays.assign(id="copy of " + stays["id"])])
    plan = design(study_of(tmp_path, twice).with_(protocol={"kind": kind}))
    assert all(not set(split.train % N) & set(split.test % N) for split in plan.splits)
    assert list(plan.target.inputs.patients) == 2 * list(stays["id"])  # The inner folds go by these.


def test_copies_are_known_by_the_columns_that_are_no_predictors_too(tmp_path):
    stays = patients()[0].assign(a=lambda frame: frame["a"].round())
    twice = pd.concat([stays, stays.assign(id="copy of " + stays["id"])])
    assert len(set(design(study_of(tmp_path, twice, variables=["a"])).target.patients)) == N


@pytest.mark.parametrize("one_file", [False, True])
@pytest.mark.parametrize("strangers", [0, 300])
def test_twins_are_kept_out_of_the_source(tmp_path, one_file, strangers):
    ours, _ = patients()
    theirs = pd.concat([ours.assign(id="twin of " + ours["id"]), patients(1)[0][:strangers]])
    if one_file:
        study = study_of(tmp_path, pd.concat([ours.assign(h="B"), theirs.assign(h="A")]), {"where": {"h": "A"}})
    else:
        study = study_of(tmp_path, ours, {"cohort": cohort_of(tmp_path, theirs, name="theirs")})
    ((split, rows),) = design(study).sources[""].rows.items()
    assert list(rows) == list(range(N, N + strangers) if strangers else split.train)


def test_repeat_patients_without_an_id_stop_until_linked(tmp_path):
    stays = pd.concat([patients(count=200)[0]] * 3, ignore_index=True)
    stays[list("abcdef")] += np.random.default_rng(1).normal(0, 0.02, (N, 6))
    study = study_of(tmp_path, stays.assign(id=[f"stay {n}" for n in range(N)]))
    (split,) = design(settled(study, "patient")).splits
    assert not set(split.train % 200) & set(split.test % 200)
    assert any(each.trusted for each in audit(design(settled(study, "patient", 1))))


def test_a_run_says_what_was_trusted_and_what_was_left_out(tmp_path, capsys):
    stays, _ = patients()
    stays = stays.assign(z=stays["y"], when="2020-03-01", b=stays["b"].astype(object).mask(stays.index < 20, "clotted"))
    study = study_of(tmp_path, stays, trusted=["z"], numbers=["b"])
    (path := tmp_path / "study.toml").write_text(study.to_toml())
    assert main(["run", str(path), "--out", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr()
    assert "false alarm: 'z' gives away 'y'" in printed.out and "marked as trusted" in printed.err
    assert "read as missing: b (20" in printed.err and "left out: 'when'" in printed.err
    assert not any("clotted" in each.summary for each in run(study, tmp_path / "out").manifest.findings)


def test_a_model_that_has_seen_some_of_the_patients_is_refused(tmp_path):
    old, new = patients()[0], patients(1)[0]
    run(study_of(tmp_path, old.assign(z=old["b"] > 0), ignore=["z"]), tmp_path / "out")
    source = {"model": str(tmp_path / "out" / "models" / "y" / "linear.cts")}
    assert not design(study_of(tmp_path, new, source)).notes[1:]
    for stays in (pd.concat([old, new[:1]]), pd.concat([old[:300], new]).sample(frac=1, random_state=0)):
        with refused(stays=len(stays)) as refusal:
            design(study_of(tmp_path, stays.assign(id=range(len(stays))), source))
        # The ids are new, so the count is an estimate that rests on no file of them.
        assert values_of(refusal.value).keys() == {"count", "stays"}
    # For another outcome it matters only that it has not seen the tested patients.
    other = study_of(tmp_path, old.assign(z=old["b"] > 0), source, outcome="z", ignore=["y"])
    design(other)
    with refused(count=420, stays=600):
        design(other.with_(protocol={"kind": "k-fold"}))
