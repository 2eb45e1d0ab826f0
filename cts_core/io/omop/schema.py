"""The tables and columns of OMOP that CTS reads. They are the same in versions 5.3 and 5.4."""

from typing import Annotated, NamedTuple

from pydantic import Field, NonNegativeInt

from cts_core.settings import Settings

START, END = "cohort_start_date", "cohort_end_date"
KEYS = {
    "id": "cohort entry",
    "patient": "person_id",
    "admitted": START,
    "predict_at": START,
    "followed_until": "observation_period_end_date",
    "died": "death_date",
}
"""The keys of a cohort in OMOP, where it does not set them itself."""
SchemaName = Annotated[str, Field(pattern=r"^[\w$-]+(\.[\w$-]+)?$")]


class Omop(Settings):
    cohort: NonNegativeInt
    """The `cohort_definition_id` of the rows of the COHORT table that are the stays."""
    cdm_schema: SchemaName | None = None
    """In a database, the schema with OMOP's tables, if it is not the default one."""
    cohort_schema: SchemaName | None = None
    """The schema with the COHORT table, if it is not that of the others. ATLAS keeps it among its results."""

    def schema_of(self, table: str) -> str | None:
        return (table == "cohort" and self.cohort_schema) or self.cdm_schema


class Domain(NamedTuple):
    """A table of coded records, by the names of its columns."""

    table: str
    concept: str
    date: str

    @property
    def time(self) -> str:
        return self.date + "time"


DOMAINS = {
    "conditions": Domain("condition_occurrence", "condition_concept_id", "condition_start_date"),
    "drugs": Domain("drug_exposure", "drug_concept_id", "drug_exposure_start_date"),
    "procedures": Domain("procedure_occurrence", "procedure_concept_id", "procedure_date"),
    "tests": Domain("measurement", "measurement_concept_id", "measurement_date"),
}
"""By the name of the further table that each becomes. The numbers among the tests become `MEASUREMENTS` too."""
MEASUREMENTS = "measurements"


class Columns(NamedTuple):
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()


TABLES = {
    "cohort": Columns(("cohort_definition_id", "subject_id", START), (END,)),
    "person": Columns(
        ("person_id", "gender_concept_id", "year_of_birth"),
        ("month_of_birth", "day_of_birth", "race_concept_id", "ethnicity_concept_id"),
    ),
    "observation_period": Columns(("person_id", "observation_period_start_date", "observation_period_end_date")),
    "death": Columns(("person_id", "death_date")),
    **{each.table: Columns(("person_id", each.concept, each.date), (each.time,)) for each in DOMAINS.values()},
    "concept": Columns(("concept_id", "concept_name"), ("concept_code", "domain_id")),
    "concept_ancestor": Columns(("ancestor_concept_id", "descendant_concept_id")),
}
TABLES["measurement"] = TABLES["measurement"]._replace(
    optional=(
        "measurement_datetime",
        "value_as_number",
        "value_as_concept_id",
        "unit_concept_id",
        "operator_concept_id",
    )
)
REQUIRED = ("cohort", "person", "observation_period", "concept")
"""The others may be absent, though an outcome needs `concept_ancestor`."""
