import pytest

from cts_core.data.simulated import write_cohort
from tests.ui.test_cohort_forms import PREDICT, Form, _editing


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), stays=120)


def test_an_outcome_at_another_hour_changes_no_earlier_one_unasked(cohort):
    cohort = cohort.with_(outcomes={"early": {"kind": "kdigo", "variable": "creatinine", "to_hour": 72}})
    form = Form(_editing, "outcome_form", cohort=cohort)
    form.set(PREDICT, "stay")
    assert not form.app.warning and not form.app.button[-1].disabled
    form.set("At hour", 96)
    assert "'early' cannot be predicted at this hour" in form.app.error[0].value
    form.set("At hour", 48)
    assert "would become: At hour 48" in form.app.warning[0].value and form.app.button[-1].disabled
    form.app.checkbox[0].check().run()
    form.press("Add this outcome")
    assert form["cohort"].window_hours == 48


def test_a_limit_is_typed_beside_its_unit(cohort):
    form = Form(_editing, "outcome_form", cohort=cohort.with_(units={"creatinine": "mg/dL"}))
    form.set(PREDICT, "threshold")
    form.set("the first time that", "creatinine")
    assert any("The unit is **mg/dL**. The median is" in each.value for each in form.app.markdown)
