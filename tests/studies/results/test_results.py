import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu
from sklearn.metrics import roc_auc_score

from cts_core.errors import InputError
from cts_core.protocols import Protocol
from cts_core.studies.manifest import Manifest
from cts_core.studies.points import Points
from cts_core.studies.results import Results, store_resampled_scores
from cts_core.studies.results.scores import leading_methods
from tests.messages import holding, refused
from tests.runs import write_run

NOISE = {"auto": 0.5, "as-is": 1.0, "linear": 1.5}
TABLES = ["learning_curve", "performance", "differences", "wilcoxon", "by_repeat", "delong", "roc", "precision_recall"]
TABLES += ["calibration", "net_benefit", "at_threshold", "worth", "facts", "problems"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("run"), NOISE, outcomes=["NA", "=007"], preset="da-itl")


def areas(predictions, by="repeat"):
    return predictions.groupby(by).apply(lambda rows: roc_auc_score(rows["truth"], rows["prediction"]))


def auroc(table):
    return table[table["metric"] == "auroc"]


def test_a_score_is_the_mean_over_repeats_with_their_spread_apart(results):
    expected = areas(results.predictions.query("outcome == 'NA' and method == 'auto' and fraction == 0.1"))
    row = results.learning_curve("NA").iloc[0]
    assert (row.method, row.fraction, row.n_labelled, row.repeats) == ("auto", 0.1, 500, 3)
    assert [row.estimate, row.spread, row.lowest, row.highest] == pytest.approx(
        list(expected.agg(["mean", "std", "min", "max"]))
    )
    stored = auroc(results.scores).query("outcome == 'NA' and method == 'auto' and fraction == 0.1").iloc[0]
    assert (stored.estimate, stored.low, stored.high) == pytest.approx((row.estimate, row.low, row.high))
    assert row.low < row.estimate < row.high


def test_scoring_a_point_alone_and_afresh_changes_no_number(results):
    point = "outcome == '=007' and method == 'linear' and fraction == 0.1"
    scorer = Points(results.manifest, results.study.protocol, results.record.tested, None)
    alone = scorer.scores(results.predictions.query(point), results.record.fits)
    pd.testing.assert_frame_equal(alone, results.scores.query(point).reset_index(drop=True), check_dtype=False)


def test_each_fold_alerts_at_its_own_threshold():
    tested = pd.DataFrame(
        {"outcome": "y", "period": "", "patient": range(4), "fold": [0, 0, 1, 1], "truth": [0, 1] * 2}
    )
    key = {"outcome": "y", "method": "m", "period": "", "fraction": 1.0, "repeat": 0}
    fits = pd.DataFrame(key | {"fold": [0, 1], "threshold": [0.2, 0.7], "n_labelled": 2, "problem": ""})
    manifest = Manifest(
        study={"target": {"outcomes": ["y"]}},
        outcomes={"y": {"kind": "binary"}},
        methods={"m": {"label": "M", "role": "local"}},
    )
    scores = Points(manifest, Protocol(), tested, None).scores(
        pd.DataFrame(key | {"prediction": [0.1, 0.2, 0.6, 0.8]}), fits
    )
    assert scores.set_index("metric").loc["accuracy", "estimate"] == 1


def test_differences_are_paired_and_name_the_better_method(results):
    scores = auroc(results.performance("NA")).set_index("method")
    row = results.differences("NA").set_index(["method", "reference"]).loc["auto", "linear"]
    assert row.estimate == pytest.approx(scores.estimate["auto"] - scores.estimate["linear"])
    assert row.low > 0 and row.p_value < 0.05 and row.better == "auto"
    errors = results.differences("NA", metric="brier", reference="linear").iloc[0]
    assert errors.high < 0 and errors.better == "auto"


def test_wilcoxon_is_the_rank_sum_test_over_the_papers_35_comparisons(results, monkeypatch):
    deviations = np.random.default_rng(0).normal(size=1000)
    shifts = dict(zip(results.methods, 0.15 * np.arange(len(results.methods)), strict=True))
    like = next(iter(results.record.estimates("NA").values()))
    estimates = {name: replace(like, value=each, bootstrap_deviations=deviations) for name, each in shifts.items()}
    monkeypatch.setattr(results.record, "estimates", lambda *_: estimates)
    table = results.wilcoxon("NA")
    for row in table.itertuples():
        test = mannwhitneyu(deviations + shifts[row.method], deviations + shifts[row.reference], use_continuity=False)
        assert row.p_value == pytest.approx(35 * test.pvalue)
    assert len(table) == 2


def test_wilcoxon_is_only_for_its_preset_and_carries_a_warning(results, tmp_path):
    assert results.wilcoxon("NA")["note"].str.startswith("Not for decisions").tolist() == [True, True]
    assert write_run(tmp_path, NOISE, stays=300).wilcoxon("death").empty


