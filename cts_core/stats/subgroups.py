"""Any column, as a few groups that a clinician would recognise."""

import re

import numpy as np
import pandas as pd

from cts_core.rounding import significant

BLANK, OTHER = "Not recorded", "All others"
MAX_LEVELS = 12
AGES = [45, 65, 80]


def divides(column: pd.Series) -> bool:
    """False for a constant, and for text that mostly differs from stay to stay, whose levels would name patients."""
    text = pd.api.types.is_string_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype)
    return column.nunique(dropna=False) > 1 and not (text and column.nunique() > max(MAX_LEVELS, column.count() / 3))


def groups(column: pd.Series) -> pd.Categorical:
    """Numbers fall into bands, dates into years, and rare levels into one."""
    if pd.api.types.is_datetime64_any_dtype(column):
        column = column.dt.year
    known = column.dropna()
    numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    if numeric and known.nunique() > MAX_LEVELS:
        adults = re.search(r"(?<![a-z])age(?![a-z])", str(column.name).lower()) and 45 <= known.median() < 80
        cuts = AGES if adults else sorted({significant(cut, 4) for cut in known.quantile([0.25, 0.5, 0.75])})
        between = [f"{low:g} to under {high:g}" for low, high in zip(cuts, cuts[1:], strict=False)]
        labels = [f"Under {cuts[0]:g}", *between, f"{cuts[-1]:g} or more"]
        named = pd.Series(np.array(labels, object)[np.searchsorted(cuts, known.to_numpy(float), "right")], known.index)
    else:
        common = known.value_counts().index[:MAX_LEVELS].sort_values()
        names = {level: f"{level:.15g}" if numeric else str(level) for level in common}
        labels, named = [*names.values(), OTHER], known.astype(object).map(names).astype(object).fillna(OTHER)
    levels = list(dict.fromkeys([*labels, BLANK]))
    return pd.Categorical(named.reindex(column.index).fillna(BLANK), levels).remove_unused_categories()
