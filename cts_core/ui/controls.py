"""Rewording a message for the pages: where it names a key of the study file, they name the control that sets it."""

import re

_ON_COHORTS = {
    "id": "Stay id",
    "patient": "Patient id",
    "period": "Year or date",
    "admitted": "Time of admission",
    "time": "Time",
    "time_unit": "That time is counted in",
    "variable": "What was measured",
    "value": "Result",
    "window_hours": "Prediction time",
    "encoding": "Text encoding",
    "missing": "Codes for a missing value",
    "text": "It holds",
    "numbers": "It holds",
    "units": "Its unit",
    "match": "It measures",
    "site": "Hospital or region",
    "cohort.derived": "Derived columns",
    "min_stay_hours": "Inclusion rules",
    "end": "Inclusion rules",
    "cohort": "Files and roles",
    "cohort.include": "Inclusion rules",
    "cohort.outcomes": "Define an outcome",
    "cohort.daily": "Daily prediction",
}
_ON_TRAIN = {
    "target": "Your patients",
    "outcomes": "Outcomes to predict",
    "source": "Borrow from",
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
# A key is written `so`, and a table [so]. The table's own name for a method or an outcome may follow.
_KEY = re.compile(r"`([a-z_]+)`|\[((?:cohort|target|source|protocol|settings)(?:\.[\w.-]+)?)\]")


def naming_controls(message: str, page: str) -> str:
    """The message with each key replaced by its control's label, and by that control's page if it is not `page`."""

    def control(found: re.Match[str]) -> str:
        key = found[1] or found[2]
        while key not in CONTROLS and "." in key:
            key = key.rpartition(".")[0]
        if key not in CONTROLS:
            return _PHRASES.get(key) or f"“{key}”"
        label, its_page = CONTROLS[key]
        return f"“{label}”" if its_page == page else f"“{label}” (on the {its_page} page)"

    return _KEY.sub(control, message)
