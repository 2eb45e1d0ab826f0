import numpy as np
import pytest
from scipy.stats import norm, rankdata

from cts_core.features.base import Column, Features
from cts_core.features.normal_scores import NormalScores
from tests.features.test_cuts import awkward_cohort


def features(x, patients=None):
    return Features(np.asarray(x, np.float32), tuple(Column(f"x{at}") for at in range(x.shape[1])), patients)


def test_they_are_the_normal_quantiles_of_the_mid_ranks():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.lognormal(0, 2, 3000), rng.integers(0, 6, 3000), rng.random(3000) < 0.2])
    expected = norm.ppf((rankdata(x, axis=0) - 0.5) / len(x))
    scores = NormalScores.fit(features(x))
    found = scores(features(x))
    assert np.abs(found - expected)[np.abs(expected) < 1.8].max() < 0.25
    assert np.abs(found - expected)[:, 1:].max() <= 0.125
    assert scores.is_graded.tolist() == [True, True, False]


def test_a_blank_is_the_middle_and_an_impossible_value_is_only_extreme():
    scores = NormalScores.fit(features(np.arange(1000.0)[:, None]))
    assert scores(features(np.array([[np.nan], [-1e30], [0], [999], [1e30]]))).ravel().tolist() == [
        0,
        -2.5,
        -2.5,
        2.5,
        2.5,
    ]


@pytest.mark.parametrize("seed", range(30))
def test_no_knot_is_a_patients_value_and_scores_rise_with_the_value(seed):
    x, patients = awkward_cohort(seed)
    table = features(x, patients)
    scores = NormalScores.fit(table)
    z = scores(table)
    assert z.shape == (len(x), len(scores.columns)) and np.isfinite(scores.knots).all()
    assert (z * 4 == np.rint(z * 4)).all()
    for values, own, knots in zip(table.select(scores.columns).T, z.T, scores.knots.T, strict=True):
        assert (np.diff(own[np.argsort(values)][: np.isfinite(values).sum()]) >= 0).all()
        for knot in knots[knots < 1e38]:
            assert knot not in values
            assert min(len(set(patients[values < knot])), len(set(patients[values > knot]))) >= 5
