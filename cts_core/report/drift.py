"""Exhibits of change over time: scores, the stack's weights, the patients and their variables, period by period."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cts_core.data.periods import SOURCE, in_order
from cts_core.evaluation.disclosure import AT_THRESHOLD
from cts_core.methods.gbm import WEIGHTS
from cts_core.report import style
from cts_core.report.clinical import main_metrics
from cts_core.report.exhibit import Exhibit, blank, estimated, in_sentence, percent
from cts_core.report.performance import coinciding_note, events_column, with_bands
from cts_core.report.public import disclosure_of
from cts_core.report.selection import first_methods, is_about_calibration
from cts_core.studies import drift
from cts_core.studies.results import Methods, Reportable
from cts_core.studies.results.patients import with_intervals
from cts_core.studies.results.scores import leading_methods

WARD_METRICS = ["detected", "alerts_per_100_days"]
_FIRST_CURVES = 5
_HEATMAP_ROWS = 20
_HEATMAP_COLUMNS = 24
_PRINTED_CHARACTERISTICS = 5
PRINTED_OUTCOMES = 6
_OUTCOMES_IN_FULL = 3


def exhibits(results: Reportable) -> list[Exhibit]:
    """What the report prints of a study by period: everything for the first outcomes, and one figure for the next."""
    if not results.periods:
        return []
    printed = []
    for position, outcome in enumerate(results.outcomes[:PRINTED_OUTCOMES]):
        of_outcome = [scores(results, outcome)]
        if position < _OUTCOMES_IN_FULL:
            of_outcome += [scores(results, outcome, metric) for metric in metrics(results, outcome)[1:]]
            of_outcome += [gap(results, outcome), weights(results, outcome), events(results, outcome)]
        if len(results.outcomes) > 1:
            of_outcome = [replace(exhibit, title=f"{exhibit.title}: {outcome}") for exhibit in of_outcome]
        printed += of_outcome
    if len(results.table("shift")):
        printed += [characteristics(results, _PRINTED_CHARACTERISTICS), shift(results), missingness(results)]
    return [exhibit for exhibit in printed if len(exhibit.table)]


def metrics(results: Reportable, outcome: str) -> list[str]:
    """The metrics that are drawn by period: the main one, then those for calibration and for alerts."""
    wanted = WARD_METRICS if results.record.is_repeated(outcome) else ["balanced_accuracy"]
    others = [name for name in wanted if name in results.manifest.metrics(outcome)]
    return [*main_metrics(results, outcome), *others]


def answer_first(results: Reportable, outcome: str) -> list[str]:
    """The same metrics, with that of calibration first where the answer is about calibration."""
    ordered = metrics(results, outcome)
    if is_about_calibration(results, outcome):
        ordered[:2] = reversed(ordered[:2])
    return ordered


def leading(results: Reportable, outcome: str) -> list[str]:
    """The methods that are drawn first: those of `first_methods`, then the best of each other way to update."""
    first = first_methods(results, outcome)
    others = [
        drift.unchanged_method(results.record),
        *drift.weights(results, outcome)["method"],
        *leading_methods(results.record, outcome, _FIRST_CURVES),
    ]
    chosen = [method for method in dict.fromkeys([*first, *others]) if method in results.methods]
    return [method for method in results.methods if method in chosen[: max(_FIRST_CURVES, len(first))]]


def scores(
    results: Reportable, outcome: str, metric: str | None = None, fraction: float | None = None, methods: Methods = None
) -> Exhibit:
    """Each method's score in each period."""
    metric = results.manifest.metric(outcome, metric)
    about = results.about(outcome, metric)
    rows = drift.by_period(results, outcome, metric, fraction)
    periods = drift.periods(results.record, outcome)
    methods = methods or leading(results, outcome)
    plot = _axes(about.label)
    banded, about_bands = with_bands(results, outcome, methods)
    for method in methods:
        curve = rows[rows["method"] == method]
        limits = (curve["low"], curve["high"]) if method in banded else ()
        style.method_curve(plot, results, method, curve["period"], curve["estimate"], *limits)
    if about.ideal is not None:
        style.reference(plot, periods, [about.ideal] * len(periods), "Ideal")
    elif metric == results.manifest.metric(outcome) and (original := drift.source_score(results.record, outcome)):
        style.reference(plot, periods, [original.value] * len(periods), "The model, where it was made")
    plot.update_xaxes(categoryarray=list(map(style.literal, periods)))

    table = {
        "Period": rows["period"],
        "Method": rows["method"].map(results.manifest.label),
        **estimated(about.label, rows),
        "Note": rows["note"].mask(rows["bound"] != "", rows["bound"]) if "bound" in rows else rows["note"],
    }
    caption = f"{about.about} {_which_fits(results, outcome, fraction)} {about_bands}{_not_estimable(rows)}"
    if disclosure_of(results).protects and metric in AT_THRESHOLD and rows["estimate"].isna().any():
        caption += " A point is left out where it would give away a count from 1 to 10."
    caption += coinciding_note(results, methods, metric)
    return Exhibit(f"{about.label} by period", caption, pd.DataFrame(table), plot)


