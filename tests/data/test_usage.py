"""What is not used is not judged, and what reading loses is accounted for."""

import numpy as np
import pandas as pd
import pytest

from cts_core import Study, run
from cts_core.data.codebook import open_points
from cts_core.data.cohort import Cohort
from cts_core.data.expressions import Expression
from cts_core.data.lookalikes import lookalikes
from cts_core.errors import InputError
from cts_core.execution.loading import load
from cts_core.io.format import Ambiguous
from cts_core.models.model import Model
from cts_core.studies.design import design
from tests.messages import refused

SIZE = 120
# By the code of its question: a column's usual cells, and one more.
DOUBTFUL = {
    "numbers-or-codes": (["1.5", "2.5"], "clotted"),
    "several-units": (["70 kg", "80 kg"], "150 lb"),
    "decimal-mark": (["1,234", "2,5", "2.5"], "3,456"),
    "no-date": (["2020-01-20", "2021-02-21"], "2010-12-00"),
    "date-order": (["01/02/2020", "03/04/2021"], "05/06/2021"),
    "mixed-dates": (["20/01/2020", "21/02/2021"], "01/20/2021"),
}
DATES = ["no-date", "date-order", "mixed-dates"]


def cells(code):
    usual, odd = DOUBTFUL[code]
    return [*np.resize(usual, SIZE - 1), odd]


@pytest.fixture
def write(tmp_path):
    def write(**columns):
        random = np.random.default_rng(0)
        frame = pd.DataFrame({"id": range(SIZE), "marker": random.normal(size=SIZE), "died": np.arange(SIZE) % 3 == 0})
        frame.assign(**columns).to_csv(tmp_path / "stays.csv", index=False)
        return {"stays": tmp_path / "stays.csv", "id": "id"}

    return write


def study_of(cohort, **keys):
    return Study(**{"methods": ["linear"], "cohort": cohort, "target": {"outcomes": ["died"]}} | keys)


@pytest.mark.parametrize("code", DOUBTFUL)
@pytest.mark.parametrize("choice", [{"ignore": ["extra"]}, {"variables": ["marker"]}])
def test_a_column_outside_the_study_raises_no_question(write, code, choice):
    cohort = Cohort(**write(extra=cells(code)), **choice)
    assert cohort.load().doubts["extra"].code == code
    assert not cohort.load().issues
    assert design(study_of(cohort)).target.inputs.variables == ["marker"]


@pytest.mark.parametrize("code", DOUBTFUL)
@pytest.mark.parametrize(
    "use", [{"period": "Extra"}, {"derived": {"gap": "is_blank(extra)"}}, {"include": {"keep": "not is_blank(extra)"}}]
)
def test_an_ignored_column_is_judged_once_a_setting_reads_it(write, code, use):
    with refused(code, "extra"):
        load(Cohort(**write(extra=cells(code)), ignore=["extra"], **use))


@pytest.mark.parametrize(
    "use",
    [
        {"methods": ["as-is"], "source": {"score": "extra"}},
        {"methods": ["as-is"], "source": {"equation": {"link": "logit", "intercept": 0, "terms": {"log(extra)": 1}}}},
        {"target": {"outcomes": ["extra"]}},
        {"target": {"outcomes": ["died"], "where": {"extra": 1.5}}},
    ],
)
def test_or_once_the_study_reads_it(write, use):
    cohort = Cohort(**write(extra=cells("numbers-or-codes")), variables=["marker"])
    with refused("numbers-or-codes", "extra"):
        design(study_of(cohort, **use))


def test_the_cache_keeps_no_choice_of_predictors(write):
    files = write(extra=cells("numbers-or-codes"))
    design(study_of(Cohort(**files, ignore=["extra"])))
    with refused("numbers-or-codes", "extra"):
        design(study_of(Cohort(**files, ignore=[], trusted=["extra"])))


def test_all_questions_come_at_once_and_every_answer_works(write):
    codes = [code for code in DOUBTFUL if code not in DATES]
    study = study_of(Cohort(**write(**{f"c{at}": cells(code) for at, code in enumerate(codes)}), ignore=[]))

    def asked(study):
        with pytest.raises(Ambiguous) as caught:
            design(study)
        return caught.value.issues

    assert [issue.code for issue in asked(study)] == codes
    assert [point.code for point in open_points(study.cohort, load(study.cohort), ["died"])] == codes
    for issue in asked(study):
        for remedy in issue.remedies:
            assert issue.code not in [left.code for left in asked(remedy.settle(study, issue.variable))]


def test_a_cell_that_is_no_date_can_be_declared_unknown(write):
    cohort = Cohort(**write(extra=cells("no-date")), period="extra", missing=["-1"])
    with refused("no-date", "extra", count=1) as caught:
        cohort.load()
    assert caught.value.issues[0].remedies[0].apply(cohort).load().stays["extra"].count() == SIZE - 1


def test_a_time_of_day_shares_the_doubt_about_its_date(write):
    with refused("date-order", "seen_date"):
        Cohort(**write(seen_date=cells("date-order"), seen_time="08:30"), period="seen_time").load()


