"""Refusing to test a model on the patients that it was trained on."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from cts_core.data.matching import standardise
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.models.card import Card, rows_digest
from cts_core.models.sketch import Overlap
from cts_core.outcomes import Outcome
from cts_core.rounding import significant
from cts_core.storage import ASSETS

SKETCHES = ASSETS / "models" / "open-cohorts.safetensors"
_REASON = "so its scores here would be too good to be true. Choose another source, or other patients."
_BITS = 2**19
_READINGS = 4


def training_stays(card: Card, *versions: Tables) -> Overlap | None:
    """Which of these stays the model, or one that it started from, has learnt from.

    Args:
        card: The model's card.
        versions: The stays under the model's names and units, and optionally the same stays under others, such as
            their own. Sort them by time if you can: known stays are placed only where they lie together.

    Returns:
        About how many they are, and a mask of those that can be placed. None if the model cannot tell, because its
        file is of format 1 or the stays lack a variable that it recognises them by.
    """
    found = []
    for known in card.sketches:
        answers = [known.overlap(each.predictors(known.variables, card.window_hours)) for each in versions]
        if told := [each for each in answers if each is not None]:
            found.append(max(told, key=lambda overlap: overlap.stays))
    if not found:
        return None
    rows = np.logical_or.reduce([each.rows for each in found])
    return Overlap(max(int(rows.sum()), *(each.stays for each in found)), rows)


def refuse_seen(
    card: Card, tables: Tables, translated: Tables, outcomes: Collection[Outcome], tested: np.ndarray
) -> tuple[str, ...]:
    """Raise `InputError` if the model has learnt from these stays. Returns a note if that cannot be told.

    `translated` are the same stays under the model's names, and `tested` is a mask."""
    if any(rows_digest(tables, outcome) in card.digests for outcome in outcomes):
        raise InputError(f"The source model was trained on these very stays and this outcome, {_REASON}")
    _refuse_open_cohorts(card, tables)
    # A model of another outcome may know the training patients. One of this outcome would bring their labels along.
    if not any(outcome.name.casefold() == card.outcome.casefold() for outcome in outcomes):
        tables, translated = tables.where(tested), translated.where(tested)
    overlap = training_stays(card, translated, tables)
    if overlap and overlap.stays:
        count = significant(overlap.stays, 2)
        raise InputError(
            f"The source model was trained on about {count:,.0f} of these {len(tables):,} stays, {_REASON}"
        )
    if overlap is None and not card.open_cohorts:
        return ("Whether the source model has learnt from some of these patients could not be checked.",)
    return ()


def _refuse_open_cohorts(card: Card, tables: Tables) -> None:
    if not card.open_cohorts:
        return
    marks, sketches = _marks(tables), load_file(SKETCHES)
    for name in sketches.keys() & set(card.open_cohorts):
        bits = np.unpackbits(sketches[name])
        chance = bits.mean()
        for each in marks:
            # A good part of the stays, and far more than chance: other patients must never be refused.
            hits, expected = bits[each].sum(), chance * len(each)
            if hits > max(expected + 0.1 * (len(each) - expected), expected + 6 * np.sqrt(expected), 8):
                raise InputError(f"The source model was trained on {name}, which these stays are part of, {_REASON}")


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
        first = pd.DataFrame({"stay": stay, "value": value.round()})
        first["order"] = first.groupby("stay").cumcount()
        first = first[first["order"] < _READINGS].pivot(index="stay", columns="order", values="value").dropna()
        frames.append(first.assign(age=age[first.index]))
    return [np.unique(pd.util.hash_pandas_object(frame, index=False).to_numpy() % _BITS) for frame in frames]
