"""What a repeated prediction sees, against pandas."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from cts_core.data.samples import PredictionTimes
from cts_core.data.tables import Tables, make_events
from cts_core.features.recent import Recent


def measured(seed):
    random = np.random.default_rng(seed)
    columns = {
        "stay": random.integers(4, size=80),
        "hour": random.integers(-4, 120, 80) / 2,
        "variable": random.choice(["pulse", "lactate"], 80, p=[0.8, 0.2]),
        "value": random.integers(1, 200, 80) / 4,
    }
    return pd.DataFrame(columns).sort_values("hour", kind="stable")


def features(events, rows=None):
    times = PredictionTimes.regular(np.zeros(5), np.full(5, 60), 3)
    tables = Tables(pd.DataFrame({"age": np.arange(5.0)}), np.arange(5), make_events(**events)).predicted_at(times)
    found = Recent().compute(tables).take(np.arange(len(times)) if rows is None else rows)
    return times, pd.DataFrame(found.values, columns=[(each.variable, each.detail) for each in found.columns])


def by_hand(known, now):
    day, recent = (known.loc[known["hour"] > now - hours, "value"] for hours in (24, 6))
    before, last = [np.nan, np.nan, *known["value"]][-2:]
    return {
        "last": last,
        "change": last - before,
        "lowest in 24 hours": day.min(),
        "highest in 24 hours": day.max(),
        "mean in 6 hours": recent.mean(),
        "trend": last - day.mean(),
        "hours since measured": now - known["hour"].max(),
        "count in 24 hours": len(day),
        "count": len(known),
    }


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_each_feature_follows_from_what_was_measured_by_then(seed):
    events = measured(seed)
    times, table = features(events)
    for name, own in events.groupby("variable"):
        rows = zip(times.stay, times.hour, strict=True)
        expected = pd.DataFrame(by_hand(own[(own["stay"] == stay) & (own["hour"] <= now)], now) for stay, now in rows)
        np.testing.assert_allclose(table[[(name, detail) for detail in expected]], expected, atol=1e-4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(0, 50))
def test_later_measurements_change_no_earlier_feature(seed, hour):
    events, others = measured(seed), measured(seed + 1)
    times, table = features(events)
    _, changed = features(pd.concat([events[events["hour"] <= hour], others[others["hour"] > hour]]))
    pd.testing.assert_frame_equal(
        table.loc[times.hour <= hour, changed.columns], changed[times.hour <= hour], check_exact=True
    )


def test_rows_may_be_asked_for_in_any_order():
    rows = np.array([40, 3, 40, 90, 0])
    np.testing.assert_array_equal(features(measured(0), rows)[1], features(measured(0))[1].iloc[rows])
