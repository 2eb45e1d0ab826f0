"""A regression as the equation that a paper would print."""

import json
from typing import Any

import numpy as np
import pandas as pd

from cts_core.report.exhibit import Exhibit, three_digits
from cts_core.studies.results import Reportable

_RATIOS = {"logit": "Odds ratio", "cox": "Hazard ratio", "identity": "Difference"}


def methods_with_equation(results: Reportable, outcome: str) -> list[str]:
    rows = results.table("equations")
    return list(rows.loc[rows["outcome"] == outcome, "method"].unique()) if len(rows) else []


def equation(results: Reportable, outcome: str, method: str, most: int | None = None) -> Exhibit:
    """The final model's terms, or the first `most` of them. A term whose coefficient is blank is withheld."""
    rows = results.table("equations")
    rows = rows[(rows["outcome"] == outcome) & (rows["method"] == method)]
    constants, shown = json.loads(rows["constants"].iloc[0]), rows[rows["coefficient"].notna()][:most]
    link, fitted_here = constants["link"], (shown["label"] != shown["term"]).any()
    table = {"Predictor" if fitted_here else "Term": shown["label"].map(_typeset)}
    if shown["median"].notna().any():
        table["Per"] = [_step(*row) for row in shown[["step", "unit", "median"]].itertuples(index=False)]
    for cause, suffix in (("coefficient", ""), ("competing", ", competing")):
        if shown[cause].notna().any():
            change = shown[cause] * shown["step"]
            table[_RATIOS[link] + suffix] = change.map(three_digits) if link == "identity" else change.map(_ratio)
            table["Coefficient" + suffix] = shown[cause].map(_digits)
    if fitted_here:
        table["Term"] = shown["term"].map(_typeset)
    caption = _formula(constants) + _scope(constants)
    if shown["median"].notna().any():
        caption += " A number's effect is given at its median, and levels off towards the extremes (tanh)."
        caption += " A blank counts as the median."
    if withheld := rows["coefficient"].isna().sum():
        caption += f" Terms that rest on fewer than five patients are not printed: {withheld}."
    if len(shown) < len(rows) - withheld:
        caption += f" These are the first {len(shown)} of {len(rows):,} terms."
    if len(shown) < len(rows):
        caption += " The equation's file, beside its model, has them all."
    return Exhibit(f"Equation for {outcome}: {results.label(method)}", caption, pd.DataFrame(table))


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
    if hazards := constants["baseline_hazards"]:
        own, competing = (", ".join(map(_digits, each)) for each in zip(*hazards, strict=True))
        text = (
            f"{total} In each successive interval, a cause's hazard is its baseline × {relative}, with its own sum. "
            f"The baselines are {own} for the event, and {competing} for the competing events. The risk adds up, over "
            "the intervals, the chance of being free of both at the start × (1 − exp(−both hazards)) × the event's "
            "share of both hazards."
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
    unit = "year" if (step, unit) == (1, "years") else unit
    return "" if np.isnan(median) else f"{step:g} {unit}".strip() + f", at {three_digits(median)}"


def _ratio(change: float) -> str:
    ratio = np.exp(min(change, 700))
    if abs(change) < 0.01:
        return f"{ratio:.5f}"
    return f"{ratio:.3f}" if 0.01 <= ratio < 10 else f"{ratio:.3g}"


def _digits(value: float) -> str:
    return f"{value:z.6g}".replace("-", "−")
