"""What a column's name alone says about it."""

import re

from cts_core.io.names import ID_SUFFIX, is_id_name, words

_PRIOR = {"pre", "prior", "previous", "prev", "past", "before", "history", "hx", "family", "preicu", "baseline"}
_SO_FAR = {"at", "far", "until", "ago", "year", "months", "expected", "predicted", "planned"}
_STAY = re.compile(
    r"\b(los|(icu|hosp|hospital)los|length ?of ?stay|verweildauer|stay (length|duration|days|hours)"
    r"|(icu|hospital|hosp|ward|bed) (days|hours)|(days|hours) (in )?(icu|hospital)|duration of stay)\b|^last hour$"
)
_DISCHARGE = re.compile(r"discharg|disposition|entlass|\b(dischtime|disch|outtime|drg)\b")
_OUTCOME = re.compile(
    r"mortality|readmi|surviv|\b(death|deathtime|died|dead|deceased|dod|expired?|alive|outcome|label|follow ?up)\b"
)
_SURVIVAL = re.compile(r"\b(alive|living|surviv\w*|cens\w*|free|u(e)?berleb\w*|lebt|vivant|vivo)\b")
_PATIENT = r"(unique ?)?(patient(en)?|paciente|paziente|pacjenta?|subject|participant|person|proband|member|pat|pt)"
# A bare "pt" is more often a prothrombin time or a tumour's stage.
_PATIENT_ID = re.compile(
    rf"^(?!pt$){_PATIENT}({ID_SUFFIX})?$|^(id|n|no|nr|num|numero)( de| del| du)? {_PATIENT}$"
    r"|^(uniquepid|pid|u?subjid|ipp|nhc|bsn|cpr|personnummer)$|\b(mrn|ssn|nhs (no|number)|medical record)\b"
)
_PERSONAL = re.compile(
    r"^((first|last|full|family|given|sur|vor|nach) ?)?name$|^(nom|prenom|nombre|apellidos?|naam)$"
    r"|\b(e ?mail|(tele)?phone|telefon|address|adresse)\b"
)
_CODE = re.compile(r"\b(id|code|type|typ|tipo|category|kategorie|source|race|ethnicity|ward|region|hospital|site)\b")
_SEX = {"sex", "gender", "patientsex", "patientgender", "sexatbirth", "geschlecht", "sexe", "sexo", "geslacht"}


def _says(pattern: re.Pattern[str], name: str) -> bool:
    parts = words(name)
    return not _PRIOR.intersection(parts) and bool(pattern.search(" ".join(parts)))


def is_stay_length(name: str) -> bool:
    return _says(_STAY, name) and not _SO_FAR.intersection(words(name))


def is_discharge_field(name: str) -> bool:
    return _says(_DISCHARGE, name)


def is_outcome_like(name: str) -> bool:
    return _says(_OUTCOME, name)


def is_survival(name: str) -> bool:
    """Whether an outcome of this name may be 1 for those who are alive, or censored."""
    return _says(_SURVIVAL, name)


def is_identifier(name: str) -> bool:
    """Whether the column would single someone out: it is an id, or a personal detail such as a name or an address."""
    return is_id_name(name) or is_patient_id(name) or bool(_PERSONAL.search(" ".join(words(name))))


def is_patient_id(name: str) -> bool:
    return bool(_PATIENT_ID.search(" ".join(words(name))))


def is_code(name: str) -> bool:
    """Whether the name suggests categories, even if its values are numbers."""
    return bool(_CODE.search(" ".join(words(name))))


def is_sex(name: str) -> bool:
    return "".join(words(name)) in _SEX or flagged_sex(name) is not None


def flagged_sex(name: str) -> str | None:
    """'male', for a yes/no column named male, is_male or sex_male."""
    rest = [word for word in words(name) if word not in {"is", "sex", "gender"}]
    return rest[0] if rest in (["male"], ["female"]) else None


def after_the_fact(name: str) -> bool:
    """Whether the name is that of something known only once the stay is over."""
    return is_stay_length(name) or is_discharge_field(name) or is_outcome_like(name)
