import pytest

from cts_core.data.simulated import write_cohort
from tests.ui.test_cohort_forms import PREDICT, Form, _editing


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), stays=120)


def test_a_limit_is_typed_beside_its_unit(cohort):
    form = Form(_editing, "outcome_form", cohort=cohort.with_(units={"creatinine": "mg/dL"}))
    form.set(PREDICT, "threshold")
    form.set("the first time that", "creatinine")
    assert any("The unit is **mg/dL**. The median is" in each.value for each in form.app.markdown)
