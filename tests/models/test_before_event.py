import numpy as np
import pandas as pd
import pytest

import cts_core as cts
from cts_core.models.shuffling import CLOCK
from cts_core.report import relevance
from cts_core.report.public import public
from cts_core.studies.results.premises import removable
from tests.signs import early_and_late_signs

pytestmark = pytest.mark.slow

METHODS = ["xgboost", "esn", "rnn"]
EARLIEST, LATEST = "24 to 12 hours", "3 to 0 hours"


def compared(count, methods):
    stays, keys = early_and_late_signs(count)
    settings = {"rnn": {"widths": [16], "networks": 1, "epochs": 15, "rate": 0.02}} if "rnn" in methods else {}
    protocol = {"kind": "holdout", "fractions": [1.0], "repeats": 1, "test_fraction": 0.4}
    return cts.compare(stays, "event", methods=methods, settings=settings, **protocol, **keys)


@pytest.fixture(scope="module")
def results():
    return compared(1000, METHODS)


@pytest.mark.parametrize("method", METHODS)
def test_each_sign_matters_in_the_hours_in_which_it_moves(results, method):
    table = relevance.before_event(results, "event", method).table.set_index("Variable")
    assert list(table) == [EARLIEST, "12 to 6 hours", "6 to 3 hours", LATEST]
    assert table.max(axis=None) == 1
    signs = table.loc[["early", "late", "noise"]]
    assert signs[EARLIEST].idxmax() == "early" and signs[LATEST].idxmax() == "late"
    assert signs.loc["late", EARLIEST] < signs.loc["late", LATEST] / 3
    assert signs.loc["early", LATEST] < signs.loc["early", EARLIEST] / 3


def test_the_time_since_admission_is_named_and_cannot_be_left_out(results):
    names = results.relevance.query("method == 'xgboost'")["variable"]
    assert set(names) == {"age", "early", "late", "noise", CLOCK}
    assert set(removable(results.record, names)) == {"age", "early", "late", "noise"}


def test_the_report_has_the_same_table(results):
    (shown,) = [each for each in relevance.exhibits(public(results), ["esn"]) if "before the event" in each.title]
    pd.testing.assert_frame_equal(shown.table, relevance.before_event(results, "event", "esn").table)


def test_ten_tested_events_or_fewer_are_not_shown():
    few = compared(80, ["linear"])
    assert 0 < few.predictions.query("truth == 1")["id"].nunique() <= 10
    assert np.any(few.relevance["relevance"]) and few.table("relevance_hours").empty
    assert relevance.before_event(few, "event", "linear").caption.startswith("Too few patients")
