"""The rules for the tables that describe the patients. Each takes the exact table of its name."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cts_core.data.disclosure import LARGEST_HIDDEN, PROTECTED, SEVERAL, STAND_IN, hidden, rounded
from cts_core.data.periods import SOURCE
from cts_core.errors import InputError
from cts_core.report.public.rates import category_shares, group_rates
from cts_core.stats.subgroups import BLANK
from cts_core.studies.results.columns import MEASUREMENT, STORED
from cts_core.studies.results.patients import group_totals, side_totals, with_intervals
from cts_core.studies.results.record import Record
from cts_core.studies.results.selection import Selection

OTHER_VALUES = "Other values"


def rare_domains(run: Record) -> list[str]:
    """The periods or sites with too few local patients to be named."""
    periods = run.table("periods")
    monitored = run.table("monitored")
    if run.study.awaits_outcomes and len(monitored):
        most = monitored.groupby("period")["patients"].max()  # With or without an outcome.
    elif len(periods):
        most = periods[periods["side"] == "target"].groupby("period")["patients"].max()
    else:
        domain = run.study.protocol.domain or "period"
        most = run.tested.groupby(domain)["patient"].nunique().drop(index="", errors="ignore")
    return list(most.index[most.between(1, SEVERAL - 1)])


def headcounts(rows: pd.DataFrame, tested: Sequence[Selection]) -> pd.DataFrame:
    return rows.assign(event_share=PROTECTED.close_share(rows["events"], rows["stays"]))


def equations(rows: pd.DataFrame, results: Record) -> pd.DataFrame:
    """A term that rests on too few patients is blank."""
    names = rows.columns.intersection(STORED["equations"].of_type(MEASUREMENT))
    return rows.assign(**{name: rows[name].mask(rows["rare"]) for name in names})


def effects(rows: pd.DataFrame, results: Record) -> pd.DataFrame:
    """All may be printed: `regression` has no term, knot or median that rests on too few patients."""
    return rows


def incidence(rows: pd.DataFrame, results: Record) -> pd.DataFrame:
    """Points of the exact curves, over ten events apart and with blanks between: a full curve shows each patient."""
    steps = results.table("flow")
    events = steps[steps["side"] == "target"].groupby("outcome")["events"].last()
    shown = rows.copy()
    for outcome, curve in rows.groupby("outcome"):
        stays = curve["at_risk"].max()  # With delayed entry, few are at risk at the start.
        for name in ("event", "competing"):
            shown.loc[curve.index, name] = curve[name].where(_far_apart(curve[name].to_numpy() * stays, stays))
        if hidden(events.get(outcome, 0)):  # Weights for censoring can make few events look like more.
            shown.loc[curve.index, "event"] = np.nan
    return shown


def characteristics(rows: pd.DataFrame, results: Record) -> pd.DataFrame:
    """Categories too rare to be named share a row. A measurement or code that hardly anybody has is left out."""
    sides, groups = side_totals(results.table("flow")), group_totals(rows)
    if hidden(list(groups.values())).any():
        groups = {}
    totals, labels = sides | groups, [name for name in ("unit", "divided_by") if name in rows]
    enough = pd.DataFrame({side: _enough(rows, side, results) for side in totals})
    described = enough.any(axis=1)
    listed = rows["variable"].isin([*results.subgroup_columns, *rows.loc[described, "variable"]])
    rare = listed & ~described & ~rows["level"].isin(["", "1"])
    sums = {f"{side}_{name}": how for side in totals for name, how in [("n", "first"), ("count", "sum")]}
    rest = rows[rare].groupby("variable", sort=False, as_index=False).agg(sums | dict.fromkeys(labels, "first"))
    rest = rest.assign(level=OTHER_VALUES)
    rows = pd.concat([rows[listed & ~rare], rest], ignore_index=True)
    enough = enough[listed & ~rare].reset_index(drop=True).reindex(rows.index, fill_value=True)
    shown = rows[["variable", *labels, "level"]].copy()
    shares = {}
    for side, total in totals.items():
        known, count = rows[f"{side}_n"].fillna(0), rows[f"{side}_count"]
        shown[f"{side}_n"] = known
        shown[f"{side}_count"] = count.mask(~enough[side] & (count > 0), STAND_IN)
        for name in ("median", "q1", "q3"):
            shown[f"{side}_{name}"] = rows[f"{side}_{name}"].where(enough[side])
        totals_by_row = pd.Series(total, rows.index)
        share = category_shares(count.fillna(0), totals_by_row, [rows["variable"]])
        shown[f"{side}_share"] = share.mask(hidden(shown[f"{side}_count"]))
        shown[f"{side}_missing_share"] = PROTECTED.close_share(total - known, total)
        shares[side] = np.where(shown[f"{side}_share"].isna(), np.nan, PROTECTED.share(count, known))
    between_shares = _standardised(shares["target"], shares.get("source", shares["target"]))
    shown["smd"] = rows["smd"].where(enough[list(sides)].all(axis=1)).mask(rows["level"] != "", between_shares)
    return shown.assign(**{f"{name}_total": total for name, total in groups.items()})


def periods(rows: pd.DataFrame, results: Record) -> pd.DataFrame:
    rows = with_intervals(rows, results)
    divisions = rows.groupby([rows["outcome"], rows["side"], rows["period"] == SOURCE])
    means = [group_rates(own[["mean", "low", "high"]], own["events"], own["stays"]) for _, own in divisions]
    shown = rows.assign(**pd.concat(means))
    return shown[~rows["patients"].between(1, SEVERAL - 1)]


def shift(rows: pd.DataFrame, results: Record) -> pd.DataFrame:
    """Means of whole numbers are sums of counts, as with a sex coded 1 and 2, so they are rounded as counts are."""
    known, mean = rows["known"], rows["mean"]
    base = np.floor(mean)
    excess = (mean - base) * known
    column = [rows["variable"], rows["level"]]
    whole = ((excess - excess.round()).abs().fillna(0) < 1e-3).groupby(column).transform("all")
    share = (rows["level"] != "") | (whole & mean.between(0, 1))
    holders = known.where(~share, (mean * known).round())
    patients = rows["patients"] if "patients" in rows else _patients_at_least(rows, holders, results)
    few = hidden(known) | patients.between(0, SEVERAL, inclusive="neither")
    few |= share & (hidden(excess) | hidden(known - excess))
    coarse = base + (np.floor(excess / 10 + 0.5) * 10 / rounded(known)).clip(upper=1)
    shares = category_shares(holders, known, [rows["variable"], rows["period"]])
    mean = mean.mask(whole, coarse).mask(share, shares).mask(few)
    first = rows["period"] == rows["period"].iloc[0]
    reference = mean.where(first).groupby(column).transform("first")
    difference = ((rows["difference"] * 20).round() / 20).mask(share, _standardised(mean, reference))
    shown = rows.assign(
        mean=mean,
        difference=difference.where(mean.notna() & reference.notna()).clip(-10, 10),
        missing=np.where(hidden(known), np.nan, PROTECTED.close_share(rows["stays"] - known, rows["stays"])),
    )
    named = (~few & (patients > 0)).groupby(column).transform("any")
    return shown[named & rows["period"].isin(periods(results.table("periods"), results)["period"])]


def _far_apart(cumulative: np.ndarray, stays: float) -> np.ndarray:
    """Which points of a cumulative count to show, from the last one back, so that no rise between them is small."""
    kept = np.zeros(len(cumulative), bool)
    later = np.inf
    for at in reversed(range(len(cumulative))):
        count = cumulative[at]
        if later - count > LARGEST_HIDDEN + 0.5 and not hidden([count, stays - count]).any():
            kept[at] = True
            later = count
    return kept


def _enough(rows: pd.DataFrame, side: str, results: Record) -> pd.Series:
    """Whether a category's name or a number's quartiles rest on enough of this side's patients."""
    stays = rows[f"{side}_n"].where(rows["level"] == "", rows[f"{side}_count"])
    patients = rows[f"{side}_patients"] if f"{side}_patients" in rows else _patients_at_least(rows, stays, results)
    return (patients >= SEVERAL) & ~hidden(stays)


def _patients_at_least(rows: pd.DataFrame, stays: pd.Series, results: Record) -> pd.Series:
    """Where a table counts stays alone, the run's test patients show who has a value or a category."""
    cohort, tested = results.study.cohort, results.tested.drop_duplicates("id")
    if not (cohort.patient or cohort.daily):
        return stays
    patients = stays / tested["patient"].value_counts().max()
    for (variable, level), at in rows.groupby(["variable", "level"]).indices.items():
        try:
            groups = [name for name in results.groups(variable) if name == level or not level and name != BLANK]
        except InputError:  # A measurement over time: the run keeps none.
            continue
        holders = [results.test_size(results.outcomes[0], None, (variable, name)).patients for name in groups]
        patients.iloc[at] = stays.iloc[at].clip(upper=max([1, *holders]))
    return patients


def _standardised(share: np.ndarray | pd.Series, other: np.ndarray | pd.Series) -> np.ndarray:
    """The standardised difference between two shares."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(share == other, 0, (share - other) / np.sqrt((share * (1 - share) + other * (1 - other)) / 2))
