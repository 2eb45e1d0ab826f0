"""A form for any `Settings` class, so that a new setting needs no page code."""

from collections.abc import Iterable, Mapping
from typing import Any

import streamlit as st
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from cts_core.errors import InputError
from cts_core.settings import Settings
from cts_core.ui.shared.choices import kept, sticky
from cts_core.ui.shared.text import literal

_LIMITS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}
_NOUNS = {"integer": "whole number", "number": "number"}


def form(
    kind: type[Settings], key: str, values: Mapping[str, Any] | None = None, only: Iterable[str] | None = None
) -> dict[str, Any]:
    """Show a widget per setting, starting at `values` or the defaults. `only` may map names to labels.

    Returns, for `kind.parse`, those that were in `values` or differ from their default. A value that its setting
    cannot take raises an `InputError` that names the widget, once all are drawn.
    """
    values = to_jsonable_python(values or {})
    names = list(kind.model_fields if only is None else only)
    labels, chosen, mistakes = only if isinstance(only, Mapping) else {}, {}, []
    for position, name in enumerate(names):
        if position % 3 == 0:
            columns = st.columns(3, vertical_alignment="bottom")
        field = kind.model_fields[name]
        default = None if field.is_required() else to_jsonable_python(field.get_default(call_default_factory=True))
        label = labels.get(name) or field.title or name.replace("_", " ").capitalize()
        look = {"label": label, "help": literal(field.description or "") or None, "key": f"{key}:{name}"}
        adapter = TypeAdapter(field.rebuild_annotation())
        schema = adapter.json_schema()
        with columns[position % 3]:
            value = _widget(schema, values.get(name, default), look)
        if value != default or name in values:
            chosen[name] = value
            try:
                adapter.validate_python(value)
            except ValidationError:
                mistakes.append(f"“{label}” needs {_wanted(schema)}.")
    if mistakes:
        raise InputError(" ".join(mistakes))
    return chosen


def _widget(schema: dict[str, Any], value: Any, look: dict[str, Any]) -> Any:
    kinds = schema.get("anyOf", [schema])
    optional = {"type": "null"} in kinds
    blank: dict[str, Any] = {"value": None, "placeholder": "automatic"} if optional else {}
    match [kind for kind in kinds if kind != {"type": "null"}]:
        case [{"enum": options}]:
            options = [None, *options] if optional else options
            return sticky(st.selectbox, options=options, default=value, format_func=_spelled, **look)
        case [{"type": "boolean"}] if not optional:
            return kept(st.checkbox, default=value, **look)
        case [{"type": "integer"}]:
            return kept(st.number_input, default=value, step=1, **blank, **look)
        case [{"type": "number"}]:
            return kept(st.number_input, default=None if value is None else float(value), format="%g", **blank, **look)
        case [{"type": "string"}]:
            return kept(st.text_input, default=value or "", **look) or (None if optional else "")
        case [{"type": "array", "items": {"type": "integer" | "number" | "string"}}]:
            written = ", ".join(map(str, value or []))
            typed = kept(st.text_input, default=written, placeholder="separated by commas", **look)
            return value if typed == written else [part.strip() for part in typed.split(",") if part.strip()]
    return value  # Nested settings are for the study file.


def _wanted(schema: dict[str, Any]) -> str:
    """What a setting takes, in words: "a whole number (at least 1, at most 1000)"."""
    schema = schema.get("anyOf", [schema])[0]
    each = schema.get("items", schema)
    noun = _NOUNS.get(each.get("type"), "value")
    limits = ", ".join(f"{words} {each[name]:g}" for name, words in _LIMITS.items() if name in each)
    what = f"{noun}s, separated by commas" if "items" in schema else f"a {noun}"
    return f"{what} ({limits})" if limits else what


def _spelled(option: Any) -> str:
    return "automatic" if option is None else str(option)
