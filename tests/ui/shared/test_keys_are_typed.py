"""A page names the control for a key only if the message holds that key as a `Key` or a `Section`."""

import ast
import re
from pathlib import Path

import pytest

import cts_core

SHOWN_ON_PAGES = {
    "InputError",
    "CannotFit",
    "Unfinished",
    "Message",
    "ValueError",
}  # A validator's becomes an InputError.
NO_KEYS = (
    "`in`",
    "`recalibrated`",
    "with a [source.equation] table",
    "`fit`",
    "`predict`",
    "`predict_proba`",
    "`dump_model`",
)
"""An operator, a method, a table of an equation's own file, and other libraries' functions."""
SPELT_OUT = re.compile(r"`[a-z_0-9]+`|`\{\}`|\[(cohort|target|source|protocol|settings)(\.[\w.{}-]+)?\]")


def literals(node):
    """The texts that an argument is put together from, with {} for what an f-string fills in."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif isinstance(node, ast.BinOp | ast.IfExp):
        for child in ast.iter_child_nodes(node):
            yield from literals(child)


def spells_out_a_key(text):
    for words in NO_KEYS:
        text = text.replace(words, "")
    return bool(SPELT_OUT.search(text))


def lines_that_spell_out_a_key(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in SHOWN_ON_PAGES:
            texts = [text for argument in node.args for text in literals(argument)]
            if any(map(spells_out_a_key, texts)):
                yield node.lineno


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ('raise InputError("Set `window_hours`.")', [1]),
        ('raise InputError(f"Add {name} to [cohort.units].")', [1]),
        ('raise InputError(Message("Set {window_hours:key}."))', []),
    ],
)
def test_a_key_in_plain_text_is_noticed(source, lines):
    assert list(lines_that_spell_out_a_key(source)) == lines


def test_no_error_names_a_key_in_plain_text():
    package = Path(cts_core.__file__).parent
    places = [
        f"{path.relative_to(package)}:{line}"
        for path in sorted(package.rglob("*.py"))
        if path.parent.name not in ("cli", "api")  # What the command line or a Python call raises reaches no page.
        for line in lines_that_spell_out_a_key(path.read_text("utf-8"))
    ]
    assert not places, "\n".join(places)
