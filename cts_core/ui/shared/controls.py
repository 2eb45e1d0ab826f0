"""Wording a message for the pages: where it names a key of the study file, they name the control that sets it."""

import re

from cts_core.messages import Key, Section, Slot, Wording
from cts_core.workspace.labels import LABELS

# A key that no one field stands for is given the name of the tab or the panel in which it is set.
_ON_COHORTS = {
    **LABELS,
    "missing": "Codes for a missing value",
    "text": "It holds",
    "numbers": "It holds",
    "units": "Its unit",
    "match": "It measures",
    "cohort.derived": "Derived columns",
    "per_stay": "This file has several rows for each stay",
    "min_stay_hours": "Inclusion rules",
    "cohort": "Files and roles",
    "end": "Inclusion rules",  # Its own field appears there only once a rule needs it.
    "cohort.include": "Inclusion rules",
    "cohort.outcomes": "Define an outcome",
    "cohort.daily": "Daily prediction",
    "cohort.rolling": "Early warning",
    "within_hours": "within (hours)",
    "tables": "More tables",
    "cohort.tables": "More tables",
    "file": "Add a table",
}
_ON_TRAIN = {
    "target": "Your patients",
    "outcomes": "Outcomes to predict",
    "source": "Borrow from",
    "sources": "Borrow from",
    "methods": "Methods",
    "threshold": "Alert at a risk of (%)",
    "ranges": "Variables with a stated range",
    "applies_to": "It applies to",
    "flags": "Variables that are yes or no",
    "terms": "Table of coefficients",
    "score": "Column with the score",
    "snooze_hours": "Snooze after an alert (hours)",
    "columns": "Where your cohort has its variables",
    "intercept": "Intercept",
    "baseline_survival": "Baseline survival",
    "centre": "Centre",
    "source.cohort.match": "Match two columns yourself",
    "variables": "4. Predictors",
    "protocol": "More settings",
    "settings": "Change a method's own settings",
    "test_where": "Test patients",
    "period_unit": "Group dates by",
}
CONTROLS = {key: (label, "Cohorts") for key, label in _ON_COHORTS.items()}
CONTROLS |= {key: (label, "Train") for key, label in _ON_TRAIN.items()}
# For a key that has no control, or whose control depends on other choices.
_PHRASES = {
    "where": "the choice of patients",
    "ignore": "the columns that are left out",
    "convert": "the column's conversion",
    "scale": "the factor",
    "recalibrated": "the recalibrated model",
    "r2": "R²",
    "auroc": "AUROC",
    "sd": "standard deviation",
    "follow_up": "follow-up",
}
_SOURCE_NAME = re.compile(r"^sources\..*?(?=\.cohort\b|$)")


class PageWording(Wording):
    """Names the control for each key, and that control's page if it is another than `page`.

    `here` gives, by key, the labels of the controls that this page has drawn. They take precedence over `CONTROLS`.
    A key without any control is written as ordinary words.
    """

    def __init__(self, page: str, here: dict[str, str] | None = None) -> None:
        self.page = page
        self.controls = CONTROLS | {key: (label, page) for key, label in (here or {}).items()}

    def word(self, value: Slot, spec: str = "") -> str:
        if not isinstance(value, Key | Section):
            return super().word(value, spec)
        path = _SOURCE_NAME.sub("source", value.value)  # Each of several sources has the controls of a single one.
        if path.startswith("cohort.tables.") and path.count(".") == 2:
            return f"“{path.removeprefix('cohort.tables.')}” under {self._control('tables')}"

        # A validation error gives a key's whole path, such as "protocol.repeats". Its own control is the best to name,
        # and then the one for the nearest table around it.
        parts = path.split(".")
        candidates = [".".join(parts[:length]) for length in range(len(parts), 0, -1)]
        if isinstance(value, Key):
            candidates.insert(1, parts[-1])
        for key in candidates:
            if key in self.controls:
                return self._control(key)
        return _PHRASES.get(parts[-1]) or f"“{parts[-1].replace('_', ' ')}”"

    def _control(self, key: str) -> str:
        label, page = self.controls[key]
        return f"“{label}”" if page == self.page else f"“{label}” (on the {page} page)"
