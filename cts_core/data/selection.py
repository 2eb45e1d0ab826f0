"""Choosing rows by the values of their columns: the `where` of a study file."""

import re
from datetime import date
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from cts_core.data.outcomes import meaning, spelling
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.io.format import Roles
from cts_core.settings import as_list
from cts_core.wording import first_few

Value = str | bool | int | float
_date_as_text = BeforeValidator(lambda value: str(value) if isinstance(value, date) else value)
Where = dict[str, Annotated[list[Annotated[Value, _date_as_text]], as_list]]


def matching(roles: Roles, tables: Tables, where: Where) -> np.ndarray:
    """Whether each row has one of the listed values in every listed column."""
    chosen = np.ones(len(tables), bool)
    names = {str(roles.patient).casefold(): tables.patients, str(roles.id).casefold(): tables.stays.index}
    for name, values in where.items():
        if name.casefold() not in names and tables.find(name) not in tables.stays:
            raise InputError(f"'{name}' is measured over time, so it cannot choose rows. Name a column of the stays.")
        column = pd.Series(names[name.casefold()]) if name.casefold() in names else tables.stays[tables.find(name)]
        codes, distinct = pd.factorize(column, sort=True)
        yes_or_no = all(meaning(each) in ("0", "1") for each in distinct)
        written = meaning if yes_or_no else lambda value: spelling(value).casefold()
        spelt = pd.Index([written(each) for each in distinct], dtype=str)
        wanted = np.zeros(len(distinct) + 1, bool)  # The last stands for a blank.
        for value in values:
            text = written(int(value) if isinstance(value, bool) and column.dtype.kind == "f" else value)
            # A date is in "2019" and in "2019-03".
            hits = spelt.str.match(rf"{re.escape(text)}\b") if column.dtype.kind == "M" else spelt == text
            if not hits.any():
                listed = first_few(map(spelling, distinct), 12)
                raise InputError(f"No stay has {name} = '{spelling(value)}'. Its values are: {listed}.")
            wanted[:-1] |= hits
        chosen &= wanted[codes]
    return chosen
