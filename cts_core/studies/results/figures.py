"""The verdict's key figures: at most four, in a clinician's words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from cts_core.studies.results.phrases import Phrases, about


class KeyFigure(NamedTuple):
    label: str
    value: str
    note: str
    """How to read the value."""


def key_figures(say: Phrases, method: str, alerts: pd.DataFrame) -> Iterator[KeyFigure]:
    """Those of one method. `alerts` is its table of `Results.at_threshold`."""
    evidence = say.evidence
    scores = evidence.intervals(method)
    if evidence.kind.decisions:
        ratio = "{:.2f} ({:.2f} to {:.2f})".format
        yield KeyFigure("Ranks patients", _known(ratio(*scores["auroc"])), "AUROC: 0.5 is chance, 1 is perfect")
        yield KeyFigure(
            "Events per event predicted",
            _known(ratio(*scores["observed_expected"])),
            "1 is right; less would mean that the risks are too high",
        )
        rates = alerts.set_index("metric")["estimate"].reindex(["sensitivity", "alerts"])
        if rates.notna().all():
            found = f"Finds {100 * rates['sensitivity']:.0f} of 100 events"
            yield KeyFigure(
                f"At a risk of {say.threshold}", found, f"It alerts on {rates['alerts']:.0f} of 100 patients"
            )
    else:
        error, bias = (_known("{} ({} to {})".format(*map(say.score, scores[name]))) for name in ("mae", "bias"))
        gain = float(evidence.options[method].benefit.value)
        share = gain / max(scores["mae"].estimate + gain, 1e-12)
        yield KeyFigure("Is off by", error, "On average, in the outcome's unit")
        yield KeyFigure("Runs high by", bias, "0 is right; less would mean that predictions are too low")
        yield KeyFigure(
            "Against no model",
            f"{abs(share):.0%} {'less' if share >= 0 else 'more'} error",
            "Compared with predicting the median for all",
        )
    borrows = evidence.worth and evidence.run.role(method) != "local"
    # It stands here without its range, so only where all of that range shows a gain.
    if borrows and (worth := evidence.typical_worth).low > worth.patients:
        least, most = (say.count(int(size)) for size in evidence.curves.sizes(list(evidence.curves.local))[[0, -1]])
        ends = {0: f"{least} or fewer", np.inf: f"{most} or more"}
        matched = ends.get(worth.matched) or f"about {about(worth.matched)}"
        label = f"With borrowing, {say.count(int(worth.patients))} patients are worth"
        yield KeyFigure(label, matched.capitalize(), "The patients that training locally needs to do as well")


def _known(text: str) -> str:
    """An estimate without the parts that could not be estimated."""
    return "Not estimable" if text.startswith("nan") else text.partition(" (")[0] if "nan" in text else text
