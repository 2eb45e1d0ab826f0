"""The Train page's list of sources: one, or several with a name each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import streamlit as st

from cts_core.settings import casefolded
from cts_core.sources import Source
from cts_core.studies.study import LONGEST_SOURCE_NAME
from cts_core.ui.shared.choices import forget, kept, recall, remember
from cts_core.ui.shared.study.source import SourceForm
from cts_core.ui.shared.study.steps import Choices, Keys
from cts_core.ui.shared.text import Unfinished
from cts_core.workspace import naming
from cts_core.workspace.approaches import SourceKind

_MOST_SOURCES = 6


def sources_form(
    local: Choices, target: Keys, earlier: Mapping[str, Source], kinds: Sequence[SourceKind], question: str
) -> dict[str, Source]:
    """The sources by name, as `Study.named_sources` has them: a lone one has no name."""
    count_key = f"{local.key}:sources"
    earlier_sources = list(earlier.items())
    count = recall(count_key, max(len(earlier), 1)) if len(kinds) > 1 else 1
    sources: dict[str, Source] = {}
    for position in range(count):
        earlier_name, earlier_source = earlier_sources[position] if position < len(earlier) else ("", None)
        choices = replace(local, key=f"{count_key}:{position}") if position else local
        name = ""
        source = None
        with st.container(border=count > 1, gap="xsmall"):
            heading = st.container(horizontal=True, vertical_alignment="bottom") if count > 1 else None
            try:
                source = SourceForm(choices, target, earlier_source, question).ask(kinds)
            finally:  # The heading proposes a name for the source, but an unfinished one must be removable too.
                if heading:
                    with heading:
                        proposed = _proposed_name(source, local, list(sources))
                        name = _name_field(position, earlier_name, proposed, choices.key)
                        if position == count - 1:
                            _remove_button(position, choices.key, count_key)
        if source in sources.values():
            raise Unfinished(f"Source {position + 1} is the same as an earlier one. Change it, or remove it.")
        if source and name.casefold() in casefolded(sources):
            raise Unfinished("Give each source a name of its own.")
        if source:
            sources[name] = source

    if len(sources) == count < _MOST_SOURCES:
        st.button(
            "Add another source",
            help="The sources are compared with each other on the same patients.",
            on_click=remember,
            args=[count_key, count + 1],
            type="tertiary",
            icon=":material/add:",
        )
    if len(sources) == 1:
        return {"": next(iter(sources.values()))}
    return sources


def _proposed_name(source: Source | None, local: Choices, taken: list[str]) -> str:
    if not source:
        return ""
    name = naming.source_name(source, local.cohort, local.tables)
    return naming.distinct(name.removeprefix("the "), taken)  # It will label curves, where an article would be odd.


def _name_field(position: int, earlier: str, proposed: str, key: str) -> str:
    typed = kept(
        st.text_input,
        f"Name of source {position + 1}",
        earlier,
        f"{key}:called",
        placeholder=proposed,
        max_chars=LONGEST_SOURCE_NAME,
        width=400,
    )
    return " ".join(typed.split()) or proposed


def _remove_button(position: int, key: str, count_key: str) -> None:
    def remove() -> None:
        forget(key)
        remember(count_key, position)

    st.button("Remove this source", on_click=remove, type="tertiary", icon=":material/close:")
