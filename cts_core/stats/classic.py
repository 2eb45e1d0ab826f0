"""The papers' own tests, kept so that their tables can be reproduced."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from cts_core.stats.estimates import ALPHA


@dataclass(frozen=True, eq=False)
class DeLong:
    """An AUROC, or a difference of two, with each patient's share of its error.

    With one stay a patient this is DeLong's method (1988); with several, Obuchowski's extension (1997).
    """

    value: float
    shares: np.ndarray
    """(2, patients): as an event, and as a non-event."""
    counts: np.ndarray
    """(2,): the patients with an event, and those with a non-event."""

    @classmethod
    def of(cls, truth: np.ndarray, risk: np.ndarray, patients: np.ndarray) -> Self:
        patient = np.unique(patients, return_inverse=True)[1]
        event = truth == 1
        counts = np.array([len(np.unique(patient[rows])) for rows in (event, ~event)])
        if not counts.all():
            return cls(np.nan, np.zeros((2, patient.max() + 1)), counts)
        placements = _below(risk[event], risk[~event]), 1 - _below(risk[~event], risk[event])
        value = placements[0].mean()
        shares = [
            np.bincount(patient[rows], (placed - value) / len(placed), patient.max() + 1)
            for rows, placed in zip((event, ~event), placements, strict=True)
        ]
        return cls(value, np.array(shares), counts)

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.value - other.value, self.shares - other.shares, self.counts)

    @property
    def problem(self) -> str:
        events, others = self.counts
        return "too few events" if events < 2 else "too few patients without the event" if others < 2 else ""

    @property
    def error(self) -> float:
        if self.problem:
            return np.nan
        patients = self.shares.shape[1]
        within = np.square(self.shares).sum(1) @ (self.counts / (self.counts - 1))
        return float(np.sqrt(max(within + 2 * patients / (patients - 1) * (self.shares[0] @ self.shares[1]), 0)))

    def interval(self) -> tuple[float, float]:
        """Of an AUROC, in log-odds so that it stays between 0 and 1. Perfect separation leaves none."""
        if not 0 < self.value < 1:
            return np.nan, np.nan
        reach = -ndtri(ALPHA / 2) * self.error / (self.value * (1 - self.value))
        return expit(logit(self.value) - reach), expit(logit(self.value) + reach)

    @property
    def p(self) -> float:
        """Of a difference, two-sided."""
        return float(self.value == 0) if self.error == 0 else float(2 * ndtr(-abs(self.value) / self.error))


def rank_sum(first: np.ndarray, second: np.ndarray) -> float:
    """The two-sided p of Wilcoxon's rank-sum test, by the normal approximation.

    On bootstrap scores it counts each resample as a new patient, so it is not for decisions.
    """
    from scipy import stats  # Slow to import, and only one preset needs it.

    return float(stats.ranksums(first, second).pvalue)


def _below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of `others` below each value, with ties as halves."""
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / (2 * len(others))
