"""Exhibits of who is in a study. They take the tables of `describe`, so they can be shown before training."""

import textwrap

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cts_core.checks.comparison import are_years
from cts_core.data.disclosure import EXACT, HIDDEN, Disclosure
from cts_core.report import style
from cts_core.report.exhibit import Exhibit, three_digits
from cts_core.report.public import disclosure_of
from cts_core.studies.results import Reportable
from cts_core.studies.results.patients import TESTED, group_totals, headcounts, side_totals

_HEADINGS = {"target": "Local", "event": "With the event", "nonevent": "Without it", "source": "Source"}


def side_label(side: str) -> str:
    """From "target", "tested", "source" or "source NAME" to a heading."""
    return "Local" if side == "target" else side[0].upper() + side[1:]


def flow(steps: pd.DataFrame, disclosure: Disclosure = EXACT) -> Exhibit:
    """A flow chart for each side and outcome. If those are many, it has the shared steps and the table has the rest."""
    branches = steps.loc[steps["outcome"] != "", ["side", "outcome"]].drop_duplicates().to_numpy().tolist()
    if not 0 < len(branches) <= 3:
        branches = [[side, ""] for side in steps["side"].unique()]
    several_outcomes = len({outcome for _, outcome in branches}) > 1
    chains = {}
    for side, outcome in branches:
        name = f"{side_label(side)}, {outcome}" if several_outcomes else side_label(side)
        chains[name] = steps[(steps["side"] == side) & steps["outcome"].isin(["", outcome])]
    longest = max(map(len, chains.values()), default=0)
    plot = style.figure(height=20 + 140 * longest).update_layout(showlegend=False, hovermode=False)
    for column, (side, chain) in enumerate(chains.items()):
        prefix = f"{side}: " if len(chains) > 1 else ""
        _draw_steps(plot, column, prefix, chain, disclosure, letters=84 // len(chains))
    plot.update_xaxes(visible=False, range=[0, len(chains)]).update_yaxes(visible=False, range=[longest - 0.6, -0.4])
    table = pd.DataFrame(
        {
            "Patients": steps["side"].map(side_label),
            "Outcome": steps["outcome"],
            "Step": steps["step"],
            "Excluded": steps["excluded"].map(disclosure.text, "ignore"),
            "Left": [
                with_events(left, events, disclosure) for left, events in steps[["remaining", "events"]].to_numpy()
            ],
        }
    )
    undrawn = steps.drop(index=[step for chain in chains.values() for step in chain.index])
    caption = "The stays that are left after each rule."
    figure = plot if longest > 1 else None
    return Exhibit("Flow of stays", caption, table, figure, print_table=bool(undrawn["excluded"].any()))


def outcomes(results: Reportable) -> Exhibit:
    """A table of each outcome's stays and events: local, tested, and in each source."""
    disclosure = disclosure_of(results)
    curves = results.table("incidence")
    # With censoring, the risk is the last cumulative incidence, and not events over stays.
    censored = dict(zip(curves.get("outcome", ()), curves.get("event", ()), strict=True))
    counts = headcounts(results)
    sizes: dict[str, dict[str, str]] = {}
    for outcome, side, stays, events, share in counts.to_numpy():
        cell = with_events(stays, events, disclosure, np.nan if outcome in censored else share)
        sizes.setdefault(outcome, {})[side_label(side)] = cell
    sides = sorted(counts["side"].unique(), key=lambda side: side not in ("target", TESTED))
    table = pd.DataFrame.from_dict(sizes, "index")
    table = table[list(map(side_label, sides))]
    caption = "The stays that are eligible for the outcome."
    if table["Tested"].equals(table.get("Local")):
        table = table.drop(columns="Tested")
    else:
        caption += " The tested stays are among the local ones."
    if censored:
        table["Local risk"] = pd.Series(censored).map(_share)
        caption += " Events and the risk are those by the horizon. The risk allows for patients who were lost earlier."
    return Exhibit("Stays and events", caption, table.rename_axis("Outcome").reset_index())


def with_events(stays: float, events: float, disclosure: Disclosure, share: float = np.nan) -> str:
    """For example, "4,308 stays, 185 events (4.3%)". The flow counts events only at an outcome's last step."""
    text = f"{disclosure.text(stays)} stays"
    if np.isnan(events):
        return text
    text += f", {disclosure.text(events)} events"
    if np.isnan(share):
        return text
    return f"{text} ({_share(share) if disclosure.protects else f'{share:.1%}'})"


def characteristics(
    rows: pd.DataFrame, steps: pd.DataFrame, disclosure: Disclosure = EXACT, by_outcome: bool = False
) -> Exhibit:
    """The usual "Table 1" of the patients' characteristics.

    Args:
        rows: The stored table "characteristics".
        steps: The stored table "flow", which has each side's total.
        by_outcome: Add columns for the local stays with and without the event.
    """
    sides = side_totals(steps)
    groups = group_totals(rows) if by_outcome else {}
    totals = {"target": sides["target"], **groups, **sides}  # In the order of the columns.
    lines = []
    missing = "Missing, local / source" if "source" in sides else "Missing"
    for variable, levels in rows.groupby("variable", sort=False):
        unit = levels["unit"].iloc[0] if "unit" in levels else ""
        for position, (_, row) in enumerate(levels.iterrows()):
            line = {"Variable": f"{variable} ({unit})" if unit else variable, "Value": str(row["level"])}
            line |= {_HEADINGS[part]: _described(row, part, total, disclosure) for part, total in totals.items()}
            if "source" in sides:
                line["Difference"] = "" if pd.isna(row["smd"]) else f"{row['smd']:z.2f}".replace("-", "−")
            line[missing] = "" if position else _missing(row, sides)
            lines.append(line)
    caption = "Median (quartiles), or stays (percentage)."
    if disclosure.protects:
        caption += " A percentage is left out if rounding would distort it, or if it would give a hidden count away."
    if groups:
        events, others = (disclosure.words(total) for total in groups.values())
        caption += (
            f" The local stays are divided by “{rows['divided_by'].iloc[0]}”: {events} with the event and {others} "
            "without. Those whose result is not known are in neither group."
        )
    if steps["side"].nunique() > 2:
        caption += f" Of the sources, this shows “{steps['side'].unique()[1].removeprefix('source ')}”."
    if "source" in sides:
        caption += " The difference, local less source, is standardised: beyond 0.1 either way, they differ noticeably."
    table = pd.DataFrame(lines)
    return Exhibit("Characteristics", caption, table.loc[:, (table != "").any()])


def _missing(row: pd.Series, sides: dict[str, float]) -> str:
    """Each side's share of stays without a value; nothing if none lacks one. A protected row has its own shares."""
    shares = []
    for side, total in sides.items():
        count = total - np.nan_to_num(row[f"{side}_n"])
        shares.append(float(row.get(f"{side}_missing_share", EXACT.share(count, total))))
    return " / ".join(map(_share, shares)) if any(shares) else ""


def _described(row: pd.Series, side: str, total: float, disclosure: Disclosure) -> str:
    """A category's count and share, or a number's median and quartiles."""
    if row["level"]:
        count = np.nan_to_num(row[f"{side}_count"])
        share = float(row.get(f"{side}_share", disclosure.close_share(count, total)))
        return disclosure.text(count) if np.isnan(share) else f"{disclosure.text(count)} ({_share(share)})"
    quartiles = [row[f"{side}_{name}"] for name in ("median", "q1", "q3")]
    median, first, third = map("{:.0f}".format if are_years(quartiles) else three_digits, quartiles)
    if median:
        return f"{median} ({first} to {third})"
    return HIDDEN if row[f"{side}_n"] > 0 else ""


def _share(share: float) -> str:
    if np.isnan(share):
        return HIDDEN
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _draw_steps(
    plot: go.Figure, column: int, prefix: str, steps: pd.DataFrame, disclosure: Disclosure, letters: int
) -> None:
    """One column of the flow chart: a box for each step, and an arrow with the number excluded between them."""
    middle = column + 0.5
    line = {"color": style.GREY, "width": 1.2}
    arrowhead = {"color": style.GREY, "symbol": "triangle-down", "size": 9}
    labels: list[tuple[float, float, str]] = []
    for row, step in enumerate(steps.itertuples()):
        corners_x = middle + np.array([-1, 1, 1, -1]) * 0.45
        corners_y = row + np.array([-1, -1, 1, 1]) * 0.33
        plot.add_scatter(x=corners_x, y=corners_y, mode="none", fill="toself", fillcolor=style.BLUE, opacity=0.14)
        name = textwrap.fill(step.step if row else f"{prefix}{step.step}", letters + 10, max_lines=2, placeholder="…")
        labels.append((middle, row, f"{name}\n{with_events(step.remaining, step.events, disclosure)}"))
        if row:
            plot.add_scatter(x=[middle] * 2, y=[row - 0.67, row - 0.38], mode="lines", line=line)
            plot.add_scatter(x=[middle], y=[row - 0.38], mode="markers", marker=arrowhead)
            labels.append((middle + 0.22, row - 0.5, f"{disclosure.text(step.excluded)} excluded"))
    x, y, texts = zip(*labels, strict=True)
    plot.add_scatter(x=x, y=y, text=[style.literal(text) for text in texts], mode="text")
