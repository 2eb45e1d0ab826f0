"""Training on a cohort with further tables, and scoring with its model. All patients are simulated."""

import io
import zipfile

import pytest

from cts_core import Cohort, Model
from cts_core.runner import run
from cts_core.studies.study import Study
from cts_core.workspace import jobs, store, uploads
from tests.hospital import DIAGNOSES, hospital
from tests.ui.cohorts.test_elsewhere import simulated_omop
from tests.ui.cohorts.test_tables import workbook
from tests.ui.train_page import start
from tests.ui.widgets import choose, find, press, words

pytestmark = pytest.mark.slow
PAGE = "6_Models.py"
NEW = hospital(40, seed=1)


@pytest.fixture
def train(home, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: run(Study.load(folder / "study.toml"), folder))

    def train(fill, outcome="readmitted"):
        cohort = store.add_cohort("Simulated", fill, simulated=True, confirmed=True).cohort
        protocol = {"kind": "holdout", "fractions": [1.0], "repeats": 1}
        study = Study(methods=["linear"], cohort=cohort, target={"outcomes": outcome}, protocol=protocol)
        return Model.load(store.start_run(study).models()[0])

    return train


def upload(app, label, frame):
    choose(app, "file_uploader", label, ("new.csv", frame.to_csv(index=False).encode(), "text/csv"))


def risks(app):
    return (app.dataframe[0].value["prediction"] / 100).tolist()


def test_new_patients_are_scored_from_uploads_or_a_stored_cohort_as_in_python(train, open_page):
    model = train(hospital(400).cohort)
    expected = model.predict(NEW.admissions, tables={"labs": NEW.labs, "diagnoses": NEW.diagnoses})["prediction"]
    other_settings = store.add_cohort("New", lambda folder: NEW.cohort(folder, outcomes={}), confirmed=True)
    diagnoses = other_settings.cohort.tables["diagnoses"].with_(code_length=1, lookback_days=1)
    other_settings.update(
        cohort=other_settings.cohort.with_(tables=other_settings.cohort.tables | {"diagnoses": diagnoses})
    )
    lacking = store.add_cohort("Bare", lambda folder: NEW.cohort(folder, tables={}), confirmed=True)

    app = open_page(PAGE)
    said = words(app)
    assert "own time, in “discharged”" in said and "cut to 3 characters" in said and "looking back 365 days" in said
    assert "A form without them" in said and "Calculate" not in [each.label for each in app.button]
    upload(app, "New patients", NEW.admissions)
    upload(app, "Their labs", NEW.labs)
    assert "Risks" not in words(app)
    upload(app, "Their diagnoses", NEW.diagnoses)
    assert risks(app) == pytest.approx(expected.tolist())

    choose(app, "radio", "Score", "A cohort on the Cohorts page")
    choose(app, "selectbox", "Cohort to score", lacking.key)
    assert "lacks the model's “labs” and “diagnoses”" in words(app)
    choose(app, "selectbox", "Cohort to score", other_settings.key)
    assert risks(app) == pytest.approx(expected.tolist())


def test_a_cohorts_tables_are_scored_whatever_their_names(train, open_page):
    model = train(hospital(400).cohort)
    expected = model.predict(NEW.admissions, tables={"labs": NEW.labs, "diagnoses": NEW.diagnoses})["prediction"]

    def fill(folder):
        cohort = NEW.cohort(folder)
        failure = {"kind": "code", "codes": ["I50"], "table": "diagnoses May", "within_days": 90}
        tables = {f"{name} May": table for name, table in cohort.tables.items()}
        return cohort.with_(tables=tables, outcomes={"failure": failure})

    may = store.add_cohort("May", fill, confirmed=True)
    app = open_page(PAGE)
    choose(app, "radio", "Score", "A cohort on the Cohorts page")
    choose(app, "selectbox", "Cohort to score", may.key)
    choose(app, "selectbox", "The model's “labs”", "labs May")
    assert "lacks the model's “diagnoses”. Choose each above" in words(app)
    choose(app, "selectbox", "The model's “diagnoses”", "diagnoses May")
    assert risks(app) == pytest.approx(expected.tolist())


def test_one_workbook_for_all_tables_is_asked_about_table_by_table(train, open_page):
    model = train(hospital(400).cohort)
    new = hospital(40, seed=1)
    expected = model.predict(new.admissions, tables={"labs": new.labs, "diagnoses": new.diagnoses})["prediction"]
    book = ("new.xlsx", workbook(**new._asdict()), "application/octet-stream")
    app = open_page(PAGE)
    for label in ("New patients", "Their labs", "Their diagnoses"):
        choose(app, "file_uploader", label, book)
    for whose, sheet in {
        "the new patients": "admissions",
        "their labs": "labs",
        "their diagnoses": "diagnoses",
    }.items():
        assert f"The sheet with {whose}" in words(app)
        press(app, f"The sheet {sheet}")
    assert risks(app) == pytest.approx(expected.tolist())


def test_one_patient_can_be_typed_for_a_model_of_the_stays_own_columns(train, open_page):
    model = train(lambda folder: hospital(400).cohort(folder, tables={}))
    patient = NEW.admissions.head(1)
    app = open_page(PAGE)
    find(app.text_input, "Age").set_value(str(patient["age"].item()))
    find(app.selectbox, "sex").set_value(patient["sex"].item())
    press(app, "Calculate")
    expected = model.predict(patient)["prediction"].item()
    assert float(app.metric[0].value.rstrip("%")) == pytest.approx(100 * expected, abs=0.06)


def test_a_model_from_omop_scores_an_archive(train, open_page):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, frame in simulated_omop().items():
            archive.writestr(f"{name}.csv", frame.to_csv(index=False))
    bleeding = {"bleeding": {"kind": "code", "codes": [10], "within_days": 365}}

    def fill(folder):
        path = uploads.save_upload(folder, "cdm.zip", content.getvalue())
        return Cohort(stays=path, omop={"cohort": 7}, outcomes=bleeding, ignore=["age"])

    model = train(fill, "bleeding")
    app = open_page(PAGE)
    choose(app, "file_uploader", "New patients, as an archive", ("cdm.zip", content.getvalue(), "application/zip"))
    assert risks(app) == pytest.approx(model.predict(store.cohorts()[0].cohort)["prediction"].tolist())


def test_an_answer_on_train_changes_a_table_for_that_study_alone(train, open_page, monkeypatch):
    train(hospital(400).cohort)
    uploads.add_model("theirs.cts", store.runs()[0].models()[0].read_bytes())
    monkeypatch.setattr(jobs, "start", lambda folder: None)

    def fill(folder):
        cohort = hospital(400, seed=2).cohort(folder)
        diagnoses = DIAGNOSES | {"file": cohort.tables["diagnoses"].file, "lookback_days": 30}
        return cohort.with_(tables=cohort.tables | {"diagnoses": diagnoses})

    local = store.add_cohort("Another", fill, simulated=True, confirmed=True)
    app = open_page("2_Train.py", cohort=local.key)
    choose(app, "radio", "Borrow from", "file")
    choose(app, "checkbox", "I confirm", True)
    press(app, "Read it as the source did")
    tables = start(app).cohort.tables
    assert tables["diagnoses"].lookback_days == 365 and tables["labs"] == local.cohort.tables["labs"]
    assert store.find_cohort(local.key).cohort.tables["diagnoses"].lookback_days == 30
