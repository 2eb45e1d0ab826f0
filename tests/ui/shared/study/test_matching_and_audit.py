import numpy as np
import pytest

from cts_core.data.simulated import write_cohort
from cts_core.studies.study import Study
from tests.cohorts import cohort_of
from tests.ui.forms import Form


def _matching():
    import streamlit as st

    from cts_core.execution.loading import load
    from cts_core.ui.shared.study.matching import matching_form

    cohort = st.session_state["cohort"]
    target = st.session_state["target"]
    changed = matching_form(cohort, load(cohort), target, load(target), "k")
    if changed != cohort:
        st.session_state["cohort"] = changed
        st.rerun()


def _auditing():
    import streamlit as st

    from cts_core.ui.shared.study.audit import audit_panel

    st.session_state["result"] = audit_panel(st.session_state["study"], "k")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), stays=200)


@pytest.fixture
def two_cohorts(tmp_path):
    draw = np.random.default_rng(0)

    def made(name, **scales):
        stays = {column: scale * draw.lognormal(0, 0.2, 100) for column, scale in scales.items()}
        return cohort_of(tmp_path, stays | {"y": draw.integers(0, 2, 100)}, name=name)

    return made("theirs", creatinine=1, hr=85, x=1), made("ours", creatinine=88, Puls=85, z=1)


def test_matches_are_proposed_and_confirmed(two_cohorts):
    form = Form(_matching, cohort=two_cohorts[0], target=two_cohorts[1])
    assert not form["cohort"].match
    form.press("Confirm these matches")
    form.set("In the source", "x")
    form.set("In your cohort", "z")
    form.press("Add this match")
    found = {name: (match.to, match.scale) for name, match in form["cohort"].match.items()}
    assert found == {"creatinine": ("creatinine", 88.4), "hr": ("Puls", 1), "x": ("z", 1)}


def test_a_match_made_by_hand_is_compared_before_it_is_added(two_cohorts):
    form = Form(_matching, cohort=two_cohorts[0], target=two_cohorts[1])
    form.set("In the source", "x")
    form.set("In your cohort", "Puls")
    assert len(form.app.warning) == 1
    form.set("Multiply by", 85.0)
    assert not form.app.warning


def test_a_rejected_match_does_not_count_and_each_decision_can_be_undone(two_cohorts):
    form = Form(_matching, cohort=two_cohorts[0], target=two_cohorts[1])
    form.set("Wrong matches, if any", ["creatinine"])
    form.press("Confirm these matches")
    assert (list(form["cohort"].match), form["cohort"].ignore) == (["hr"], ["creatinine"])
    assert form.app.markdown[0].value == "**2 of your 4 predictors** are in the source."
    for name in ("hr", "creatinine"):
        form.set("Undo a decision", name)
        form.press("Undo it")
    assert not form["cohort"].match and not form["cohort"].ignore


@pytest.mark.parametrize("remedy", ["Convert", "The unit is the same, and the patients differ"])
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
