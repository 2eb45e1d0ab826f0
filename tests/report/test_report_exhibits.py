"""Exhibits, their redrawing, and the hiding of small counts."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cts_core.report import clinical, comparisons, patients, performance, style
from cts_core.report.exhibit import Exhibit
from cts_core.report.privacy import Privacy, hidden_parts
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
    assert list(plot.layout.xaxis.categoryarray) == list(da.x) == ["10%<br>500", "100%<br>5,000"]
    np.testing.assert_allclose(da.y, stored["estimate"])
    assert np.isnan(linear.y[0])
    assert linear.error_y.array[1] > 0
    assert (linear.line.dash, da.line.dash, da.line.color) == ("dash", "solid", style.colour("da"))


def test_gains_are_against_the_best_local_method_that_could_be_fitted(results):
    assert comparisons.gains(results, "death").table["Compared with"].tolist() == ["XGBOOST", "LINEAR"]


def test_joined_calibration_bins_keep_every_stay_and_hold_no_small_count(results):
    apart, joined = (clinical.calibration(results, "death", methods=["da"], least=n).table for n in (0, 11))
    assert apart["Events"].min() < 11 <= joined["Events"].min()
    np.testing.assert_allclose(joined[["Stays", "Events"]].sum(), apart[["Stays", "Events"]].sum())
    np.testing.assert_allclose(joined["Observed event rate"], joined["Events"] / joined["Stays"], rtol=1e-5)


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


@pytest.mark.parametrize(
    "together",
    [
        "auto da itl as-is recalibrated pooled fcnn linear xgboost",
        "auto hn-l1 hn-l2 hn-tune hn-lr-1 hn-lr-2 timenet rnn linear xgboost",
        "transfer-gbm transported-gbm adapted-gbm refitted-gbm recalibrated pooled decision-tree random-forest knn",
        "esn svm naive-bayes linear xgboost rnn",
    ],
)
def test_methods_of_one_paper_differ_in_colour(together):
    assert len(set(map(style.colour, together.split()))) == len(together.split())


def test_intervals_are_printed_beside_their_estimates():
    table = pd.DataFrame({"n": [12000, 3], "A": [-0.1234, np.nan], "A low": [-0.2, 0], "A high": [-0.0001, 1]})
    assert Exhibit("", "", table).readable().to_dict("list") == {
        "n": ["12,000", "3"],
        "A": ["−0.123 (−0.200 to 0.000)", "not estimable"],
    }


@given(st.lists(st.integers(0, 12) | st.integers(0, 500), min_size=1, max_size=15))
def test_a_hidden_cell_could_be_any_small_count_given_the_total(counts):
    counts = np.array(counts)
    hidden = hidden_parts(counts[:, None])
    assert not any(0 < count <= 10 for count in counts[~hidden])
    if hidden.any() and counts[~hidden].any():
        left, others = counts.sum() - counts[~hidden].sum(), hidden.sum() - 1
        assert others >= 1
        assert all(left - guess >= others for guess in range(1, 11))


def test_a_small_remainder_hides_its_events_its_rate_and_the_figure():
    table = pd.DataFrame({"Stays": [103, 204, 306], "Events": [99, 101, 152], "Rate": [0.96, 0.5, 0.5]})
    exhibit = Exhibit("", "", table, style.figure(), counts=("Stays", "Events"), rates=("Rate",))
    safe = Privacy(hides=True).table(exhibit)
    assert safe.table.to_numpy().tolist() == [["100", "*", "*"], ["200", "*", "*"], ["310", "150", "0.500"]]
    assert safe.figure is None
    assert Privacy().table(exhibit) is exhibit


def test_a_percentage_or_difference_does_not_undo_a_hidden_count():
    steps = pd.DataFrame({"side": ["target", "source"], "outcome": "", "remaining": [200, 900]})
    counts = {"target_n": 200, "target_count": [6, 194], "source_n": 900, "source_count": [400, 500]}
    rows = pd.DataFrame({"variable": "sex", "level": ["female", "male"], "smd": [-1.1, 1.1]} | counts)
    table = patients.characteristics(rows, steps, Privacy(hides=True)).table
    assert table[["Local", "Source", "Difference"]].to_numpy().tolist() == [
        ["*", "400 (44%)", "*"],
        ["*", "500 (56%)", "*"],
    ]


def test_stored_messages_lose_counts_and_dates_but_not_names():
    message = "'CD4 7' has 3 events (1.5%) in 1,200 stays by hour 24 since 2020-01-31; it needs at least 5."
    expected = "'CD4 7' has * events (*) in * stays by hour 24 since [date]; it needs at least 5."
    assert Privacy(hides=True).prose(message) == expected
