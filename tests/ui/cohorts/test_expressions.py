import pytest

from cts_core.data.simulated import write_cohort
from tests.ui.forms import Form


def _editing(form):
    import streamlit as st

    from cts_core.execution.loading import load
    from cts_core.ui.cohorts import expressions

    cohort = st.session_state["cohort"]
    if (changed := getattr(expressions, form)(cohort, load(cohort), "k")) != cohort:
        st.session_state["cohort"] = changed
        st.rerun()


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), stays=120)


def test_a_column_is_previewed_added_and_removed(cohort):
    form = Form(_editing, "derived_form", cohort=cohort)
    form.app.text_input[0].set_value("old")
    form.app.text_input[1].set_value("agee > 65").run()
    assert "Did you mean 'age'" in form.app.error[0].value
    form.app.text_input[1].set_value("age > 65").run()
    assert f"true (1) for {(cohort.load().stays['age'] > 65).sum()} of" in form.app.markdown[-1].value
    form.press("Add this column")
    assert form["cohort"].derived == {"old": "age > 65"}
    form.press("Remove")
    assert not form["cohort"].derived


def test_a_column_that_a_rule_needs_is_not_removed(cohort):
    form = Form(_editing, "derived_form", cohort=cohort.with_(derived={"old": "age > 65"}, include={"keep": "old"}))
    form.press("Remove")
    assert form["cohort"].derived and "Remove that first" in form.app.error[0].value


@pytest.mark.parametrize(
    ("column", "label", "answer", "condition"),
    [("hospital", "Values", ["A"], 'hospital not in ("A")'), ("icu_days", "is at least", 2.5, "icu_days >= 2.5")],
)
def test_a_condition_is_picked_from_lists(cohort, column, label, answer, condition):
    form = Form(_editing, "keep_form", cohort=cohort)
    form.set("Keep only stays where", column)
    form.set(label, answer)
    shown = form.app.markdown[-1].value
    form.press("Add this rule")
    assert form["cohort"].include.keep == [condition]
    assert f"keeps **{len(form['cohort'].load())} of 120**" in shown
    form.press("Remove")
    assert not form["cohort"].include.keep
