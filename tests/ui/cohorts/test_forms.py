import pytest

from cts_core.data.matching import standardise
from cts_core.data.simulated import write_cohort
from cts_core.ui.cohorts.codebook import codebook_form
from cts_core.ui.cohorts.outcomes import outcome_form
from cts_core.ui.cohorts.rules import inclusion_form
from tests.cohorts import cohort_of
from tests.ui.forms import PREDICT, Form, editing


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), stays=200)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answers", "name"),
    [
        ({PREDICT: "kdigo", "and hour": 48}, "Kidney injury, stage 1"),
        (
            {PREDICT: "threshold", "the first time that": "lactate", "this value, in the file's unit": 4},
            "lactate above 4",
        ),
        ({PREDICT: "event", "whose time is in": "icu_days", "only where this is yes": "mortality"}, "mortality event"),
        ({PREDICT: "stay", "longer than (days)": 3}, "Stay over 3 days"),
        ({PREDICT: "column", "whether": "hospital", "is one of": ["B"]}, "hospital is B"),
    ],
)
def test_the_sentence_defines_an_outcome_with_the_counts_that_it_showed(cohort, answers, name):
    form = Form(editing, outcome_form, cohort=cohort)
    for label, value in answers.items():
        form.set(label, value)
    assert form["cohort"] == cohort
    shown = form.app.markdown[-1].value
    form.press("Add this outcome")
    column = form["cohort"].load().stays[name]
    assert f"{column.count()} stays at risk, {column.sum():.0f} events" in shown
    assert 0 < column.mean() < 1
    form.press("Remove")
    assert not form["cohort"].outcomes


def test_rules_are_applied_or_refused(cohort):
    form = Form(editing, inclusion_form, cohort=cohort)
    form.set("Youngest age", 120)
    form.press("Apply the rules")
    assert "No stay meets" in form.app.error[0].value
    assert form["cohort"] == cohort
    form.set("Youngest age", 60)
    form.set("Stay longer than (hours)", 48)
    form.set("Each stay's length or date of discharge", "icu_days")
    form.press("Apply the rules")
    stays = cohort.load().stays
    assert form.app.dataframe[0].value["Stays"].iloc[-1] == len(stays.query("age >= 60 and icu_days > 2"))


def test_units_and_codes_are_confirmed(tmp_path):
    form = Form(editing, codebook_form, cohort=cohort_of(tmp_path, {"crp": [3, 40], "sex": [1, 2], "L7": [80, 90]}))
    for answers in [
        ("crp", {"Its unit": "mg/L"}),
        ("sex", {"Female is": "2"}),
        ("L7", {"It measures": "creatinine", "Its unit": "µmol/L"}),
    ]:
        form.set("Correct a column", answers[0])
        for label, value in answers[1].items():
            form.set(label, value)
        form.press("Save")
    assert set(standardise(form["cohort"].load(), form["cohort"].match).variables) == {"sex", "crp", "creatinine"}


def test_a_limit_is_typed_beside_its_unit(cohort):
    form = Form(editing, outcome_form, cohort=cohort.with_(units={"creatinine": "mg/dL"}))
    form.set(PREDICT, "threshold")
    form.set("the first time that", "creatinine")
    assert any("The unit is **mg/dL**. The median is" in each.value for each in form.app.markdown)
