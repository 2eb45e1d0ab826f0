"""An XGBoost model as CTS's own trees, which can be continued, saved and exported."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cts_core.data.expressions import Expression, quote_text
from cts_core.data.outcomes import spelling
from cts_core.dataset import Dataset
from cts_core.errors import InputError
from cts_core.features.frame import RawTerms
from cts_core.io.cells import MISSING
from cts_core.issues import DataError, Issue, Remedy, trust
from cts_core.messages import Column, Count, Listing, Message, Setting, Value
from cts_core.methods.base import Fitted
from cts_core.methods.blend import Blend
from cts_core.methods.boosting import Trees
from cts_core.methods.tabular import OutcomeScaler
from cts_core.models.xgboost_file import Unsupported, XGBoostFile
from cts_core.settings import casefolded
from cts_core.sources.foreign.base import BINARY, ForeignModel
from cts_core.sources.foreign.columns import READER, lookup

_MOST_CATEGORIES = 150
"""An expression can tell so many apart."""
_UNSCALED = OutcomeScaler(*np.array([[0.0], [1.0], [-1e30], [1e30]]))
_MAP_IT = "Say what each value becomes, as {values:key} under {match:key}."


class BoostedTrees(ForeignModel):
    def __init__(self, file: XGBoostFile) -> None:
        self.file = file
        self.names = file.names
        self.n_columns = file.n_features
        if file.n_unused:
            template = "The source model stopped early, so its first {used} trees count, as in XGBClassifier."
            self.notes = (Message(template, used=Setting(len(file.trees))),)
        for categories in filter(None, file.categories.values()):
            if len(categories) > _MOST_CATEGORIES or len(casefolded(categories)) < len(categories):
                raise Unsupported(
                    f"The source model has a feature with over {_MOST_CATEGORIES} categories, or with some that differ "
                    "only in letter case. In Python, pass it as an XGBClassifier or XGBRegressor. Otherwise put its "
                    "predictions in a column, and use that as an existing score."
                )

    def classes(self) -> tuple[Any, ...]:
        if not self.file.link.is_risk:
            raise InputError(
                "The source model is a regressor, which predicts amounts, but this outcome is a yes or no. Use a model "
                "with the objective binary:logistic, or choose the outcome that this one predicts."
            )
        return BINARY

    def require_amounts(self) -> None:
        if self.file.link.is_risk:
            raise InputError("The source model is a classifier, but this outcome is an amount. Use a regressor.")

    def fitted(self, texts: dict[str, str], target: Dataset, event: int) -> Fitted:
        view = RawTerms.of(texts.values(), target.tables, reader=READER)
        frame = view.frame(target.tables)
        coded = []
        issues: list[Issue] = []
        for position, (name, term) in enumerate(zip(texts, view.expressions, strict=True)):
            values = term.evaluate(frame).rename(view.columns[position].variable)
            if categories := self.file.categories.get(position):
                issues += _unknown_categories(name, term, values, categories, target.cohort.trusted)
                results = [([category], str(code)) for code, category in enumerate(categories)]
                coded.append(lookup(f"({term.text})", results))
            else:
                issues += _without_numbers(term, frame, values, position in self.file.categories)
                coded.append(term.text)
        if issues:
            raise DataError(issues)
        view = replace(view, texts=tuple(coded))
        trees = Trees(self.file.link, view, view.columns, (self.file.booster(),), _UNSCALED, self.file.intercept)
        return trees if event else Blend(trees.link, (trees,), np.array([-1.0]))


def _unknown_categories(
    name: str, term: Expression, values: pd.Series, categories: list[str], trusted: list[str]
) -> Iterator[Issue]:
    column = str(values.name)
    known = casefolded(map(str.strip, categories))
    unknown = [value for value in values.dropna().unique() if spelling(value).casefold() not in known]
    if unknown:
        cause = Message(
            "The source model fails on a category that it has not seen: {name} is {values} in {count} stays.",
            "It knows {known}.",
            name=Column(column),
            values=Listing(Value(spelling(value)) for value in unknown),
            count=Count(values.isin(unknown).sum()),
            known=Listing(map(Value, categories), most=20),
        )
        rule = f"is_blank({term.text}) or ({term.text}) in ({', '.join(map(quote_text, categories))})"
        remedies = (Remedy("Leave those stays out", {"include": {"keep": [rule]}}),)
        yield Issue(
            "model-codes", cause, (column,), remedies if values.isin(unknown).mean() < 1 else (), Message(_MAP_IT)
        )
    # CTS reads "?" and the like as a blank, which takes another way through the trees.
    like_blank = [category for category in categories if re.match(MISSING, category)]
    if like_blank and values.hasnans and column.casefold() not in casefolded(trusted):
        cause = Message(
            "The source model knows '{category}' as a category of {name}, and CTS reads that as a blank.",
            "Which are the {count} blanks here?",
            category=Value(like_blank[0]),
            name=Column(column),
            count=Count(values.isna().sum()),
        )
        filled = {"columns": {name: f"if_blank({term.text}, {quote_text(like_blank[0])})"}}
        remedies = (Remedy("They are that category", filled, table="source"), trust(column, label="They are blanks"))
        yield Issue("model-blanks", cause, (column,), remedies)


def _without_numbers(term: Expression, frame: pd.DataFrame, values: pd.Series, needs_codes: bool) -> Iterator[Issue]:
    """For a feature of which the file names no categories."""
    column = str(values.name)
    if needs_codes and not term.tests_values:  # Even numbers need not be the codes: grades 1 to 3 become 0 to 2.
        cause = Message(
            "The source model takes {name} as categories, but its file does not say which has which code.",
            "They are numbered from 0, in the order that they had in training.",
            name=Column(column),
        )
        yield Issue("model-codes", cause, (column,), advice=Message(_MAP_IT))
        return
    try:
        term.numbers(frame)
    except InputError:
        template = "The source model takes {name} as a number, but here it holds text, such as '{value}'."
        cause = Message(template, name=Column(column), value=Value(values.mode().iloc[0]))
        yield Issue("model-codes", cause, (column,), advice=Message(_MAP_IT))
