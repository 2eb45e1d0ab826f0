"""Exhibits of how well each method predicts. Their arguments are those of `Results`' own tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cts_core.report import style
from cts_core.report.exhibit import BOUNDS_NOTE, Exhibit, estimated, in_sentence, percent
from cts_core.report.public import disclosure_of
from cts_core.studies.results import Methods, Reportable
from cts_core.studies.results.scores import leading_methods

SHARE = "Share of training patients"
_MAX_LABELS = 6


def which_fits(results: Reportable, outcome: str, fraction: float | None, period: str | None) -> str:
    """The sentence of a caption that says which fits it shows."""
    share = percent(results.record.fraction(outcome, fraction, period))
    when = (
        f", in {period}" if period else f", over all {results.study.protocol.domain}s" if results.record.domains else ""
    )
    if not results.study.protocol.trains:
        return f"In all the tested patients{when}."
    return f"With {share} of the local training patients{when}."


def counting(results: Reportable, outcome: str) -> str:
    """The sentence of a caption that says what is counted, unless that is patients."""
    unit = results.manifest.kind(outcome).words.unit
    return "" if unit == "patient" else f" It counts {unit}s, and not patients."


def side_by_side(rows: pd.DataFrame, index: list[str], across: str, names: dict[str, str]) -> pd.DataFrame:
    """A row per `index`, with the estimate and interval of each of the `names` that the column `across` holds."""
    lines: dict[tuple[str, ...], dict[str, object]] = {}
    for row in rows.to_dict("records"):
        line = lines.setdefault(tuple(str(row[key]) for key in index), {key: row[key] for key in index})
        if row[across] in names:
            line |= estimated(names[row[across]], row)
            line[f"{names[row[across]]} bound"] = row.get("bound", "")
    ends = ["", " low", " high", " bound"] if "bound" in rows else ["", " low", " high"]
    columns = [*index, *(name + end for name in names.values() for end in ends)]
    return pd.DataFrame(lines.values(), columns=columns)


def bounds_note(table: pd.DataFrame) -> str:
    """The sentence of a caption that explains the table's bounds, if it has any."""
    bounds = table.loc[:, table.columns.str.endswith(" bound")]
    return f" {BOUNDS_NOTE}" if (bounds.fillna("") != "").any(axis=None) else ""


def gaps_note(results: Reportable) -> str:
    """The sentence of a caption that explains the gaps in a protected curve."""
    if not disclosure_of(results).protects:
        return ""
    return " Thin straight lines skip the points that would give away a count from 1 to 10."


def events_column(results: Reportable, outcome: str, events: pd.Series) -> dict[str, pd.Series]:
    """The column "Events" of a table, unless the outcome has no events."""
    return {"Events": events} if results.manifest.kind(outcome).link.is_risk else {}


