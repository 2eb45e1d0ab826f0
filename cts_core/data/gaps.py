"""Stays that a study cannot use."""

from typing import NamedTuple

import numpy as np

from cts_core.data.tables import Tables


class Gap(NamedTuple):
    """Some stays lack something that the study needs, and are left out. The audit's ledger accounts for each gap."""

    needed: str
    """What they lack, to follow "Has", such as "the score 'news'"."""
    lacking: np.ndarray
    """A mask of those stays."""
    columns: tuple[str, ...] = ()
    """The variables that are blank in them. There are none if the user gave the reason, as with an equation's scope."""


def blank(tables: Tables, name: str, role: str) -> Gap:
    """The stays with no value in a column that serves in this role, such as "score"."""
    name = tables.find(name)
    return Gap(f"the {role} '{name}'", tables.stays[name].isna().to_numpy(), (name,))
