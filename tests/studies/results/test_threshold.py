"""The user's own threshold, and the gaps between subgroups."""

import numpy as np
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from cts_core import InputError, Model, Results, run
from cts_core.cli import main
from cts_core.report.public import public
from tests.messages import holding
from tests.protocols.test_choosing import stays_of, study_of
from tests.runs import write_run


def test_a_threshold_is_added_to_finished_results_and_used_throughout(tmp_path):
    study, out, stays = study_of(tmp_path), tmp_path / "run", stays_of(400)
    assert run(study, out).record.threshold("died") == pytest.approx(stays["died"].mean(), abs=0.02)
    results = run(study.with_(target=study.target.with_threshold(0.45, "DIED")), out)
    expected = recall_score(stays["died"], stays["risk"] >= 0.45)
    for table, name in [(results.at_threshold("died"), "sensitivity"), (results.scores, "recall")]:
        assert table.set_index("metric")["estimate"][name] == pytest.approx(expected)
    assert public(results).record.threshold("died") == Model.load(out / "models/died/as-is.cts").card.threshold == 0.45
    for view, percent in [(results, 45), (Results(out, 0.1), 10)]:
        assert holding([text for figure in view.verdict().figures() for text in figure], percent=percent)


def test_the_command_line_takes_a_threshold(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(study_of(tmp_path).to_toml())
    command = ["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "run"), "--threshold"]
    assert not main([*command, "0.3"]) and "At a risk of 30%" in capsys.readouterr().out
    assert main([*command, "30"]) == 2 and "0.1 for 10%" in capsys.readouterr().err


@pytest.mark.parametrize(("given", "message"), [(20, "0.1 for 10%"), ("20%", "0.1 for 10%"), ({"dead": 0.2}, "'dead'")])
def test_a_mistaken_threshold_is_explained(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        study_of(tmp_path).with_(target={"outcomes": "died", "threshold": given})


def test_gaps_are_differences_from_the_largest_group(tmp_path):
    results = write_run(tmp_path, {"linear": 1}, fractions=[1.0])
    gaps = results.subgroup_gaps("death", "sex").set_index("metric")
    gap, sexes = gaps.loc["auroc"], [gaps.loc["auroc", "group"], gaps.loc["auroc", "reference"]]
    first, second = (results.record.held_out("death", "linear", 1.0, None, ("sex", sex)) for sex in sexes)
    areas = [roc_auc_score(held.outcome.values, held.predictions[0]) for held in (first, second)]
    assert len(first.rows) <= len(second.rows) and gap["estimate"] == pytest.approx(areas[0] - areas[1])
    own = results.subgroups("death", "sex").query("metric == 'auroc'").dropna()
    assert gap["high"] - gap["low"] == pytest.approx(np.hypot(*(own["high"] - own["low"])), rel=0.15)
    assert "sensitivity" in gaps.index and "sensitivity" not in set(
        public(results).subgroup_gaps("death", "sex")["metric"]
    )


def test_the_report_gets_the_same_advice_without_exact_counts(tmp_path):
    results = write_run(tmp_path, {"as-is": 1, "linear": 1}, stays=614)
    exact, shown = results.verdict("death"), public(results).verdict("death")
    text = " ".join([shown.question(), *shown.sentences(), *map(" ".join, shown.figures())])
    assert shown.headline == exact.headline and "614" in exact.question() and "614" not in text and "307" not in text
    assert set(public(results).histogram("death")["n"] % 10) <= {0, 5}