def by_method(results: Reportable, rows: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    """A row per method, with the named metrics side by side."""
    return side_by_side(rows.assign(Method=rows["method"].map(results.manifest.label)), ["Method"], "metric", names)


def first_methods(results: Reportable, outcome: str) -> list[str]:
    """At most three to draw: the advised one, the best without and with transfer, the source model, the next best."""
    choice, leading = results.verdict(outcome).choice, leading_methods(results.record, outcome)
    local, borrowed = (
        [name for name in leading if results.manifest.role(name) == role] for role in ("local", "borrowed")
    )
    compared = [choice.transfer.reference, choice.transfer.method] if choice and choice.transfer else local[:1]
    wanted = [
        *([choice.method] if choice else []),
        *compared,
        *borrowed[:1],
        *leading_methods(results.record, outcome, 3),
    ]
    return [name for name in results.methods if name in list(dict.fromkeys(wanted))[:3]]


def draw_curves(
    plot: go.Figure,
    results: Reportable,
    rows: pd.DataFrame,
    steps: list[str] | None = None,
    guide: tuple[str, float] | None = None,
) -> go.Figure:
    """Add each method's curve over the fractions, and a level `guide` with its name.

    The fractions are evenly spaced, and named by `steps` or as percentages.
    """
    fractions, ends = sorted(rows["fraction"].unique()), {}
    steps = [style.literal(step) for step in steps or map(percent, fractions)]
    drawn = rows.dropna(subset="estimate").groupby("method", sort=False)
    if not len(drawn):
        return plot
    for turn, (method, own) in enumerate(drawn):
        # Side by side, so that the intervals do not hide each other.
        x = np.arange(len(steps)) + (turn - (len(drawn) - 1) / 2) * min(0.016 * len(steps), 0.5 / len(drawn))
        own = own.set_index("fraction").reindex(fractions)
        style.method_curve(plot, results, method, x, own["estimate"], own["low"], own["high"], band=False)
        last = np.flatnonzero(own["estimate"].notna())[-1]
        ends[results.manifest.label(method)] = x[last], own["estimate"].iloc[last], style.colour(method)
    plot.update_traces(hovertemplate="%{y:.3~f} (%{customdata[0]:.3~f} to %{customdata[1]:.3~f})")
    span = [-0.3, len(steps) - 0.6]
    if guide:
        style.reference(plot, span, [guide[1]] * 2, guide[0])
        ends[guide[0]] = span[1], guide[1], style.GREY
    plot.update_layout(
        xaxis={"tickvals": list(range(len(steps))), "ticktext": steps, "range": span, "showgrid": False},
        yaxis_range=_range(rows, [guide[1]] if guide else []),
    )
    if len(drawn) <= _MAX_LABELS:
        style.label_ends(plot, ends)
    return plot


def _range(rows: pd.DataFrame, guides: list[float]) -> list[float]:
    """One very wide interval, usually at the smallest share, must not flatten all the curves."""
    reach = 2 * (rows["high"] - rows["low"]).median()
    least, most = rows["estimate"].min(), rows["estimate"].max()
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
    """With `counted`, the number of stays is written under each share."""
    about = results.about(outcome, metric)
    rows = results.learning_curve(outcome, metric, methods, period)
    sizes = rows.groupby("fraction")["n_labelled"].first()
    if len(sizes) == 1:
        names = rows["method"].map(results.manifest.label)
        ends = rows["estimate"], rows["low"], rows["high"]
        plot = style.forest(names, *ends, about.label, methods=rows["method"], guide=about.ideal)
        title, reading = about.label, f"{which_fits(results, outcome, sizes.index[0], period)} Lines are 95% intervals."
    else:
        count = disclosure_of(results).text
        steps = [percent(fraction) + (f"\n{count(stays)}" if counted else "") for fraction, stays in sizes.items()]
        plot = style.figure(f"{SHARE} (and their stays)" if counted else SHARE, about.label, height=320)
        draw_curves(plot, results, rows, steps, None if about.ideal is None else ("Ideal", about.ideal))
        title = f"{about.label} as local data grow"
        reading = "Whiskers are 95% intervals. Dashed lines use local patients only."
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
    drawn = rows["repeats"] > 1
    table = pd.DataFrame(
        {
            SHARE: rows["fraction"].map(percent),
            "Method": rows["method"].map(results.manifest.label),
            **estimated(label, rows),
            "Lowest draw": rows["lowest"].where(drawn),
            "Highest draw": rows["highest"].where(drawn),
        }
    )
    caption = "The average over draws with its 95% interval. One hospital makes one draw, so their range is given too."
    return Exhibit(f"{label} at each share of the training patients", caption, table)


def scores(
    results: Reportable,
    outcome: str,
    fraction: float | None = None,
    methods: Methods = None,
    period: str | None = None,
    metrics: Sequence[str] | None = None,
) -> Exhibit:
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
    return Exhibit("ROC curve", caption, table, plot)


def precision_recall(
    results: Reportable, outcome: str, fraction: float | None = None, methods: Methods = None, period: str | None = None
) -> Exhibit:
    rows = results.precision_recall(outcome, fraction, methods, period)
    table, plot = _curves(results, rows, "Sensitivity (recall)", "PPV (precision)")
    if len(rows) and results.record.applicable(outcome, ["net_benefit"]):
        # Acting on everyone at no cost gains the risk, which is not events over stays if some patients are lost.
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
    """Every outcome that has the metric, and their averages. It has a column per method, and so no intervals."""
    outcomes = [outcome for outcome in results.outcomes if metric in results.manifest.metrics(outcome)]
    about = results.manifest.metrics(outcomes[0])[metric] if outcomes else None
    fraction = fraction or max(results.record.fractions(None, period), default=1.0)
    rows = {}
    for outcome in outcomes:
        found = results.performance(outcome, fraction, methods, period)
        rows[outcome] = found[found["metric"] == metric].set_index("method")["estimate"]
    table = (
        pd.DataFrame(rows, index=list(methods or results.methods), dtype=float).rename(index=results.manifest.label).T
    )
    label = about.label if about else metric
    caption = f"With {percent(fraction)} of the local training patients. A blank could not be estimated."
    return Exhibit(f"{label} by outcome", caption, table.rename_axis("Outcome").reset_index())


def averages(
    results: Reportable,
    fraction: float | None = None,
    metric: str = "auroc",
    methods: Methods = None,
    period: str | None = None,
) -> Exhibit:
    """Micro, macro and weighted AUROC or AUPRC over the binary outcomes. None is every fraction."""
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
    table, plot = table.rename(columns={"fraction": SHARE, "method": "Method"}), None
    if rows["fraction"].nunique() > 1:
        plot = draw_curves(style.figure(SHARE, kinds["macro"]), results, rows[rows["average"] == "macro"])
    return Exhibit(f"{label} over all outcomes", caption, table, plot, print_table=True)


def impossible_fits(results: Reportable, outcome: str | None = None) -> Exhibit:
    """A row per share and reason, naming the methods and the periods or sites that it affects."""
    rows, domain = results.problems(outcome).astype(object), results.study.protocol.domain
    rows["method"] = rows["method"].map(results.manifest.label)
    affected = {domain: f"{domain.capitalize()}s", "method": "Methods"} if domain else {"method": "Methods"}
    listed = rows.groupby(["outcome", "fraction", "problem"], sort=False)[list(affected)]
    found = listed.agg(lambda names: ", ".join(dict.fromkeys(names))).reset_index()
    found = found.sort_values(["outcome", "fraction"], kind="stable")
    found["fraction"] = found["fraction"].map(percent)
    columns = {"outcome": "Outcome", "fraction": SHARE, **affected, "problem": "Reason"}
    if outcome or len(results.outcomes) == 1:
        del columns["outcome"]
    table = found[list(columns)].rename(columns=columns)
    caption = "A score is the average of the draws that could be fitted; where there is none, it is left out."
    return Exhibit("Fits that could not be made", caption, table)


def _curves(results: Reportable, rows: pd.DataFrame, x: str, y: str) -> tuple[pd.DataFrame, go.Figure]:
    rows = rows.set_axis(["Method", x, y], axis=1)
    plot = style.figure(x, y).update_layout(xaxis_range=[-0.01, 1.01], yaxis_range=[-0.01, 1.01])
    for method, own in rows.groupby("Method", sort=False):
        style.bridge(plot, method, own[x], own[y])
        style.method_curve(plot, results, method, own[x], own[y], markers=False)
    return rows.assign(Method=rows["Method"].map(results.manifest.label)), plot
