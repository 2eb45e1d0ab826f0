"""Exhibits of who is in a study. They take the tables of `describe`, so they can be shown before training."""

import textwrap
from dataclasses import replace

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cts_core.report import style
from cts_core.report.exhibit import Exhibit, significant
from cts_core.report.privacy import HIDDEN, Privacy, hidden_parts, undated
from cts_core.studies.results import Results

SIDES = {"target": "Local", "source": "Source"}
AS_THEY_ARE = Privacy()


def flow(steps: pd.DataFrame, privacy: Privacy = AS_THEY_ARE) -> Exhibit:
    """A chart for each side and outcome. Where those are many, it has the shared steps, and the table has the rest."""
    steps = steps.assign(step=steps["step"].map(undated))
    branches = steps.loc[steps["outcome"] != "", ["side", "outcome"]].drop_duplicates().to_numpy().tolist()
    if not 0 < len(branches) <= 3:
        branches = [[side, ""] for side in steps["side"].unique()]
    chains = {}
    for side, outcome in branches:
        name = SIDES[side] + f", {outcome}" * (len({name for _, name in branches}) > 1)
        chains[name] = steps[(steps["side"] == side) & steps["outcome"].isin(["", outcome])]
    longest = max(map(len, chains.values()), default=0)
    plot = style.figure(height=20 + 140 * longest).update_layout(showlegend=False, hovermode=False)
    for column, (side, chain) in enumerate(chains.items()):
        _chain(plot, column, side, chain, privacy, letters=84 // len(chains))
    plot.update_xaxes(visible=False, range=[0, len(chains)]).update_yaxes(visible=False, range=[longest - 0.6, -0.4])
    table = pd.DataFrame(
        {
            "Patients": steps["side"].map(SIDES),
            "Outcome": steps["outcome"],
            "Step": steps["step"],
            "Excluded": steps["excluded"].map(privacy.count, "ignore"),
            "Left": [with_events(left, events, privacy) for left, events in steps[["remaining", "events"]].to_numpy()],
        }
    )
    undrawn = steps.drop(index=[step for chain in chains.values() for step in chain.index])
    caption = "The stays that are left after each rule."
    return Exhibit("Flow of stays", caption, table, plot if longest > 1 else None, bool(undrawn["excluded"].any()))


def outcomes(results: Results, privacy: Privacy = AS_THEY_ARE) -> Exhibit:
    last = results.table("flow").query("outcome != ''").groupby(["outcome", "side"], sort=False).tail(1)
    sizes: dict[str, dict[str, str]] = {}
    for row in last.itertuples():
        sizes.setdefault(row.outcome, {})[SIDES[row.side]] = with_events(row.remaining, row.events, privacy)
    for outcome in results.outcomes:
        tested = results.test_size(outcome)
        sizes.setdefault(outcome, {})["Tested"] = with_events(tested.stays, tested.events, privacy)
    table = (
        pd.DataFrame.from_dict(sizes, "index").reindex(columns=["Local", "Tested", "Source"]).dropna(how="all", axis=1)
    )
    caption = "The stays in which each outcome is known, and their events. The tested stays are among the local ones."
    return Exhibit("Stays and events", caption, table.rename_axis("Outcome").reset_index())


def with_events(stays: float, events: float, privacy: Privacy) -> str:
    """For example, "4,308 stays, 185 events (4.3%)"."""
    text = f"{privacy.count(stays)} stays"
    if np.isnan(events):
        return text
    if privacy.hidden([stays, events, stays - events]).any():
        return f"{text}, {HIDDEN} events"
    rate = privacy.shown(events) / max(privacy.shown(stays), 1)
    return f"{text}, {privacy.count(events)} events ({f'about {_share(rate)}' if privacy.rounds else f'{rate:.1%}'})"


def characteristics(rows: pd.DataFrame, steps: pd.DataFrame, privacy: Privacy = AS_THEY_ARE) -> Exhibit:
    """`steps` is the flow, which has each side's total."""
    totals = steps[steps["outcome"] == ""].groupby("side", sort=False)["remaining"].last().to_dict()
    lines = []
    for variable, own in rows.groupby("variable", sort=False):
        own = _without_rare_levels(own, list(totals), privacy)
        cells = {side: _described(own, side, total, privacy) for side, total in totals.items()}
        for at, (level, difference) in enumerate(own[["level", "smd"]].to_numpy()):
            line = {"Variable": variable, "Value": undated(str(level))}
            for side, (values, missing) in cells.items():
                line |= {SIDES[side]: values[at], f"{SIDES[side]} missing": "" if at else missing}
            if "source" in totals:
                # With one side's share, the difference would give the other's.
                secret = any(values[at] == HIDDEN for values, _ in cells.values())
                line["Difference"] = (
                    HIDDEN if secret else "" if pd.isna(difference) else f"{difference:z.2f}".replace("-", "−")
                )
            lines.append(line)
    caption = (
        "Median (quartiles), or stays (percentage), whether or not the outcome is known. "
        "A measurement over time counts with each stay's mean before the prediction."
    )
    if "source" in totals:
        caption += " The difference is standardised: beyond 0.1 either way, the two groups differ noticeably."
    caption += " Beside a hidden count, the others are rounded." * privacy.hides
    table = pd.DataFrame(lines)
    return Exhibit("Characteristics", caption, table.loc[:, (table != "").any()])


def _without_rare_levels(rows: pd.DataFrame, sides: list[str], privacy: Privacy) -> pd.DataFrame:
    """A value that only a few patients have could be a name, so it is not even listed."""
    columns = [f"{side}_count" for side in sides]
    counts = rows[columns].fillna(0)
    rare = (rows["level"] != "") & (privacy.hidden(counts) | (counts == 0)).all(axis=1) & privacy.hides
    if not rare.any():
        return rows
    rest = rows[rare].head(1).assign(level="Rarer values", smd=np.nan, **counts[rare].sum())
    return pd.concat([rows[~rare], rest])


def _described(rows: pd.DataFrame, side: str, total: int, privacy: Privacy) -> tuple[list[str], str]:
    """A cell for each row of one variable, and one for the share that is missing."""
    known = np.nan_to_num(rows[f"{side}_n"].iloc[0])
    numeric = rows["level"].iloc[0] == ""
    counts = np.array([known] if numeric else rows[f"{side}_count"].fillna(0), float)
    # The stays with a value that is not listed are a part too.
    parts = np.array([*counts, max(known - counts.sum(), 0), total - known])
    hidden = hidden_parts(parts[:, None]) & privacy.hides
    hidden[:-2] |= privacy.hidden(known - counts)
    privacy = replace(privacy, rounds=privacy.rounds or hidden.any())
    shares = privacy.shown(parts) / max(privacy.shown(total), 1)
    missing = HIDDEN if hidden[-1] else _share(shares[-1])
    if not numeric:
        counted = zip(counts, shares, hidden, strict=False)
        return [HIDDEN if secret else f"{privacy.count(n)} ({_share(share)})" for n, share, secret in counted], missing
    median, first, third = (significant(rows[f"{side}_{name}"].iloc[0]) for name in ("median", "q1", "q3"))
    return [HIDDEN if privacy.hidden(known) else f"{median} ({first} to {third})" if known else ""], missing


def _share(share: float) -> str:
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _chain(plot: go.Figure, left: int, side: str, steps: pd.DataFrame, privacy: Privacy, letters: int) -> None:
    middle, line = left + 0.5, {"color": style.GREY, "width": 1.2}
    labels: list[tuple[float, float, str]] = []
    for at, step in enumerate(steps.itertuples()):
        across, down = middle + np.array([-1, 1, 1, -1]) * 0.45, at + np.array([-1, -1, 1, 1]) * 0.33
        plot.add_scatter(x=across, y=down, mode="none", fill="toself", fillcolor=style.PALETTE[1], opacity=0.14)
        name = textwrap.fill(step.step if at else f"{side}: {step.step}", letters + 10, max_lines=2, placeholder="…")
        labels.append((middle, at, f"{name}\n{with_events(step.remaining, step.events, privacy)}"))
        if at:
            plot.add_scatter(x=[middle] * 2, y=[at - 0.67, at - 0.38], mode="lines", line=line)
            plot.add_scatter(
                x=[middle],
                y=[at - 0.38],
                mode="markers",
                marker={"color": style.GREY, "symbol": "triangle-down", "size": 9},
            )
            labels.append((middle + 0.22, at - 0.5, f"{privacy.count(step.excluded)} excluded"))
    x, y, text = zip(*labels, strict=True)
    plot.add_scatter(x=x, y=y, text=[style.literal(each) for each in text], mode="text")
