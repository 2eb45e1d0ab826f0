import numpy as np
import pandas as pd
import pytest

from cts_core.data.codebook import open_points
from cts_core.data.codebook.codes import missing_codes
from cts_core.data.cohort import Cohort
from cts_core.data.roles import guess_roles


def clean_cohort(seed, n=500):
    """Simulated columns of many honest shapes, under names that say nothing."""
    draw = np.random.default_rng(seed)
    weight, height = draw.normal(80, 16, n).round(), draw.normal(170, 10, n).round()
    columns = [
        draw.integers(18, 100, n),
        draw.choice(["u", "v"], n),
        weight,
        height,
        (weight / height**2 * 1e4).round(1),
        draw.lognormal(5, 1.2, n).round(),
        draw.lognormal(9, 1, n).round(),
        draw.normal(250_000, 60_000, n).round(),
        draw.poisson(1.2, n),
        draw.geometric(0.4, n),
        draw.integers(-2, 3, n),
        draw.normal(0, 4, n).round(),
        np.minimum(draw.normal(97, 2.5, n).round(), 100),
        np.where(draw.random(n) < 0.5, 0, draw.gamma(2, 12, n).round()),
        draw.choice([f"d{each}" for each in range(40)], n),
        draw.integers(1, 6, n),
    ]
    frame = pd.DataFrame({f"c{at}": column for at, column in enumerate(columns)})
    return frame.assign(y=(draw.logistic(size=n) < (frame.c0 - 70) / 25 + (frame.c15 - 3) / 2).astype(int))


@pytest.fixture
def review(tmp_path):
    def points(frame, **keys):
        frame.to_csv(tmp_path / "stays.csv", index=False)
        cohort = Cohort(stays=tmp_path / "stays.csv", **keys)
        return cohort, open_points(cohort, cohort.load(), ["y"])

    return points


def settled(cohort, answer):
    cohort = answer.apply(cohort)
    points = open_points(cohort, cohort.load(), [answer.outcome or "y"])
    return all(point.variable in cohort.trusted for point in points)


def test_clean_cohorts_raise_no_point_and_lose_no_column(review):
    for seed in range(12):
        cohort, points = review(clean_cohort(seed, [80, 300, 1500][seed % 3]))
        assert not points and not cohort.load().identifiers, seed


def with_repeats(frame):
    people = frame.assign(k=np.random.default_rng(0).permutation(5000)[: len(frame)]).iloc[:200]
    stays = frame.assign(**{name: np.resize(people[name], len(frame)) for name in ("k", "c0", "c1", "c3")})
    return stays.assign(c0=stays.c0 + stays.index // 200)


def every(step, frame, name, value):
    return frame.assign(**{name: frame[name].mask(frame.index % step == 0, value)})


FAULTS = {
    "patient": ("k", with_repeats),
    "missing-code": ("c8", lambda frame: every(12, frame, "c8", 99)),
    "categories": ("c15", lambda frame: frame.assign(y=np.where(frame.index % 2, frame.c15 % 2, frame.y))),
    "outcome-values": ("y", lambda frame: every(5, frame, "y", 2)),
    "impossible": ("age", lambda frame: frame.assign(age=np.where(frame.index % 4, frame.c0, frame.c0 * 12))),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_each_fault_is_found_and_every_answer_settles_it(review, kind):
    column, plant = FAULTS[kind]
    cohort, points = review(plant(clean_cohort(1)))
    assert [(point.variable, point.code) for point in points] == [(column, kind)]
    assert all(settled(cohort, answer) for answer in points[0].answers)


def test_an_outcome_with_a_missing_code_is_binary_once_that_is_said(review):
    cohort, (point,) = review(every(20, clean_cohort(2), "y", -9))
    cohort = point.answers[0].apply(cohort)
    assert set(cohort.load().stays["y"].dropna()) == {0, 1}


@pytest.mark.parametrize(
    "keys",
    [
        {"derived": {"ratio": "c2 / c3"}, "variables": ["ratio"]},
        {"include": {"keep": "c3 > 160"}, "variables": ["c0"]},
        {"outcomes": {"y": {"kind": "column", "column": "c3", "above": 175}}, "variables": ["c0"]},
    ],
)
def test_a_code_is_found_in_a_column_that_is_only_an_ingredient(review, keys):
    frame = every(10, clean_cohort(5), "c3", 999)
    cohort, (point,) = review(frame.drop(columns=list(keys.get("outcomes", []))), **keys)
    assert point.variable == "c3" and settled(cohort, point.answers[0])


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([0, 1] * 40 + [9] * 4, [9]),
        ([1, 2, 3, 4] * 30 + [7, 8, 8, 9, 9], [7, 8, 9]),
        ([*range(60)] * 2 + [-9, -9, -8, 999], [-9, -8, 999]),
        ([*np.linspace(-3, 3, 90), -99], [-99]),
        ([*range(150, 300)] + [0] * 9, [0]),
        ([*range(40, 2000, 3)] + [999] * 30, [999]),
        ([*range(30)] * 3 + [-32768] * 3, [-32768]),
        ([*range(20, 88)] * 5 + [90, 93, 97, 98] + [99] * 9, []),
        ([-1, 1] * 40, []),
        ([-1, 0, 1] * 40, []),
        ([0, 3, 6, 9] * 20, []),
        ([*range(11)] * 9, []),
    ],
)
def test_missing_codes(values, codes):
    assert missing_codes(np.array(values, float)) == codes


