"""Studies by period, from the protocol to the finding in words."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from cts_core.cli import main
from cts_core.data.cohort import Cohort
from cts_core.data.periods import in_order
from cts_core.data.simulated import DRUGS, write_cohort
from cts_core.errors import InputError
from cts_core.methods.boosting import Boosting
from cts_core.models.model import Model
from cts_core.report import drift as report
from cts_core.report.public import public
from cts_core.runner import run
from cts_core.studies import drift, shift
from cts_core.studies.design import design
from cts_core.studies.study import Study
from tests.messages import holding

GBM = ["transfer-gbm", "transported-gbm", "adapted-gbm", "refitted-gbm"]


def table(years=(2018, 2019, 2020), size=1500, level=0.0, turn=0.0):
    """After the first year, `level` is added to the log-odds, and `turn` moves weight to another marker."""
    random, year = np.random.default_rng(0), np.repeat(years, size)
    stays = pd.DataFrame(random.standard_normal((len(year), 3)), columns=["m1", "m2", "m3"]).assign(year=year)
    later = year != years[0]
    margin = -1.5 + later * level + 1.5 * np.where(later, (1 - turn) * stays["m1"] + turn * stays["m2"], stays["m1"])
    return stays.assign(
        event=(random.random(len(year)) < expit(margin)).astype(float),
        amount=margin + random.standard_normal(len(year)),
        person=random.integers(5 * len(year), size=len(year)),
        group=random.choice(["x", "y"], len(year)),
    )


def study(folder, stays, methods=("transported-gbm", "transfer-gbm"), outcome="event", source=(2018,), **protocol):
    stays.to_csv(folder / "stays.csv", index=False)
    return Study(
        methods=list(methods),
        cohort=Cohort(stays=folder / "stays.csv", patient="person", period="year", ignore=["event", "amount"]),
        target={"outcomes": [outcome]},
        source={"where": {"year": list(source)}} if source else None,
        protocol={"kind": "by-period", "fractions": [1.0], "repeats": 1, "test_fraction": 0.4} | protocol,
        settings={name: {"trials": 1} for name in methods if name in GBM},
    )


@pytest.fixture(scope="module")
def aged(tmp_path_factory):
    """The events double, 2021 has none, and in 2022 the outcome was not recorded."""
    folder, stays = tmp_path_factory.mktemp("aged"), table(range(2018, 2023), level=1.2)
    stays.loc[stays["year"] >= 2021, "event"] = np.where(stays.loc[stays["year"] >= 2021, "year"] == 2021, 0, np.nan)
    stays.loc[stays["year"] >= 2020, "m3"] = np.nan
    stays.loc[stays["year"] >= 2020, "m2"] += 1
    return run(study(folder, stays, GBM), folder / "out")


@pytest.mark.parametrize("replay", [False, True])
def test_no_patient_is_on_both_sides_and_there_is_one_source(tmp_path, replay):
    plan = design(study(tmp_path, table(range(2018, 2022), 300), replay=replay))
    people, year = plan.target.tables.patients, plan.target.tables.stays["year"].to_numpy()
    assert [split.domain for split in plan.splits] == ["2019", "2020", "2021"][replay:]
    assert len(set(people[year == 2020]) & set(people[year == 2019])) > 5
    for split in plan.splits:
        assert not set(people[split.test]) & {
            *people[split.train],
            *plan.sources[""].dataset.tables.patients[plan.sources[""].rows[split]],
        }
        assert set(year[split.test]) == {int(split.domain)}
        assert set(year[split.train]) == (set(range(2019, int(split.domain))) if replay else {int(split.domain)})
        np.testing.assert_array_equal(plan.sources[""].rows[split], plan.sources[""].rows[plan.splits[0]])


def test_a_replays_source_never_lies_in_the_future(tmp_path):
    replay = study(tmp_path, table(size=300), replay=True).with_(source={"where": {"group": "x"}})
    plan = design(replay)
    assert set(plan.sources[""].dataset.tables.stays["year"].iloc[plan.sources[""].rows[plan.splits[0]]]) == {2018}
    with pytest.raises(InputError, match="Choose earlier periods"):
        design(replay.with_(source={"where": {"year": 2020}}))


@pytest.mark.parametrize(
    ("unit", "names"),
    [
        ("quarter", ["2019Q3", "2019Q4", "2020Q1"]),
        ("month", ["2019-09", "2019-10", "2020-01"]),
        ("year", ["2019", "2020"]),
    ],
)
def test_dates_are_grouped(tmp_path, unit, names):
    stays = table(["2018-05-17", "2020-01-30", "2019-10-14", "2019-09-30"], 100)
    assert [split.domain for split in design(study(tmp_path, stays, period_unit=unit)).splits] == names


def test_periods_are_ordered_by_their_numbers():
    assert in_order(["10", "", "9", "-1", "9.5"]) == ["-1", "9", "9.5", "10"]
    assert in_order(["wave 10", "wave 2"]) == ["wave 2", "wave 10"]


@pytest.mark.parametrize(
    ("years", "options", "message"),
    [
        ([2018], {"source": None, "methods": ["xgboost"]}, "single period here .2018.*at least two periods"),
        ([2018, 2019], {"replay": True}, "A replay needs at least two periods after the source's"),
        ([2018, 2019], {"period_unit": "month"}, "Only dates can be grouped by month"),
        (["early", "late", "middle"], {"source": ["early"]}, "order of the periods"),
        (range(2018, 2400), {}, "at most 240"),
        ([2018, 2019], {"kind": "holdout", "replay": True}, "by-period"),
    ],
)
def test_periods_that_cannot_show_drift_are_explained(tmp_path, years, options, message):
    with pytest.raises(InputError, match=message):
        design(study(tmp_path, table(list(years), 20), **options))


def test_a_changed_event_rate_is_found_and_worded(tmp_path):
    results = run(study(tmp_path, table(level=1.2)), tmp_path / "out")
    finding = drift.finding(results)
    assert finding.advice == results.verdict().headline
    assert (finding.calibration, finding.discrimination) == ("changed", "none seen")
    assert finding.headline.startswith("The 2018 model now predicts ")
    assert finding.headline.endswith("of the events that occur; updating it repairs most of that.")
    assert drift.alarms(results)[["period", "kind"]].to_numpy().tolist() == [
        ["2019", "calibration"],
        ["2020", "calibration"],
    ]


def test_events_that_stop_are_not_called_no_drift(tmp_path):
    stays = table(range(2018, 2022))
    stays.loc[stays["year"] == 2021, "event"] = 0
    stays = stays[(stays["year"] != 2020) | (stays.index % 50 == 0)]  # Few events, as expected of few patients.
    finding = drift.finding(run(study(tmp_path, stays, ["transported-gbm"]), tmp_path / "out"))
    assert finding.headline.startswith("The 2018 model expects far more events than were recorded in 2021.")
    assert finding.advice == "Check how the outcome is recorded."


def test_scores_by_period_equal_scikit_learns_and_mark_what_is_not_estimable(aged):
    rows = drift.by_period(aged, "event").set_index(["period", "method"])
    for (period, method), own in aged.predictions.query("period < '2021'").groupby(["period", "method"], observed=True):
        assert rows.loc[(period, method), "estimate"] == pytest.approx(roc_auc_score(own["truth"], own["prediction"]))
    assert rows.loc[["2021", "2022"], "estimate"].isna().all()
    assert set(rows.loc[["2021", "2022"], "note"]) == {"not estimable: too few events"}
    gap = drift.gaps(aged, "event", "refitted-gbm", "transported-gbm")["estimate"]
    expected = rows.xs("refitted-gbm", level=1)["estimate"] - rows.xs("transported-gbm", level=1)["estimate"]
    np.testing.assert_allclose(gap, expected, atol=1e-9)


def test_shift_and_missingness_equal_a_plain_count(aged):
    plan = design(aged.study)
    source, stays = (
        plan.sources[""].dataset.tables.stays.iloc[plan.sources[""].rows[plan.splits[0]]],
        plan.target.tables.stays,
    )
    now, rows = stays[stays["year"] == 2020], shift.describe(plan)["shift"].query("period == '2020'")
    rows = rows.set_index(["variable", "level"])
    expected = (now["m2"].mean() - source["m2"].mean()) / np.sqrt((now["m2"].var() + source["m2"].var()) / 2)
    assert rows.loc[("m2", ""), "difference"] == pytest.approx(expected, abs=0.04)
    assert rows.loc[("group", "x"), "mean"] == pytest.approx((now["group"] == "x").mean())
    assert rows.loc[[("m3", ""), ("m2", "")], "missing"].tolist() == [1, 0]
    assert report.shift(aged).table["Variable"][0] == "m2"
    assert report.missingness(aged).table["Variable"][0] == "m3"
    rates = report.events(aged, "event").table.set_index("Period")
    assert rates.loc["2020", ["Stays", "Events"]].tolist() == [len(now), now["event"].sum()]


def test_cells_that_rest_on_few_patients_are_blank(tmp_path):
    stays = table(size=200).assign(rare=lambda rows: (rows.index % 200 < np.where(rows["year"] == 2019, 4, 40)) * 1)
    results = run(study(tmp_path, stays, ["transported-gbm"]), tmp_path / "out")
    shares = report.characteristics(public(results)).table.set_index("Period")["rare"]
    assert np.isnan(shares["2019"]) and shares["2020"] == pytest.approx(0.2)


def test_the_report_has_every_exhibit(aged):
    exhibits = report.exhibits(aged)
    assert [each.title for each in exhibits] == [
        "AUROC by period",
        "Observed/expected by period",
        "Balanced accuracy by period",
        "A new model against keeping the old one",
        "What Drift repair (TransferGBM) leans on",
        "Event rate by period",
        "Patients by period",
        "How the variables shift",
        "What is missing, by period",
    ]
    assert "Not estimable: 2021, 2022." in exhibits[0].caption


def test_a_stable_cohort_shows_no_drift_and_each_booster_is_grown_once(tmp_path, home, monkeypatch):
    grown, cross_fit = [], Boosting._cross_fit
    monkeypatch.setattr(Boosting, "_cross_fit", lambda *arguments: grown.append(1) or cross_fit(*arguments))
    finding = drift.finding(run(study(tmp_path, table(), GBM), tmp_path / "out"))
    assert (finding.status, finding.alarm) == ("fine", False)
    assert len(grown) == 1 + 2 * 2


def test_a_replay_finds_lost_discrimination_and_the_command_prints_it(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(study(tmp_path, table(turn=0.8), replay=True).to_toml())
    assert not main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")])
    printed = " ".join(capsys.readouterr().out.split())
    assert "ranking worse. The 2018 model now ranks patients less well than it did. Adapt" in printed


def test_a_continuous_outcome_drifts_in_its_own_unit(tmp_path):
    results = run(study(tmp_path, table(size=500, level=2), outcome="amount"), tmp_path / "out")
    assert holding([drift.finding(results).headline], way="lower", how="updating it", amount="most")
    assert report.exhibits(results)[1].title == "Mean error by period"


def test_without_a_source_model_or_enough_events_the_finding_says_so(tmp_path):
    alone = run(study(tmp_path, table(size=200), ["naive-bayes"], source=None), tmp_path / "alone")
    assert drift.assess(alone).method is None and not drift.finding(alone).checked
    assert "transported-gbm" in drift.finding(alone).text
    assert len(report.exhibits(alone)) == 6  # Nothing is blank, so there is no chart of missing values.
    few = run(study(tmp_path, table(size=60), test_fraction=0.1), tmp_path / "few")
    assert drift.finding(few).status == "too early to say"
    assert report.scores(few, "event").table["AUROC"].isna().all()


def test_patient_days_train_under_the_papers_preset_and_the_model_scores_new_stays(tmp_path):
    daily = {"creatinine": "creatinine", "drugs": list(DRUGS), "trends": ["systolic_pressure"]}
    cohort = write_cohort(tmp_path, 900).with_(daily=daily)
    years = Study(
        preset="transfer-gbm",
        methods=["transfer-gbm"],
        cohort=cohort,
        target={"outcomes": ["aki_stage1_48h"], "where": {"year": 2022}},
        source={"where": {"year": list(range(2015, 2022))}},
        protocol={"fractions": [1.0], "repeats": 1, "test_fraction": 0.5},
        settings={"transfer-gbm": {"trials": 1, "folds": 3}},
    )
    results = run(years, tmp_path / "out")
    assert results.record.tested["patient"].nunique() < len(results.record.tested) / 1.5
    assert roc_auc_score(results.predictions["truth"], results.predictions["prediction"]) > 0.6
    model = Model.load(tmp_path / "out/models/aki_stage1_48h/transfer-gbm.cts")
    risks = model.predict(cohort.stays, cohort.events).set_index("id")["prediction"]
    np.testing.assert_allclose(risks[results.predictions["id"]], results.predictions["prediction"], rtol=1e-5)
