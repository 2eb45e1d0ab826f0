"""Exhibits of how well each method predicts. Their arguments are those of `Results`' own tables."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cts_core.methods.base import split_source
from cts_core.methods.source import AsIs
from cts_core.report import style
from cts_core.report.exhibit import BOUNDS_NOTE, Exhibit, estimated, in_sentence, percent
from cts_core.report.public import disclosure_of
from cts_core.studies.results import Methods, Reportable

SHARE = "Share of training patients"
_MAX_END_LABELS = 6
"""A chart with more lines than this gets a legend instead."""
_MAX_BANDS = 2
_RANKING_METRICS = ("auroc", "auprc", "c_index", "stay_auroc")


def which_fits(results: Reportable, outcome: str, fraction: float | None, period: str | None) -> str:
    """The sentence of a caption that says how much the models learnt from, and where they were tested."""
    protocol = results.study.protocol
    where = ""
    if period:
        where = f", in {period}"
    elif results.record.domains:
        where = f", over all {protocol.domain}s"
    if not protocol.trains:
        return f"In all the tested patients{where}."
    return f"With {percent(results.record.fraction(outcome, fraction, period))} of the training patients{where}."


def coinciding_note(results: Reportable, methods: Iterable[str], metric: str) -> str:
    """The sentence of a caption that says why a borrowed model and its recalibration rank patients alike, or do not."""
    methods = list(methods)
    has_both = {"borrowed", "recalibrated"} <= set(map(results.manifest.role, methods))
    if not has_both or metric not in _RANKING_METRICS:
        return ""
    shows_as_is = any(split_source(method).name == AsIs.name for method in methods)
    if results.study.trains_a_source and not shows_as_is:
        return " The recalibrated model is a blend, and not the source's trees alone, so it ranks patients differently."
    return " Recalibration corrects the risks but keeps their order, so it hardly changes this measure."


def with_bands(results: Reportable, outcome: str, methods: Iterable[str]) -> tuple[list[str], str]:
    """Which of a chart's curves get a confidence band, and the sentence of its caption that says so.

    Many bands would hide each other, so then only the advised method has one, or else the first.
    """
    methods = list(dict.fromkeys(methods))
    if len(methods) <= _MAX_BANDS:
        return methods, "Bands are 95% intervals."
    choice = results.verdict(outcome).choice
    method = choice.method if choice and choice.method in methods else methods[0]
    return [method], f"The band is the 95% interval of “{results.manifest.label(method)}”."


def counting(results: Reportable, outcome: str) -> str:
    """The sentence of a caption that says what is counted, unless that is patients."""
    unit = results.manifest.kind(outcome).words.unit
    return "" if unit == "patient" else f" It counts {unit}s, and not patients."


def side_by_side(rows: pd.DataFrame, index: list[str], across: str, headings: dict[str, str]) -> pd.DataFrame:
    """Pivot long rows of estimates into an exhibit's wide table.

    Args:
        index: The columns that identify a row of the result.
        across: The column whose values become columns, each with its interval.
        headings: The heading for each such value. Other values are left out.
    """
    wide: dict[tuple[str, ...], dict[str, object]] = {}
    for row in rows.to_dict("records"):
        cells = wide.setdefault(tuple(str(row[key]) for key in index), {key: row[key] for key in index})
        if row[across] in headings:
            heading = headings[row[across]]
            cells |= estimated(heading, row)
            cells[f"{heading} bound"] = row.get("bound", "")
    suffixes = ["", " low", " high", " bound"] if "bound" in rows else ["", " low", " high"]
    columns = [*index, *(heading + suffix for heading in headings.values() for suffix in suffixes)]
    return pd.DataFrame(wide.values(), columns=columns)


def bounds_note(table: pd.DataFrame) -> str:
    """The sentence of a caption that explains the table's bounds, if it has any."""
    bounds = table.loc[:, table.columns.str.endswith(" bound")]
    return f" {BOUNDS_NOTE}" if (bounds.fillna("") != "").any(axis=None) else ""


def gaps_note(results: Reportable) -> str:
    """The sentence of a caption that explains a curve's gaps, where small counts are hidden."""
    if not disclosure_of(results).protects:
        return ""
    return " Thin straight lines skip the points that would give away a count from 1 to 10."


