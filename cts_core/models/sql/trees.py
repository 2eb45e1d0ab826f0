"""XGBoost's trees as nested CASEs."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlglot import exp

from cts_core.models.sql.errors import NoSql
from cts_core.models.sql.functions import Sql, case, literal, outside
from cts_core.models.sql.steps import stored

_DEEPEST = 10
"""The most CASEs that SQL Server nests."""


def trees_of(booster: bytes, features: Sequence[Sql]) -> list[Sql]:
    """The value of each tree, from features that are stored and in single precision."""
    import xgboost

    document = json.loads(xgboost.Booster(model_file=bytearray(booster)).save_raw("json"))
    return [_tree(tree, features) for tree in document["learner"]["gradient_booster"]["model"]["trees"]]


def trimmed(feature: Sql, low: float, high: float) -> Sql:
    """As `Trim`: blank beyond the limits."""
    return stored(case((outside(feature, _just_below(low), -_just_below(-high)).not_(), feature)))


def _just_below(cut: float) -> float:
    """A number between a cut and the next lower one in single precision.

    A feature can equal the cut but never this, so it does not matter how a database rounds the last digit."""
    lower = np.nextafter(np.float32(cut), np.float32(-np.inf))
    return float(f"{(float(np.float32(cut)) + float(lower)) / 2:.9g}")


def _tree(tree: dict[str, Any], features: Sequence[Sql]) -> Sql:
    if any(tree["split_type"]):
        raise NoSql.because("its trees split on sets of categories")

    def value(node: int, depth: int) -> Sql | float:
        if tree["left_children"][node] < 0:
            return tree["split_conditions"][node]  # A leaf keeps its value where another node keeps its cut.
        left, right = (value(tree[side][node], depth + 1) for side in ("left_children", "right_children"))
        feature = features[tree["split_indices"][node]]
        cut = literal(_just_below(tree["split_conditions"][node]))
        # A blank fails every comparison, so its side goes under ELSE.
        if tree["default_left"][node]:
            split = case((exp.GT(this=feature, expression=cut), right), otherwise=left)
        else:
            split = case((exp.LT(this=feature, expression=cut), left), otherwise=right)
        return stored(split) if depth and depth % _DEEPEST == 0 else split

    return case(otherwise=value(0, 0))
