from dataclasses import replace

import numpy as np

from cts_core.data.samples import PredictionTimes
from cts_core.features.grid import mask_of, value_of
from cts_core.features.recent import ELAPSED
from cts_core.features.running_grid import RunningGrid
from tests.cohorts import tables_of

EVENTS = [(0, -3, "hr", 50), (0, 0.5, "hr", 60), (0, 1, "hr", 80), (0, 2.5, "hr", 90), (0, 9, "hr", 0), (1, 2, "hr", 7)]


def predicted(stay, hour):
    times = PredictionTimes(np.array(stay, np.int32), np.array(hour, float))
    return tables_of({"age": [60, 70, 80]}, EVENTS).predicted_at(times)


def latest(grid, column):
    return grid.values.latest[:, grid.columns.index(column)]


def test_a_prediction_reads_the_steps_that_have_ended():
    grid = RunningGrid(1.0).compute(predicted([0, 0, 0, 0, 1, 1], [0, 1, 2.75, 3, 1, 2]))
    np.testing.assert_array_equal(latest(grid, value_of("hr")), [50, 70, 70, 90, np.nan, 7])
    np.testing.assert_array_equal(latest(grid, mask_of("hr")), [1, 1, 0, 1, 0, 1])
    np.testing.assert_array_equal(latest(grid, ELAPSED), [0, 1, 2, 3, 1, 2])
    assert grid.values.lengths.tolist() == [4, 3, 0]


def test_a_text_is_flagged_by_its_latest_category():
    tables = replace(predicted([0, 0], [0, 2]), events=tables_of({"age": [1]}, [(0, 1, "a", 0), (0, 2, "a", 1)]).events)
    grid = RunningGrid(2.0).compute(replace(tables, levels={"a": ("calm", "confused")}))
    assert [column.detail for column in grid.columns[-3:-1]] == ["is calm", "is confused"]
    assert grid.values.latest[:, -3:].tolist() == [[0, 0, 0], [0, 1, 1]]


def test_some_rows_come_without_the_steps_after_them():
    grid = RunningGrid(1.0).compute(predicted([0, 0, 1], [1, 3, 2])).take(np.array([2, 0]))
    assert grid.values.lengths.tolist() == [2, 3]
    np.testing.assert_array_equal(latest(grid, value_of("hr")), [7, 70])


def test_swapping_aligns_two_stays_at_their_predictions():
    grid = RunningGrid(1.0).compute(predicted([0, 1], [3, 2]))
    swapped = grid.swapped(["hr"], np.array([1, 0]))
    rates = swapped.steps[:, grid.columns.index(value_of("hr"))]
    np.testing.assert_array_equal(rates, [np.nan, np.nan, np.nan, 7, 70, 70, 90])
    assert swapped.latest[:, 0].tolist() == [60, 70]


def test_a_short_donor_is_read_back_and_forth():
    grid = RunningGrid(1.0).compute(predicted([0, 0], [1, 6]))
    swapped = grid.swapped(["hr"], np.array([0, 0]))
    assert swapped.steps[:, grid.columns.index(value_of("hr"))].tolist() == [50, 70, 50, 50, 70, 70, 50, 50, 70]
