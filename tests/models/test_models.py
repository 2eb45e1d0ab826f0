"""Models that are saved, handed on, scored with and used as a source."""

import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cts_core import InputError, Model, Study, run
from cts_core.cli import main
from cts_core.data.simulated import write_cohort
from cts_core.models import archive
from cts_core.studies.design import design
from tests.cohorts import cohort_of
from tests.messages import refused

pytestmark = pytest.mark.xdist_group("models")
ONCE = {"kind": "holdout", "fractions": [1.0]}


def hospital(seed, count=700):
    random = np.random.default_rng(seed)
    stays = pd.DataFrame(
        {
            "id": [f"h{seed}-{row:04}" for row in range(count)],
            "name": [f"Person {seed}-{row}" for row in range(count)],
            "age": random.integers(20, 90, count),
            "sex": random.choice(["female", "male"], count),
            "creatinine": random.lognormal(0, 0.5, count).round(2),
            "ward": random.choice(["2", "east", "west"], count),
        }
    )
    risk = expit(3 * np.log(stays["creatinine"]) + (stays["age"] - 55) / 20 - 1)
    return stays.assign(died=(random.random(count) < risk).astype(int), vendor=risk.round(3))


def in_si_units(stays):
    renamed = stays.assign(creatinine=stays["creatinine"] * 88.42, sex=stays["sex"].str[0].str.upper())
    return renamed.rename(columns={"creatinine": "Creatinine (µmol/L)", "age": "AGE", "sex": "Gender"})


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The first hospital's study, and the file that it hands on."""
    folder = tmp_path_factory.mktemp("first")
    cohort = cohort_of(folder, hospital(0), text=["ward"], ignore=["vendor"], trusted=["name"])
    study = Study(methods=["auto", "xgboost", "fcnn"], cohort=cohort, target={"outcomes": ["died"]}, protocol=ONCE)
    run(study, folder / "out")
    return study, folder / "out/models/died/auto.cts"


def test_the_file_holds_no_id_or_name_and_no_pickle(shared):
    with zipfile.ZipFile(shared[1]) as file:
        assert {name.split(".")[-1] for name in file.namelist()} == {"json", "safetensors", "ubj"}
        content = b"".join(map(file.read, file.namelist()))
    assert b"h0-" not in content and b"Person" not in content and str(shared[1].parents[3]).encode() not in content


def test_some_new_patients_can_be_converted_from_another_unit(shared, tmp_path):
    model, stays = Model.load(shared[1]), hospital(1, 50)
    stays.to_csv(tmp_path / "usual.csv", index=False)
    stays.loc[stays["ward"] == "east", "creatinine"] *= 10
    stays.to_csv(tmp_path / "mixed.csv", index=False)
    convert = {"creatinine": {"where": {"ward": "east"}, "unit": "mg/L", "to": "mg/dL"}}
    converted = model.predict(tmp_path / "mixed.csv", convert=convert)["prediction"]
    assert converted.tolist() == pytest.approx(model.predict(tmp_path / "usual.csv")["prediction"].tolist(), abs=0.02)


def test_saving_again_changes_nothing(shared, tmp_path):
    Model.load(shared[1]).save(tmp_path / "copy.cts")
    assert (tmp_path / "copy.cts").read_bytes() == shared[1].read_bytes()


def test_one_patient_in_other_names_and_units_gets_the_same_risk(shared, tmp_path):
    model, stays = Model.load(shared[1]), hospital(1, 50)
    stays.to_csv(tmp_path / "all.csv", index=False)
    everyone = model.predict(tmp_path / "all.csv").set_index("id")["prediction"]
    one = stays[stays["ward"] == "2"].head(1)
    in_si_units(one).iloc[:, ::-1].to_csv(tmp_path / "one.csv", index=False, sep=";", decimal=",")
    alone = model.predict(tmp_path / "one.csv")
    assert alone["id"].tolist() == one["id"].tolist()
    assert alone["prediction"].item() == pytest.approx(everyone[one["id"].item()], abs=0.02)


