"""Refusing to test a model on the patients that it was trained on."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from cts_core.data.matching import standardise
from cts_core.data.outcomes import Outcome
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.models.card import Card, rows_digest
from cts_core.storage import ASSETS

SKETCHES = ASSETS / "models" / "open-cohorts.safetensors"
_BITS = 2**19
_READINGS = 4


def refuse_seen(card: Card, tables: Tables, outcomes: Iterable[Outcome]) -> None:
    reason = "so its scores here would be too good to be true. Choose another source, or other patients."
    if any(rows_digest(tables, outcome) in card.digests for outcome in outcomes):
        raise InputError(f"The source model was trained on these very stays and this outcome, {reason}")
    if not card.open_cohorts:
        return
    marks, sketches = _marks(tables), load_file(SKETCHES)
    for name in sketches.keys() & set(card.open_cohorts):
        bits = np.unpackbits(sketches[name])
        chance = bits.mean()
        for each in marks:
            # A good part of the stays, and far more than chance: other patients must never be refused.
            hits, expected = bits[each].sum(), chance * len(each)
            if hits > max(expected + 0.3 * (len(each) - expected), expected + 6 * np.sqrt(expected), 8):
                raise InputError(f"The source model was trained on {name}, which this cohort is part of, {reason}")


def sketch(tables: Tables) -> np.ndarray:
    """A bit table that recognises the cohort, or a sample of it. Any one stay hits it by chance too often to tell."""
    bits = np.zeros(_BITS, bool)
    bits[np.concatenate(_marks(tables))] = True
    return np.packbits(bits)


def _marks(tables: Tables) -> list[np.ndarray]:
    """Two hashes of each stay that renaming and unit conversion keep: age with id, and age with first heart rates."""
    tables = standardise(tables)
    age = tables.stays.get("age", pd.Series(0.0, tables.stays.index)).round().to_numpy()
    frames = [pd.DataFrame({"age": age, "id": tables.stays.index.str.casefold()})]
    if "heart_rate" in tables.series:
        stay, _, value = tables.measurements("heart_rate")
        first = pd.DataFrame({"stay": stay, "value": value.round()}).assign(
            order=lambda all: all.groupby("stay").cumcount()
        )
        first = first[first["order"] < _READINGS].pivot(index="stay", columns="order", values="value").dropna()
        frames.append(first.assign(age=age[first.index]))
    return [np.unique(pd.util.hash_pandas_object(frame, index=False).to_numpy() % _BITS) for frame in frames]