def test_the_table_by_repeat_and_delongs_tests(results):
    table = results.by_repeat("NA", 0.1, ["linear"])
    expected = areas(results.predictions.query("outcome == 'NA' and method == 'linear' and fraction == 0.1"))
    assert table["auroc"].tolist() == pytest.approx(list(expected)) and table["seconds"].tolist() == [0.5] * 3
    tests, pair = results.delong("NA", 0.1), results.delong("NA", 0.1, ["as-is", "linear"])
    corrected = tests.query("method == 'as-is' and reference == 'linear'")["p_value"]
    assert len(tests) == 9 and list(corrected) == pytest.approx(list(1 - (1 - pair["p_value"]) ** 3))


@pytest.mark.parametrize("average", ["micro", "macro", "weighted"])
def test_averages_over_outcomes_equal_scikit_learns(results, average):
    wide = results.predictions.query("method == 'auto' and fraction == 1").pivot(index="id", columns="outcome")
    expected = roc_auc_score(wide["truth"].astype(int), wide["prediction"].astype(float), average=average)
    row = auroc(results.over_outcomes(1.0, ["auto"])).set_index("average").loc[average]
    assert row.estimate == pytest.approx(expected) and row.low < expected < row.high


def test_subgroups_score_their_own_rows_and_refuse_few_events(results):
    table = results.subgroups("NA", "sex", methods=["auto"], threshold=0.3).set_index(["group", "metric"])
    sexes = pd.read_parquet(results.folder / "subgroups.parquet")
    women = results.predictions.query("outcome == 'NA' and method == 'auto' and fraction == 1").merge(sexes)
    women = women[women["sex"] == "F"]
    row = table.loc["F", "auroc"]
    assert (row.n, row.events, row.estimate) == pytest.approx((len(women), women["truth"].sum(), areas(women)[0]))
    assert table.estimate["F", "alerts"] == pytest.approx(100 * (women["prediction"] >= 0.3).mean())
    blank = table.loc["Not recorded"]
    assert blank["estimate"].isna().all() and blank["note"].str.startswith("not estimable").all()
    assert results.calibration("NA", methods=["auto"], group=("sex", "F"))["n"].sum() == len(women)
    assert results.roc("NA", group=("sex", "Not recorded")).empty


def test_net_benefit_starts_at_treating_everybody(results):
    first = results.net_benefit("NA").iloc[0]
    size = results.record.test_size("NA")
    assert [first.estimate, first.treat_all] == pytest.approx([size.events / size.stays] * 2)


def test_periods_are_averaged(tmp_path):
    results = write_run(tmp_path, NOISE, periods=["2019", "2020"])
    each = [auroc(results.performance("death", period=period)).iloc[0] for period in results.periods]
    mean = auroc(results.performance("death")).iloc[0]
    assert mean.estimate == pytest.approx(np.mean([row.estimate for row in each]))
    assert mean.high - mean.low < min(row.high - row.low for row in each)
    assert results.verdict().period == ("2020",) and holding(results.verdict().sentences(), total=2, noun="period")


@pytest.mark.parametrize(
    "options",
    [
        {"binary": False},
        {"rate": -30},
        {"rate": -6.5},
        {"rate": 30},
        {"stays": 2, "binary": False},
        {"noise": {"auto": None}},
        {"noise": {"auto": 1e9, "linear": 1e9}},
        {"periods": ["a", "b"], "rate": -6.5},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("error")
def test_every_table_keeps_its_columns_on_awkward_runs(results, tmp_path, options):
    awkward = write_run(tmp_path, **{"noise": NOISE, "stays": 400} | options)
    store_resampled_scores(awkward.record)
    for name in TABLES:
        assert list(getattr(awkward, name)("death")) == list(getattr(results, name)("NA"))
    assert list(awkward.subgroups("death", "age")) == list(results.subgroups("NA", "sex", methods=["as-is"]))
    assert set(leading_methods(awkward.record, "death")) == set(awkward.methods) and awkward.over_outcomes().empty
    assert "nan" not in str(awkward.verdict()) and "inf" not in str(awkward.verdict())


def test_a_run_that_has_only_begun_can_be_opened(results, tmp_path):
    shutil.copy(results.folder / "run.json", tmp_path)
    (tmp_path / "status.json").write_text(json.dumps({"state": "running"}))
    begun = Results(tmp_path)
    assert begun.scores.empty and all(getattr(begun, name)("NA").empty for name in TABLES)
    assert "has not finished" in str(begun.verdict())


def test_preparing_drops_the_resamples_of_replaced_predictions(tmp_path):
    write_run(tmp_path, NOISE, stays=300, seed=1)
    results = write_run(tmp_path, NOISE, stays=300)
    store_resampled_scores(results.record)
    assert len(list((tmp_path / "resamples").iterdir())) == len(results.record.points("death"))


def test_mistakes_are_named(results, tmp_path):
    with pytest.raises(InputError, match="no readable run"):
        Results(tmp_path)
    with refused(kind="outcome", name="'dead'"):
        results.verdict("dead")
    with refused(kind="metric", name="'mae'"):
        results.learning_curve("NA", "mae")
    with refused(kind="method", name="'svm'"):
        results.roc("NA", methods=["svm"])
    with refused(kind="period", name="'1999'"):
        results.performance("NA", period="1999")
    with refused(name="'Sex'", nearest="sex"):
        results.subgroups("NA", "Sex")
    with pytest.raises(InputError, match="such as 0.1"):
        results.at_threshold("NA", 10)