def test_the_command_names_what_is_missing_and_the_main_driver(shared, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("id,age,creatinine\n007,55,4.0\n")
    command = ["predict", str(shared[1]), str(tmp_path / "new.csv"), "--out", str(tmp_path / "risks.csv")]
    assert main(command) == 0 and "sex" in capsys.readouterr().err
    assert list(pd.read_csv(tmp_path / "risks.csv")) == ["id", "prediction", "problem"]
    assert main([*command, "--drivers", "1"]) == 0
    (row,) = pd.read_csv(tmp_path / "risks.csv", dtype={"id": str}).itertuples()
    assert (row.id, row.driver_1) == ("007", "creatinine") and 0.3 < row.effect_1 < row.prediction

    (tmp_path / "new.csv").write_text("id,shoe size\n1,44\n")
    assert main(command) == 2 and "do not fit the model" in capsys.readouterr().err
    assert main([*command[:3], "--out", command[2]]) == 2 and "overwrite" in capsys.readouterr().err


def test_a_drivers_effect_is_the_difference_from_a_typical_value(tmp_path):
    cohort = write_cohort(tmp_path, stays=300)
    run(Study(methods=["linear"], cohort=cohort, target={"outcomes": ["aki"]}, protocol=ONCE), tmp_path / "out")
    model = Model.load(tmp_path / "out/models/aki/linear.cts")
    scored, events = model.score(cohort), pd.read_csv(cohort.events, dtype=str)
    events.loc[events[cohort.variable] == "creatinine", cohort.value] = str(model.card.typical["creatinine"])
    events.to_csv(tmp_path / "typical.csv", index=False)
    expected = scored.table["prediction"] - model.predict(cohort.stays, tmp_path / "typical.csv")["prediction"]
    np.testing.assert_allclose(scored.effects()["creatinine"], expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("lent", "methods"), [("auto", ["as-is", "auto"]), ("fcnn", ["as-is", "da", "itl"])])
def test_another_hospital_adapts_the_file_without_the_sources_rows(shared, tmp_path, lent, methods):
    cohort = cohort_of(tmp_path, in_si_units(hospital(2).drop(columns=["name", "vendor", "ward"])))
    source = {"model": str(shared[1].with_stem(lent))}
    study = Study(methods=methods, cohort=cohort, target={"outcomes": ["died"]}, source=source, protocol=ONCE)
    results = run(study, tmp_path / "out")
    assert (results.scores.query("metric == 'auroc'")["estimate"] > 0.78).sum() == len(methods)
    relevance = pd.read_csv(tmp_path / "out/relevance.csv").query("method == 'as-is'").set_index("variable")
    assert relevance["relevance"].idxmax() == "Creatinine (µmol/L)"
    for method in methods:
        again = Model.load(tmp_path / f"out/models/died/{method}.cts").predict(cohort.stays).set_index("id")
        tested = results.predictions.query("method == @method").set_index("id")
        np.testing.assert_allclose(again.loc[tested.index, "prediction"], tested["prediction"], atol=1e-5)


def test_a_model_is_refused_on_its_own_stays_or_without_the_needed_network(shared, tmp_path):
    study, path = shared
    with refused(count=490, stays=700):
        design(study.with_(source={"model": str(path)}))
    other = study.with_(cohort=cohort_of(tmp_path, hospital(3), text=["ward"]), methods=["da"])
    with refused(name="died", theirs="1", ours="0"):
        design(other.with_(source={"model": str(path)}, target={"outcomes": ["died"], "event": {"died": 0}}))
    with pytest.raises(InputError, match="holds no model of the kind"):
        design(other.with_(source={"model": str(path.with_name("xgboost.cts"))}))


def test_a_model_is_refused_on_the_stays_that_it_borrowed_from(shared, tmp_path):
    first, path = shared
    second = first.with_(cohort=cohort_of(tmp_path, hospital(2).drop(columns=["name", "vendor", "ward"])))
    for source, count in (({"model": str(path)}, 490), ({"cohort": first.cohort}, 700)):
        run(second.with_(methods=["transported-gbm"], source=source), tmp_path / "out", replace=True)
        with refused(count=count, stays=700):
            design(first.with_(source={"model": str(tmp_path / "out/models/died/transported-gbm.cts")}))


def test_a_code_for_missing_holds_in_a_file_without_ids(tmp_path):
    stays = hospital(0)
    stays.loc[::10, "age"] = 99
    cohort = cohort_of(tmp_path, stays, variables=["age", "creatinine"], missing=["99"])
    run(Study(methods=["linear"], cohort=cohort, target={"outcomes": ["died"]}, protocol=ONCE), tmp_path / "out")
    (tmp_path / "new.csv").write_text("age,creatinine\n99,1.5\n,1.5\n89,1.5\n")
    coded, blank, old = Model.load(tmp_path / "out/models/died/linear.cts").predict(tmp_path / "new.csv")["prediction"]
    assert coded == blank < old


def test_a_lone_patients_first_column_is_not_taken_for_an_id(shared, tmp_path):
    for first in ("gender,age,creatinine\nmale,55,1", "ward,age,creatinine\neast,55,1"):
        (tmp_path / "one.csv").write_text(first)
        scored = Model.load(shared[1]).score(tmp_path / "one.csv", trusted=["ward", "sex", "gender"])
        assert scored.table["id"].tolist() == ["1"] and len(scored.names) == 3


@pytest.mark.slow
@pytest.mark.parametrize("points", [False, True])
def test_a_score_column_is_a_source_and_no_predictor(tmp_path, points):
    stays = hospital(4).drop(columns=["name", "creatinine", "ward"])
    stays["vendor"] *= 100 if points else 1
    cohort, methods = cohort_of(tmp_path, stays), ["as-is", "recalibrated", "auto", "linear"]
    source = {"score": "vendor", "scale": "points"} if points else {"score": "vendor"}
    study = Study(methods=methods, cohort=cohort, target={"outcomes": ["died"]}, source=source, protocol=ONCE)
    results = run(study, tmp_path / "out")
    auroc = results.scores.query("metric == 'auroc'").set_index("method")["estimate"]
    assert min(auroc["auto"], auroc["recalibrated"]) > auroc["linear"] + 0.05
    assert ("as-is" in auroc) != points and results.record.fits["problem"].str.contains("not a risk").any() == points
    again = Model.load(tmp_path / "out/models/died/auto.cts").predict(cohort.stays).set_index("id")
    tested = results.predictions.query("method == 'auto'").set_index("id")
    np.testing.assert_allclose(again.loc[tested.index, "prediction"], tested["prediction"], atol=1e-5)

    handed_on = {"model": str(tmp_path / "out/models/died/recalibrated.cts")}
    other = hospital(5)[["age", "vendor", "died"]]
    other["vendor"] *= 100 if points else 1
    elsewhere = study.with_(methods=["as-is"], source=handed_on)
    run(elsewhere.with_(cohort=cohort_of(tmp_path, other.rename(columns=str.upper), name="other")), tmp_path / "again")
    gaps = other.assign(vendor=other["vendor"].mask(other.index < 20))
    with refused(what="the score 'vendor'", lacking=20):
        design(elsewhere.with_(cohort=cohort_of(tmp_path, gaps, name="other")))
    with pytest.raises(InputError, match="builds on the score 'vendor'"):
        design(elsewhere.with_(cohort=cohort_of(tmp_path, other.drop(columns="vendor"), name="other")))


def rewritten(path, change):
    def write(target):
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w") as new:
            for name in old.namelist():
                content = old.read(name)
                new.writestr(name, json.dumps(change(json.loads(content))) if name == "manifest.json" else content)

    return write


def test_bad_files_get_a_clear_refusal(shared, tmp_path, monkeypatch):
    good, bad = shared[1].read_bytes(), tmp_path / "bad.cts"
    middle = len(good) // 2
    for write, message in [
        (lambda path: path.write_bytes(pickle.dumps({"a": 1})), "Pickles are never opened"),
        (lambda path: path.write_bytes(good[:middle]), "cut short"),
        (lambda path: path.write_bytes(good[:middle] + bytes(50) + good[middle + 50 :]), "damaged"),
        (rewritten(shared[1], lambda manifest: manifest | {"format": 99}), "newer version"),
        (rewritten(shared[1], lambda manifest: manifest | {"model": {"part": "Popen", "fields": {}}}), "lacks"),
        (rewritten(shared[1], lambda manifest: manifest | {"model": 3}), "damaged"),
    ]:
        write(bad)
        with pytest.raises(InputError, match=message):
            Model.load(bad)
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="the limit"):
        Model.load(shared[1])
