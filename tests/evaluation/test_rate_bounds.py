"""The bounds that stand in for rates which would give a small count away."""

from collections import defaultdict
from itertools import product

import numpy as np
import pytest

from cts_core.evaluation.disclosure import RATES, AlertCounts, rate_bounds
from cts_core.evaluation.scoring import HeldOut
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.time_to_event import TimeToEvent

THRESHOLD = 0.2


def bounds_of(*cells):
    counts = AlertCounts(*cells)
    return rate_bounds(counts.rates(THRESHOLD), counts, THRESHOLD)


@pytest.mark.parametrize("cells", [(25, 19, 39, 117), (44, 0, 39, 117), (11, 11, 11, 11), (0, 44, 0, 156)])
def test_a_table_without_a_small_cell_needs_no_bound(cells):
    assert bounds_of(*cells) == {}


def test_only_the_rate_of_the_other_row_stays_exact():
    few_missed = bounds_of(36, 8, 39, 117)
    assert set(RATES) - set(few_missed) == {"specificity"}
    assert few_missed["sensitivity"].text(per_100=True) == "over 75"
    assert few_missed["ppv"].text() == "between 0.45 and 0.55"
    assert set(RATES) - set(bounds_of(25, 19, 4, 152)) == {"sensitivity", "recall"}
    assert bounds_of(3, 97, 50, 850)["recall"].text() == "under 0.15"


@pytest.mark.parametrize(("events", "others"), [(11, 11), (12, 60), (20, 21), (22, 35), (40, 50)])
def test_bounds_are_true_and_leave_at_least_five_values_for_every_small_cell(events, others):
    """Group all possible tables by what is shown of them, which is all that a reader who knows the rule can do."""
    tables_by_shown = defaultdict(list)
    for hits, false_alarms in product(range(events + 1), range(others + 1)):
        counts = AlertCounts(hits, events - hits, false_alarms, others - false_alarms)
        rates = {name: rate for name, rate in counts.rates(THRESHOLD).items() if np.isfinite(rate)}
        bounds = rate_bounds(rates, counts, THRESHOLD)
        for name, bound in bounds.items():
            assert bound.low is None or bound.low < rates[name]
            assert bound.high is None or rates[name] < bound.high
        tables_by_shown[frozenset((rates | bounds).items())].append(counts)
    for tables in tables_by_shown.values():
        for cell in np.transpose(tables):
            assert not ((cell >= 1) & (cell <= 10)).any() or len(set(cell)) >= 5


def test_a_bound_holds_for_a_weighted_rate_outside_the_range_of_the_counts():
    assert rate_bounds({"recall": 0.71}, AlertCounts(34, 10, 39, 117))["recall"].text() == "over 0.70"


def test_counts_come_from_predictions_or_from_rates():
    risks = np.array([0.9, 0.1, 0.1, 0.9, 0.1, 0.1, 0.1])
    held = HeldOut.of(Binary(np.array([1.0, 1, 1, 0, 0, 0, 0])), risks, 0.5)
    assert AlertCounts.of(held) == (1, 2, 1, 3)
    assert AlertCounts.of(held, 0.05) == (3, 0, 4, 0)
    assert AlertCounts.from_rates(3, 4, 1 / 3, 0.75) == pytest.approx((1, 2, 1, 3))
    one_lost = TimeToEvent.of([1, 1, 1, 9, 9, 9, 2], [1, 1, 1, 0, 0, 0, 0], horizon=5)
    assert AlertCounts.of(HeldOut.of(one_lost, risks, 0.5)) == (1, 2, 1, 2)
