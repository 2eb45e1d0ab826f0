from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cts_core import InputError, Model, Study, run
from cts_core.data.simulated import PHENOTYPES, simulate, write_cohort
from cts_core.features.base import Inputs
from cts_core.features.grid import Grid
from cts_core.features.scaling import Scaler
from cts_core.methods import METHODS, healthnet
from cts_core.methods.base import Context, Draw
from cts_core.methods.timenet import TimeNetEncoder, TimeNetFeatures
from cts_core.methods.timenet_variants import Episodes, WholeStayFeatures
from cts_core.nets import timenet
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.continuous import Continuous
from cts_core.sources.patients import Patients
from cts_core.studies.study import presets
from tests.cohorts import tables_of

SMALL = {"widths": [32], "epochs": 10, "rate": 0.02, "batch": 32}
FEW = ["age", "lactate", "creatinine", "glucose", "systolic_pressure", "consciousness"]


def draw_of(tables, views, labels, binary=(True,)):
    patients = np.unique(tables.patients, return_inverse=True)[1]
    labels = np.asarray(labels, float).reshape(len(tables), len(binary))
    outcomes = tuple((Binary if flag else Continuous)(y) for flag, y in zip(binary, labels.T, strict=True))
    return Draw(Inputs.of(tables, views), outcomes, patients, 0)


@pytest.fixture(scope="module")
def simulated():
    tables = simulate(600)
    return tables.stays, tables.at_hour(24).predictors(FEW)


@pytest.fixture(scope="module")
def network(simulated):
    stays, tables = simulated
    return healthnet.Pretraining(**SMALL).fit(draw_of(tables, [Grid()], stays[["aki", "diabetes"]], (True, True)), {})


def test_pretraining_mixes_kinds_of_outcome_and_skips_blanks(simulated):
    stays, tables = simulated
    labels = np.c_[stays["age"], stays["diabetes"]]
    labels[::2, 0] = labels[1::2, 1] = np.nan
    draw = draw_of(tables, [Grid()], labels, (False, True))
    fitted = healthnet.Pretraining(**SMALL, describing=False).fit(draw, {})
    unlabelled = fitted.predict(draw.inputs)[::2], stays["age"].iloc[::2]
    assert np.abs(unlabelled[0] - unlabelled[1]).mean() < 0.5 * unlabelled[1].std()
    margins = fitted.states(draw.inputs).values[:, -fitted.top :] @ fitted.output[:, 1]
    assert roc_auc_score(stays["diabetes"].iloc[1::2], margins[1::2]) > 0.7


def test_derived_outcomes_are_measured_high_and_low():
    events = [(stay, 4, "hr", stay) for stay in range(40)] + [(stay, 1, "hr", -stay) for stay in range(50)]
    grid = Grid().compute(tables_of({"age": [60] * 50}, events).at_hour(4).predictors(["hr"]))
    high, low, measured = healthnet.traits(grid, slice(2, None)).T
    np.testing.assert_array_equal(high, [0] * 30 + [1] * 10 + [np.nan] * 10)
    np.testing.assert_array_equal(low, [1] * 10 + [0] * 30 + [np.nan] * 10)
    np.testing.assert_array_equal(measured, [1] * 40 + [0] * 10)


def test_without_a_source_it_pretrains_on_the_unlabelled_pool(simulated):
    stays, tables = simulated
    method = healthnet.AllLayers(**SMALL)
    (origin,) = method.origins(Context(Binary, series=True)).values()
    assert origin.on == "pool"
    pretrained = origin.method.fit(draw_of(tables, [Grid()], [], ()), {})
    draw = draw_of(tables, [Grid()], stays["diabetes"])
    fitted = method.fit(draw.take(np.arange(200)), {"network": pretrained})
    assert roc_auc_score(draw.y[200:], fitted.predict(draw.inputs)[200:]) > 0.75


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hn-l1", "hn-l2"])
def test_the_penalty_holds_only_the_feed_forward_weights(name, simulated, network):
    stays, tables = simulated
    method = METHODS[name](strength=100, probe=False, batch=16, tuning_epochs=3)
    tuned = method.fit(draw_of(tables, [Grid()], stays["mortality"]), {"network": network})
    moved = {key: np.abs(tuned.layers[key] - network.layers[key]).mean() for key in network.layers}
    assert max(moved["input0"], moved["input1"]) < 0.1 * min(moved["hidden0"], moved["hidden1"])


