"""Does a model travel? Each site is tested in turn, and the sites' scores are pooled."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cts_core.protocols.by_site import MIN_STAYS
from cts_core.report import style
from cts_core.report.document import Block
from cts_core.report.exhibit import Exhibit, estimated, interval, percent, three_digits
from cts_core.report.layout import PANELS, Layout
from cts_core.report.public import disclosure_of
from cts_core.report.selection import Choices, Shown, borrowed_or_leading
from cts_core.stats.metrics import Metric
from cts_core.studies.results import INTERVAL, Reportable
from cts_core.studies.results.stored import remembered
from cts_core.tasks.base import Task
from cts_core.tasks.compare import Compare
from cts_core.tasks.validate import Validate

_MAX_ROWS = 30


class AcrossSites(Task):
    remark_is_about_chart = True
    domain_tab = "Sites"

    def chart(self, view: Shown) -> Exhibit:
        if view.period:
            return super().chart(view)
        return remembered(forest)(view.results, view.outcome, view.first_method, view.metric)

    def charts_a_metric(self, results: Reportable, outcome: str) -> bool:
        return True

    def domain_exhibits(self, view: Shown, fraction: float, method: str) -> list[Exhibit]:
        """The pooled scores, then the method's forest plots, less the one that the page leads with."""
        results = view.results
        outcome = view.outcome
        metrics = dict.fromkeys([view.metric, *_main_metrics(results, outcome)[1:2]])
        if method == view.first_method and fraction == results.record.fraction(outcome) and not view.period:
            del metrics[view.metric]
        forests = [remembered(forest)(results, outcome, method, metric, fraction) for metric in metrics]
        return [remembered(pooled)(results, outcome, fraction), *forests]

    def summary_charts(self, chosen: Choices, outcome: str) -> list[Exhibit]:
        results = chosen.results
        if not results.record.domains:  # Every site is too small to be named.
            return super().summary_charts(chosen, outcome)
        return [forest(results, outcome, borrowed_or_leading(results, outcome), results.manifest.metric(outcome))]

    def section(self, key: str, chosen: Choices, layout: Layout) -> Iterator[Block]:
        if key == "sites":
            for outcome in chosen.scored[:PANELS]:
                yield from layout.named(outcome, layout.show(*exhibits(chosen.results, outcome)))


class CompareAcrossSites(AcrossSites, Compare):
    """Each site also updates the model with its own patients."""


class ValidateAcrossSites(AcrossSites, Validate):
    """Each site only tests a given model."""


def exhibits(results: Reportable, outcome: str) -> Iterator[Exhibit]:
    """The pooled scores, then forest plots of the main metric and of calibration."""
    yield pooled(results, outcome)
    for metric in _main_metrics(results, outcome)[:2]:
        yield forest(results, outcome, borrowed_or_leading(results, outcome), metric)


def pooled(results: Reportable, outcome: str, fraction: float | None = None) -> Exhibit:
    fraction, metrics = results.record.fraction(outcome, fraction), results.manifest.metrics(outcome)
    rows = results.across_sites(outcome, fraction)
    rows = rows[rows["metric"].isin(_main_metrics(results, outcome))]
    table = pd.DataFrame(
        {
            "Method": rows["method"].map(results.manifest.label),
            "Score": [metrics[name].label for name in rows["metric"]],
            **estimated("Typical site", rows),
            "A new site": list(map(_range, rows["new_low"], rows["new_high"])),
            "I²": ["" if np.isnan(share) else f"{share:.0%}" for share in rows["i2"]],
            "τ²": list(map(three_digits, rows["tau2"])),
            "Sites": rows["sites"].astype(int),
        }
    )
    caption = (
        "The typical site's score has a 95% interval. A new site's true score lies in its range 95 times in 100. I² is "
        "the share of the differences between sites that is more than chance, and τ² their variance: in log-odds for a "
        f"share such as the AUROC, and in logarithms for a ratio or an error.{_training(results, fraction)}"
    )
    return Exhibit("Pooled over the sites", caption, table)


