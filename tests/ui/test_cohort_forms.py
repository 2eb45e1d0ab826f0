import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from cts_core.data.matching import standardise
from cts_core.data.simulated import write_cohort
from cts_core.studies.study import Study
from tests.cohorts import cohort_of


def _editing(form):
    import streamlit as st

    from cts_core.execution.loading import load
    from cts_core.ui import codebook_form, cohort_forms, matching_form, outcome_form

    cohort = st.session_state["cohort"]
    if form == "matching_form":
        target = st.session_state["target"]
        changed = matching_form.matching_form(cohort, load(cohort), target, load(target), "k")
    else:
        changed = getattr({"outcome_form": outcome_form, "codebook_form": codebook_form}.get(form, cohort_forms), form)(
            cohort, load(cohort), "k"
        )
    if changed != cohort:
        st.session_state["cohort"] = changed
        st.rerun()


def _auditing():
    import streamlit as st

    from cts_core.ui.audit_forms import audit_panel

    st.session_state["result"] = audit_panel(st.session_state["study"], "k")


class Form:
    def __init__(self, script, *arguments, **state):
        self.app = AppTest.from_function(script, args=arguments, default_timeout=60)
        for name, value in state.items():
            self.app.session_state[name] = value
        self._check(self.app)

    def __getitem__(self, name):
        return self.app.session_state[name]

    def set(self, label, value):
        widgets = [*self.app.selectbox, *self.app.number_input, *self.app.multiselect, *self.app.toggle]
        self._check(next(each for each in widgets if each.label == label).set_value(value))

    def press(self, label):
        self._check(next(each for each in self.app.button if each.label == label).click())

    def _check(self, element):
        assert not element.run().exception


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), stays=200)


PREDICT = "among patients still at risk, predict"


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
    form = Form(_editing, "outcome_form", cohort=cohort)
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
    form = Form(_editing, "inclusion_form", cohort=cohort)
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
    form = Form(_editing, "codebook_form", cohort=cohort_of(tmp_path, {"crp": [3, 40], "sex": [1, 2], "L7": [80, 90]}))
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


@pytest.fixture
def two_cohorts(tmp_path):
    draw = np.random.default_rng(0)

    def made(name, **scales):
        stays = {column: scale * draw.lognormal(0, 0.2, 100) for column, scale in scales.items()}
        return cohort_of(tmp_path, stays | {"y": draw.integers(0, 2, 100)}, name=name)

    return made("theirs", creatinine=1, hr=85, x=1), made("ours", creatinine=88, Puls=85, z=1)


def test_matches_are_proposed_and_confirmed(two_cohorts):
    form = Form(_editing, "matching_form", cohort=two_cohorts[0], target=two_cohorts[1])
    assert not form["cohort"].match
    form.press("Confirm these matches")
    form.set("In the source", "x")
    form.set("In your cohort", "z")
    form.press("Add this match")
    found = {name: (match.to, match.scale) for name, match in form["cohort"].match.items()}
    assert found == {"creatinine": ("creatinine", 88.4), "hr": ("Puls", 1), "x": ("z", 1)}


def test_a_rejected_match_does_not_count_and_each_decision_can_be_undone(two_cohorts):
    form = Form(_editing, "matching_form", cohort=two_cohorts[0], target=two_cohorts[1])
    form.set("Wrong matches, if any", ["creatinine"])
    form.press("Confirm these matches")
    assert (list(form["cohort"].match), form["cohort"].ignore) == (["hr"], ["creatinine"])
    assert form.app.markdown[0].value == "**2 of your 4 predictors** are in the source."
    for name in ("hr", "creatinine"):
        form.set("Undo a decision", name)
        form.press("Undo it")
    assert not form["cohort"].match and not form["cohort"].ignore


@pytest.mark.parametrize("remedy", ["Convert", "Mark as trusted"])
def test_a_stop_is_resolved_and_undone(two_cohorts, remedy):
    study = Study(
        methods=["linear"], cohort=two_cohorts[1], target={"outcomes": ["y"]}, source={"cohort": two_cohorts[0]}
    )
    form = Form(_auditing, study=study)
    assert form["result"] == (study, False)
    form.press(remedy)
    assert form["result"][1]
    assert ("88.4" if remedy == "Convert" else "trusted") in form["result"][0].to_toml()
    form.press("Undo")
    assert form["result"] == (study, False)


def test_the_audit_shows_who_is_in_the_study(cohort):
    form = Form(_auditing, study=Study(methods=["linear"], cohort=cohort, target={"outcomes": ["mortality"]}))
    assert form["result"][1]
    form.set("Show who is in this study", True)
    assert [each.value for each in form.app.subheader] == ["Flow of stays", "Characteristics"]
