import re

import numpy as np
import pytest
from scipy.special import expit, logit

from cts_core.data.disclosure import PublicWording
from cts_core.issues import Issue
from cts_core.messages import Message
from cts_core.studies.results import Results
from tests.messages import holding
from tests.runs import write_run

AS_IT_IS = "Use the hospital A model as it is."


@pytest.mark.parametrize(
    ("noise", "options", "headline", "method"),
    [
        ({"as-is": 0.2, "auto": 0.2, "linear": 2}, {}, AS_IT_IS, "as-is"),
        ({"as-is": 0, "linear": 0}, {}, AS_IT_IS, "as-is"),
        ({"as-is": 0.3}, {}, AS_IT_IS, "as-is"),
        ({"as-is": 0.3}, {"shift": {"as-is": 0.6}}, "before you use it", None),
        ({"as-is": 0.3, "linear": 1}, {"shift": {"as-is": 0.6}}, "Train locally", "linear"),
        ({"as-is": 0.2, "recalibrated": 0.2, "linear": 2}, {"shift": {"as-is": 1}}, "Recalibrate", "recalibrated"),
        ({"as-is": 1.5, "auto": 0.3, "linear": 2}, {}, "Adapt the hospital A model: use “AUTO”.", "auto"),
        ({"as-is": 2, "da": 2, "linear": 0.3}, {}, "Train locally", "linear"),
        ({"auto": 0, "linear": 0}, {}, "Train locally", "linear"),
        ({"auto": 0.1, "linear": 9}, {"stays": 300, "rate": -5.5}, "too few events to tell", None),
        ({"auto": 500, "linear": 500}, {}, "better than chance", None),
        ({"auto": 0.3, "linear": 2}, {"binary": False}, "Adapt", "auto"),
        ({"auto": 2, "linear": 0.3}, {"binary": False}, "Train locally", "linear"),
        ({"linear": 500}, {"binary": False}, "is not fit for use", None),
        ({"as-is": 0.3}, {"binary": False, "shift": {"as-is": 1}}, "before you use it", None),
        ({"auto": 0.3, "linear": 2}, {"source": False}, "Use “AUTO”.", "auto"),
        ({"as-is": 0.5, "linear": None}, {}, AS_IT_IS, "as-is"),
        ({"linear": None}, {}, "no method could be fitted", None),
        ({"da": 0, "linear": 1, "xgboost": 3}, {"source": {"ceiling": True}}, "Train locally", "linear"),
        ({"da": 0}, {"source": {"ceiling": True}}, "No verdict", None),
    ],
)
def test_the_verdict_fits_the_truth(tmp_path, noise, options, headline, method):
    verdict = write_run(tmp_path, noise, fractions=[1.0], **options).verdict()
    assert headline in verdict.headline and verdict.method == method
    assert not re.search(r"\d", verdict.headline)


def test_worth_and_crossing_recover_the_planted_sizes(tmp_path):
    # Local training equals the source model at a tenth of the 5,000 patients.
    noise = {"as-is": 1.0, "linear": lambda fraction: (0.1 / fraction) ** 0.4}
    results = write_run(tmp_path, noise, stays=6000, fractions=[0.01, 0.05, 0.25, 1.0])
    verdict = results.verdict()
    worth = verdict.worth[0]
    assert 250 < worth.low < 500 < worth.high < 1250 and verdict.crossings == pytest.approx([500], rel=0.3)
    assert (verdict.answer, verdict.choice.transfer_effect) == ("local", "harms") and "worse" in verdict.remark
    (helps,) = holding(verdict.sentences(), effect="helps")
    assert helps.values["sizes"][0] == 50 and holding(verdict.sentences(), chaser="Local training")
    assert results.verdict("death", 0.01).answer == "as-is"


def test_a_blend_that_is_only_the_source_model_is_called_so(tmp_path):
    results = write_run(tmp_path, {"auto": 0, "as-is": 0, "linear": 2})
    assert "With no local training, the hospital A model beats" in str(results.verdict())