def gap(results: Reportable, outcome: str, fraction: float | None = None) -> Exhibit:
    """The measure of drift of Zhang et al. (2022): what a new model gains over keeping the old one."""
    new = next((method for method in results.methods if results.manifest.role(method) == "local"), None)
    old = drift.unchanged_method(results.record)
    title = "A new model against keeping the old one"
    if not (new and old):
        return blank(title)
    about = results.about(outcome)
    rows = drift.gaps(results, outcome, new, old, fraction)
    name = f"Difference in {in_sentence(about.label)}"
    plot = _axes(name)
    style.reference(plot, rows["period"], np.zeros(len(rows)))
    style.method_curve(plot, results, new, rows["period"], rows["estimate"], rows["low"], rows["high"])
    caption = (
        f"“{results.manifest.label(new)}” minus “{results.manifest.label(old)}”, on the same test patients. "
        f"{'Above' if about.sign > 0 else 'Below'} zero, the new model is better. "
        f"{_which_fits(results, outcome, fraction)} The band holds each period's own 95% interval."
        f"{_not_estimable(rows)}"
    )
    table = pd.DataFrame({"Period": rows["period"], **estimated(name, rows), "Note": rows["note"]})
    return Exhibit(title, caption, table, plot.update_layout(showlegend=False))


def weights(results: Reportable, outcome: str, fraction: float | None = None) -> Exhibit:
    """The weights that TransferGBM gives to its adapted and its refitted trees, period by period."""
    rows = drift.weights(results, outcome, fraction)
    if rows.empty:
        return blank("What the update leans on")
    method = rows["method"].iloc[0]
    rows = rows[rows["method"] == method]
    title = f"What {results.manifest.label(method)} leans on"
    table = rows.pivot(index="period", columns="fact", values="value").reindex(drift.periods(results.record, outcome))
    plot = _axes("Weight").update_yaxes(rangemode="tozero")
    adapted, refitted = WEIGHTS
    style.curve(plot, table.index, table[adapted], name="Adapted trees")
    style.curve(plot, table.index, table[refitted], name="Refitted trees", look=style.nth_look(1, "dash"))
    caption = (
        "The weight of the adapted and of the refitted trees, averaged over draws. The more it leans on the refitted "
        f"ones, the less the old model still helps. {_which_fits(results, outcome, fraction)}"
    )
    return Exhibit(title, caption, table[list(WEIGHTS)].rename_axis(index="Period", columns=None).reset_index(), plot)


def events(results: Reportable, outcome: str) -> Exhibit:
    """The event rate, or the mean of an amount, in each period."""
    observed = results.manifest.kind(outcome).words.observed.capitalize()
    rows = with_intervals(results.table("periods"), results.record)
    rows = rows[rows["outcome"] == outcome]
    is_source = rows["side"] == "source"
    if is_source.sum() > 1:  # The source has periods of its own, so its row for all of them together can go.
        rows = rows[~(is_source & (rows["period"] == SOURCE))]
    name = observed
    events = events_column(results, outcome, rows["events"])
    if events:
        name += " (%)"
        rows = rows.assign(**100 * rows[["mean", "low", "high"]])
    sides = rows["side"].map({"source": "Source", "target": "Local"})
    plot = style.figure("Period", name, categories=True)
    for side, curve in rows.groupby(sides, sort=False):
        look = style.Look(style.GREY, "square") if side == "Source" else style.PLAIN
        style.curve(plot, curve["period"], curve["mean"], curve["low"], curve["high"], name=str(side), look=look)
    order = sorted(in_order(rows["period"]), key=lambda period: period != SOURCE)
    plot.update_xaxes(categoryarray=list(map(style.literal, order)))
    counts = {_count_heading(results): rows["stays"], **events}
    table = pd.DataFrame({"Period": rows["period"], "Patients of": sides, **counts, **estimated(name, rows, "mean")})
    if not is_source.any():
        table = table.drop(columns="Patients of")
        plot.update_layout(showlegend=False)
    caption = "Among all whose outcome is known. Bands are 95% intervals."
    if disclosure_of(results).protects and (rows["mean"].notna() & rows["low"].isna() & (rows["mean"] % 100 > 0)).any():
        caption += " The rate without one is from rounded counts, so that subtraction cannot restore a hidden count."
    return Exhibit(f"{observed} by period", caption, table, plot, print_table=True, rates=(name,))