@pytest.mark.parametrize(("name", "layers"), [("hn-lr-1", {"layer 2"}), ("hn-lr-2", {"layer 1", "layer 2"})])
def test_frozen_heads_read_their_layers_and_agree_with_or_without_stored_states(name, layers, simulated, network):
    stays, tables = simulated
    draw = draw_of(tables, [Grid(), network.frozen], stays["mortality"])
    fitted = METHODS[name]().fit(draw, {"network": network})
    assert {column.detail.split(",")[0] for column in fitted.weights()} == layers
    np.testing.assert_allclose(
        fitted.predict(Inputs.of(tables, fitted.views())), fitted.predict(draw.inputs), atol=1e-6
    )


def test_each_repeat_has_its_own_reservoir_whatever_the_fold(simulated):
    stays, tables = simulated
    method = METHODS["esn"](units=[10], leaks=[1])
    draw = draw_of(tables, method.views({}), stays["mortality"])
    draws = [draw, replace(draw.take(np.arange(300)), seed=5), replace(draw, repeat=1)]
    first, fold, repeat = (method.fit(each, {}).reservoir.digest() for each in draws)
    assert first == fold != repeat


def test_the_squared_loss_still_gives_calibrated_risks(simulated):
    stays, tables = simulated
    method = METHODS["timenet"].parse(presets()["timenet"]["settings"]["timenet"])
    borrowed = {"encoder": TimeNetEncoder(False, Scaler.fit(Grid().compute(tables)), timenet.load())}
    draw = draw_of(tables, method.views(borrowed), stays["mortality"])
    risks = method.fit(draw.take(np.arange(400)), borrowed).predict(draw.inputs)[400:]
    assert risks.mean() == pytest.approx(draw.y[400:].mean(), abs=0.05)
    assert roc_auc_score(draw.y[400:], risks) > 0.75


def test_whole_stay_features_are_the_mean_of_overlapping_windows():
    values = np.random.default_rng(0).normal(size=9)

    def hourly(*stays):
        events = [(row, hour + 1, "hr", value) for row, stay in enumerate(stays) for hour, value in enumerate(stay)]
        return tables_of({"died": [0] * len(stays)}, events).at_hour(4)

    windows = hourly(values[:4], values[2:6], values[4:8], values[:2]).at_hour(4).predictors(["hr"])
    parts = Scaler.fit(Grid().compute(windows)), timenet.load()
    each = TimeNetFeatures(*parts).compute(windows).values
    whole = WholeStayFeatures(*parts).compute(hourly(values, values[:2], []))
    np.testing.assert_allclose(whole.values[:2], [each[:3].mean(axis=0), each[3]], atol=1e-5)
    assert {column.variable for column in whole.columns} == {"hr"}


def test_the_previous_stay_is_strictly_earlier_and_the_same_patient_s():
    tables = tables_of({"year": [2020, 2018, 2019, 2019, 2019, np.nan], "ward": list("aaaaaa")})
    tables, view = replace(tables, patients=np.array(list("aaabbb"), object)), Episodes("year")
    assert view.previous(Inputs.of(tables, [view])).tolist() == [2, -1, 1, -1, -1, -1]
    with pytest.raises(InputError, match="cannot order"):
        Episodes("ward").compute(tables)