def test_events_are_counted_in_stays_where_patients_return(tmp_path):
    verdict = write_run(tmp_path, {"linear": 1}, stays=400, fractions=[1.0]).verdict()
    assert re.search(r"400 stays of 200 patients, \d+ events", str(verdict))


def test_a_pretrained_method_is_transfer_even_without_a_source(tmp_path):
    write_run(tmp_path, {"da": 0.3, "auto": 2, "linear": 2}, fractions=[1.0], source=False, pretrained=["da"])

    results = Results(tmp_path)
    assert results.verdict().choice.transfer_effect == "helps" and results.manifest.role("auto") == "local"


def test_worth_is_not_extrapolated(tmp_path):
    verdict = write_run(tmp_path, {"auto": 0.1, "linear": lambda fraction: 3 - fraction}).verdict()
    assert verdict.worth[0].matched == np.inf and not verdict.crossings
    (claim,) = holding(verdict.sentences(), most=5000, patients=verdict.typical_worth.patients)
    assert "matched" not in claim.values


def test_losing_transfer_methods_are_named_beside_a_winning_one(tmp_path):
    verdict = write_run(tmp_path, {"auto": 0.1, "da": 4, "linear": 1.2}, fractions=[1.0]).verdict()
    assert verdict.winner == "auto" and holding(verdict.sentences(), losers=[{"method": "“DA”"}])


def test_the_events_needed_do_settle_an_open_comparison(tmp_path):
    noise = {"auto": 1.0, "linear": 1.25}
    small = write_run(tmp_path / "small", noise, stays=600, fractions=[1.0])
    needed = small.verdict().events_needed
    assert small.verdict().choice.certainty == "open" and holding([small.verdict().certainty], needed=needed)
    main, growth = small.verdict().choice.regret, 1 + needed / small.record.test_size("death").events
    # The margin shrinks with the root of the events, to a size that the nearer end of the question clears.
    assert (main.gain - main.low) / np.sqrt(growth) == pytest.approx(0.73 * (0.005 - main.gain), rel=0.1)


def test_every_observed_count_can_be_hidden(tmp_path):
    results = write_run(tmp_path, {"auto": 1, "linear": lambda fraction: 2 - fraction}, fractions=[0.0014, 1.0])
    for fraction in (0.0014, 1.0):
        verdict = results.verdict("death", fraction)
        text = " ".join(map(PublicWording().say, [verdict.certainty, *verdict.sentences()]))
        assert "few" in text and not re.search(r"(?<![\d.,])([1-9]|10) (local |test )?(patients|events|or fewer)", text)


def test_advice_is_given_while_the_comparison_is_open(tmp_path):
    verdict = write_run(tmp_path, {"auto": 1, "linear": 1}, stays=300, fractions=[1.0]).verdict()
    assert verdict.method and not verdict.winner and verdict.choice.certainty == "open"
    # Only the sentence for an open choice has both a rival and the most that it could gain.
    assert {"rival", "most"} <= verdict.certainty.values.keys()


def test_the_users_threshold_decides_whether_anything_is_fit(tmp_path):
    assert write_run(tmp_path, {"linear": 2}, fractions=[1.0]).verdict().method == "linear"
    verdict = Results(tmp_path, threshold=0.9).verdict()
    assert (verdict.answer, verdict.choice.obstacle) == ("none", "no benefit")
    assert (
        holding([verdict.headline], percent=90, method="“LINEAR”") and "acting" in verdict.headline.values["no_model"]
    )