def characteristics(results: Reportable, count: int = 12) -> Exhibit:
    """Who the patients are in each period: age and sex, then the other static columns, then what changed most."""
    rows = _shift(results)
    # Of a variable with two categories, one says it all.
    has_two_levels = rows.groupby("variable")["level"].transform("nunique") == 2
    rows = rows[~(has_two_levels & rows.duplicated(["variable", "period"]))]
    is_share = rows["level"] != ""
    rows = rows.assign(
        name=rows["name"] + np.where(is_share, " (%)", ""),
        mean=rows["mean"] * np.where(is_share, 100, 1),
        demographic=rows["variable"].str.fullmatch(r"(?i)age|sex|gender"),
        moved=rows["difference"].abs().fillna(0),
    )
    priority = ["demographic", "static", "moved"]
    names = rows.groupby("name")[priority].max().sort_values(priority, ascending=False).index
    table = _wide(rows, "mean", names).dropna(how="all")[:count].T
    stays = rows.groupby("period")["stays"].first()[table.index].rename(_count_heading(results))
    table = pd.concat([stays.index.to_series().rename("Period"), stays, table], axis=1).reset_index(drop=True)
    caption = (
        "Means, and the share in a category among those in whom it is known. A measurement counts with its latest "
        "value."
    )
    if disclosure_of(results).protects:
        caption += (
            " Shares come from rounded counts. A blank was not recorded, would give a hidden count away, or would be "
            "over two points off."
        )
    return Exhibit("Patients by period", caption, table.loc[:, ~table.columns.duplicated()])


def shift(results: Reportable) -> Exhibit:
    """A heat map of each variable's standardised difference from the source, or else from the first period."""
    rows = _shift(results)
    reference = rows["period"].iloc[0]
    rows = rows[rows["period"] != reference]
    reference = "the source" if reference == "Source" else reference
    moved = rows["difference"].abs().groupby(rows["name"], sort=False).mean()
    table = _wide(rows, "difference", moved.dropna().sort_values(ascending=False).index)
    caption = (
        f"The variables that moved most, in standard deviations from {reference}. "
        "Orange is higher and blue is lower; below 0.1 is slight. A blank has too few values to show."
    )
    return _heatmap("How the variables shift", caption, table, "Standard deviations", diverging=True, limit=0.5)


def missingness(results: Reportable) -> Exhibit:
    """A heat map of how often each variable is missing in each period."""
    rows = _shift(results).drop_duplicates(["variable", "period"])
    rows = rows.assign(name=rows["variable"], missing=(100 * rows["missing"]).round())
    title = "What is missing, by period"
    if (rows["missing"] == 0).all():
        return blank(title)
    shares = rows.groupby("name", sort=False)["missing"]
    table = _wide(rows, "missing", (shares.max() - shares.min()).sort_values(ascending=False, kind="stable").index)
    caption = "The share of rows without each variable, for those in which it changed most. One can appear or vanish."
    if disclosure_of(results).protects:
        caption += " A blank rests on a hidden count, or would be over two points off after rounding."
    return _heatmap(title, caption, table, "Missing (%)", limit=max(20, rows["missing"].max()))


def _shift(results: Reportable) -> pd.DataFrame:
    """The stored table, with a `name` for each variable or category."""
    rows = results.table("shift")
    name = rows["variable"].where(rows["level"] == "", rows["variable"] + ": " + rows["level"])
    return rows.assign(name=name, period=rows["period"].replace(SOURCE, "Source"))


def _wide(rows: pd.DataFrame, values: str, names: pd.Index) -> pd.DataFrame:
    table = rows.drop_duplicates(["name", "period"]).pivot(index="name", columns="period", values=values)
    return table.reindex(index=names, columns=rows["period"].unique())


def _heatmap(title: str, caption: str, table: pd.DataFrame, scale: str, **look: Any) -> Exhibit:
    """The figure has the first rows of the table, and evenly spaced periods if they are many."""
    shown = np.unique(np.linspace(0, table.shape[1] - 1, min(table.shape[1], _HEATMAP_COLUMNS)).round().astype(int))
    plot = style.heatmap(table.iloc[:_HEATMAP_ROWS, shown], scale, x="Period", **look)
    return Exhibit(title, caption, table.rename_axis(index="Variable", columns=None).reset_index(), plot)


def _axes(y: str) -> go.Figure:
    return style.figure("Period tested", y, categories=True)


def _count_heading(results: Reportable) -> str:
    return "Patient-days" if results.study.cohort.daily else "Stays"


def _which_fits(results: Reportable, outcome: str, fraction: float | None) -> str:
    if not results.study.protocol.trains:
        return "Every patient with a known outcome counts."
    share = percent(results.record.fraction(outcome, fraction))
    learnt = f"Updates learn from {share} of {results.study.protocol.describe_training()}."
    if results.study.protocol.replay:
        return learnt
    return f"{learnt} Only each period's test patients are scored here, so figures for all its patients differ."


def _not_estimable(rows: pd.DataFrame) -> str:
    empty = rows.groupby("period", sort=False)["impossible"].all()
    return f" Not estimable: {', '.join(empty.index[empty])}." if empty.any() else ""
