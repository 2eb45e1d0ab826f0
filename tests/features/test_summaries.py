import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import skew
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from cts_core.features.base import Column, Features, category
from cts_core.features.scaling import Imputer, Scaler
from cts_core.features.summaries import SUMMARIES, Summaries
from tests.cohorts import tables_of

REFERENCES = {
    "5th percentile": lambda values: np.quantile(values, 0.05),
    "median": np.median,
    "95th percentile": lambda values: np.quantile(values, 0.95),
    "IQR": lambda values: np.quantile(values, 0.75) - np.quantile(values, 0.25),
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
    "change": lambda values: values[-1] - values[0],
    "lowest": min,
    "highest": max,
    "count": len,
    "mean": np.mean,
    "total": sum,
    "spread": np.std,
}
measurements = st.tuples(st.integers(0, 3), st.integers(0, 24), st.sampled_from("ab"), st.integers(-400, 400))


def frame(view, tables):
    features = view.compute(tables)
    names = pd.MultiIndex.from_tuples((column.variable, column.detail) for column in features.columns)
    return pd.DataFrame(features.values, columns=names)


@given(st.lists(measurements, min_size=1, max_size=40))
def test_statistics_equal_numpys(events):
    found = frame(Summaries(tuple(REFERENCES)), tables_of({"age": [1, 2, 3, 4]}, events))
    for name in {event[2] for event in events}:
        for stay in range(4):
            values = [v for s, _, n, v in sorted(events, key=lambda event: event[1]) if (s, n) == (stay, name)]
            for statistic, reference in REFERENCES.items():
                expected = reference(values) if values or statistic == "count" else np.nan
                assert found[name, statistic][stay] == pytest.approx(expected, abs=1e-3, nan_ok=True)


def test_subwindows_and_skew():
    values = [1.0, 2, 2, 9]
    tables = tables_of({"age": [1]}, [(0, hour, "a", value) for hour, value in zip([0, 2, 6, 10], values, strict=True)])
    found = frame(SUMMARIES["subwindows"], tables.at_hour(10).predictors(["a"]))["a"].iloc[0]
    assert len(found) == 6 * 7
    assert found["skew"] == pytest.approx(skew(values), abs=1e-5)
    assert found["mean, 50% to 100% of the window"] == 5.5
    assert found["count, 0% to 25% of the window"] == 2


def test_absent_columns_are_blank_by_their_kind():
    features = Features(np.ones((1, 1), np.float32), (Column("age"),))
    wanted = [Column("pH", "median"), Column("age"), Column("pH", "count", "count"), category("sex", "male")]
    np.testing.assert_array_equal(features.select(wanted), [[np.nan, 1, 0, 0]])


def test_an_impossible_value_does_not_move_the_scale():
    rates = np.random.default_rng(0).normal(18, 4, (60, 1)).astype(np.float32)
    spoilt = rates.copy()
    spoilt[rates.argmax()] = 7_000_400
    clean, dirty = (Features(values, (Column("rate"),)) for values in (rates, spoilt))
    np.testing.assert_array_equal(Scaler.fit(dirty)(clean), Scaler.fit(clean)(clean))
    assert Scaler.fit(dirty)(dirty).max() == 3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_stored_imputer_equals_scikit_learns():
    random = np.random.default_rng(0)
    x = random.normal(size=(120, 1)) + random.normal(size=(120, 20))
    x[random.random(x.shape) < 0.2] = np.nan
    reference = IterativeImputer(max_iter=3, n_nearest_features=15, skip_complete=True, random_state=1).fit(x[:80])
    np.testing.assert_allclose(Imputer.fit(x[:80], 1)(x[80:]), reference.transform(x[80:]), atol=1e-5)
