"""The verdict's key figures: at most four, in a clinician's words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cts_core.evaluation import curves
from cts_core.evaluation.disclosure import AlertCounts, rate_bounds
from cts_core.evaluation.scoring import HeldOut
from cts_core.studies.results.evidence import Evidence
from cts_core.studies.results.phrases import Phrases, about


class KeyFigure(NamedTuple):
    label: str
    value: str
    note: str
    """How to read the value."""


def key_figures(say: Phrases, method: str, held: HeldOut, bounded: bool) -> Iterator[KeyFigure]:
    """Those of one method, whose predictions are `held`. `Verdict.figures` explains `bounded`."""
    evidence = say.evidence
    scores = evidence.intervals(method)
    # The checks of a study by period give the same measures for the unchanged model, so these say whose they are.
    compares_updates = evidence.run.periods and evidence.run.study.protocol.trains
    whose = f", with {say.name(method)}" if compares_updates else ""
    if evidence.kind.decisions:
        ratio = "{:.2f} ({:.2f} to {:.2f})".format
        yield KeyFigure(f"Ranks patients{whose}", _known(ratio(*scores["auroc"])), "AUROC: 0.5 is chance, 1 is perfect")
        yield KeyFigure(
            f"Events per event predicted{whose}",
            _known(ratio(*scores["observed_expected"])),
            "1 is right; less would mean that the risks are too high",
        )
        yield from _alerts(say, method, held, bounded)
    else:
        error, bias = (_known("{} ({} to {})".format(*map(say.score, scores[name]))) for name in ("mae", "bias"))
        gain = float(evidence.options[method].benefit.value)
        share = gain / max(scores["mae"].estimate + gain, 1e-12)
        yield KeyFigure(f"Is off by{whose}", error, "On average, in the outcome's unit")
        yield KeyFigure(f"Runs high by{whose}", bias, "0 is right; less would mean that predictions are too low")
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


def _alerts(say: Phrases, method: str, held: HeldOut, bounded: bool) -> Iterator[KeyFigure]:
    evidence = say.evidence
    estimates = curves.decisions(evidence.run.scorer, held, evidence.threshold)
    rates = {name: float(estimates[name].value) for name in ("sensitivity", "alerts")}
    if np.isnan(list(rates.values())).any():
        return
    label = f"At a risk of {say.threshold}"
    texts = {name: f"{100 * rate:.0f}" for name, rate in rates.items()}
    if bounded:
        bounds = rate_bounds(rates, AlertCounts.of(held, evidence.threshold))
        if "sensitivity" not in bounds and _rest_has_small_cell(evidence, method, held):
            yield KeyFigure(label, "Not shown", "With the rates over all periods, it would give a small count away")
            return
        texts |= {name: bound.text(per_100=True) for name, bound in bounds.items()}
    found = f"Finds {texts['sensitivity']} of 100 events"
    yield KeyFigure(label, found, f"It alerts on {texts['alerts']} of 100 patients")


def _rest_has_small_cell(evidence: Evidence, method: str, held: HeldOut) -> bool:
    """Whether the periods that the verdict leaves out have a small cell, which subtraction from all would give."""
    everyone = evidence.run.held_out(evidence.outcome, method, evidence.fraction)
    if not everyone:
        return False
    rest = everyone.take(~np.isin(everyone.rows, held.rows))
    return AlertCounts.of(rest, evidence.threshold).has_small_cell


def _known(text: str) -> str:
    """An estimate without the parts that could not be estimated."""
    return "Not estimable" if text.startswith("nan") else text.partition(" (")[0] if "nan" in text else text