def points_of(cohort):
    return {point.code: point for point in open_points(cohort, cohort.load(), ["died"])}


@pytest.mark.parametrize(("code", "column", "cell"), [("words-lost", "value", "clotted"), ("untimed", "hour", "")])
@pytest.mark.parametrize("lost", [6, 7])
def test_losing_over_a_twentieth_of_the_measurements_is_a_question(write, tmp_path, code, column, cell, lost):
    events = pd.DataFrame({"id": range(SIZE), "hour": 1, "test": "x", "value": np.linspace(1, 2, SIZE)}, dtype=object)
    events.loc[: lost - 1, column] = cell
    events.to_csv(tmp_path / "events.csv", index=False)
    roles = {"time": "hour", "variable": "test", "value": "value", "window_hours": 24}
    cohort = Cohort(**write(), events=tmp_path / "events.csv", **roles)
    assert list(points_of(cohort)) == ([code] if lost > SIZE / 20 else [])
    assert not points_of(cohort.with_(ignore=["x"]))
    for point in points_of(cohort).values():
        assert point.values["count"] == lost
        for answered in (remedy.apply(cohort) for remedy in point.remedies):
            assert answered.trusted == ["x"] or not points_of(answered)


def test_ages_in_months_are_a_question_though_few_are_impossible_in_years(write):
    ages = [*np.linspace(1, 100, SIZE - 5).round(), 130, 140, 155, 170, 200]
    cohort = Cohort(**write(age=ages))
    question = points_of(cohort)["impossible"]
    assert question.remedies[0].keys == {"units": {"age": "months"}}
    assert question.remedies[0].apply(cohort).load().stays["age"].tolist() == ages
    assert not any(points_of(remedy.apply(cohort)) for remedy in question.remedies)


@pytest.mark.parametrize(("errors", "asked"), [(6, []), (7, ["impossible"])])
def test_many_implausible_values_are_a_question_even_in_a_stated_unit(write, errors, asked):
    rates = np.r_[np.linspace(60, 120, SIZE - errors), np.linspace(500, 900, errors)]
    assert list(points_of(Cohort(**write(heart_rate_bpm=rates)))) == asked


@pytest.mark.parametrize("bound", ["90+", "90 +", ">90", "≥ 90", "90 or older", "over 90", "90+ years", "Less than 90"])
def test_a_bound_is_read_whole(write, bound):
    ages = Cohort(**write(edad=[*np.resize(np.arange(40, 80), SIZE - 1), bound])).load().stays["edad"]
    assert ages.iloc[-1] == 90


def test_grades_with_a_plus_stay_categories(write):
    grades = Cohort(**write(dipstick=np.resize(["0", "1+", "2+"], SIZE))).load().stays["dipstick"]
    assert list(grades.cat.categories) == ["0", "1+", "2+"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('seen <= "2024-01-31"', [1, 1, 0]),
        ('"2024-01-31" < seen', [0, 0, 1]),
        ('seen == "2024-01-31"', [0, 1, 0]),
        ('seen not in ("2024-01-31", "2024-02-01")', [1, 0, 0]),
        ('seen <= "2024-01"', [1, 1, 0]),
        ('seen <= "2024-01-31 00:00"', [1, 0, 0]),
        ("died_on >= seen", [1, 1, 0]),
    ],
)
def test_a_date_without_a_time_means_its_whole_day(text, expected):
    seen = pd.to_datetime(["2024-01-30 08:00", "2024-01-31 16:02", "2024-02-01 00:00"])
    frame = pd.DataFrame({"seen": seen, "died_on": pd.Timestamp("2024-01-31")})
    assert Expression(text).holds(frame).tolist() == expected


def test_yes_and_no_are_conditions_in_any_language_that_an_outcome_knows():
    assert Expression("x").holds(pd.DataFrame({"x": ["ja", "Nein", "oui"]})).tolist() == [1, 0, 1]
    with pytest.raises(InputError):
        Expression("sex").holds(pd.DataFrame({"sex": ["F"]}))


def test_forms_entered_in_batches_are_not_one_patient():
    random = np.random.default_rng(0)
    batch = np.repeat(random.permutation(100), 5)
    frame = pd.DataFrame({"entered": batch.astype(float), "edition": (batch % 3).astype(float)})
    frame["marker"] = random.normal(size=500)
    assert not lookalikes(frame.assign(age=random.integers(30, 90, 500).astype(float)))
    assert lookalikes(frame.assign(age=np.repeat(random.integers(30, 90, 100), 5).astype(float)))


@pytest.mark.slow
def test_scoring_asks_only_about_the_columns_that_the_model_reads(write, tmp_path):
    files = write(extra=cells("no-date"), note=cells("numbers-or-codes"))
    study = study_of(Cohort(**files, variables=["marker"]), protocol={"fractions": [1.0], "repeats": 1})
    run(study, tmp_path / "run")
    model = Model.load(next((tmp_path / "run").rglob("*.cts")))
    assert model.score(files["stays"]).table["prediction"].count() == SIZE
    with refused("numbers-or-codes", "marker"):
        model.score(write(marker=cells("numbers-or-codes"))["stays"])
