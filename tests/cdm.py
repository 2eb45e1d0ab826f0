"""A small simulated database in OMOP's common data model."""

import numpy as np
import pandas as pd


def simulated_cdm(persons=80):
    """Cohort 4 has the even persons. Concept 11 descends from 10, and only the odd persons have 13."""
    random = np.random.default_rng(0)
    ids = np.arange(1, persons + 1)

    def days(count, first=0, last=1000):
        return (pd.Timestamp("2015-01-01") + pd.to_timedelta(random.integers(first, last, count), "D")).date

    owners = np.repeat(ids, 6)
    tests = len(owners)
    tables = {
        "cohort": {
            "cohort_definition_id": 4 + ids % 2,
            "subject_id": ids,
            "cohort_start_date": days(persons, 400, 600),
        },
        "person": {
            "person_id": ids,
            "gender_concept_id": random.choice([8507, 8532], persons),
            "year_of_birth": random.integers(1940, 1990, persons),
            "person_source_value": [f"MRN{each}" for each in ids],
        },
        "observation_period": {
            "person_id": ids,
            "observation_period_start_date": days(persons, -9, 0),
            "observation_period_end_date": days(persons, 1000, 1100),
        },
        "condition_occurrence": {
            "person_id": owners,
            "condition_concept_id": np.where(owners % 2, 13, random.choice([0, 11, 12, 12], tests)),
            "condition_start_date": days(tests),
        },
        "measurement": {
            "person_id": owners,
            "measurement_concept_id": random.choice([20, 21], tests),
            "measurement_date": days(tests, 300, 303),  # So that some are on one day.
            "value_as_number": random.normal(100, 10, tests).round(1),
            "unit_concept_id": pd.array([None] * tests, "Int64"),
        },
        "concept": {"concept_id": [10, 11, 12, 13, 14, 20, 21], "concept_name": list("ABCDEFG")},
        "concept_ancestor": {
            "ancestor_concept_id": [10, 11, 12, 14, 13],
            "descendant_concept_id": [11, 11, 12, 13, 13],
        },
    }
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}