def events_column(results: Reportable, outcome: str, events: pd.Series) -> dict[str, pd.Series]:
    """The column "Events" of a table, unless the outcome has no events."""
    return {"Events": events} if results.manifest.kind(outcome).link.is_risk else {}


def by_method(results: Reportable, rows: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    """A row per method, with the named metrics side by side."""
    return side_by_side(rows.assign(Method=rows["method"].map(results.manifest.label)), ["Method"], "metric", names)


def draw_curves(
    plot: go.Figure,
    results: Reportable,
    rows: pd.DataFrame,
    tick_labels: list[str] | None = None,
    guide: tuple[str, float] | None = None,
) -> go.Figure:
    """Add each method's curve over the fractions, which are evenly spaced and by default named as percentages.

    Args:
        guide: The name and height of a horizontal line.
    """
    fractions = sorted(rows["fraction"].unique())
    ticks = np.arange(len(fractions))
    curves = rows.dropna(subset="estimate").groupby("method", sort=False)
    if not len(curves):
        return plot
    offset = min(0.016 * len(ticks), 0.5 / len(curves))  # Side by side, so that the intervals do not hide each other.
    ends = {}
    for position, (method, curve) in enumerate(curves):
        x = ticks + (position - (len(curves) - 1) / 2) * offset
        curve = curve.set_index("fraction").reindex(fractions)
        style.method_curve(plot, results, method, x, curve["estimate"], curve["low"], curve["high"], band=False)
        last = np.flatnonzero(curve["estimate"].notna())[-1]
        colour = style.method_look(results, method).colour
        ends[results.manifest.label(method)] = x[last], curve["estimate"].iloc[last], colour
    plot.update_traces(hovertemplate="%{y:.3~f} (%{customdata[0]:.3~f} to %{customdata[1]:.3~f})")
    x_range = [-0.3, len(ticks) - 0.6]
    if guide:
        name, height = guide
        style.reference(plot, x_range, [height, height], name)
        ends[name] = x_range[1], height, style.GREY
    labels = [style.literal(label) for label in tick_labels or map(percent, fractions)]
    plot.update_xaxes(tickvals=ticks.tolist(), ticktext=labels, range=x_range, showgrid=False)
    plot.update_yaxes(range=_y_range(rows, [guide[1]] if guide else []))
    if len(curves) <= _MAX_END_LABELS:
        style.label_ends(plot, ends)
    return plot


def _y_range(rows: pd.DataFrame, guides: list[float]) -> list[float]:
    """A range that holds every estimate, but clips a very wide interval, which would flatten all the curves."""
    reach = 2 * (rows["high"] - rows["low"]).median()
    least = rows["estimate"].min()
    most = rows["estimate"].max()
    low = np.nanmin([least, np.maximum(least - reach, rows["low"].min()), *guides])
    high = np.nanmax([most, np.minimum(most + reach, rows["high"].max()), *guides])
    margin = 0.04 * (high - low) or 0.01
    return [low - margin, high + margin]


def learning_curve(
    results: Reportable,
    outcome: str,
    metric: str | None = None,
    methods: Methods = None,
    period: str | None = None,
    counted: bool = True,
) -> Exhibit:
    """Each method's score at each share of the training patients; a forest plot if there is only one share.

    With `counted`, the number of stays is written under each share.
    """
    about = results.about(outcome, metric)
    rows = results.learning_curve(outcome, metric, methods, period)
    sizes = rows.groupby("fraction")["n_labelled"].first()
    looks = [style.method_look(results, method) for method in rows["method"]]
    if len(sizes) == 1:
        names = rows["method"].map(results.manifest.label)
        intervals = rows["estimate"], rows["low"], rows["high"]
        plot = style.forest(names, *intervals, about.label, looks=looks, guide=about.ideal)
        title = about.label
        reading = f"{which_fits(results, outcome, sizes.index[0], period)} Lines are 95% intervals."
    else:
        count = disclosure_of(results).text
        steps = [percent(fraction) + (f"\n{count(stays)}" if counted else "") for fraction, stays in sizes.items()]
        plot = style.figure(f"{SHARE} (and their stays)" if counted else SHARE, about.label, height=320)
        draw_curves(plot, results, rows, steps, None if about.ideal is None else ("Ideal", about.ideal))
        title = f"{about.label} as local data grow"
        reading = "Whiskers are 95% intervals."
        if any(look.dash == "dash" for look in looks):
            reading += " Evenly dashed lines learn from the local patients alone."
    reading += coinciding_note(results, rows["method"], results.manifest.metric(outcome, metric))
    table = pd.DataFrame(
        {
            "Method": rows["method"].map(results.manifest.label),
            SHARE: rows["fraction"].map(percent),
            "Stays": rows["n_labelled"],
            **events_column(results, outcome, rows["n_events"]),
            **estimated(about.label, rows),
            "Lowest draw": rows["lowest"],
            "Highest draw": rows["highest"],
        }
    )
    if not results.study.protocol.trains:
        table = table[["Method", *estimated(about.label, rows)]]
    return Exhibit(title, f"{about.about} {reading}", table, plot)


def curve_table(results: Reportable, outcome: str) -> Exhibit:
    """The learning curve of the main metric, share by share, with how much single draws differ."""
    label = results.about(outcome).label
    rows = results.learning_curve(outcome).sort_values("fraction", kind="stable")
    is_repeated = rows["repeats"] > 1
    table = pd.DataFrame(
        {
            SHARE: rows["fraction"].map(percent),
            "Method": rows["method"].map(results.manifest.label),
            **estimated(label, rows),
            "Lowest draw": rows["lowest"].where(is_repeated),
            "Highest draw": rows["highest"].where(is_repeated),
        }
    )
    caption = "One random draw of training patients at each share, with its 95% interval."
    if is_repeated.any():
        caption = (
            "The average over random draws of training patients, with its 95% interval. A hospital gets only one such "
            "draw, so the lowest and the highest are given too."
        )
    return Exhibit(f"{label} at each share of the training patients", caption, table)


def scores(
    results: Reportable,
    outcome: str,
    fraction: float | None = None,
    methods: Methods = None,
    period: str | None = None,
    metrics: Sequence[str] | None = None,
) -> Exhibit:
    """A table of each method's scores, by default on all the outcome's metrics."""
    known = results.manifest.metrics(outcome)
    names = results.record.applicable(outcome, metrics or known)
    shown = {name: known[results.manifest.metric(outcome, name)] for name in names}
    rows = results.performance(outcome, fraction, methods, period)
    table = by_method(results, rows, {name: metric.label for name, metric in shown.items()})
    terms = " ".join(f"{metric.label}: {in_sentence(metric.about)}" for metric in shown.values())
    caption = f"{which_fits(results, outcome, fraction, period)} Brackets hold 95% intervals. {terms}"
    return Exhibit("Scores on the test patients", caption + bounds_note(table), table)


def roc(
    results: Reportable, outcome: str, fraction: float | None = None, methods: Methods = None, period: str | None = None
) -> Exhibit:
    rows = results.roc(outcome, fraction, methods, period)
    table, plot = _curves(results, rows, "False-positive rate (1 − specificity)", "Sensitivity")
    style.reference(plot, [0, 1], [0, 1], "Chance")
    hits = results.manifest.kind(outcome).words.hits
    caption = f"{hits.capitalize()} against false alerts, as the threshold falls: nearer the top left is better."
    caption += counting(results, outcome)
    caption += f" {which_fits(results, outcome, fraction, period)}{gaps_note(results)}"
    if period or not results.record.domains:  # Each period or site is recalibrated apart, which reorders their pool.
        caption += coinciding_note(results, rows["method"], "auroc")
    return Exhibit("ROC curve", caption, table, plot)


def precision_recall(
    results: Reportable, outcome: str, fraction: float | None = None, methods: Methods = None, period: str | None = None
) -> Exhibit:
    rows = results.precision_recall(outcome, fraction, methods, period)
    table, plot = _curves(results, rows, "Sensitivity (recall)", "PPV (precision)")
    if len(rows) and results.record.applicable(outcome, ["net_benefit"]):
        # Chance is the overall risk. Events over stays would ignore censoring; the net benefit of acting on
        # everyone at a threshold of zero allows for it.
        risk = results.net_benefit(outcome, fraction, methods, period)["treat_all"].iloc[0]
        style.reference(plot, [0, 1], [risk] * 2, "Chance")
    hits = results.manifest.kind(outcome).words.hits
    caption = f"The share of alerts that are right, against the share of {hits}: higher is better."
    caption += counting(results, outcome)
    caption += f" {which_fits(results, outcome, fraction, period)}{gaps_note(results)}"
    return Exhibit("Precision-recall curve", caption, table, plot)


def by_outcome(
    results: Reportable,
    fraction: float | None = None,
    metric: str = "auroc",
    methods: Methods = None,
    period: str | None = None,
) -> Exhibit:
    """A table of one metric, with a row per outcome and a column per method. It has no room for intervals."""
    outcomes = [outcome for outcome in results.outcomes if metric in results.manifest.metrics(outcome)]
    about = results.manifest.metrics(outcomes[0])[metric] if outcomes else None
    fraction = fraction or max(results.record.fractions(None, period), default=1.0)
    rows = {}
    for outcome in outcomes:
        scored = results.performance(outcome, fraction, methods, period)
        rows[outcome] = scored[scored["metric"] == metric].set_index("method")["estimate"]
    table = pd.DataFrame(rows, index=list(methods or results.methods), dtype=float)
    table = table.rename(index=results.manifest.label).T
    label = about.label if about else metric
    caption = f"With {percent(fraction)} of the training patients. A blank could not be estimated."
    return Exhibit(f"{label} by outcome", caption, table.rename_axis("Outcome").reset_index())


def averages(
    results: Reportable,
    fraction: float | None = None,
    metric: str = "auroc",
    methods: Methods = None,
    period: str | None = None,
) -> Exhibit:
    """Micro, macro and weighted AUROC or AUPRC over the binary outcomes, by default at every fraction."""
    label = metric.upper()
    rows = results.over_outcomes(fraction, methods, period).sort_values("fraction", kind="stable")
    rows = rows[rows["metric"] == metric]
    kinds = {kind: f"{kind.capitalize()} {label}" for kind in ("micro", "macro", "weighted")}
    table = side_by_side(rows, ["fraction", "method"], "average", kinds)
    table = table.assign(fraction=table["fraction"].map(percent), method=table["method"].map(results.manifest.label))
    caption = (
        "Micro pools the predictions of all outcomes, macro is their plain mean, and weighted counts each outcome "
        "by its events. Intervals are 95%."
    )
    table = table.rename(columns={"fraction": SHARE, "method": "Method"})
    plot = None
    if rows["fraction"].nunique() > 1:
        plot = draw_curves(style.figure(SHARE, kinds["macro"]), results, rows[rows["average"] == "macro"])
    return Exhibit(f"{label} over all outcomes", caption, table, plot, print_table=True)


def impossible_fits(results: Reportable, outcome: str | None = None) -> Exhibit:
    """A row per share and reason, naming the methods and the periods or sites that it affects."""
    rows = results.problems(outcome).astype(object)
    domain = results.study.protocol.domain
    rows["method"] = rows["method"].map(results.manifest.label)
    affected = {domain: f"{domain.capitalize()}s", "method": "Methods"} if domain else {"method": "Methods"}
    listed = rows.groupby(["outcome", "fraction", "problem"], sort=False)[list(affected)]
    reasons = listed.agg(lambda names: ", ".join(dict.fromkeys(names))).reset_index()
    reasons = reasons.sort_values(["outcome", "fraction"], kind="stable")
    reasons["fraction"] = reasons["fraction"].map(percent)
    columns = {"outcome": "Outcome", "fraction": SHARE, **affected, "problem": "Reason"}
    if outcome or len(results.outcomes) == 1:
        del columns["outcome"]
    table = reasons[list(columns)].rename(columns=columns)
    caption = "A score is the average of the draws that could be fitted; where there is none, it is left out."
    return Exhibit("Fits that could not be made", caption, table)


def _curves(results: Reportable, rows: pd.DataFrame, x: str, y: str) -> tuple[pd.DataFrame, go.Figure]:
    """The table and the chart of each method's curve between two rates."""
    rows = rows.set_axis(["Method", x, y], axis=1)
    plot = style.figure(x, y).update_layout(xaxis_range=[-0.01, 1.01], yaxis_range=[-0.01, 1.01])
    for method, curve in rows.groupby("Method", sort=False):
        style.bridge(plot, results, method, curve[x], curve[y])
        style.method_curve(plot, results, method, curve[x], curve[y], smooth=True)
    return rows.assign(Method=rows["Method"].map(results.manifest.label)), plot
