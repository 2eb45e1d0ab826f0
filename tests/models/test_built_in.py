"""The models that ship with CTS."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from cts_core import Cohort, InputError, Model, Study, run
from cts_core.data.simulated import write_cohort
from cts_core.models.built_in import RECIPES
from cts_core.models.model import built_in
from cts_core.storage import ASSETS
from cts_core.studies.design import design

US = """id,age,sex,heart rate,systolic BP,creatinine (mg/dL),BUN (mg/dL),lactate,GCS,temperature
well,35,F,72,125,0.8,12,1.0,15,98.6
ill,82,M,128,78,3.0,70,6.5,6,102.2
"""
SI = """Fall;Age;Gender;HR;SBP;Creatinine (µmol/L);Urea (mmol/L);Lactate (mmol/L);GCS;Temp (°C)
well;35;female;72;125;70,736;4,284;1,0;15;37,0
ill;82;male;128;78;265,26;24,99;6,5;6;39,0
"""


def test_they_are_small_and_carry_their_credit_and_limits():
    assert set(built_in()) == set(RECIPES)
    assert sum(path.stat().st_size for path in ASSETS.glob("models/*")) < 20e6
    for name, recipe in RECIPES.items():
        card = Model.load(name).card
        assert card.window_hours == 24 and card.performance and "not a medical device" in card.limits[0]
        assert all("PhysioNet" in line for line in card.credit) and len(card.credit) == len(recipe.cohorts)
        assert ("48 hours or more" in " ".join(card.limits)) == ("PhysioNet 2012" in recipe.cohorts)


@pytest.mark.parametrize("name", RECIPES)
def test_one_value_per_variable_is_enough_in_any_unit(name, tmp_path):
    found = []
    for label, text in (("us", US), ("si", SI)):
        (tmp_path / label).write_text(text, "utf-8")
        scored = Model.load(name).score(tmp_path / label)
        assert len(scored.names) >= 8
        found.append(scored.table["prediction"].to_numpy())
    np.testing.assert_allclose(*found, rtol=0.05)
    assert found[0][1] > 1.3 * found[0][0]


@pytest.mark.slow
def test_they_are_a_source_for_every_kind_of_transfer(tmp_path):
    methods = ["as-is", "da", "hn-lr-2", "auto"]
    study = Study(
        methods=methods,
        cohort=write_cohort(tmp_path, stays=500),
        target={"outcomes": ["mortality"]},
        source={"model": "icu-mortality"},
        protocol={"kind": "holdout", "fractions": [1.0]},
    )
    scores = run(study, tmp_path / "out").scores.query("metric == 'auroc'")
    assert (scores["estimate"] > 0.6).sum() == len(methods)
    assert "PhysioNet" in Model.load(tmp_path / "out/models/mortality/da.cts").card.credit[0]


def test_a_study_on_a_sample_of_their_own_cohort_is_refused(real_data, tmp_path):
    pd.read_csv(real_data / "physionet2012/stays.csv").sample(200, random_state=0).to_csv(
        tmp_path / "s.csv", index=False
    )
    cohort = Cohort(stays=tmp_path / "s.csv", id="RecordID", variables=["Age", "Weight"], missing=["-1"])
    study = Study(
        methods=["as-is"], cohort=cohort, target={"outcomes": ["In-hospital_death"]}, source={"model": "icu-aki"}
    )
    with pytest.raises(InputError, match="trained on PhysioNet 2012"):
        design(study)


def test_they_carry_over_to_other_hospitals(real_data):
    stays = pd.read_csv(real_data / "eicu/stays.csv")
    risks = Model.load("icu-aki").predict(real_data / "eicu/stays.csv", real_data / "eicu/hourly.csv.gz")
    assert risks["id"].tolist() == stays["stay_id"].astype(str).tolist()
    scored = risks["problem"] == ""
    assert scored.mean() > 0.97
    assert roc_auc_score(stays["acute_renal_failure"][scored], risks["prediction"][scored]) > 0.7
