"""The codebook as a table to read."""

import pandas as pd

from cts_core.data.codebook.entries import Codebook, Entry
from cts_core.data.dictionary import dictionary
from cts_core.wording import first_few

_ROLES = {
    "id": "Stay id",
    "patient": "Patient id",
    "period": "Year or date",
    "admitted": "Admission",
    "end": "End of stay",
    "identifier": "Identifier, not used",
    "unused": "Not used",
}


def listing(codebook: Codebook) -> pd.DataFrame:
    """A row of text per column. It holds no count and no patient's value."""
    return pd.DataFrame([_row(name, entry) for name, entry in codebook.columns.items()])


def _row(name: str, entry: Entry) -> dict[str, str]:
    measure = dictionary().get(entry.measure or "")
    return {
        "Column": name,
        "Meaning": entry.label or (measure.label if measure and entry.unit else ""),
        "Role": _ROLES.get(entry.role, entry.role.capitalize()),
        "Type": entry.type.capitalize() + (", over time" if entry.series else ""),
        "Unit": entry.unit or ("unknown" if measure else ""),
        "Missing codes": ", ".join(entry.missing),
        "Categories": first_few(entry.categories or (), 6),
        "Known at prediction": "yes" if entry.known_at_prediction else "",
    }
