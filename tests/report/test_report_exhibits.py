"""Exhibits, and their redrawing for the PDF."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from cts_core.report import clinical, comparisons, performance, style
from cts_core.report.exhibit import Exhibit
from cts_core.report.svg import to_svg
from tests.runs import write_run

HOSTILE = '<a href="x">$1$</a> & %{y} 007'
PER_OUTCOME = [
    performance.learning_curve,
    performance.curve_table,
    performance.scores,
    performance.roc,
    performance.precision_recall,
    performance.impossible_fits,
    comparisons.differences,
    comparisons.gains,
    comparisons.by_repeat,
    comparisons.delong,
    comparisons.wilcoxon,
    comparisons.borrowed,
    clinical.calibration,
    clinical.net_benefit,
    clinical.at_threshold,
    lambda results, outcome: clinical.subgroups(results, outcome, "sex"),
    lambda results, _: performance.by_outcome(results),
    lambda results, _: performance.averages(results),
    lambda results, _: comparisons.verdicts(results),
]
NOISE = {"da": 0.5, "linear": lambda fraction: None if fraction < 0.5 else 1.0, "xgboost": 2.0}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("run"), NOISE, outcomes=("death", "aki"), preset="da-itl")


def words(svg):
    return ["".join(text.itertext()) for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_every_exhibit_of_a_full_study_has_rows_and_can_be_redrawn(results):
    for draw in PER_OUTCOME:
        exhibit = draw(results, "death")
        assert len(exhibit.readable()) == len(exhibit.table) > 0
        assert not exhibit.figure or exhibit.figure.layout.xaxis.title.text in words(to_svg([exhibit.figure]))


@pytest.mark.parametrize(
    "run", [{"binary": False}, {"periods": ("9", "10")}, {"noise": {"linear": None}}, {"rate": -30}]
)
def test_exhibits_that_do_not_apply_are_empty_not_broken(tmp_path, run):
    results = write_run(tmp_path, **{"noise": NOISE, "stays": 400} | run)
    assert all(len(draw(results, "death").readable().columns) for draw in PER_OUTCOME)
    assert performance.roc(results, "death").table.empty == ("periods" not in run)


def test_a_learning_curve_draws_the_scores_in_order_with_gaps(results):
    plot = performance.learning_curve(results, "death", "auprc", ["linear", "da"]).figure
    linear, da = (trace for trace in plot.data if trace.showlegend is not False)
    stored = results.scores.query("outcome == 'death' and metric == 'auprc' and method == 'da'")
    assert list(plot.layout.xaxis.ticktext) == ["10%<br>500", "100%<br>5,000"]
    assert da.x.round().tolist() == [0, 1] and (linear.x < da.x).all()
    assert {label.text for label in plot.layout.annotations} == {linear.name, da.name} and not plot.layout.showlegend
    np.testing.assert_allclose(da.y, stored["estimate"])
    assert np.isnan(linear.y[0])
    assert linear.error_y.array[1] > 0
    assert (linear.line.dash, da.line.dash) == ("dash", "solid")


def test_gains_are_against_the_best_local_method_that_could_be_fitted(results):
    assert comparisons.gains(results, "death").table["Compared with"].tolist() == ["XGBOOST", "LINEAR"]


def test_user_text_is_inert_in_plotly_and_literal_in_the_pdf():
    line = style.figure(HOSTILE, categories=True)
    style.curve(line, ["007", "07"], [1, 2], name=HOSTILE)
    heat = style.heatmap(pd.DataFrame({HOSTILE: [1.0, np.nan]}, index=["007", "7"]), "Scale")
    for plot in [
        line,
        heat,
        style.bars([HOSTILE, "007"], [1, 2], "x"),
        style.forest([HOSTILE, "007"], *[[1, 2]] * 3, "x"),
    ]:
        assert not re.search(r"<a|\$1|& %\{", str(plot.to_dict()))
        assert {HOSTILE, "007"} <= set(words(svg := to_svg([plot])))
        assert "<image" not in svg


@pytest.mark.parametrize("draw", [performance.learning_curve, performance.roc, clinical.calibration])
def test_curves_differ_in_colour_and_for_print_in_marker(results, draw):
    curves = [trace for trace in draw(results, "death").figure.data if trace.mode == "lines+markers"]
    looks = [(curve.line.color, curve.marker.symbol, curve.line.dash) for curve in curves]
    assert looks == [style.method_look(results, method) for method in results.methods]
    colours, markers, _ = zip(*looks, strict=True)
    assert len(set(colours)) == len(set(markers)) == len(results.methods)


def test_intervals_are_printed_beside_their_estimates():
    table = pd.DataFrame({"n": [12000, 3], "A": [-0.1234, np.nan], "A low": [-0.2, 0], "A high": [-0.0001, 1]})
    assert Exhibit("", "", table).readable().to_dict("list") == {
        "n": ["12,000", "3"],
        "A": ["−0.123 (−0.200 to 0.000)", "not estimable"],
    }


@pytest.mark.parametrize(("unchanged", "note"), [("as-is", "keeps their order"), ("transported-gbm", "is a blend")])
def test_a_caption_says_whether_recalibration_ranks_as_the_unchanged_model_does(tmp_path, unchanged, note):
    results = write_run(tmp_path, {unchanged: 0.5, "recalibrated": 0.5}, stays=400)
    assert note in performance.learning_curve(results, "death").caption