def forest(results: Reportable, outcome: str, method: str, metric: str, fraction: float | None = None) -> Exhibit:
    """Each site's score, the pooled score, and the range for a new site."""
    fraction, about = results.record.fraction(outcome, fraction), results.manifest.metrics(outcome)[metric]
    rows, title = results.by_site(outcome, method, fraction, metric), f"{about.label} at each site"
    overall = results.across_sites(outcome, fraction, [method]).query("metric == @metric")
    if rows.empty:
        return Exhibit(title, "", pd.DataFrame())
    table = pd.DataFrame({"Site": rows["site"], "Stays": rows["n"]})
    if results.manifest.kind(outcome).link.is_risk:
        table["Events"] = rows["events"]
    table = table.assign(**estimated(about.label, rows), Weight=rows["weight"], **{"Pooled as one": rows["together"]})
    drawn = rows.loc[rows["n"].nlargest(_MAX_ROWS).index.sort_values()]
    caption = f"“{results.manifest.label(method)}”, with 95% intervals."
    if results.manifest.role(method) != "borrowed":
        caption += _training(results, fraction)
    if rows["together"].any():
        caption += " Sites marked † are pooled as one, since some are too small to be weighed alone. The smallest"
        caption += " may lie off the scale."
    if drawn["estimate"].isna().any():
        caption += " A site without a point has too few patients or events for its score to be shown."
    if len(drawn) < len(rows):
        caption += f" The {_MAX_ROWS} largest of {len(rows)} sites are drawn, and all are pooled."
    return Exhibit(title, caption, table, _plot(results, outcome, drawn, overall, method, about))


def _plot(
    results: Reportable, outcome: str, rows: pd.DataFrame, overall: pd.DataFrame, method: str, about: Metric
) -> go.Figure:
    count = disclosure_of(results).text
    has_events = results.manifest.kind(outcome).link.is_risk
    names = []
    for site, stays, events, together in rows[["site", "n", "events", "together"]].to_numpy():
        size = f"n = {count(stays)}" + (f", events = {count(events)}" if has_events else "")
        names.append(f"{site[:30]}{' †' if together else ''} ({size})")
    summary = {}
    for row in overall.dropna(subset="estimate").to_dict("records"):
        summary[f"Typical site: {interval(*(row[end] for end in INTERVAL))}"] = [row[end] for end in INTERVAL]
        if np.isfinite(row["new_low"]):
            summary[f"A new site: {_range(row['new_low'], row['new_high'])}"] = [
                row[end] for end in ("estimate", "new_low", "new_high")
            ]
    ends = np.vstack([rows[INTERVAL].to_numpy(float), *summary.values()])
    guide = about.ideal if about.ideal is not None or not summary else ends[-1, 0]
    middle, low, high = ends.T
    owners = [method] * len(names) + [""] * len(summary)
    plot = style.forest([*names, *summary], middle, low, high, about.label, methods=owners, guide=guide)
    if summary:
        plot.data[1].update(marker={"symbol": "diamond", "size": 14}, error_x={"thickness": 3})
    # The score of a tiny site would squeeze all others into a point.
    alone = rows.loc[~rows["together"].astype(bool), INTERVAL].to_numpy(float)
    points = rows.loc[rows["n"] >= MIN_STAYS, "estimate"]
    steady = np.r_[alone.ravel(), ends[len(rows) :].ravel(), points, guide or np.nan]
    if len(steady := steady[np.isfinite(steady)]) > 1:
        least, most = steady.min(), steady.max()
        plot.update_xaxes(range=[least - 0.05 * (most - least), most + 0.05 * (most - least)])
    return plot


def _main_metrics(results: Reportable, outcome: str) -> list[str]:
    metrics = [results.manifest.metric(outcome), *results.manifest.kind(outcome).calibration_metrics]
    return results.record.applicable(outcome, metrics)


def _training(results: Reportable, fraction: float) -> str:
    if not results.study.protocol.trains:
        return ""
    return f" Methods that learn locally had {percent(fraction)} of the site's training patients."


def _range(low: float, high: float) -> str:
    return "too few sites" if np.isnan(low) else f"{three_digits(low)} to {three_digits(high)}"
