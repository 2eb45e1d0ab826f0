import numpy as np
import pytest
from scipy import sparse

from cts_core.features.cuts import cuts


def awkward(rng, n_rows):
    """Columns that are continuous, tied, skewed, nearly constant and barely distinct, with blanks."""
    x = np.column_stack(
        [
            rng.normal(size=n_rows),
            rng.integers(18, 95, n_rows),
            rng.lognormal(8, 3, n_rows).round(),
            rng.random(n_rows) < 0.05,
            np.where(rng.random(n_rows) < 0.9, 0, -rng.exponential(size=n_rows)),
            37 + 4e-6 * rng.integers(0, 40, n_rows),
        ]
    )
    return np.where(rng.random(x.shape) < rng.random(6), np.nan, x).astype(np.float32)


def awkward_cohort(seed):
    """Such columns for a few rows or many, and each row's patient. With an odd seed, patients have several rows."""
    rng = np.random.default_rng(seed)
    n_rows = rng.choice([1, 4, 12, 60, 900])
    x = awkward(rng, n_rows)
    patients = rng.integers(0, 1 + n_rows // 4, n_rows) if seed % 2 else np.arange(n_rows)
    return x, patients


@pytest.mark.parametrize("seed", range(40))
def test_every_cut_lies_between_values_with_five_patients_on_each_side(seed):
    x, patients = awkward_cohort(seed)
    found = cuts(x, patients, 31)
    for values, own in zip(x.T, found.T, strict=True):
        for cut in own[~np.isnan(own)]:
            assert cut not in values
            assert len(set(patients[values < cut])) >= 5
            assert len(set(patients[values > cut])) >= 5
    known = np.nonzero(~np.isnan(x))
    np.testing.assert_array_equal(cuts(sparse.csr_array((x[known], known), x.shape), patients, 31), found)


def test_cuts_lie_at_the_quantiles_or_in_every_gap():
    x = np.column_stack([np.arange(100), np.arange(100) // 40]).astype(np.float32)
    expected = [[24.5, 0.5], [49.5, 1.5], [74.5, np.nan]]
    np.testing.assert_allclose(cuts(x, np.arange(100), 3), expected, atol=0.051)


def test_the_four_most_extreme_patients_move_no_cut():
    x = np.sort(np.random.default_rng(0).lognormal(size=(40, 1)).astype(np.float32), axis=0)
    moved = x.copy()
    moved[:4] -= 100
    moved[-4:] *= 100
    np.testing.assert_array_equal(cuts(moved, np.arange(40), 255), cuts(x, np.arange(40), 255))
