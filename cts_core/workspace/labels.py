"""What the dashboard calls each key of a cohort.

The form that sets a key, a message that names it and the table that previews a change to it all read their words here.
"""

from cts_core.data.rolling import Rolling
from cts_core.io.format import TableRoles

ROLES_OF_STAYS = {
    "id": "Stay id",
    "patient": "Patient id",
    "period": "Year or date",
    "site": "Hospital or region",
    "admitted": "Time of admission",
    "weights": "Sampling weight",
}
ROLES_OF_MEASUREMENTS = {
    "events_id": "Stay id in this file",
    "time": "Time",
    "variable": "What was measured",
    "value": "Result",
    "unit": "Unit of the result",
}
OWN_TIMES = {
    "predict_at": "Each stay's own prediction time",
    "followed_until": "Date on which follow-up ends",
    "died": "Date of death",
}
LABELS = {
    **ROLES_OF_STAYS,
    **OWN_TIMES,
    **ROLES_OF_MEASUREMENTS,
    "per_stay": "Columns that describe the whole stay",
    "time_unit": "That time is counted in",
    "window_hours": "Prediction time",
    "end": "Each stay's length or date of discharge",
    "every_hours": "Hours between predictions",
    "decimal": "Decimal mark",
    "dates": "Order of day and month",
    "encoding": "Text encoding",
    "sheet": "Sheet of the workbook",
    "code": "Code",
    "known_at_prediction": "All of it is known at the prediction time",
    "lookback_days": "Look back (days)",
    "code_length": "Cut codes to (characters)",
    "exclude": "Codes that are no predictors",
    "prefix": "Word before its variables' names",
    "codes": "Codes of the event",
    "table": "Table with those codes",
    "within_days": "within (days)",
    "ends_with_data": "Follow-up ends with the last date in the data",
    "omop": "OMOP cohort",
    "database": "Environment variable with the database's URL",
    "query": "Query",
    "cdm_schema": "Schema of the OMOP tables",
    "cohort_schema": "Schema of the COHORT table",
}


def schedule(rolling: Rolling, first_hour: float | None) -> str:
    """When repeated predictions are made, within a sentence: "every 2 hours, from hour 6"."""
    if rolling.every_hours == 1:
        often = "every hour"
    elif rolling.every_hours:
        often = f"every {rolling.every_hours:g} hours"
    else:
        often = f"whenever {rolling.scores[0] if rolling.scores else 'the score'} is recorded"
    first = first_hour or rolling.every_hours
    return f"{often}, from hour {first:g}" if first else often


def table_in_words(roles: TableRoles) -> str:
    """How a further table is read: its columns, its link, its time and its look-back, in one line."""
    parts = []
    if roles.code:
        cut = f", cut to {roles.code_length} characters" if roles.code_length else ""
        parts.append(f"codes in “{roles.code}”{cut}")
    elif roles.variable:
        unit = f", with units in “{roles.unit}”" if roles.unit else ""
        parts.append(f"results in “{roles.value}”, named in “{roles.variable}”{unit}")
    if roles.id or roles.patient:
        parts.append(f"by stay, in “{roles.id}”" if roles.id else f"by patient, in “{roles.patient}”")
    if roles.time:
        parts.append(f"timed by “{roles.time}”")
    parts.append("declared as known at the prediction time" if roles.known_at_prediction else _look_back(roles))
    if roles.exclude:
        parts.append(f"without the codes {', '.join(roles.exclude)}")
    if roles.prefix:
        parts.append(f"with “{roles.prefix}” before its variables' names")
    if roles.sheet:
        parts.append(f"from the sheet “{roles.sheet}”")
    return "; ".join(parts)


def _look_back(roles: TableRoles) -> str:
    return f"looking back {roles.lookback_days:g} days" if roles.lookback_days else "looking back over all history"
