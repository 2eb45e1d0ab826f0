import numpy as np
import pandas as pd
import pytest

from cts_core.data.cohort import Cohort
from cts_core.workspace.proposals import likeliest_outcome, possible_outcomes, site_column

COHORT = Cohort(stays="stays.csv")
FLAG, AMOUNT, GROUP = np.arange(100.0) % 2, np.arange(100.0), np.arange(100.0) % 4


@pytest.mark.parametrize("name", ["disease", "day30", "sepsis_after_24h", "Died", "status"])
def test_an_event_that_is_named_like_an_outcome_is_proposed(name):
    stays = pd.DataFrame({"age": AMOUNT, "sex": FLAG, name: FLAG, "icu_days": AMOUNT, "smoker": FLAG})
    assert possible_outcomes(COHORT, stays) == [name, "icu_days", "smoker", "age", "sex"]
    assert likeliest_outcome(COHORT, stays) == name


def test_where_names_say_nothing_the_last_event_is_listed_first_but_not_chosen():
    stays = pd.DataFrame({"age": AMOUNT, "chol": AMOUNT, "smoking_status": FLAG, "num": FLAG, "sex": FLAG})
    assert possible_outcomes(COHORT, stays) == ["num", "smoking_status", "chol", "age", "sex"]
    assert likeliest_outcome(COHORT, stays) is None


@pytest.mark.parametrize("name", ["hospital", "Study centre", "hospitalid", "SiteCode"])
def test_a_column_of_hospitals_is_found(name):
    assert site_column(pd.DataFrame({"age": AMOUNT, name: GROUP})) == name


@pytest.mark.parametrize("name", ["hospital_days", "In-hospital_death", "tumour site", "died in hospital", "parasite"])
def test_other_columns_are_not_taken_for_hospitals(name):
    assert site_column(pd.DataFrame({name: GROUP})) is None
