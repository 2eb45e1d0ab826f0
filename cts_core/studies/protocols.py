"""Who is tested, who may be trained on, and which of them each fraction gets. All of it is row positions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cts_core.data.periods import in_order
from cts_core.errors import InputError
from cts_core.parts import digest
from cts_core.studies.study import Protocol

EVERYONE = -1
"""The fold of the k-fold split that tests nobody, and yields the final model."""


@dataclass(frozen=True, eq=False)
class Split:
    period: str
    fold: int
    pool: np.ndarray
    """The target rows that may be trained on."""
    test: np.ndarray
    source: np.ndarray | None = None
    """The source rows that may be trained on."""


def seed_for(*names: object) -> int:
    """A seed that depends on what is being drawn and on nothing else in the study."""
    return int(digest(*names)[:7], 16)


def splits(
    protocol: Protocol, patients: np.ndarray, first_outcome: np.ndarray, periods: np.ndarray, fixed: np.ndarray | None
) -> list[Split]:
    """`fixed` marks the rows that the user wants tested. No patient is ever on both sides."""
    patient, luck = _lottery(patients, protocol.seed)

    def split(period: str, fold: int, offered: np.ndarray, tested: np.ndarray) -> Split:
        return Split(period, fold, np.flatnonzero(offered & ~np.isin(patient, patient[tested])), np.flatnonzero(tested))

    if protocol.replay and (protocol.kind != "by-period" or fixed is not None):
        raise InputError('A replay tests whole periods in turn. It needs kind = "by-period", and no `test_where`.')
    everyone = np.ones(len(patients), bool)
    if protocol.kind == "k-fold":
        if fixed is not None:
            raise InputError("k-fold tests every patient, so `test_where` cannot apply. Remove it, or use holdout.")
        # Stratified, since pooling folds with unequal event rates drags AUROC down.
        fold = (np.argsort(np.lexsort((luck, _per_patient(patient, first_outcome)))) % protocol.folds)[patient]
        return [split("", number, everyone, fold == number) for number in [*range(protocol.folds), EVERYONE]]
    if fixed is None:
        fixed = (np.argsort(np.argsort(luck)) < round(protocol.test_fraction * len(luck)))[patient]
    if protocol.kind == "holdout":
        return [split("", 0, everyone, fixed)]
    names = in_order(periods)
    number = pd.Index(names).get_indexer(periods)
    if protocol.replay:
        return [split(name, 0, (number >= 0) & (number < i), number == i) for i, name in enumerate(names) if i]
    never_tested = ~np.isin(patient, patient[fixed])
    return [split(name, 0, (number == i) & never_tested, (number == i) & fixed) for i, name in enumerate(names)]


def repeats(protocol: Protocol, fraction: float) -> range:
    return range(1 if protocol.kind == "holdout" and fraction == 1 else protocol.repeats)


def entry_shares(patients: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """For each row, the fraction above which its patient is drawn. So subsets are nested, and stratified by `y`."""
    patient, luck = _lottery(patients, seed)
    mean = _per_patient(patient, y)
    stratum = (
        (mean > 0).astype(int) if np.isin(y, (0, 1)).all() else np.digitize(mean, np.quantile(mean, [0.25, 0.5, 0.75]))
    )
    within = pd.Series(luck).groupby(stratum).rank(method="first").to_numpy()
    order = np.lexsort((luck, (within - 0.5) / np.bincount(stratum)[stratum]))
    return ((np.argsort(order) + 0.5) / len(order))[patient]


def _lottery(patients: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's patient number, and a random number per patient that depends only on the id and the seed."""
    patient, ids = pd.factorize(patients)
    return patient, pd.util.hash_array(np.asarray(ids, object), hash_key=digest(seed)[:16], categorize=False)


def _per_patient(patient: np.ndarray, values: np.ndarray) -> np.ndarray:
    return pd.Series(values).groupby(patient).mean().to_numpy()
