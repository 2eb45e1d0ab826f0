"""Any expression has the same value in a database as in CTS."""

import re

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlglot import exp

from cts_core.data.expressions import Expression
from cts_core.data.operations import as_numbers
from cts_core.models.sql.dialects import DIALECTS
from cts_core.models.sql.expressions import evaluate
from cts_core.models.sql.steps import chained, table_column
from cts_core.models.sql.values import Stay, Value

_NUMBERS = [
    *(f"(N {sign} N)" for sign in "+-*/"),
    *(f"(N)**{exponent}" for exponent in (2, 0.5, -1)),
    *(f"{name}(N)" for name in ("log", "log10", "sqrt", "abs", "tanh", "-")),
    *(f"{name}(N, N)" for name in ("min", "max", "if_blank")),
    *["if(C, N, N)"] * 6,
]
_JOINS = ["T", "T and T", "T or T", "T and not T"]
_TESTS = [
    *(f"N {sign} N" for sign in ("<", "<=", ">", ">=", "==", "!=")),
    *('ward == "Icu"', 'ward not in ("icu", "x")', 'starts_with(ward, "I214")', "is_blank(N)"),
]
_CELLS = [np.nan, -2.5, 0.0, 0.3, 1.0, 7.0]
STAYS = pd.DataFrame(
    [(a, b, ward) for a in _CELLS for b in _CELLS for ward in ("icu", "i21.4", None)], columns=["a", "b", "ward"]
).reset_index(names="id")


@st.composite
def numbers(draw, depth=3):
    """In a template, N stands for a number, C for a condition, and T for a single test."""
    template = draw(st.sampled_from(_NUMBERS if depth else ["a", "b", "2", "0.3"]))
    template = re.sub("C", lambda _: draw(st.sampled_from(_JOINS)), template)
    template = re.sub("T", lambda _: draw(st.sampled_from(_TESTS)), template)
    return re.sub("N", lambda _: draw(numbers(draw(st.integers(0, depth - 1)))), template)


@settings(max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(numbers())
def test_any_expression(database, text):
    dialect = DIALECTS[database.dialect]
    values = {"a": Value(table_column("a")), "b": Value(table_column("b"))}
    stay = Stay(values | {"ward": Value(table_column("ward"), "category")}, dialect)
    select = exp.select(table_column("id").as_("id"), evaluate(text, stay).sql.as_("prediction"))
    found = database.predictions(dialect.write(chained(select)), STAYS)
    np.testing.assert_allclose(found, as_numbers(Expression(text).evaluate(STAYS)), rtol=1e-9, atol=1e-12)
