"""How often each fraction is drawn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cts_core import Study, run
from cts_core.protocols import Protocol
from cts_core.protocols.repeats import useful_repeats
from cts_core.studies.design import design
from tests.cohorts import cohort_of


def study_of(folder, **protocol):
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    cohort = cohort_of(folder, {"x": x, "ill": x + noise > 0.5})
    return Study(methods=["linear"], cohort=cohort, target={"outcomes": "ill"}, protocol=protocol)


def draws(study):
    plan = design(study)
    return plan.study.protocol.draws(plan.target, "ill", plan.splits[0], plan.splits)


@pytest.mark.parametrize(
    ("kind", "default", "ten"),
    [("holdout", [10, 10, 10, 5, 2, 1, 1], [10] * 6 + [1]), ("k-fold", [3, 3, 3, 3, 2, 1, 1], [10] * 7)],
)
def test_the_default_draws_are_the_first_of_ten(tmp_path, kind, default, ten):
    few, many = draws(study_of(tmp_path, kind=kind)), draws(study_of(tmp_path, kind=kind, repeats=10))
    assert [list(map(len, each.values())) for each in (few, many)] == [default, ten]
    for fraction, repeats in few.items():
        assert all(map(np.array_equal, repeats, many[fraction]))


@given(st.floats(0.001, 0.999), st.integers(0, 10**6), st.integers(0, 10**6))
def test_a_larger_fraction_is_never_drawn_more_often(fraction, pool, tested):
    counts = [useful_repeats(each, pool, tested, 10) for each in (fraction / 2, fraction, 1)]
    assert 10 >= counts[0] >= counts[1] >= counts[2] == 1


@pytest.mark.parametrize(
    ("earlier", "now", "both"), [(None, None, None), (1, None, None), (None, 1, None), (3, 5, 5), (None, 3, 10)]
)
def test_extending_a_study_loses_no_draw(earlier, now, both):
    assert Protocol(repeats=now).including(Protocol(repeats=earlier)).repeats == both


def test_adding_a_fraction_changes_no_other(tmp_path):
    first = run(study_of(tmp_path, kind="holdout", fractions=[0.5]), tmp_path / "run").learning_curve("ill")
    second = run(study_of(tmp_path, kind="holdout", fractions=[0.25]), tmp_path / "run").learning_curve("ill")
    assert second["repeats"].tolist() == [5, 2]
    assert second["estimate"].iloc[1] == first["estimate"].item()
