"""A form for any `Settings` class, so that a new setting needs no page code."""

from collections.abc import Iterable, Mapping
from typing import Any

import streamlit as st
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from cts_core.settings import Settings
from cts_core.ui.text import literal


def form(
    kind: type[Settings], key: str, values: Mapping[str, Any] | None = None, only: Iterable[str] | None = None
) -> dict[str, Any]:
    """Show a widget per setting, starting at `values` or the defaults. `only` may map names to labels.

    Returns, for `kind.parse`, those that were in `values` or differ from their default.
    """
    values = to_jsonable_python(values or {})
    names = list(kind.model_fields if only is None else only)
    labels, chosen = only if isinstance(only, Mapping) else {}, {}
    for position, name in enumerate(names):
        if position % 3 == 0:
            columns = st.columns(3, vertical_alignment="bottom")
        field = kind.model_fields[name]
        default = None if field.is_required() else to_jsonable_python(field.get_default(call_default_factory=True))
        look = {
            "label": labels.get(name) or field.title or name.replace("_", " ").capitalize(),
            "help": literal(field.description or "") or None,
            "key": f"{key}:{name}",
        }
        with columns[position % 3]:
            value = _widget(TypeAdapter(field.rebuild_annotation()).json_schema(), values.get(name, default), look)
        if value != default or name in values:
            chosen[name] = value
    return chosen


def _widget(schema: dict[str, Any], value: Any, look: dict[str, Any]) -> Any:
    kinds = schema.get("anyOf", [schema])
    optional = {"type": "null"} in kinds
    match [kind for kind in kinds if kind != {"type": "null"}]:
        case [{"enum": options}]:
            options = [None, *options] if optional else options
            return st.selectbox(options=options, index=options.index(value), format_func=_spelled, **look)
        case [{"type": "boolean"}] if not optional:
            return st.checkbox(value=value, **look)
        case [{"type": "integer"}]:
            return st.number_input(value=value, step=1, placeholder="automatic", **look)
        case [{"type": "number"}]:
            number = None if value is None else float(value)
            return st.number_input(value=number, format="%g", placeholder="automatic", **look)
        case [{"type": "string"}]:
            return st.text_input(value=value or "", **look) or (None if optional else "")
        case [{"type": "array", "items": {"type": "integer" | "number" | "string"}}]:
            written = ", ".join(map(str, value or []))
            typed = st.text_input(value=written, placeholder="separated by commas", **look)
            return value if typed == written else [part.strip() for part in typed.split(",") if part.strip()]
    return value  # Nested settings are for the study file.


def _spelled(option: Any) -> str:
    return "automatic" if option is None else str(option)
