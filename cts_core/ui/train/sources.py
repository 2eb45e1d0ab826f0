"""The Train page's list of sources: one, or several with a name each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from cts_core.sources import Source
from cts_core.ui.shared.choices import forget, kept, recall, remember
from cts_core.ui.shared.study.source import SourceForm
from cts_core.ui.shared.study.steps import Choices, Keys, Unfinished
from cts_core.workspace.approaches import SourceKind

_MOST = 6


def sources_form(
    local: Choices, target: Keys, earlier: Mapping[str, Source], kinds: Sequence[SourceKind]
) -> dict[str, Source]:
    """The sources by name, as `Study.named_sources` has them: a lone one has no name."""
    counter, before = f"{local.key}:sources", list(earlier.items())
    count = recall(counter, max(len(before), 1)) if len(kinds) > 1 else 1
    found: dict[str, Source] = {}
    for number in range(count):
        name, source = before[number] if number < len(before) else ("", None)
        choices = replace(local, key=f"{counter}:{number}") if number else local
        with st.container(border=count > 1, gap="xsmall"):
            if count > 1:
                name = _heading(number, name, choices.key, counter, is_last=number == count - 1)
            if name in found:
                raise Unfinished("Give each source a name of its own.")
            if source := SourceForm(choices, target, source).ask(kinds):
                found[name] = source
    if len(found) == count < _MOST:
        about = "The sources are compared with each other on the same patients."
        look: dict[str, Any] = {"type": "tertiary", "icon": ":material/add:", "help": about}
        st.button("Add another source", on_click=remember, args=[counter, count + 1], **look)
    return found if len(found) > 1 else dict(zip([""], found.values(), strict=False))


def _heading(number: int, earlier: str, key: str, counter: str, is_last: bool) -> str:
    """The source's name, beside the button that removes the last one."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        usual, look = earlier or f"source {number + 1}", {"max_chars": 40, "width": 260}
        name = kept(st.text_input, f"Name of source {number + 1}", usual, f"{key}:called", **look)
        if is_last and st.button("Remove this source", type="tertiary", icon=":material/close:"):
            forget(key)
            remember(counter, number)
            st.rerun()
    return name.strip() or usual