def test_the_previous_stay_helps_without_its_label():
    random, count = np.random.default_rng(0), 400
    ill = np.repeat(random.random(count) < 0.4, 2)
    # Only a patient's first stay shows the illness.
    events = [(stay, 1, "hr", 3 * ill[stay] + random.normal()) for stay in range(0, 2 * count, 2)]
    whole = replace(tables_of({"visit": [1, 2] * count}, events), patients=np.repeat(np.arange(count), 2))
    inputs, method = whole.at_hour(2).predictors(["hr"]), METHODS["timenet-eps"](order="visit")
    borrowed = {"encoder": TimeNetEncoder(False, Scaler.fit(Grid().compute(inputs)), timenet.load())}
    draw = draw_of(replace(inputs, stays=whole.stays), method.views(borrowed), ill)
    risks = method.fit(draw.take(np.arange(count)), borrowed).predict(draw.inputs.take(np.arange(count, 2 * count)))
    assert roc_auc_score(ill[count + 1 :: 2], risks[1::2]) > 0.9


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), 400).with_(variables=FEW, window_hours=8)


def study_of(cohort, methods, **keys):
    keys = {"target": {"outcomes": ["mortality"]}, "protocol": {"kind": "holdout", "fractions": [1.0]}} | keys
    return Study(cohort=cohort, methods=methods, **keys)


@pytest.mark.parametrize(
    ("name", "variables", "reason"),
    [
        ("timenet-all", FEW, "reads past the prediction time"),
        ("timenet-eps", FEW, "order of a patient's stays"),
        ("hn-l1-k5", FEW, "needs more than that"),
        *[(name, ["age"], "measurements over time") for name in ("timenet", "hn-l1", "hn-lr-1", "rnn", "esn")],
    ],
)
def test_a_method_says_why_it_cannot_run(cohort, tmp_path, name, variables, reason):
    with pytest.raises(InputError, match=reason):
        run(study_of(cohort.with_(variables=variables), [name]), tmp_path)


def test_whole_stay_models_run_by_choice_and_are_never_saved(cohort, tmp_path):
    settings = {"timenet-all-eps": {"whole_stay_labels": True, "order": "year"}}
    results = run(study_of(cohort.with_(window_hours=24), ["timenet-all-eps"], settings=settings), tmp_path)
    assert results.scores.query("metric == 'auroc'")["estimate"].item() > 0.7
    assert not list(tmp_path.glob("models/*/*"))


def test_a_saved_recurrent_network_is_a_source_for_another_hospital(cohort, tmp_path):
    at = {hospital: {"outcomes": ["mortality"], "where": {"hospital": hospital}} for hospital in "AB"}
    run(study_of(cohort, ["rnn"], target=at["A"], settings={"rnn": SMALL | {"networks": 1}}), tmp_path / "a")
    source = {"model": str(tmp_path / "a/models/mortality/rnn.cts")}
    results = run(study_of(cohort, ["hn-l2", "hn-lr-1"], target=at["B"], source=source), tmp_path / "b")
    assert (results.scores.query("metric == 'auroc'")["estimate"] > 0.7).sum() == 2
    model, tested = Model.load(tmp_path / "b/models/mortality/hn-lr-1.cts"), results.predictions
    tested, scored = tested[tested["method"] == "hn-lr-1"], model.score(cohort)
    again = scored.table.set_index("id").loc[tested["id"], "prediction"].to_numpy()
    known = ~np.isnan(again)  # A few have a level of consciousness that no local training stay had.
    np.testing.assert_allclose(again[known], tested["prediction"][known], atol=1e-5)
    assert known.mean() > 0.85
    assert set(scored.effects(np.arange(5))) == set(FEW)


def test_each_repeat_starts_from_its_own_choice_of_source_outcomes(cohort, tmp_path):
    method, source = METHODS["hn-l1-k2"](), {"outcomes": list(PHENOTYPES[:6])}
    origins = method.origins(Context(Binary, True, Patients.offers, (Binary.link,) * 6)).values()
    assert len({frozenset(origin.method.outcomes) for origin in origins}) > 1
    study = study_of(cohort, ["hn-l1-k2"], source=source, settings={"hn-l1-k2": SMALL | {"describing": False}})
    assert run(study, tmp_path).record.fits["problem"].tolist() == [""]
