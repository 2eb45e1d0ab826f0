"""The leading chart shows what the answer is about, on the page, in the PDF and in `results.plot()`."""

import re

import pytest
from scipy.special import expit, logit

from cts_core import run
from cts_core.report.pdf import compose
from cts_core.report.public import public
from cts_core.report.sections import Sections
from cts_core.report.selection import first_methods
from cts_core.studies.study import Reporting, Study
from cts_core.tasks import task_of
from cts_core.ui.compare.counts import who_was_counted
from tests.monitoring import months
from tests.runs import write_run
from tests.tasks.test_contract import study_for


def first_figure(results):
    summary = Sections(public(results), Reporting()).write("summary")
    return next(block["title"] for block in summary if block["kind"] == "figure")


def test_advice_to_recalibrate_leads_with_calibration_before_and_after(tmp_path):
    results = write_run(tmp_path, {"as-is": 0.3, "recalibrated": 0.3, "linear": 2.0}, shift={"as-is": 1.5})
    assert results.verdict().method == "recalibrated"
    plot = results.plot()
    assert plot.layout.xaxis.title.text == "Predicted risk"
    assert {results.manifest.label(name) for name in ("as-is", "recalibrated")} <= {trace.name for trace in plot.data}
    assert first_figure(results).startswith("Calibration")
    assert results.plot(metric="auroc").layout.yaxis.title.text == "AUROC"


def test_models_that_differ_in_calibration_alone_are_charted_by_it(tmp_path):
    stays = months(4).assign(vendor=lambda stays: expit(logit(stays["risk"].clip(1e-4)) + 1.2))
    sources = {"Lee": {"score": "risk"}, "vendor": {"score": "vendor"}}
    cohort = {"stays": stays[["risk", "vendor", "died"]], "ignore": []}
    study = Study(methods="as-is", cohort=cohort, target={"outcomes": "died"}, sources=sources)
    results = run(study)
    assert results.verdict().method == "as-is@Lee"
    assert results.plot().layout.xaxis.title.text == "Predicted risk"
    assert first_figure(results).startswith("Calibration")
    assert len(results.verdict().concerns) == 1  # The vendor's risks are off; recalibrating them is no simpler.
    results = run(study.with_(methods=["as-is", "recalibrated"]))
    assert results.plot().layout.xaxis.title.text == "Predicted risk"
    assert first_methods(results, "died") == ["as-is@Lee", "as-is@vendor", "recalibrated@vendor"]


@pytest.mark.parametrize("fractions", [(0.1, 1.0), (1.0,)])
def test_a_choice_among_methods_leads_with_their_scores(tmp_path, fractions):
    results = write_run(tmp_path, {"da": 0.3, "linear": 2.0}, stays=600, fractions=fractions)
    assert first_figure(results) == task_of(results.study).leading_chart(results, "death").title
    assert first_figure(results).startswith("AUROC")


@pytest.mark.parametrize("namesake", ["auto", "da"])
def test_an_approachs_own_method_is_drawn_even_if_it_is_the_worst(tmp_path, namesake):
    noise = {namesake: 4.0, "as-is": 1.5, "recalibrated": 0.1, "linear": 1.0, "xgboost": 2.0}
    assert first_methods(write_run(tmp_path, noise), "death") == [namesake, "as-is", "recalibrated", "linear"]


def test_a_study_without_a_source_never_speaks_of_one(tmp_path):
    study = study_for("Compare", tmp_path).with_(methods=["linear", "regression"], source=None)
    sections = ["summary", "limits", "performance", "clinical", "audit"]
    document = compose(run(study, tmp_path / "out"), Reporting(sections=sections))
    del document["footer"]  # It has the program's name.
    assert not re.findall(r"(?i).{20}\b(?:transfer|borrow|source).{20}", str(document))


@pytest.mark.slow
def test_across_sites_the_forest_shows_recalibration_and_its_sentence_counts_those_drawn(tmp_path):
    stays = months(4)
    stays["risk"] = expit(logit(stays["risk"].clip(1e-4)) + 1.2)
    study = study_for("CompareAcrossSites", tmp_path, stays).with_(source={"score": "risk"})
    results = run(study, tmp_path / "out")
    before, after = results.plot().data[:2]
    assert max(before.x) < 0.6 and list(after.x) == pytest.approx([1, 1], abs=0.1)
    assert first_figure(results) == "Calibration at each site"

    task = task_of(results.study)
    learnt = f"{results.record.sizes('died', 1.0).stays:,.0f} stays"
    assert learnt in who_was_counted(task.first_view(results, "died"), 1.0)
    unchanged = who_was_counted(task.first_view(results, "died", "auroc"), 1.0)
    assert "1,600 stays" in unchanged and learnt not in unchanged
