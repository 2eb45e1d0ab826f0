import numpy as np
from scipy.special import expit

from cts_core.review import review
from tests.sources.test_equation import LOGIT, patients, predictions, study_of, total
from tests.sources.test_equation_scope import question


def test_ratios_taken_for_coefficients_stop_and_the_first_answer_mends_them(tmp_path):
    ratios = {text: float(np.exp(coefficient)) for text, coefficient in LOGIT["terms"].items()}
    study = study_of(tmp_path, LOGIT | {"terms": ratios})
    study = question(study, "certain-risks", "age").remedies[0].settle(study)
    np.testing.assert_allclose(predictions(study), expit(total(patients()) - 4), rtol=1e-4)


def test_risks_of_nearly_0_stop_unless_the_event_is_that_rare(tmp_path):
    question(study_of(tmp_path, LOGIT | {"intercept": -40}), "certain-risks", "age")
    frame = patients(6000)
    frame["died"] = 1 * (np.random.default_rng(1).random(6000) < expit(total(frame) - 8.8))
    assert "certain-risks" not in [
        each.code for each in review(study_of(tmp_path, LOGIT | {"intercept": -8.8}, frame)).findings
    ]


def test_an_equation_without_its_intercept_may_be_recalibrated(tmp_path):
    study = study_of(tmp_path, LOGIT | {"intercept": 0, "terms": {"age": 0.2}})
    question(study, "certain-risks", "age")
    assert not review(study.with_(methods=["as-is", "recalibrated"])).stops


def test_an_alert_of_0_or_1_is_no_risk(tmp_path):
    frame = patients()
    frame["alert"] = 1 * (total(frame) > 2.5)
    question(study_of(tmp_path, frame=frame).with_(source={"score": "alert"}), "certain-risks", "alert")


def test_a_candidate_that_cannot_be_tested_is_not_dropped(tmp_path):
    frame = patients()
    frame["saps"] = (total(frame) * 4).round()
    study = study_of(tmp_path, frame=frame)
    both = study.with_(source=None, sources={"paper": {"equation": LOGIT}, "saps": {"score": "saps"}})
    for each in (both, study.with_(source={"score": "saps"}, methods=["as-is", "linear"])):
        assert [(stop.code, stop.columns) for stop in review(each).stops] == [("untested-source", ("saps",))]
        assert not review(each.with_(methods=["as-is", "recalibrated"])).stops
    assert [stop.code for stop in review(both.with_(methods=["revised"])).stops] == ["untested-source"]
