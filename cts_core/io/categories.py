"""A column of text as categories."""

import unicodedata
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cts_core.io.names import fold
from cts_core.io.sheet import SheetColumn

if TYPE_CHECKING:
    from cts_core.io.table import Table


def read_categories(table: "Table", column: SheetColumn, present: np.ndarray, merge: bool) -> pd.Categorical:
    """With `merge`, spellings that differ only in letter case are one category, under the commonest of them."""
    texts = [unicodedata.normalize("NFC", text) for text in table.texts(column).filter(present).to_pylist()]
    texts = [" ".join(text.split()) for text in texts] if merge else texts
    keys = [fold(text).rstrip(".") for text in texts] if merge else texts
    plain = [text.lower() == key for text, key in zip(texts, keys, strict=True)]
    by_rarity = sorted(zip(column.counts[present].tolist(), plain, texts, keys, strict=True))
    usual = {key: text for _, _, text, key in by_rarity}
    position = {key: code for code, key in enumerate(sorted(usual))}
    codes, respelled = np.full(len(present), -1), np.zeros(len(present), bool)
    codes[present] = [position[key] for key in keys]
    respelled[present] = [usual[key] != text for key, text in zip(keys, texts, strict=True)]
    table.count("spellings that differ only in letter case were read as one", column, respelled)
    return pd.Categorical.from_codes(codes, pd.Index([usual[key] for key in position], dtype="str"))
