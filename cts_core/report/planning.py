"""Exhibits of how many patients to label."""

from collections.abc import Iterator

import pandas as pd

from cts_core.report import style
from cts_core.report.exhibit import Exhibit, estimated, in_sentence, interval
from cts_core.studies.planning import Forecast, Plan
from cts_core.studies.planning.learning_curve import TRUSTED_MULTIPLE
from cts_core.studies.results import Results


def criteria(plan: Plan, purpose: str) -> Exhibit:
    rows = plan.criteria[plan.criteria["purpose"] == purpose]
    table = pd.DataFrame({"So that": rows["criterion"], "Patients": rows["patients"], "Events": rows["events"]})
    caption = "Each criterion's own number. The largest meets them all."
    return Exhibit(f"What it takes to {purpose} a model", caption, table.dropna(axis=1))


def extended_curve(results: Results, forecast: Forecast) -> Exhibit:
    rows, label = forecast.curve, results.manifest.metrics(forecast.outcome)[forecast.metric].label
    plot = style.figure("Training patients", label).update_xaxes(type="log")
    for basis, own in rows.groupby("basis", sort=False):
        joined = rows.loc[max(own.index[0] - 1, 0) : own.index[-1]]
        values = (joined[name] for name in ("patients", "estimate", "low", "high"))
        hue, measured = style.GREY if basis == "guess" else style.colour(forecast.method), basis == "measured"
        style.curve(plot, *values, name=str(basis).capitalize(), hue=hue, markers=measured, dashed=not measured)
    table = pd.DataFrame({"Patients": rows["patients"], **estimated(label, rows), "Basis": rows["basis"]})
    caption = (
        "The measured learning curve, extended by a power law, with 95% ranges. It assumes that the new patients are "
        f"like the present ones. Beyond {TRUSTED_MULTIPLE} times as many, it is a guess."
    )
    return Exhibit(
        f"{results.manifest.label(forecast.method)} with more patients", caption, table, plot, print_table=True
    )


def outlook(results: Results, forecast: Forecast) -> Iterator[str]:
    """The forecast in words, the answer first."""
    rows, label = forecast.curve, in_sentence(results.manifest.metrics(forecast.outcome)[forecast.metric].label)
    now, later = rows[rows["basis"] == "measured"].iloc[-1], rows[rows["basis"] != "measured"]
    then = later.loc[(later["patients"] - 2 * now["patients"]).abs().idxmin()]
    each = f" a {domain}" if (domain := results.study.protocol.domain) else ""
    name = results.manifest.label(forecast.method)
    yield (
        f"With {then['patients']:,.0f} training patients{each} in place of {now['patients']:,.0f}, the {label} of "
        f"“{name}” would go from {interval(now['estimate'], float('nan'), float('nan'))} to "
        f"about {interval(then['estimate'], then['low'], then['high'])}."
    )
    if then["basis"] == "guess":
        far = f"It is more than {TRUSTED_MULTIPLE} times the patients that were learnt from."
        yield " ".join(["This is a guess.", *(forecast.doubts or [far])])
