from pathlib import Path

import nbclient
import nbformat
import pytest
from lxml import html

import cts_core as cts
from cts_core.studies.workload import needs_no_workers
from tests.patients import PREDICTORS, simulated_patients

EXAMPLE = Path(__file__).parents[2] / "docs" / "example.ipynb"


@pytest.mark.slow
def test_the_example_notebook_runs_and_shows_its_answers(tmp_path):
    notebook = nbformat.read(EXAMPLE, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = " ".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert shown.count("How sure") >= 2
    assert " fits" in "".join(output.get("text", "") for output in outputs)  # The progress bar.
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


@pytest.mark.slow
def test_each_shows_its_answer_and_has_a_short_repr(compared):
    headline = compared.verdict().headline
    for shown in (compared, compared.verdict(), compared.conclusion()):
        assert html.fromstring(shown._repr_html_()).find(".//h3").text == headline
    assert headline in str(compared)
    assert "lactate" in compared.model()._repr_html_()
    assert max(len(repr(each)) for each in (compared, compared.verdict(), compared.model())) < 200


def test_a_name_stays_text(patients):
    name = "<script>alert(1)</script>"
    frame = patients.rename(columns={"died": name, "age": "<b>age</b>"})
    results = cts.compare(frame, name, ["<b>age</b>"], methods="linear", folds=2)
    for shown in (results, results.verdict(), results.model()):
        page = html.fromstring(shown._repr_html_())
        assert name in page.text_content() and not page.xpath("//script | //b")


@pytest.mark.slow
def test_the_plot_is_the_callers_own(compared):
    figure = compared.plot(metric="brier")
    assert "Brier" in figure.layout.yaxis.title.text
    figure.data = []
    assert len(compared.plot(metric="brier").data) > 0


@pytest.mark.parametrize(
    ("count", "fractions", "alone"), [(1000, [1], True), (1000, [0.1, 0.5, 1], False), (200_000, [1], False)]
)
def test_only_a_small_study_does_without_workers(count, fractions, alone):
    study = cts.Study(
        methods=["auto", "linear", "xgboost"],
        cohort={"stays": simulated_patients(count), "variables": PREDICTORS},
        target={"outcomes": "died"},
        protocol={"fractions": fractions},
    )
    assert needs_no_workers(study) == alone
