"""Exhibits as blocks of the document: alone, in pairs, in panels, or as one table."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import pandas as pd

from cts_core.report.document import Block, figure, heading, paragraph, table
from cts_core.report.exhibit import Exhibit, in_sentence, sentences
from cts_core.studies.results import Reportable

IN_FULL = 2
"""Up to this many outcomes have every exhibit to themselves; more share tables and panels."""
PANELS = 6
"""The most outcomes in one figure."""


@dataclass
class Layout:
    """It shows nothing twice, so a section need not know what the summary has printed."""

    results: Reportable
    repeats: int = 0
    """How many exhibits it has left out for that reason."""
    _shown: set[tuple[str, str]] = field(default_factory=set)

    def _new(self, exhibits: Iterable[Exhibit]) -> list[Exhibit]:
        """Those that have rows and have not been shown, which they now count as."""
        keyed = {(each.title, each.table.to_csv()): each for each in exhibits if len(each.table)}
        new = [each for key, each in keyed.items() if key not in self._shown]
        self._shown.update(keyed)
        self.repeats += len(keyed) - len(new)
        return new

    def show(self, *exhibits: Exhibit) -> Iterator[Block]:
        """Each exhibit's figure, table or both. One without rows is left out."""
        return self._blocks(self._new(exhibits))

    def _blocks(self, exhibits: Iterable[Exhibit]) -> Iterator[Block]:
        for exhibit in exhibits:
            if _unknown(exhibit):
                yield paragraph("There are too few events or patients to estimate it.", f"{exhibit.title}.")
                continue
            if exhibit.figure:
                yield figure(exhibit.title, exhibit.caption, [exhibit])
            if exhibit.print_table or not exhibit.figure:
                yield table(self._marked(replace(exhibit, caption="") if exhibit.figure else exhibit))

    def _marked(self, exhibit: Exhibit) -> Exhibit:
        return exhibit.with_hidden_marked() if self.results.record.disclosure.protects else exhibit

    def stacked(self, exhibits: dict[str, Exhibit], title: str = "", key: str = "Outcome") -> Exhibit:
        """Tables with the same columns, one under the other."""
        if not exhibits:
            return Exhibit(title, "", pd.DataFrame())
        first = next(iter(exhibits.values()))
        rows = pd.concat({name: self._marked(exhibit).readable() for name, exhibit in exhibits.items()}, names=[key])
        return Exhibit(title or first.title, first.caption, rows.reset_index(level=0).fillna(""))

    def pair(self, *exhibits: Exhibit) -> Iterator[Block]:
        """Two figures side by side, with what both captions say said once. Otherwise, as `show`."""
        if len(new := self._new(exhibits)) != 2 or any(map(_unknown, new)):
            yield from self._blocks(new)
            return
        left, right = (sentences(each.caption) for each in new)
        shared = [sentence for sentence in left if sentence in right]
        own = (in_sentence(" ".join(each for each in caption if each not in shared)) for caption in (left, right))
        caption = " ".join(["Left: {} Right: {}".format(*own), *shared])
        yield figure(f"{new[0].title} and {in_sentence(new[1].title)}", caption, new)

    def panels(self, draw: Callable[[str], Exhibit], outcomes: list[str]) -> Iterator[Block]:
        """One figure, with a panel for each outcome."""
        drawn = {outcome: exhibit for outcome in outcomes[:PANELS] if len((exhibit := draw(outcome)).table)}
        if self._new(drawn.values()):
            kinds = {exhibit.title: exhibit.caption for exhibit in drawn.values()}
            rest = " The other outcomes are on the dashboard's Compare page." if len(outcomes) > PANELS else ""
            said = dict.fromkeys(part for caption in kinds.values() for part in sentences(caption))
            yield figure("; ".join(kinds), " ".join(said) + rest, list(drawn.values()), list(drawn))

    def named(self, outcome: str, blocks: Iterable[Block]) -> Iterator[Block]:
        """The blocks, under the outcome's name if the study has others."""
        if (blocks := list(blocks)) and len(self.results.outcomes) > 1:
            yield heading(outcome)
        yield from blocks


def _unknown(exhibit: Exhibit) -> bool:
    """Whether it is a figure in which nothing could be estimated."""
    numbers = exhibit.table.select_dtypes("number")
    return bool(exhibit.figure and numbers.size and numbers.isna().all(axis=None))
