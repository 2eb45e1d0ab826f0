"""What every protocol must do. A new protocol is tested here without any change."""

import numpy as np
import pandas as pd
import pytest

from cts_core import Study, run
from cts_core.protocols import PROTOCOLS, Protocol
from cts_core.studies.design import design
from tests.cohorts import cohort_of
from tests.messages import refused

every_kind = pytest.mark.parametrize("kind", sorted(PROTOCOLS))


@pytest.fixture(scope="module")
def stays():
    """Patients come back, also in other years and at other hospitals."""
    random = np.random.default_rng(0)
    x = random.normal(size=900).round(3)
    places = {"year": random.integers(2019, 2022, 900), "hospital": random.choice([*"ABC"], 900)}
    people = {"id": [f"s{row}" for row in range(900)], "patient": random.integers(700, size=900)}
    return pd.DataFrame(people | places | {"x": x, "ill": 1 * (x + random.normal(size=900) > 1)})


def study_of(folder, stays, kind, **keys):
    cohort = cohort_of(folder, stays, patient="patient", period="year", site="hospital", variables=["x"])
    protocol = {"kind": kind, "fractions": [0.5, 1.0], "repeats": 2, "folds": 2}
    return Study(methods=["linear"], cohort=cohort, target={"outcomes": "ill"}, protocol=protocol, **keys)


@every_kind
def test_it_is_built_from_its_keys_and_describes_itself(kind):
    protocol = Protocol(kind=kind)
    assert type(protocol) is PROTOCOLS[kind] is type(Protocol().with_(kind=kind))
    assert Protocol.parse(PROTOCOLS[kind]().as_written()).kind == kind
    assert protocol.describe(str).endswith(".")


def test_an_unknown_kind_is_refused_with_the_nearest():
    with refused(kind="protocol", nearest="k-fold"):
        Protocol.parse({"kind": "kfold"})


@every_kind
def test_no_patient_is_on_both_sides_and_no_stay_is_tested_twice(kind, stays, tmp_path):
    plan = design(study_of(tmp_path, stays, kind))
    patients, tested = plan.target.patients, np.concatenate([split.test for split in plan.splits])
    assert len(tested) == len(set(tested)) > 0
    assert not plan.study.protocol.tests_everyone or len(tested) == len(stays)
    for split in plan.splits:
        assert not set(patients[split.train]) & set(patients[split.test])
        assert bool(split.domain) == bool(plan.study.protocol.domain) or split.purpose == "final"


@every_kind
def test_draws_are_nested_and_owe_nothing_to_the_order_of_the_file(kind, stays, tmp_path):
    def drawn(stays):
        plan = design(study_of(tmp_path, stays, kind))
        draws, ids = plan.study.protocol.draws(plan.target, "ill", plan.splits[0]), plan.target.tables.stays.index
        assert set(draws[0.5][0]) < set(draws[1.0][0]) == set(plan.splits[0].train)
        return set(ids[draws[0.5][0]]), set(ids[plan.splits[0].test])

    assert drawn(stays) == drawn(stays.sample(frac=1, random_state=0))


@pytest.mark.slow
@every_kind
def test_a_study_under_it_is_scored_and_leaves_a_model(kind, stays, tmp_path):
    results = run(study_of(tmp_path, stays, kind), tmp_path / "run")
    assert len(results.record.domains) == (3 if results.study.protocol.domain else 0)
    assert results.learning_curve("ill")["estimate"].between(0.7, 0.95).tolist() == [True, True]
    assert (tmp_path / "run" / "models" / "ill" / "linear.cts").is_file()
