"""Wording a message for the pages: where it names a key of the study file, they name the control that sets it."""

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
_PHRASES = {"where": "the choice of patients", "ignore": "the columns that are left out"}


class PageWording(Wording):
    """Names the control for each key, and that control's page if it is another than `page`.

    `here` gives the labels of a form that has controls of its own for some keys."""

    def __init__(self, page: str, here: dict[str, str] | None = None) -> None:
        self.page = page
        self.controls = CONTROLS | {key: (label, page) for key, label in (here or {}).items()}

    def word(self, value: Slot, spec: str = "") -> str:
        if isinstance(value, Key | Section):
            return self._control(value.value)
        return super().word(value, spec)

    def _control(self, key: str) -> str:
        table, *rest = key.split(".")
        if table == "sources":  # Each of several sources has the controls of a single one.
            key = ".".join(["source", *rest[1:]])
        if table == "cohort" and len(rest) == 2 and rest[0] == "tables":
            return f"“{rest[1]}” under {self._control('tables')}"
        while key not in self.controls and "." in key:
            key = key.rpartition(".")[0]
        if key not in self.controls:
            return _PHRASES.get(key) or f"“{key}”"
        label, page = self.controls[key]
        return f"“{label}”" if page == self.page else f"“{label}” (on the {page} page)"
