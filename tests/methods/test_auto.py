"""The recommended blend, on made-up hospitals whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cts_core as cts
from cts_core import Study, run
from tests.cohorts import cohort_of

pytestmark = pytest.mark.slow


def compare(tmp_path, sign):
    """The source's outcome follows the same variables as the target's, in the direction of `sign`."""
    random = np.random.default_rng(0)
    x, there = random.normal(size=(5000, 10)), np.arange(5000) >= 3000
    margin = x[:, :5].sum(axis=1) * 0.6 * np.where(there, sign, 1) - np.where(there, 1, 2)
    stays = {f"x{place}": column.round(2) for place, column in enumerate(x.T)}
    study = Study(
        methods=["auto", "as-is", "linear", "xgboost"],
        cohort=cohort_of(tmp_path, stays | {"there": there, "ill": random.random(5000) < expit(margin)}),
        target={"outcomes": ["ill"]},
        source={"where": {"there": True}},
        protocol={"fractions": [0.002, 0.04, 0.3], "repeats": 3, "test_fraction": 0.5},
    )
    results = run(study, tmp_path / "out")
    scores = results.scores.pivot(index=["metric", "fraction"], columns="method", values="estimate")
    facts = json.loads(results.record.fits.query("method == 'auto'")["facts"].iloc[-1])
    return scores, facts


def test_it_keeps_a_good_source_and_recalibrates_it(tmp_path):
    scores, facts = compare(tmp_path, 1)
    auroc = scores.loc["auroc"]
    assert (auroc["auto"] > auroc.max(axis=1) - 0.015).all()
    assert auroc.loc[0.04, "auto"] > auroc.loc[0.04, ["linear", "xgboost"]].max() + 0.03
    assert auroc.loc[0.002, "auto"] == pytest.approx(auroc.loc[0.002, "as-is"], abs=0.01)
    calibration = scores.loc["observed_expected", 0.3]
    assert calibration["as-is"] < 0.7 and 0.8 < calibration["auto"] < 1.25
    assert sum(weight for member, weight in facts.items() if "source" in member) > 0.4


@pytest.mark.parametrize("sign", [0, -1], ids=["useless", "misleading"])
def test_it_does_not_backfire_on_a_bad_source(tmp_path, sign):
    scores, facts = compare(tmp_path, sign)
    auroc = scores.loc["auroc", 0.3]
    assert auroc["auto"] > auroc.max() - 0.02 and min(facts.values()) >= 0
    assert not sign or sum(weight for member, weight in facts.items() if "source" in member) < 0.15


def test_it_stacks_several_sources_and_leans_on_those_that_help(tmp_path):
    random = np.random.default_rng(0)
    one, two, useless, x = random.normal(size=(4, 3000))
    scores = {"one": expit(one - 1), "two": expit(two - 1), "useless": expit(useless - 1)}
    stays = scores | {"x": x, "ill": random.random(3000) < expit(one + two - 1)}
    study = Study(
        methods=["auto", "as-is"],
        cohort=cohort_of(tmp_path, stays),
        target={"outcomes": ["ill"]},
        sources={name: {"score": name} for name in scores},
        protocol={"fractions": [1.0]},
    )
    results = run(study, tmp_path / "out")
    auroc = results.performance("ill").query("metric == 'auroc'").set_index("method")["estimate"]
    assert auroc["auto"] > auroc.drop("auto").max() + 0.04
    weights = results.facts("ill").set_index("fact")["value"]
    assert min(weights["Weight of one as it is"], weights["Weight of two as it is"]) > 0.2
    assert weights["Weight of useless as it is"] < 0.05


def hospital(seed, count, intercept):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 3))
    return x, (random.random(count) < expit(x[:, 0] + intercept)).astype(int)


@pytest.mark.parametrize("events", [1, 2])
def test_a_hundred_patients_without_the_event_rule_out_the_sources_rate(events):
    x, _ = hospital(1, 100, 0)
    model = cts.TransferClassifier(source=hospital(0, 600, -0.8)).fit(x, np.arange(100) < events)
    assert 0.005 < model.predict_proba(x)[:, 1].mean() < 0.035


def test_a_source_with_one_event_does_not_stop_it_beside_a_good_one():
    def frame(x, y):
        return pd.DataFrame(x, columns=list("abc")).assign(died=y)

    poor = frame(hospital(2, 300, 0)[0], (np.arange(300) == 0).astype(int))
    sources = {"good": frame(*hospital(1, 600, -1)), "poor": poor}
    sources = {name: {"cohort": {"stays": stays, "ignore": []}} for name, stays in sources.items()}
    results = cts.compare(frame(*hospital(0, 500, -1)), "died", list("abc"), sources=sources, methods=["auto"])
    assert results.performance("died").set_index("metric").loc["auroc", "estimate"] > 0.68


def test_a_source_table_is_weighted_as_the_local_one_is():
    def case_control(seed):
        x, y = hospital(seed, 4000, -3)
        stays = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "died": y, "w": np.where(y, 1, 8)})
        return stays[(y == 1) | (np.arange(4000) % 8 == 0)]

    results = cts.compare(case_control(0), "died", ["a", "b"], source=case_control(1), weights="w", methods=["as-is"])
    assert 0.7 < results.performance("died").set_index("metric").loc["observed_expected", "estimate"] < 1.4
