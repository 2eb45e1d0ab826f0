"""A regression as the equation that a paper would print."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cts_core.report.effects import RATIOS, ratio_text, rows_of, with_unit
from cts_core.report.exhibit import Exhibit, three_digits
from cts_core.rounding import plain
from cts_core.studies.results import Reportable

_UNSHRUNK = "Before shrinkage (95% interval)"
_SPLINES = (
    " A number x with knots is a restricted cubic spline. Its further terms are [c(a) − c(y) × (z − a) / (z − y) + "
    "c(z) × (y − a) / (z − y)] / (z − first knot)², where c(k) = max(x − k, 0)³, y and z are the last two knots, and a "
    "is the first knot for x′, the second for x″, and so on."
)


def methods_with_equation(results: Reportable, outcome: str) -> list[str]:
    rows = results.table("equations")
    return list(rows.loc[rows["outcome"] == outcome, "method"].unique()) if len(rows) else []


def equation(results: Reportable, outcome: str, method: str, most: int | None = None) -> Exhibit:
    """The final model's terms, or the first `most` of them, and its intercept or baseline.

    A term whose coefficient is blank is withheld."""
    rows = rows_of(results, "equations", outcome, method).reset_index(drop=True)
    constants, shown = json.loads(rows["constants"].iloc[0]), rows[rows["coefficient"].notna()][:most]
    fits, effects = (rows_of(results, name, outcome, method) for name in ("regressions", "effects"))
    is_coded = "coding" in shown and shown["coding"].astype(bool).any()
    is_squashed, fitted_here = shown["median"].notna().any(), (shown["label"] != shown["term"]).any()
    name = "Predictor" if fitted_here else "Term"
    table = pd.DataFrame({name: shown["label"].map(_typeset)})
    if is_squashed:
        table["Per"] = [_step(*row) for row in shown[["step", "unit", "median"]].itertuples(index=False)]
    elif shown["unit"].astype(bool).any():
        table["Unit"] = shown["unit"]
    if is_coded:
        table["Coding"] = shown["coding"]
    unshrunk_intercept = {}
    for column, cause, suffix in (("coefficient", "event", ""), ("competing", "competing", ", competing")):
        if shown[column].isna().all():
            continue
        if fits.empty:
            write = three_digits if constants["link"] == "identity" else ratio_text
            table[RATIOS[constants["link"]] + suffix] = (shown[column] * shown["step"]).map(write, "ignore")
        table["Coefficient" + suffix] = shown[column].map(_digits)
        if len(fits) and cause in set(fits["cause"]):
            own = effects[(effects["kind"] == "coefficient") & (effects["cause"] == cause)]
            intercept, *slopes = map(_interval, own["estimate"], own["low"], own["high"])
            table[_UNSHRUNK + suffix] = pd.Series(slopes)
            unshrunk_intercept = {} if constants["link"] == "cox" else {_UNSHRUNK: intercept}
    if fitted_here and not (is_coded or len(fits)):
        table["Term"] = shown["term"].map(_typeset)
    fixed = pd.DataFrame([{name: label} | cells | unshrunk_intercept for label, cells in _constants(constants)])
    table = pd.concat([table, fixed] if constants["link"] == "cox" else [fixed, table], ignore_index=True)[
        table.columns
    ]

    caption = _formula(constants) + _scope(constants) + _shrinkage(fits)
    if len(fits) == 1 and constants["baseline_hazards"]:
        caption += " The competing events are too few for terms of their own."
    if is_squashed:
        caption += " A number's effect is given at its median, and levels off towards the extremes (tanh)."
        caption += " A blank counts as the median."
    if is_coded:
        caption += " “Coding” says what a blank counts as."
    if shown["step"].isna().any():
        caption += _SPLINES
    if withheld := rows["coefficient"].isna().sum():
        caption += f" Terms that rest on fewer than five patients are not printed: {withheld}."
    if len(shown) < len(rows) - withheld:
        caption += f" These are the first {len(shown)} of {len(rows):,} terms."
    if len(shown) < len(rows):
        caption += " The equation's file, beside its model, has them all."
    return Exhibit(f"Equation for {outcome}: {results.manifest.label(method)}", caption, table.fillna(""))


def _constants(constants: dict[str, Any]) -> Iterator[tuple[str, dict[str, str]]]:
    """The rows that are no terms, each with its label and its cells."""
    if constants["link"] != "cox":
        yield "Intercept", {"Coefficient": _digits(constants["intercept"])}
        return
    hazards = constants["baseline_hazards"]
    columns = ["Coefficient", "Coefficient, competing"]
    if constants["centre"]:
        yield (
            "Centre, subtracted from the sum",
            dict.fromkeys(columns[: 1 + bool(hazards)], _digits(constants["centre"])),
        )
    for number, interval in enumerate(hazards, 1):
        yield f"Baseline hazard, interval {number}", dict(zip(columns, map(_digits, interval), strict=True))
    if not hazards:
        horizon = with_unit(constants["horizon"], constants["unit"]) if constants.get("horizon") else "the horizon"
        yield f"Baseline survival at {horizon}", {"Coefficient": _digits(constants["baseline_survival"])}


def _shrinkage(fits: pd.DataFrame) -> str:
    if fits.empty:
        return ""
    own, *competing = (f"{factor:.3f}" for factor in fits["shrinkage"])
    text = f" The shrinkage factor is {own}" + "".join(
        f", and {factor} for the competing events" for factor in competing
    )
    if not fits["shrunk"].iloc[0]:
        return f"{text}; it has not been applied."
    text += ". The coefficients have been multiplied by it, and the intercept or baseline fitted again."
    if not fits["shrinkage"].iloc[0]:
        text += " The predictors explain no more than chance would, so every patient gets the same prediction."
    return text


def _formula(constants: dict[str, Any]) -> str:
    total = "Sum = each term × its coefficient, added up."
    if constants["link"] != "cox":
        start, limits = _digits(constants["intercept"]), constants["limits"]
        if constants["link"] == "logit":
            return f"{total} Risk = 1 / (1 + exp(−({start} + sum)))."
        within = f", kept from {three_digits(limits[0])} to {three_digits(limits[1])}" if limits else ""
        return f"{total} Prediction = {start} + sum{within}."
    centre = constants["centre"]
    relative = f"exp(sum {'−' if centre > 0 else '+'} {_digits(abs(centre))})" if centre else "exp(sum)"
    if constants["baseline_hazards"]:
        text = (
            f"{total} In each successive interval, a cause's hazard is its baseline × {relative}, with its own sum. "
            "The risk adds up, over the intervals, the chance of being free of both at the start × (1 − exp(−both "
            "hazards)) × the event's share of both hazards."
        )
    else:
        text = f"{total} Risk by the horizon = 1 − {_digits(constants['baseline_survival'])} ^ {relative}."
    if again := constants["recalibration"]:
        slope, intercept = _digits(again["slope"]), _digits(again["intercept"])
        text += f" Its log-odds is then multiplied by {slope}, and {intercept} is added."
    return text


def _scope(constants: dict[str, Any]) -> str:
    """Older runs did not record it."""
    clauses = [_typeset(constants["applies_to"])] if constants.get("applies_to") else []
    clauses += [f"{name} from {low:g} to {high:g}" for name, (low, high) in constants.get("ranges", {}).items()]
    return f" It is meant for patients with {'; '.join(clauses)}." if clauses else ""


def _typeset(term: str) -> str:
    """In the report a star marks a hidden count. The page's form reads these signs too."""
    return term.replace("**", "^").replace("*", "×")


def _step(step: float, unit: str, median: float) -> str:
    return "" if np.isnan(median) else f"{with_unit(step, unit)}, at {_digits(median, 3)}"


def _interval(estimate: float, low: float, high: float) -> str:
    return f"{_digits(estimate, 3)} ({_digits(low, 3)} to {_digits(high, 3)})"


def _digits(value: float, digits: int = 6) -> str:
    return plain(value, digits).replace("-", "−")
