"""What a column's name suggests about it, judged by the words in `assets/words.toml`."""

from typing import get_args

from cts_core.io.format import TimeUnit
from cts_core.io.names import words
from cts_core.io.vocabulary import entries, is_id_name, says


def _says_of_the_stay(name: str, topic: str) -> bool:
    """Whether the name has a word of the topic, and is not about the past, as "prior_discharge" is."""
    return says(name, topic) and not says(name, "name.prior")


def is_stay_length(name: str) -> bool:
    return _says_of_the_stay(name, "name.stay_length") and not says(name, "name.so_far")


def is_discharge_field(name: str) -> bool:
    return _says_of_the_stay(name, "name.discharge")


def time_unit(name: str) -> TimeUnit:
    """The likeliest unit of a column of times, to propose to the user."""
    named = [unit for unit in get_args(TimeUnit) if unit[:-1] in name.casefold()]
    if named:
        return named[0]
    return "days" if is_stay_length(name) else "hours"


def is_outcome_like(name: str) -> bool:
    return _says_of_the_stay(name, "name.outcome")


def is_death(name: str) -> bool:
    return _says_of_the_stay(name, "status.death")


def is_survival(name: str) -> bool:
    """Whether an outcome of this name may be 1 for those who are alive, or censored."""
    return _says_of_the_stay(name, "status.inverted") or _says_of_the_stay(name, "name.survival")


def is_identifier(name: str) -> bool:
    """Whether the column could identify a person: it is an id, or a personal detail such as a name or an address."""
    return is_id_name(name) or is_patient_id(name) or says(name, "name.personal")


def is_patient_id(name: str) -> bool:
    return says(name, "id.patient")


def is_code(name: str) -> bool:
    """Whether the name suggests categories, even if its values are numbers."""
    return says(name, "name.code") and not says(name, "name.count")


def is_demographic(name: str) -> bool:
    """Whether the column defines subgroups in which performance is usually reported, such as sex or ethnicity."""
    return says(name, "name.kind_of_patient") and not after_the_fact(name)


def is_sex(name: str) -> bool:
    return "".join(words(name)) in entries("exact.sex") or flagged_sex(name) is not None


def flagged_sex(name: str) -> str | None:
    """The sex that a yes/no column flags: "male" for one named male, is_male or sex_male. None for other names."""
    rest = [word for word in words(name) if word not in {"is", "sex", "gender"}]
    return rest[0] if rest in (["male"], ["female"]) else None


def after_the_fact(name: str) -> bool:
    """Whether the name is that of something known only once the stay is over."""
    return is_stay_length(name) or is_discharge_field(name) or is_outcome_like(name)
