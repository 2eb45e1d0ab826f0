"""A form for any `Settings` class, so that a new setting needs no page code."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import streamlit as st
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from cts_core.errors import InputError
from cts_core.messages import Message
from cts_core.settings import Settings
from cts_core.ui.shared.choices import kept, sticky
from cts_core.ui.shared.text import literal

_LIMITS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}
_NOUNS = {"integer": "whole number", "number": "number"}
_NULL = {"type": "null"}


@dataclass(frozen=True)
class Control:
    """What a page knows about a setting's widget, and the schema does not."""

    label: str = ""
    """By default the setting's title."""
    help: str | None = None
    """By default the setting's description. Empty it where the label says it all."""
    options: Sequence[str] | None = None
    """What may be chosen, where that depends on the data: the cohort's columns, say."""
    blank: str = "automatic"
    """What it means to leave an optional setting empty."""
    required: bool = False
    """Whether this form needs a value, although the schema can do without."""
    percent: bool = False
    """Whether a share is typed as a percentage."""
    widget: Callable[..., Any] | None = None
    """Another than the usual one for its type, such as `st.radio` or `st.toggle`."""
    look: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments of the widget."""


def form(
    kind: type[Settings],
    key: str,
    values: Mapping[str, Any] | None = None,
    only: Iterable[str] | Mapping[str, Control] | None = None,
    across: int | None = 3,
    lapses: bool = False,
) -> dict[str, Any]:
    """Show a widget for each setting.

    Args:
        kind: The settings' class, whose schema gives each widget its type, label, help and limits.
        key: Under this, what the user enters is kept through a reload.
        values: Where the widgets start, if not at the defaults.
        only: The settings to show, in order, each with its `Control` if it needs one. By default, all.
        across: How many widgets share a row. With None, they go into the caller's own container.
        lapses: Whether what the user has entered gives way when the widget's starting value changes.

    Returns:
        For `kind.parse`, the settings that were in `values` or differ from their default.

    Raises:
        InputError: Once all widgets are drawn, naming those that hold a value which their setting cannot take.
    """
    values = to_jsonable_python(values or {})
    names = list(kind.model_fields if only is None else only)
    chosen = {}
    mistakes = []
    for name, place in zip(names, _places(across), strict=False):
        setting = kind.model_fields[name]
        control = only[name] if isinstance(only, Mapping) else Control()
        default = None if setting.is_required() else to_jsonable_python(setting.get_default(call_default_factory=True))
        start = values.get(name, default)
        label = control.label or setting.title or name.replace("_", " ").capitalize()
        about = setting.description if control.help is None else control.help
        look = {
            "label": label,
            "help": literal(about or "") or None,
            "key": f"{key}:{name}:{start}" if lapses else f"{key}:{name}",
        }
        adapter, schema = _type_of(kind, name)
        with place:
            value = _widget(schema, control, start, look | dict(control.look))
        if value == default and name not in values:
            continue
        chosen[name] = value
        try:
            adapter.validate_python(value)
        except ValidationError:
            mistakes.append(Message("“{label}” needs {wanted}.", label=label, wanted=_wanted(schema, control)))
    if mistakes:
        raise InputError(Message(*mistakes))
    return chosen


@cache
def _type_of(kind: type[Settings], name: str) -> tuple[TypeAdapter, dict[str, Any]]:
    """A setting's validator and its schema. They are kept, since every click draws the form again."""
    adapter: TypeAdapter = TypeAdapter(kind.model_fields[name].rebuild_annotation())
    return adapter, adapter.json_schema()


def _places(across: int | None) -> Iterator[AbstractContextManager]:
    """A place for each widget in turn. A row is only drawn once it is needed."""
    while True:
        yield from st.columns(across, vertical_alignment="bottom") if across else [nullcontext()]


def _widget(schema: dict[str, Any], control: Control, start: Any, look: dict[str, Any]) -> Any:
    alternatives = schema.get("anyOf", [schema])
    optional = _NULL in alternatives and not control.required
    offered = control.options
    match [alternative for alternative in alternatives if alternative != _NULL]:
        case [{"type": "array"}] if offered is not None:
            return sticky(control.widget or st.multiselect, options=offered, default=start, **look)
        case [{"type": "string"}] if offered is not None:
            return _one_of(offered, optional, control, start, look)
        case [{"enum": options}]:
            return _one_of(options, optional, control, start, look)
        case [{"type": "boolean"}] if not optional:
            return kept(control.widget or st.checkbox, default=start, **look)
        case [{"type": "integer"}]:
            look = {"step": 1} | _when_empty(optional, control) | look
            return kept(st.number_input, default=start, **look)
        case [{"type": "number"}]:
            return _number(control, start, _when_empty(optional, control) | look)
        case [{"type": "string"}]:
            return kept(st.text_input, default=start or "", **look) or (None if optional else "")
        case [{"type": "array", "items": {"type": "integer" | "number" | "string"}}]:
            written = ", ".join(map(str, start or []))
            typed = kept(st.text_input, default=written, placeholder="separated by commas", **look)
            return start if typed == written else [part.strip() for part in typed.split(",") if part.strip()]
    return start  # Nested settings are for the study file.


def _one_of(options: Sequence[Any], optional: bool, control: Control, start: Any, look: dict[str, Any]) -> Any:
    def spelt(option: Any) -> str:
        return control.blank if option == "" else str(option)

    widget = control.widget or st.selectbox
    if not optional:
        return sticky(widget, options=options, default=start, format_func=spelt, **look)
    # Streamlit shows None as a box in which nothing has been chosen yet, so "" stands for it.
    chosen = sticky(widget, options=["", *options], default="" if start is None else start, format_func=spelt, **look)
    return None if chosen == "" else chosen


def _number(control: Control, start: float | None, look: dict[str, Any]) -> float | None:
    shown = None if start is None else float(start)
    if control.percent:
        shown = None if shown is None else round(100 * shown, 8)
        look = {"step": 1.0} | look
    typed = kept(st.number_input, default=shown, format="%g", **look)
    if typed is None or not control.percent:
        return typed
    return start if typed == shown else round(typed / 100, 10)


def _when_empty(optional: bool, control: Control) -> dict[str, Any]:
    """The arguments that let the user empty a field for a number."""
    return {"value": None, "placeholder": control.blank} if optional else {}


def _wanted(schema: dict[str, Any], control: Control) -> str:
    """What a setting takes, in words: "a whole number (at least 1, at most 1000)"."""
    schema = schema.get("anyOf", [schema])[0]
    item = schema.get("items", schema)
    noun = _NOUNS.get(item.get("type"), "value")
    factor = 100 if control.percent else 1
    limits = ", ".join(f"{words} {factor * item[name]:g}" for name, words in _LIMITS.items() if name in item)
    what = f"{noun}s, separated by commas" if "items" in schema else f"a {noun}"
    return f"{what} ({limits})" if limits else what
