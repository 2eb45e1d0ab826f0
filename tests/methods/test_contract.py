"""What every registered method must do. A new method is tested here without any change."""

import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cts_core import InputError, Model, Study, run
from cts_core.data.simulated import PHENOTYPES, write_cohort
from cts_core.features.base import Inputs
from cts_core.methods import METHODS
from cts_core.methods.base import Draw
from cts_core.studies.design import design
from cts_core.workspace.approaches import APPROACHES

pytestmark = pytest.mark.xdist_group("contract")
NAMES = sorted(METHODS)
OUTCOMES = ["mortality", "icu_days", "death"]
DEATH = {"kind": "time-to-event", "column": "days", "unit": "days", "status": "ended", "values": ["died"], "horizon": 7}
FEW = ["age", "sex", "admission", "heart_rate", "creatinine", "lactate", "consciousness", "norepinephrine"]
MANY_OUTCOMES = {"source": {"where": {"hospital": "A"}, "outcomes": list(PHENOTYPES)[:6]}}
NEEDS = {
    "hn-l1-k2": MANY_OUTCOMES,
    "hn-l1-k5": MANY_OUTCOMES,
    "timenet-eps": {"settings": {"timenet-eps": {"order": "year"}}},
}
READS_ON = "It reads past the prediction time"
REFUSALS = {
    **{(name, outcome): READS_ON for name in ("timenet-all", "timenet-all-eps") for outcome in OUTCOMES},
    **{("clock", outcome): "It needs predictions all through a stay" for outcome in OUTCOMES},
    ("naive-bayes", "icu_days"): "It cannot predict an amount",
    ("knn", "death"): "It cannot predict the time to an event",
    ("timenet-eps", "death"): "It reads the previous stay's outcome",
}
"""Every refusal of these studies. The methods that read past the window on request have tests of their own."""


def running(outcome):
    return [name for name in NAMES if (name, outcome) not in REFUSALS]


def study_of(cohort, name, outcome="mortality"):
    study = Study(
        methods=[name],
        cohort=cohort.with_(variables=FEW, window_hours=12, outcomes={"death": DEATH} if outcome == "death" else {}),
        target={"outcomes": [outcome], "where": {"hospital": "B"}},
        source={"where": {"hospital": "A"}},
        protocol={"fractions": [1.0], "test_where": {"part": ["kept", "scrambled"]}},
    )
    if name == "revised":
        link = {"mortality": "logit", "icu_days": "identity", "death": "cox"}[outcome]
        constant = {"baseline_survival": 0.98} if link == "cox" else {"intercept": -2}
        terms = {"if_blank(age, 60)": 0.02, "if_blank(`heart_rate (highest)`, 90)": 0.005}
        return study.with_(source={"equation": {"link": link, "terms": terms} | constant})
    return study.with_(**NEEDS.get(name, {}))


@pytest.fixture(scope="module")
def cohorts(tmp_path_factory):
    """A cohort, and a copy in which some test stays are scrambled and everyone gains late measurements."""
    plain, changed = (write_cohort(tmp_path_factory.mktemp(name), stays=500, seed=4) for name in ("plain", "changed"))
    stays, events = pd.read_csv(plain.stays), pd.read_csv(plain.events, dtype={plain.value: str})
    lot = pd.factorize(stays["patient_id"])[0] % 6
    stays["part"] = np.where(stays["hospital"] == "B", np.array(["kept", "scrambled", *["train"] * 4])[lot], "train")
    died, lost = np.random.default_rng(1).uniform(1, [[7], [16]], (2, len(stays)))
    died[stays["mortality"] == 0] = np.inf
    stays = stays.assign(days=np.minimum(died, lost).round(2), ended=np.where(died < lost, "died", "lost"))
    stays.to_csv(plain.stays, index=False)

    random, scrambled = np.random.default_rng(0), stays["part"] == "scrambled"
    for name in ("age", "sex", "mortality", "icu_days"):
        stays.loc[scrambled, name] = random.permutation(stays.loc[scrambled, name].to_numpy())
    theirs = events["stay_id"].isin(stays.loc[scrambled, "stay_id"])
    events.loc[theirs, "stay_id"] = random.permutation(events.loc[theirs, "stay_id"].to_numpy())
    late = events[events[plain.variable] == "heart_rate"].assign(hour=12.01, **{plain.value: "150"})
    stays.to_csv(changed.stays, index=False)
    pd.concat([events, late]).to_csv(changed.events, index=False)
    return plain, changed, stays.loc[stays["part"] == "kept", "stay_id"]


