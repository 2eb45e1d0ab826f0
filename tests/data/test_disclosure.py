"""The rule for counts that leave the hospital."""

import numpy as np

from cts_core.data.disclosure import EXACT, PROTECTED, rounded, several


def test_small_counts_are_hidden_and_the_others_rounded():
    counts = [0, 1, 10, 11, 17, 18, 24, 25, 803, 1235]
    assert list(map(PROTECTED.text, counts)) == ["0", "*", "*", "15", "15", "20", "20", "30", "800", "1,240"]
    assert list(map(PROTECTED.words, [0, 7, 803])) == ["0", "fewer than 11", "about 800"]
    assert list(map(EXACT.words, [0, 7, 1235])) == ["0", "7", "1,235"]


def test_hidden_counts_are_alike_and_rounding_twice_changes_nothing():
    assert len(set(rounded(range(1, 11)))) == 1
    once = rounded([*range(500), np.nan])
    np.testing.assert_array_equal(rounded(once), once)


def test_shares_come_from_the_rounded_counts():
    np.testing.assert_array_equal(PROTECTED.share([23, 7, 0, 0], [98, 98, 98, 0]), [0.2, np.nan, 0, np.nan])
    assert EXACT.share(7, 98) == 7 / 98


def test_a_share_that_rounding_moves_by_over_two_points_is_left_out():
    np.testing.assert_array_equal(PROTECTED.close_share([21, 22, 23, 7], 100), [0.2, 0.2, np.nan, np.nan])
    assert EXACT.close_share(23, 100) == 0.23


def test_patients_are_counted_not_their_stays():
    assert not several(["a"] * 14 + ["b", "c", "d"])
    assert several(list("abcde"))
