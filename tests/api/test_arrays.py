import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import brier_score_loss, mean_absolute_error, roc_auc_score

import cts_core as cts


def estimates(*arrays, **options):
    return cts.evaluate(*arrays, **options).set_index("metric")["estimate"]


@given(st.integers(0, 1000), st.sampled_from([list, np.asarray, pd.Series, lambda y: np.where(y, "yes", "no")]))
def test_scores_equal_scikit_learns(seed, kind):
    random = np.random.default_rng(seed)
    risk, y = random.random(40).round(1), random.permutation(40) < 12
    scores = estimates(kind(y), risk)
    assert scores["auroc"] == pytest.approx(roc_auc_score(y, risk), abs=1e-6)
    assert scores["brier"] == pytest.approx(brier_score_loss(y, risk), abs=1e-6)


def test_amounts_and_blanks():
    y, predicted = pd.Series([1, 2, 4, 8, None], dtype="Int64"), [2.0, 2, 3, np.nan, 5]
    assert estimates(y, predicted)["mae"] == pytest.approx(mean_absolute_error([1, 2, 4], [2, 2, 3]))


def test_the_event_is_named_and_never_guessed():
    y, risk = ["Dead", "Alive", "Alive", "Dead"], [0.9, 0.1, 0.2, 0.8]
    assert estimates(y, risk, event="Dead")["auroc"] == 1
    with pytest.raises(cts.InputError, match="event='Dead'"):
        cts.evaluate(y, risk)


@pytest.mark.parametrize(
    ("y", "risk", "message"),
    [
        ([0, 1, 1], [0.1, 0.2], "has 2 values"),
        ([0, 1], [[0.9, 0.1], [0.2, 0.8]], "one value per stay"),
        ([0, 1], [10, 80], "outside 0 to 1"),
        ([0, 1], ["low", "high"], "numbers"),
        ([0, 0], [0.1, 0.2], "one class"),
        ([0, 1, 2, 1, 0], [0.1, 0.8, 0.9, 0.7, 0.2], "more than two values"),
        (pd.Series([0, 1]), pd.Series([0.9, 0.1], index=[1, 0]), "different indexes"),
    ],
)
def test_arrays_that_do_not_belong_together_are_refused(y, risk, message):
    with pytest.raises(cts.InputError, match=message):
        cts.evaluate(y, risk)