def test_it_leads_with_the_question_and_at_most_four_figures(tmp_path):
    results = write_run(tmp_path, {"as-is": 0.3, "recalibrated": 0.3, "linear": 2}, shift={"as-is": 0.7})
    verdict, events = results.verdict(), results.record.test_size("death").events
    assert verdict.question().startswith(
        f"Predicting “death” (tested on 2,000 stays of 1,000 patients, {events} events)"
    )
    ratio = results.performance("death", methods=["as-is"]).set_index("metric")["estimate"]["observed_expected"]
    assert int(re.search(r"risks are (\d+)% too high", verdict.remark)[1]) == pytest.approx(100 / ratio - 100, abs=2.5)
    alerts = results.at_threshold("death", methods=[verdict.method]).set_index("metric")["estimate"]
    assert len(verdict.figures()) == 4
    assert verdict.figures()[2].value == f"Finds {100 * alerts['sensitivity']:.0f} of 100 events"


def test_a_trusted_finding_stands_beside_the_advice(tmp_path):
    manifest = write_run(tmp_path, {"linear": 1}, fractions=[1.0]).manifest
    findings = (Issue("leak", Message("'x' gives the outcome away."), stops=False, trusted=True),)
    (tmp_path / "run.json").write_text(manifest.model_copy(update={"findings": findings}).model_dump_json())
    verdict = Results(tmp_path).verdict()
    assert "failed a check" in verdict.concerns[0] and "'x' gives the outcome away." in str(verdict)


def test_the_reasons_are_few_and_repeat_nothing_that_stands_beside_the_advice(tmp_path):
    noise = {"as-is": 0.5, "auto": 0.6, "da": 4, "linear": lambda fraction: 0.3 / fraction}
    conclusion = write_run(tmp_path, noise, stays=600, shift={"as-is": 1}, fractions=[0.1, 0.3, 1.0]).conclusion()
    assert 3 <= len(conclusion.reasons) <= 5
    for beside in (conclusion.remark, conclusion.certainty, *conclusion.concerns):
        assert beside and str(conclusion).count(beside) == 1


@pytest.mark.parametrize(
    ("noise", "source"),
    [({"linear": 1, "xgboost": 2}, False), ({"as-is": 0.3, "recalibrated": 0.3}, {"score": "news"})],
)
def test_a_study_that_is_not_about_transfer_does_not_speak_of_it(tmp_path, noise, source):
    conclusion = write_run(tmp_path, noise, source=source, shift={"as-is": 1}).conclusion()
    assert not re.search(r"(?i)transfer|borrow|source", str(conclusion))


@pytest.mark.parametrize(
    ("slope", "fault"),
    [(0.4, "high risks are too low and low risks too high"), (1.7, "high risks are too high and low")],
)
def test_a_wrong_slope_is_told_as_a_clinician_would_see_it(tmp_path, slope, fault):
    results = write_run(tmp_path, {"as-is": 0}, stays=1500, rate=0, fractions=[1.0])
    rows = results.predictions
    rows.assign(prediction=expit(slope * logit(rows["prediction"]))).to_parquet(tmp_path / "predictions.parquet")
    assert fault in Results(tmp_path).verdict().remark


def test_a_source_that_saw_the_outcomes_is_a_concern_and_so_is_never_folded_away(tmp_path):
    verdict = write_run(tmp_path, {"da": 0, "linear": 1}, fractions=[1.0], source={"ceiling": True}).verdict()
    assert "upper bound" in verdict.concerns[0]


def test_a_study_by_period_is_judged_on_its_latest_periods(tmp_path):
    verdict = write_run(tmp_path, {"linear": 1}, stays=1500, fractions=[1.0], periods=[*"1234"]).verdict()
    assert verdict.periods == ["3", "4"] and verdict.tested.events >= 100


def test_of_two_miscalibrated_methods_the_simpler_is_not_called_better_calibrated(tmp_path):
    noise = {"da": 0.3, "linear": 0.34}
    verdict = write_run(tmp_path, noise, stays=4000, fractions=[1.0], shift=dict.fromkeys(noise, 0.6)).verdict()
    assert verdict.method == "linear"
    assert "It does about as well as “DA”, and is simpler." in " ".join(verdict.sentences())
