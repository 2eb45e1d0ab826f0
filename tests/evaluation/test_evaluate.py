import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cts_core.evaluation import evaluate
from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.outcomes.binary import Binary

RANDOM = np.random.default_rng(0)
RISK = RANDOM.random(400)
TRUTH = (RANDOM.random(400) < RISK).astype(float)


def test_groups_are_scored_by_themselves_without_their_blanks():
    site, risk = np.array([*"AB"] * 200), np.where(np.arange(400) < 10, np.nan, RISK)
    found = evaluate(Binary(TRUTH), risk, groups=site).query("metric == 'auroc'").set_index("group")["estimate"]
    for name in "AB":
        rows = (site == name) & ~np.isnan(risk)
        assert found[name] == pytest.approx(roc_auc_score(TRUTH[rows], RISK[rows]))


def test_copies_of_a_patients_stay_do_not_narrow_the_interval():
    once = evaluate(Binary(TRUTH), RISK).iloc[0]
    twice = evaluate(Binary(np.tile(TRUTH, 2)), np.tile(RISK, 2), patients=np.tile(np.arange(400), 2)).iloc[0]
    assert (twice.low, twice.high) == pytest.approx((once.low, once.high), abs=1e-5)


def test_damaged_resamples_are_made_again(tmp_path):
    scorer, held = Scorer(np.arange(400), store=tmp_path), HeldOut.of(Binary(TRUTH), RISK)
    before = scorer.score(held, keep=True).estimate.error
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    np.testing.assert_array_equal(scorer.score(held).estimate.error, before)
    scorer.keep_only([held])
    assert len(path.read_bytes()) == len(whole)
