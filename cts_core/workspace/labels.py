"""What the dashboard calls each key of a cohort.

The form that sets a key, a message that names it and the table that previews a change to it all read their words here.
"""

from cts_core.data.rolling import Rolling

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
LABELS = {
    **ROLES_OF_STAYS,
    **ROLES_OF_MEASUREMENTS,
    "time_unit": "That time is counted in",
    "window_hours": "Prediction time",
    "end": "Each stay's length or date of discharge",
    "every_hours": "Hours between predictions",
    "decimal": "Decimal mark",
    "dates": "Order of day and month",
    "encoding": "Text encoding",
    "sheet": "Sheet of the workbook",
}


def schedule(rolling: Rolling, first_hour: float | None) -> str:
    """When repeated predictions are made, within a sentence: "every 2 hours, from hour 6"."""
    if rolling.every_hours:
        often = "every hour" if rolling.every_hours == 1 else f"every {rolling.every_hours:g} hours"
    else:
        often = f"whenever {rolling.scores[0] if rolling.scores else 'the score'} is recorded"
    first = first_hour or rolling.every_hours
    return f"{often}, from hour {first:g}" if first else often
