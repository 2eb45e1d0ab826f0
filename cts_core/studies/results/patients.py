"""The totals of a run: how many stays each outcome, side and period has."""

import pandas as pd
from scipy.special import expit, logit

from cts_core.data.disclosure import EXACT
from cts_core.studies.results.columns import COUNT, LABEL, SHARE
from cts_core.studies.results.declared import Rows, table
from cts_core.studies.results.description import Description
from cts_core.studies.results.record import Record

TESTED = "tested"


@table(outcome=LABEL, side=LABEL, stays=COUNT, events=COUNT, event_share=SHARE)
def headcounts(run: Record) -> Rows:
    """The stays that are eligible for each outcome on each side of the flow, then those that were `TESTED`."""
    steps = run.table("flow")
    last_steps = steps[steps["outcome"] != ""].groupby(["outcome", "side"], sort=False).tail(1)
    counts = last_steps[["outcome", "side", "remaining", "events"]].to_numpy().tolist()
    for outcome in run.outcomes:
        size = run.test_size(outcome)
        counts.append([outcome, TESTED, size.stays, size.events])
    return Rows(
        [(outcome, side, stays, events, float(EXACT.share(events, stays))) for outcome, side, stays, events in counts]
    )


def side_totals(flow: pd.DataFrame) -> dict[str, float]:
    """The stays of the "target" and of the first "source", before any outcome's own exclusions."""
    totals = flow[flow["outcome"] == ""].groupby("side", sort=False)["remaining"].last()
    return dict(zip(["target", "source"], totals, strict=False))


def group_totals(characteristics: pd.DataFrame) -> dict[str, float]:
    """The local stays with the "event" and those without ("nonevent"), if the run divided them so."""
    names = [name for name in ("event", "nonevent") if f"{name}_total" in characteristics]
    return {name: characteristics[f"{name}_total"].max() for name in names}


def with_intervals(periods: pd.DataFrame, run: Description) -> pd.DataFrame:
    """The table of periods with a 95% interval for each mean: on the log-odds scale where it is an event rate."""
    if "error" not in periods:
        return periods
    mean = periods["mean"]
    margin = 1.96 * periods["error"]
    is_rate = periods["outcome"].isin([outcome for outcome in run.outcomes if run.manifest.kind(outcome).link.is_risk])
    rate = mean.where(is_rate)
    ends = {
        name: expit(logit(rate) + sign * margin / (rate * (1 - rate))).where(is_rate, mean + sign * margin)
        for name, sign in [("low", -1), ("high", 1)]
    }
    return periods.drop(columns="error").assign(**ends)
