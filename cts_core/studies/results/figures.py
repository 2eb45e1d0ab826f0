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
        yield KeyFigure("Events per event predicted", _known(ratio(*scores["observed_expected"])), "1 is right")
        rates = alerts.set_index("metric")["estimate"].reindex(["sensitivity", "alerts"])
        if rates.notna().all():
            found = f"Finds {100 * rates['sensitivity']:.0f} of 100 events"
            yield KeyFigure(
                f"At a risk of {say.threshold}", found, f"by alerting {rates['alerts']:.0f} of 100 patients"
            )
    else:
        error, bias = (_known("{} ({} to {})".format(*map(say.score, scores[name]))) for name in ("mae", "bias"))
        gain = float(evidence.options[method].benefit.value)
        share = gain / max(scores["mae"].estimate + gain, 1e-12)
        yield KeyFigure("Is off by", error, "on average, in the outcome's unit")
        yield KeyFigure("Runs high by", bias, "0 is right, and below it is low")
        yield KeyFigure("Error", f"{abs(share):.0%} {'less' if share >= 0 else 'more'}", "than guessing the median")
    if evidence.worth and evidence.run.role(method) != "local":
        worth = evidence.typical_worth
        least, most = (say.count(int(size)) for size in evidence.curves.sizes(list(evidence.curves.local))[[0, -1]])
        matched = {0: f"Under {least}", np.inf: f"Over {most}"}.get(worth.matched) or f"About {about(worth.matched)}"
        note = f"is what {say.count(int(worth.patients))} are worth with it"
        yield KeyFigure("Borrowing", f"{matched} patients".replace("er about", "er"), note)


def _known(text: str) -> str:
    """An estimate without the parts that could not be estimated."""
    return "Not estimable" if text.startswith("nan") else text.partition(" (")[0] if "nan" in text else text