@pytest.mark.parametrize("name", NAMES)
def test_it_describes_itself(name):
    method = METHODS[name]
    assert method.__doc__ and method.about.endswith(".")
    assert [other.label for other in METHODS.values()].count(method.label) == 1
    assert all(field.description for field in method.model_fields.values())
    assert method.parse(method().model_dump(mode="json")).model_dump() == method().model_dump()


@pytest.mark.parametrize("approach", APPROACHES.values(), ids=list(APPROACHES))
def test_an_approach_is_recognised_in_its_methods_label(approach):
    label = METHODS[approach.methods[0]].label
    assert label.split()[0] == approach.label.split()[0]
    assert len(label) <= 30  # For a legend.


@pytest.mark.parametrize(("name", "outcome"), REFUSALS)
def test_it_refuses_what_it_cannot_do_and_says_why(name, outcome, cohorts):
    with pytest.raises(InputError, match=rf"\({name}\) cannot run in this study. {REFUSALS[name, outcome]}"):
        design(study_of(cohorts[0], name, outcome))


def test_the_cache_key_follows_the_settings():
    auto = METHODS["auto"]
    assert auto().cache_key() == auto().cache_key() != auto(recurrent=False).cache_key()


@pytest.mark.slow
@pytest.mark.parametrize("name", running("mortality"))
def test_risks_are_probabilities_that_owe_nothing_to_test_rows_or_the_future(name, cohorts, tmp_path):
    plain, changed, kept = cohorts
    first, second = (
        run(study_of(cohort, name), tmp_path / folder).predictions.set_index("id")
        for folder, cohort in (("plain", plain), ("changed", changed))
    )
    assert first["prediction"].between(0, 1).all() and set(first["truth"]) == {0, 1}
    assert 0.4 < first["prediction"].mean() / first["truth"].mean() < 2.5
    np.testing.assert_allclose(first.loc[kept, "prediction"], second.loc[kept, "prediction"], atol=1e-5)

    paths = [tmp_path / folder / "models" / "mortality" / f"{name}.cts" for folder in ("plain", "changed")]
    if paths[0].exists():
        model, other = map(Model.load, paths)
        np.testing.assert_allclose(*(each.predict(plain)["prediction"] for each in (model, other)), atol=1e-5)
        assert model.card.typical == other.card.typical
        again = model.predict(plain.stays, plain.events).set_index("id").loc[first.index]
        np.testing.assert_allclose(again["prediction"], first["prediction"], atol=1e-5)
        with zipfile.ZipFile(paths[0]) as archive:
            assert not any(b"sim-" in archive.read(entry) for entry in archive.namelist())


@pytest.mark.slow
@pytest.mark.parametrize("name", running("icu_days"))
def test_amounts_come_in_the_outcomes_own_unit(name, cohorts, tmp_path):
    found = run(study_of(cohorts[0], name, "icu_days"), tmp_path).predictions
    error = (found["prediction"] - found["truth"]).abs().mean()
    assert error < 1.6 * (found["truth"] - found["truth"].median()).abs().mean()


@pytest.mark.slow
@pytest.mark.parametrize("name", running("death"))
def test_risks_by_a_horizon_allow_for_censoring(name, cohorts, tmp_path):
    found = run(study_of(cohorts[0], name, "death"), tmp_path).predictions
    uncensored = pd.read_csv(cohorts[0].stays).query("hospital == 'B'")["mortality"].mean()
    assert found["truth"].isna().any() and found["prediction"].between(0, 1).all()
    assert 0.5 < found["prediction"].mean() / uncensored < 2


@pytest.mark.parametrize("name", [name for name in NAMES if METHODS[name].stacks])
def test_a_stacked_fit_equals_the_same_fit_alone(name, cohorts):
    plan = design(study_of(cohorts[0], name))
    method = plan.study.method(name)

    def everyone(side, views):
        return Draw(Inputs.of(side.inputs, views), (side.outcomes["mortality"],), side.patients, 0)

    origins = method.origins(plan.context("mortality", "")).items()
    borrowed = {
        role: each.method.fit(everyone(plan.sources[""].dataset, each.method.views({})), {}) for role, each in origins
    }
    target = everyone(
        plan.target, method.views(borrowed) + [view for each in borrowed.values() for view in each.views()]
    )
    # Of unequal sizes, so that batches are padded and members stop at different epochs.
    draws = [replace(target.take(np.arange(size)), seed=size) for size in (90, 100, 170, 180)]
    for draw, stacked in zip(draws, method.fit_many(draws, borrowed), strict=True):
        alone = method.fit(draw, borrowed)
        np.testing.assert_allclose(stacked.predict(target.inputs), alone.predict(target.inputs), atol=2e-3)
