"""Keep counts from 1 to 10 out of the report, along with the numbers from which they would follow.

Within a table, a small count is hidden together with enough of its neighbours. Between tables that cannot be done, so
if two of the study's totals differ by a small count, every count in the report is rounded.
"""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cts_core.data.disclosure import LARGEST_HIDDEN
from cts_core.report.exhibit import Exhibit, exact
from cts_core.studies.results import Results
from cts_core.studies.results.record import DrawSize, TestSize

HIDDEN = "*"
NOTE = f"{HIDDEN} Hidden: a count from 1 to {LARGEST_HIDDEN}, or a number from which one could be worked out."
_DATE = re.compile(r"\b\d{4}[-/.]\d\d?[-/.]\d\d?(?:[T ]\d\d:[\d:.]+)?|\b\d\d?[-/.]\d\d?[-/.]\d{4}\b")
# Quoted names, hours and a method's stated minimum are skipped: they count nobody.
_COUNT = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"|\b(?:at least|hours?|needs?|fewer than) [\d,.]+|[\d.]+[ -]hours?"""
    r"|(?P<count>(?<![\w.-])\d+(?:[,.]\d+)*%?(?![\w-]))"
)


def small(counts: ArrayLike) -> np.ndarray:
    counts = np.asarray(counts, float)
    return (counts > 0) & (counts < LARGEST_HIDDEN + 0.5)


def hidden_parts(parts: ArrayLike) -> np.ndarray:
    """Which rows of `parts` (rows, cells) to hide, given that the reader knows each column's total.

    A row with a small cell is hidden whole. The smallest other rows join it until, in every column, the hidden cells
    add up to so much that any one of them could hold any count from 1 to 10.
    """
    parts = np.nan_to_num(np.asarray(parts, float))
    hidden, at_risk = np.asarray(small(parts).any(axis=1)), small(parts).any(axis=0)
    for row in np.argsort(parts.sum(axis=1), kind="stable"):
        enough = (parts[hidden].sum(axis=0) >= hidden.sum() + LARGEST_HIDDEN) & (hidden.sum() > 1)
        hidden[row] |= parts[row, at_risk & ~enough].any()
    return hidden


def undated(text: str) -> str:
    return _DATE.sub("[date]", text)


@dataclass(frozen=True)
class Privacy:
    """How a report words its counts. The default, for the dashboard, gives them as they are."""

    hides: bool = False
    rounds: bool = False

    @classmethod
    def of(cls, results: Results) -> Self:
        """The protection that this run's report needs."""
        flow = results.table("flow").reindex(columns=["side", "outcome", "excluded", "remaining", "events"])
        stays = [*flow["remaining"], *flow["excluded"]]
        counted = {
            key: own[["remaining", "events"]].to_numpy().tolist() for key, own in flow.groupby(["side", "outcome"])
        }
        for outcome in results.outcomes:
            # The training set of a fold or a period is an average, not a set of patients.
            sizes: list[TestSize | DrawSize] = [results.test_size(outcome)]
            if results.study.protocol.kind == "holdout":
                sizes.append(results.sizes(outcome))
            stays += [count for size in sizes for count in (size.stays, size.patients)]
            counted.setdefault(("target", outcome), []).extend([size.stays, size.events] for size in sizes)
        related = [stays]
        for pairs in counted.values():
            related += [[events for _, events in pairs], [total - events for total, events in pairs]]
        return cls(True, any(small(np.subtract.outer([0, *each], [0, *each])).any() for each in related))

    @property
    def statement(self) -> str:
        if not self.hides:
            return "Small counts are not hidden in this report. Check it before it leaves the hospital."
        rounded = " All other counts are rounded, since exact ones would reveal them." if self.rounds else ""
        return f"Counts from 1 to {LARGEST_HIDDEN} are hidden ({HIDDEN}).{rounded}"

    def hidden(self, counts: ArrayLike) -> np.ndarray:
        return small(counts) & self.hides

    def shown(self, counts: ArrayLike) -> np.ndarray:
        """To the nearest ten where counts are rounded, though never down to a hidden one."""
        counts = np.asarray(counts, float)
        return np.where(counts > 0, np.maximum(counts.round(-1), 15), counts) if self.rounds else counts

    def count(self, count: float) -> str:
        """A count as a cell or a label."""
        return HIDDEN if self.hidden(count) else exact(float(self.shown(count)))

    def words(self, count: float) -> str:
        """A count within a sentence."""
        return f"fewer than {LARGEST_HIDDEN + 1}" if self.hidden(count) else "about " * self.rounds + self.count(count)

    def prose(self, text: str) -> str:
        """A stored message. Its counts cannot be told from its other numbers, so they all go."""
        text = undated(text)
        return _COUNT.sub(lambda found: HIDDEN if found["count"] else found[0], text) if self.hides else text

    def table(self, exhibit: Exhibit) -> Exhibit:
        """An exhibit that divides the patients. Its counts are always rounded: the cohort table divides them too."""
        if not (self.hides and exhibit.counts):
            return exhibit
        table, text, names = exhibit.table.reset_index(drop=True), exhibit.readable(), list(exhibit.counts)
        counts = table[names].to_numpy(float, na_value=np.nan)
        hidden = np.zeros(counts.shape, bool)
        within = [table[name] for name in exhibit.within] or np.zeros(len(table))
        for rows in table.groupby(within, dropna=False).indices.values():
            for depth in range(len(names)):
                # Each count is a part of the one before, so the rest is a count too: the stays without the event.
                known = counts[rows, : depth + 1]
                hidden[rows, depth] = hidden_parts(np.c_[known, -np.diff(known, axis=1)])
        rounded = pd.DataFrame(replace(self, rounds=True).shown(counts), columns=names).map(exact)
        text[names] = rounded.mask(hidden, HIDDEN).mask(np.isnan(counts), "")
        text.loc[hidden.any(axis=1), [name for name in exhibit.rates if name in text]] = HIDDEN
        plot = None if exhibit.rates and hidden.any() else exhibit.figure
        return replace(exhibit, caption=f"{exhibit.caption} Counts are rounded.", table=text, figure=plot, counts=())
