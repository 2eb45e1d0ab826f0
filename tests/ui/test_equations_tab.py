import pytest

from cts_core import run
from cts_core.workspace import jobs, store
from tests.studies.test_equations import cohort_in, study_of
from tests.ui.widgets import find


@pytest.mark.slow
def test_it_opens_on_the_advised_model_and_shows_its_effects(home, tmp_path, monkeypatch, open_page):
    monkeypatch.setattr(jobs, "start", lambda folder: None)
    cohort = cohort_in(tmp_path, size=1500, variables=["age", "ward", "diabetes", "Body weight"])
    useless = {"equation": {"link": "logit", "intercept": -0.6, "terms": {"`Body weight`": 0.001}}}
    study = study_of(cohort, "ill", methods=["as-is", "regression"], source=useless)
    results = run(study, store.start_run(study).folder, replace=True)
    page = open_page("3_Compare.py")
    page.session_state["compare tabs"] = "Equations"
    page.run()
    assert find(page.selectbox, "Equation of").value == results.verdict("ill").method == "regression"
    assert {"Odds ratios for ill", "Effects on ill", "Effect of each number"} <= {each.value for each in page.subheader}
