"""What every kind of outcome must do. A new kind adds its keys to `COLUMNS`, and is tested by the rest."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

from cts_core import Cohort, Results, Study, run
from cts_core.evaluation import evaluate
from cts_core.outcomes import OUTCOMES, read_outcome
from cts_core.report.pdf import write_pdf
from tests.cohorts import cohort_of

FOLLOW_UP = {"kind": "time-to-event", "column": "years", "unit": "years", "status": "status", "horizon": 1}
COLUMNS = {"binary": "ill", "continuous": "amount", "time-to-event": "relapse"}
every_kind = pytest.mark.parametrize("kind", sorted(OUTCOMES.keys() - {"repeated"}))
"""The rows of a repeated outcome are no stays, so test_repeated.py tries it."""


@pytest.fixture(scope="module")
def cohort(tmp_path_factory) -> Cohort:
    random = np.random.default_rng(0)
    x = random.normal(size=600).round(3)
    onset, lost = random.exponential(2 * np.exp(-x)), random.exponential(3, 600)
    stays = pd.DataFrame({"x": x, "ill": 1.0 * (random.random(600) < expit(x - 1)), "years": np.minimum(onset, lost)})
    stays = stays.assign(amount=(10 + 2 * x + random.normal(size=600) * 2).round(2), status=1.0 * (onset < lost))
    stays.loc[:9, ["ill", "amount", "status"]] = np.nan
    return cohort_of(tmp_path_factory.mktemp("cohort"), stays, variables=["x"], outcomes={"relapse": FOLLOW_UP})


def read(cohort, kind):
    """The eligible stays' outcome, and good predictions for them."""
    tables = cohort.load()
    outcome = read_outcome(cohort, tables, COLUMNS[kind])
    assert outcome.kind == kind and outcome.eligible.sum() == 590
    outcome, x = outcome.take(outcome.eligible), tables.stays["x"].to_numpy()[outcome.eligible]
    return outcome, expit(x - 1) if outcome.link.is_risk else 10 + 2 * x


@pytest.mark.parametrize("kind", sorted(OUTCOMES))
def test_it_describes_itself(kind):
    own = OUTCOMES[kind]
    assert all(own.words[:5]) and next(iter(own.metrics.values())).sign
    assert {*own.headline_metrics, *own.calibration_metrics} <= own.metrics.keys()


@every_kind
def test_it_comes_back_from_what_a_run_stores(kind, cohort):
    outcome, predictions = read(cohort, kind)
    again = OUTCOMES[kind].from_columns(pd.DataFrame(outcome.columns()), **outcome.settings())
    pd.testing.assert_frame_equal(evaluate(again, predictions), evaluate(outcome, predictions))
    halves = outcome.concatenate([outcome.take(np.arange(300)), outcome.take(np.arange(300, 590))])
    np.testing.assert_array_equal(halves.values, outcome.values)
    assert not outcome.blanked().eligible.any()


@every_kind
def test_its_loss_has_the_slope_that_it_states_and_is_least_near_its_null_margin(kind, cohort):
    outcome = read(cohort, kind)[0].take(np.arange(100)).scaled()
    margin = np.random.default_rng(0).normal(size=100)
    numeric = approx_fprime(margin, lambda point: outcome.smooth_loss(point)[0].sum())
    np.testing.assert_allclose(outcome.smooth_loss(margin)[1], numeric, atol=1e-4)
    below, at, above = (outcome.loss(np.full(100, outcome.null_margin() + step)) for step in (-0.2, 0, 0.2))
    assert at < min(below, above)


@every_kind
def test_good_predictions_beat_shuffled_ones_on_its_main_metric(kind, cohort):
    outcome, predictions = read(cohort, kind)
    good, bad = (evaluate(outcome, each) for each in (predictions, np.random.default_rng(0).permutation(predictions)))
    assert list(good["metric"]) == list(outcome.metrics) and (good["low"] <= good["high"]).all()
    gain = next(iter(outcome.metrics.values())).sign * (good["estimate"][0] - bad["estimate"][0])
    assert gain > outcome.negligible([good["estimate"][0], bad["estimate"][0]]) > 0


@every_kind
def test_it_says_when_there_is_too_little_to_learn_from(kind, cohort):
    outcome = read(cohort, kind)[0]
    assert outcome.problem() is None and outcome.shortfall(np.arange(590)) is None
    assert outcome.take(np.arange(1)).problem()
    assert outcome.shortfall(np.zeros(590, int)).startswith("Too few")


@pytest.mark.slow
@every_kind
def test_a_study_of_it_runs_and_is_reported(kind, cohort, tmp_path):
    name = COLUMNS[kind]
    protocol = {"kind": "k-fold", "folds": 2, "fractions": [1.0], "repeats": 1}
    run(Study(methods=["linear"], cohort=cohort, target={"outcomes": name}, protocol=protocol), tmp_path / "run")
    results = Results(tmp_path / "run")
    assert results.manifest.kind(name) is OUTCOMES[kind] and set(results.scores["metric"]) == set(
        OUTCOMES[kind].metrics
    )
    assert (
        results.record.test_size(name).stays == 590
        and results.verdict(name).headline
        and len(results.calibration(name))
    )
    write_pdf(results, tmp_path / "report.pdf")
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
