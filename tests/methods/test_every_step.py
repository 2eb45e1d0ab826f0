"""The recurrent methods where stays are predicted all through."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cts_core import InputError, Model, Study, run
from cts_core.data.samples import PredictionTimes
from cts_core.data.simulated_ward import OUTCOME, write_ward
from cts_core.data.tables import make_events
from cts_core.features.base import Inputs
from cts_core.methods import METHODS
from cts_core.methods.base import Context
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.repeated import Repeated

pytestmark = pytest.mark.slow

NETWORKS = ["rnn", "hn-tune", "hn-l1", "hn-l2", "hn-lr-1", "hn-lr-2"]
RECURRENT = ["esn", *NETWORKS]
SMALL = {"widths": [16], "epochs": 8, "rate": 0.02, "step_hours": 2}


def study_of(cohort, methods, **keys):
    return Study(
        methods=methods,
        cohort=cohort,
        target={"outcomes": [OUTCOME], "where": {"hospital": "B"}},
        protocol={"kind": "holdout", "fractions": [1.0], "repeats": 1, "test_fraction": 0.5},
        settings={name: SMALL for name in methods if name in NETWORKS},
        **keys,
    )


def auroc(results, method):
    return results.scores.query("metric == 'auroc' and method == @method")["estimate"].item()


def predictions(results, method):
    return results.predictions.query("method == @method")["prediction"].to_numpy()


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    return write_ward(tmp_path_factory.mktemp("ward"), 2000)


@pytest.fixture(scope="module")
def results(ward, tmp_path_factory):
    return run(study_of(ward, RECURRENT, source={"where": {"hospital": "A"}}), tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def saved(results):
    return {name: Model.load(results.folder / "models" / OUTCOME / f"{name}.cts").fitted for name in RECURRENT}


@pytest.fixture(scope="module")
def some_stays(ward):
    """Predicted every 45 minutes, so that most predictions fall between steps."""
    tables = ward.load().sample(4)
    return tables.predicted_at(PredictionTimes.regular(np.zeros(4), np.array([9.0, 30, 18, 24]), 0.75))


@pytest.mark.parametrize("method", RECURRENT)
def test_it_learns_risks_on_the_ward(results, method):
    assert auroc(results, method) > 0.75
    ratio = predictions(results, method).mean() / results.predictions["truth"].mean()
    assert 0.6 < ratio < 1.6


@pytest.mark.parametrize("method", RECURRENT)
@given(hour=st.floats(0, 20), delay=st.floats(1e-3, 3), name=st.sampled_from(["heart_rate", "lactate"]))
def test_later_measurements_change_no_earlier_prediction(saved, some_stays, method, hour, delay, name):
    events = some_stays.events
    changed = events.assign(value=np.where(events["hour"] > hour, 2 * events["value"], events["value"]))
    added = pd.DataFrame({"stay": range(4), "hour": hour + delay, "variable": name, "value": 500.0})
    other = replace(some_stays, events=make_events(**pd.concat([changed, added])))
    fitted = saved[method]
    before, after = (fitted.predict(Inputs.of(tables, fitted.views())) for tables in (some_stays, other))
    is_earlier = some_stays.times.hour <= hour
    np.testing.assert_array_equal(before[is_earlier], after[is_earlier])
    assert (before != after).any()


@pytest.mark.parametrize("method", RECURRENT)
def test_a_prediction_is_the_same_whichever_others_are_made(saved, some_stays, method):
    fitted = saved[method]
    inputs = Inputs.of(some_stays, fitted.views())
    rows = np.array([50, 3, 20])
    np.testing.assert_allclose(fitted.predict(inputs.take(rows)), fitted.predict(inputs)[rows], rtol=1e-4)


def test_healthnet_pretrains_on_unlabelled_stays(ward, tmp_path):
    assert auroc(run(study_of(ward, ["hn-lr-2"]), tmp_path), "hn-lr-2") > 0.75


@pytest.mark.parametrize(("method", "builders"), [("esn", []), ("hn-tune", ["hn-tune", "hn-lr-1"])])
def test_its_model_file_is_a_source_under_other_names(results, tmp_path, method, builders):
    other = write_ward(tmp_path, 1500, seed=1)
    pd.read_csv(other.events).rename(columns={"heart_rate": "sign_1"}).to_csv(tmp_path / "renamed.csv", index=False)
    renamed = other.with_(events=tmp_path / "renamed.csv", match={"sign_1": "heart_rate"})
    source = {"model": results.folder / "models" / OUTCOME / f"{method}.cts"}
    plain = run(study_of(other, ["as-is", *builders], source=source), tmp_path / "plain")
    translated = run(study_of(renamed, ["as-is", *builders], source=source), tmp_path / "translated")
    for name in ["as-is", *builders]:
        np.testing.assert_allclose(predictions(translated, name), predictions(plain, name), rtol=1e-3)
        assert auroc(translated, name) > 0.7


def test_timenet_is_refused(ward, tmp_path):
    with pytest.raises(InputError, match="cannot predict all through one"):
        run(study_of(ward, ["timenet"]), tmp_path)


@pytest.mark.parametrize("method", RECURRENT)
def test_the_hours_in_a_step_are_for_repeated_predictions_alone(method):
    stepping = METHODS[method](step_hours=4)
    assert stepping.refusal(Context(Binary, series=True))
    assert stepping.refusal(Context(Repeated, series=True, repeated=True)) is None
    assert stepping.for_repeated().step_hours == 4