def test_identifiers_are_no_predictors_whatever_their_names(review):
    frame, draw = clean_cohort(3), np.random.default_rng(0)
    frame["a"], frame["b"] = draw.permutation(len(frame)) + 100, draw.integers(10**6, 10**7, len(frame))
    frame["c"] = [f"person {each}" for each in frame.a]
    cohort, points = review(frame)
    assert not points and set(frame) - set(cohort.predictors(cohort.load())) == {"a", "b", "c"}
    cohort, (point,) = review(frame, variables=["b", "c0"])
    cohort = point.answers[1].apply(cohort)
    assert cohort.predictors(cohort.load()) == ["c0", "b"]


def test_one_patients_many_stays_are_kept_together_unasked(review):
    frame = clean_cohort(4).assign(mrn=lambda frame: np.maximum(frame.index, 13) * 7919 % 100_003)
    cohort, points = review(frame)
    assert not points and len(set(cohort.load().patients)) == len(frame) - 13


@pytest.mark.parametrize("tests", [["甲", "乙", "丙"], [50912, 50983, 50971]])
def test_a_long_file_is_told_by_its_shape(tmp_path, tests):
    draw = np.random.default_rng(0)
    pd.DataFrame({"id": range(60), "y": [0, 1] * 30}).to_csv(tmp_path / "s.csv", index=False)
    which = np.arange(360) % 3
    events = {"id": np.arange(360) // 6, "hour": draw.integers(0, 24, 360), "p": draw.choice(["ward", "lab"], 360)}
    events |= {"q": np.array(tests)[which], "r": (np.array([1, 140, 4])[which] * draw.lognormal(0, 0.1, 360)).round(2)}
    pd.DataFrame(events).to_csv(tmp_path / "e.csv", index=False)
    cohort = Cohort(stays=tmp_path / "s.csv", events=tmp_path / "e.csv", id="id", time="hour", window_hours=24)
    (point,) = open_points(cohort, cohort.load(), ["y"])
    assert len(point.answers[0].apply(cohort).load().series) == 3
    assert guess_roles(cohort.stays, cohort.events).items() >= {"variable": "q", "value": "r"}.items()


@pytest.mark.parametrize(
    ("name", "asked"),
    [("discharge_disposition_id", True), ("AdmissionType", True), ("time_in_hospital", False), ("ward_days", False)],
)
def test_few_whole_numbers_that_are_named_like_a_code_are_asked_about(review, name, asked):
    _, points = review(clean_cohort(0).rename(columns={"c15": name}))
    assert [(point.code, point.variable) for point in points] == [("categories", name)] * asked
