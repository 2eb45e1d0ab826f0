"""What the user has chosen, kept through a change of page, a reload and a restart.

A choice belongs to the cohort or study on screen. It is saved in that one's folder, and so is deleted with it and never
applies to another. A choice made with neither on screen lasts as long as the browser's tab.
"""

import inspect
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st
from pydantic_core import to_json

from cts_core.storage import replacing
from cts_core.workspace import jobs

_FILE = "choices.json"


def belong_to(folder: Path | None) -> None:
    """From here on, choices belong to the cohort or study in this folder."""
    st.session_state["choices folder"] = folder


def recall(key: str, default: Any = None) -> Any:
    return _choices(st.session_state.get("choices folder")).get(key, default)


def remember(key: str, value: Any) -> None:
    """Keep a value. After a reload it comes back as JSON has it: a tuple as a list, a path as text."""
    _change(lambda choices: choices | {key: value})


def forget(key: str) -> None:
    """Drop this choice, and those whose keys begin with it and a colon."""
    _change(lambda choices: {name: value for name, value in choices.items() if not f"{name}:".startswith(f"{key}:")})


def kept(widget: Callable[..., Any], label: str, default: Any, key: str, **look: Any) -> Any:
    """A text field, number, toggle or checkbox that follows `default` until the user changes it, and then holds."""
    return showing(widget, [label], recall(key, default), f"{key}:{default}", partial(remember, key), **look)


def sticky(widget: Callable[..., Any], label: str, options: Sequence[Any], default: Any, key: str, **look: Any) -> Any:
    """A choice among `options` that follows `default` until the user makes it, and then holds while it is on offer."""
    chosen = recall(key, default)
    if isinstance(chosen, list):  # What the user took out must not come back because another entry went away.
        offered = set(options)
        chosen = chosen and ([each for each in chosen if each in offered] or default)
    elif chosen not in options:
        chosen = default
    return showing(widget, [label, options], chosen, f"{key}:{default}", partial(remember, key), **look)


def showing(
    widget: Callable[..., Any], arguments: list, value: Any, key: str, changed: Callable[[Any], object], /, **look: Any
) -> Any:
    """Draw a widget with this value. `changed` gets the user's new value before the page is redrawn."""
    # The browser sends its values back with every redraw of a progress bar. So that none is taken for a choice, and
    # no choice is overwritten on its way, a new default needs a new key, and a value is sent only if it differs.
    own = f"{key}:{st.session_state.get('page')}:{st.session_state.get('choices folder')}"
    if own not in st.session_state or st.session_state[own] != value:
        st.session_state[own] = value

    def notice() -> None:
        # Streamlit also calls this when the browser sends back the unchanged value of a widget that has been replaced.
        nonlocal value
        if st.session_state[own] != value:
            value = st.session_state[own]
            changed(value)

    return widget(*arguments, key=own, on_change=notice, **(_as_default(widget, arguments, value) | look))


def _as_default(widget: Callable[..., Any], arguments: list, value: Any) -> dict[str, Any]:
    """The argument that makes the value the widget's own default.

    A click can interrupt the one redraw that sends a value. The browser then reports the default as chosen.
    """
    takes = inspect.signature(widget).parameters
    if "index" in takes:
        return {"index": list(arguments[1]).index(value) if value in arguments[1] else None}
    if isinstance(value, list):
        value = [each for each in value if each in arguments[1]]
    return {"default" if "default" in takes else "value": value}


def _change(edit: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Edit this tab's choices and the saved ones, which another tab may have added to."""
    folder = st.session_state.get("choices folder")
    st.session_state[f"choices:{folder}"] = edit(_choices(folder))
    if folder:
        with jobs.workspace_lock():
            if folder.is_dir():  # It may have been deleted in another tab.
                with replacing(folder / _FILE) as scratch:
                    scratch.write_bytes(to_json(edit(_saved(folder))))


def _choices(folder: Path | None) -> dict[str, Any]:
    key = f"choices:{folder}"
    if key not in st.session_state:
        st.session_state[key] = _saved(folder) if folder else {}
    return st.session_state[key]


def _saved(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / _FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
