"""Two published validations, against figures that were recomputed with other software."""

from pathlib import Path

import pytest

from cts_core import Study, run

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
BREAST = {"c_index": 0.652, "auroc": 0.681, "brier": 0.224, "observed_expected": 1.018, "cox_slope": 1.056}
COMPETING = {"auroc": 0.715, "brier": 0.087, "observed_expected": 0.806}


def validation(name, real_data, folder):
    study = Study.load(BENCHMARKS / "studies" / f"{name}.toml")
    results = run(study.relocated(lambda path: real_data / path.parent.name / path.name), folder)
    return results, results.scores.set_index("metric")["estimate"]


def test_a_cox_equation_in_another_country(real_data, tmp_path):
    """McLernon et al., Ann Intern Med 2023;176:105."""
    results, scores = validation("breast-equation", real_data, tmp_path)
    assert len(results.predictions) == 686
    assert scores[list(BREAST)].to_dict() == pytest.approx(BREAST, abs=5e-4)


def test_a_risk_with_competing_deaths(real_data, tmp_path):
    """van Geloven et al., BMJ 2022;377:e069249."""
    results, scores = validation("competing-score", real_data, tmp_path)
    assert len(results.predictions) == 1000
    assert scores[list(COMPETING)].to_dict() == pytest.approx(COMPETING, abs=5e-4)
    at_20 = results.at_threshold("recurrence", threshold=0.2).set_index("metric")["estimate"]
    assert at_20["net_benefit"] == pytest.approx(0.0138, abs=5e-5)
