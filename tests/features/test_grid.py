from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from cts_core.features.base import Column
from cts_core.features.grid import Grid
from tests.cohorts import tables_of

measurements = st.lists(
    st.tuples(st.integers(0, 2), st.integers(-2, 18).map(lambda half: half / 2), st.just("hr"), st.integers(0, 99)),
    min_size=1,
)


def channel(grid, events, variable="hr", detail="value", **changes):
    tables = (
        replace(tables_of({"age": [50, 60, np.nan]}, events), **changes).at_hour(6).predictors(["age", "hr", "gcs"])
    )
    return grid.compute(tables).select([Column(variable, detail)])[..., 0]


def hourly_means(events):
    frame = pd.DataFrame(events, columns=["stay", "hour", "variable", "value"]).query("hour <= 6")
    step = pd.cut(frame["hour"], [-np.inf, 1, 2, 3, 4, 5, 6], labels=False)
    return (
        frame.groupby(["stay", step])["value"].mean().unstack().reindex(index=range(3), columns=range(6)).astype(float)
    )


@given(measurements)
def test_values_and_masks_match_pandas(events):
    means = hourly_means(events)
    np.testing.assert_allclose(channel(Grid(), events), means.ffill(axis=1), rtol=1e-6)
    np.testing.assert_array_equal(channel(Grid(), events, detail="count, as 0 or 1"), means.notna())


@given(measurements)
def test_interpolation_matches_pandas_and_ignores_later_hours(events):
    expected = hourly_means(events).interpolate(axis=1, limit_direction="both")
    np.testing.assert_allclose(channel(Grid(interpolate=True), events), expected, rtol=1e-5)


def test_a_category_holds_until_the_next():
    events = [(0, 1.5, "gcs", 0), (0, 3.2, "gcs", 0), (0, 3.9, "gcs", 1)]
    alert = channel(Grid(), events, "gcs", "is alert", levels={"gcs": ("Alert", "Drowsy")})
    assert alert.tolist() == [[0, 1, 1, 0, 0, 0], [0] * 6, [0] * 6]


def test_static_columns_are_the_same_at_every_step():
    np.testing.assert_array_equal(channel(Grid(3), [(0, 1, "hr", 1)], "age", ""), [[50] * 3, [60] * 3, [np.nan] * 3])
