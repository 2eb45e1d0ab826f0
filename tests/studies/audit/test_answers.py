"""Every answer that any question offers works: the study accepts it, and the question does not come back."""

import ast
import tomllib
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from xgboost import XGBClassifier

import cts_core
from cts_core import Study, run
from cts_core.data.simulated_ward import KEYS, OUTCOME, simulate_ward
from cts_core.issues import merge
from cts_core.review import review
from tests.cohorts import cohort_of
from tests.hospital import DIAGNOSES, LABS, hospital

N = 600
TIMED = {"kind": "time-to-event", "column": "t", "unit": "years", "status": "vital", "horizon": 5}
EQUATION = {"link": "logit", "intercept": -1, "terms": {"a": 1.3}}
LONG = {"time": "hour", "variable": "variable", "value": "value", "id": "id"}

NOT_IN_A_STUDY = {
    "unscored": "The page of a scored file repeats the answers that tests/models/test_scoring.py applies.",
    "changed": "It is asked of a newer export, in tests/workspace.",
    "lost-rows": "Likewise, of a further table's newer export.",
}
"""The codes with answers that no study can raise."""
CASES = []


def raises(code):
    def register(make):
        CASES.append(pytest.param(code, make, id=f"{code}:{make.__name__}"))
        return make

    return register


def patients(seed=0):
    draw = np.random.default_rng(seed)
    stays = pd.DataFrame(draw.normal(size=(N, 3)).round(2), columns=list("abc"))
    stays["y"] = 1 * (draw.random(N) < true_risk(stays))
    stays["id"] = [f"{seed}-{n}" for n in range(N)]
    return stays


def true_risk(stays):
    return expit(1.3 * stays["a"] - 1).round(3)


def noise(low, high, seed=9):
    return np.random.default_rng(seed).uniform(low, high, N).round(1)


def cycle(*values):
    return np.resize(np.array(values, object), N)


def followed():
    stays = patients().drop(columns="y")
    draw = np.random.default_rng(3)
    death, last = draw.exponential(10 * np.exp(-0.8 * stays["a"])), draw.uniform(0.5, 10, N)
    return stays.assign(t=np.minimum(death, last).round(3) + 0.001, vital=1 * (death <= last))


def study_of(folder, stays, source=None, outcome="y", methods=None, protocol=None, **keys):
    study = {"cohort": cohort_of(folder, stays, **keys), "target": {"outcomes": [outcome]}}
    study["methods"] = methods or ["as-is" if source else "linear"]
    study |= {"source": source} if source else {}
    return Study.parse(study | ({"protocol": protocol} if protocol else {}))


def timed(folder, stays, source=None, **definition):
    return study_of(folder, stays, source, outcomes={"y": TIMED | definition})


def with_equation(folder, stays, **keys):
    return study_of(folder, stays, {"equation": EQUATION | keys})


def with_donor(folder, ours, theirs):
    return study_of(folder, ours, {"cohort": cohort_of(folder, theirs, name="donor")})


def with_model(folder, ours, theirs):
    training = study_of(folder, theirs, name="donor", protocol={"kind": "holdout", "fractions": [1.0]})
    run(training, folder / "run")
    return study_of(folder, ours, {"model": str(folder / "run/models/y/linear.cts")})


def with_events(folder, stays, events, **keys):
    pd.DataFrame(events).to_csv(folder / "series.csv", index=False)
    study = study_of(folder, stays)
    return study.with_(cohort=study.cohort.with_(events=folder / "series.csv", window_hours=24, **keys))


def by_site(folder, stays):
    return study_of(folder, stays.assign(site=cycle(*"PQRST")), site="site", protocol={"kind": "by-site"})


def measurements(**columns):
    return {"id": patients()["id"], "hour": 1, "variable": "m", "value": noise(1, 9)} | columns


@raises("sheet")
def two_sheets(folder):
    with pd.ExcelWriter(folder / "book.xlsx") as book:
        patients().to_excel(book, sheet_name="one", index=False)
        patients(1).to_excel(book, sheet_name="two", index=False)
    study = study_of(folder, patients())
    return study.with_(cohort=study.cohort.with_(stays=folder / "book.xlsx"))


@raises("date-order")
def unclear_dates(folder):
    return study_of(folder, patients().assign(seen=cycle("01/02/2020", "03/04/2021")), period="seen")


@raises("no-date")
def impossible_date(folder):
    dates = ["2020-02-31", *cycle("2020-01-20", "2021-03-21")[1:]]
    return study_of(folder, patients().assign(seen=dates), period="seen")


@raises("serial-date")
def date_without_its_format(folder):
    return study_of(folder, patients().assign(admission_date=noise(43000, 45000).astype(int)))


@raises("decimal-mark")
def unclear_thousands(folder):
    return study_of(
        folder, patients()[["id", "y"]].assign(k=cycle(0, 1), m=[f"{1 + n % 9},{100 + n % 70}" for n in range(N)])
    )


@raises("several-units")
def units_in_cells(folder):
    return study_of(folder, patients().assign(m=cycle("1.5 kg", "3.5 lb", "2.5 kg")))


@raises("numbers-or-codes")
def words_among_numbers(folder):
    return study_of(folder, patients().assign(m=np.where(np.arange(N) % 3, noise(1, 9), "haemolysed")))


@raises("words-lost")
def words_among_measurements(folder):
    values = np.where(np.arange(N) % 12, noise(1, 9), "haemolysed")
    return with_events(folder, patients(), measurements(value=values), **LONG)


@raises("untimed")
def measurements_without_times(folder):
    return with_events(folder, patients(), measurements(hour=cycle(1, 2, None)), **LONG)


@raises("time-unit")
def clock_in_numbers(folder):
    stays = patients().assign(start=1000)
    return with_events(folder, stays, measurements(hour=1010), admitted="start", **LONG)


@raises("admission")
def dated_measurements(folder):
    stays = patients().assign(one="2020-01-20 08:00", two="2020-01-20 09:00")
    return with_events(folder, stays, measurements(hour="2020-01-20 10:00"), **LONG)


@raises("long-file")
def long_read_as_wide(folder):
    events = measurements(variable=cycle("lactate", "sodium", "glucose"), value=noise(1, 9) * cycle(1, 20, 5))
    events = pd.DataFrame(events).rename(columns={"variable": "test", "value": "result"})
    return with_events(folder, patients(), events, time="hour")


@raises("impossible")
def ages_in_months(folder):
    return study_of(folder, patients().assign(age=noise(1, 200).round()))


@raises("missing-code")
def sentinel(folder):
    return study_of(folder, patients().assign(m=np.where(np.arange(N) % 10, noise(1, 9), 999)))


@raises("categories")
def numbered_categories(folder):
    return study_of(folder, patients().assign(admission_type_id=cycle(1, 2, 3, 5)))


@raises("identifier")
def listed_identifier(folder):
    return study_of(folder, patients().assign(mrn=np.arange(N) * 7 + 100_000), variables=["a", "mrn"])


@raises("patient")
def unnamed_patient(folder):
    return study_of(folder, patients().assign(patient_id=[f"P{n // 3}" for n in range(N)]))


@raises("patient")
def lookalikes(folder):
    fixed = np.random.default_rng(1).normal(size=(N // 3, 6)).round(2).repeat(3, axis=0)
    return study_of(folder, patients().join(pd.DataFrame(fixed, columns=list("defghi"))))


@raises("one-stay")
def a_row_for_each_hour(folder):
    stays = patients()
    return study_of(
        folder,
        stays.assign(stay_id=np.arange(N) // 40, hour=np.arange(N) % 40, y=stays["y"][: N // 40].repeat(40).to_numpy()),
    )


@raises("one-stay")
def a_row_for_each_hour_of_a_named_patient(folder):
    stays = patients()
    stays = stays.assign(person=np.arange(N) // 6, t=np.arange(N) % 6, y=stays["y"][: N // 6].repeat(6).to_numpy())
    return study_of(folder, stays, patient="person")


@raises("late-start")
def hours_from_the_discharge(folder):
    stays = patients().assign(left="2020-01-25 08:00")
    return with_events(folder, stays, measurements(hour="2020-01-20 10:00"), admitted="left", **LONG)


@raises("which-event")
def outcome_in_words(folder):
    return study_of(folder, patients().replace({"y": {0: "left", 1: "right"}}))


@raises("which-event")
def status_of_1_and_2(folder):
    stays = followed().rename(columns={"t": "futime"})
    return study_of(folder, stays.assign(vital=stays["vital"] + 1), outcome="vital")


@raises("outcome-values")
def outcome_of_three_numbers(folder):
    return study_of(folder, patients().assign(y=cycle(0, 1, 2)))


@raises("outcome-values")
def outcome_of_three_words(folder):
    return study_of(folder, patients().assign(y=cycle("home", "ward", "died")))


@raises("outcome-values")
def outcome_filled_in(folder):
    return study_of(folder, patients().assign(y=cycle(0, 1, 0, 0, 1, 0, 0, 1, 0, 0.35)))


@raises("status-values")
def status_in_words(folder):
    stays = followed()
    vital = np.where(stays["vital"], cycle("Dead", "Deceased"), cycle("Alive", "Lost"))
    return timed(folder, stays.assign(vital=vital), values=["Dead"])


@raises("status-values")
def status_that_marks_the_censored(folder):
    stays = followed()
    return timed(folder, stays.assign(CNSR=1 - stays.pop("vital")), status="CNSR")


@raises("follow-up")
def time_among_predictors(folder):
    return study_of(folder, followed(), outcome="vital")


@raises("equal-follow-up")
def time_left_out(folder):
    return study_of(folder, followed(), outcome="vital", ignore=["t"])


@raises("follow-up-length")
def days_as_years(folder):
    stays = followed()
    return timed(folder, stays.assign(t=stays["t"] * 365))


@raises("follow-up-unit")
def months_as_years(folder):
    stays = followed()
    return timed(folder, stays.assign(os_months=stays.pop("t") * 9), column="os_months")


@raises("intervals")
def start_and_stop(folder):
    last = followed()
    first = last.assign(t=last["t"] / 2, vital=0)
    stays = pd.concat([first.assign(start=0), last.assign(start=first["t"])]).rename(columns={"id": "who"})
    return study_of(folder, stays, outcomes={"y": TIMED}, patient="who", ignore=["start"])


@raises("censoring")
def lost_before_the_horizon(folder):
    event = {"kind": "event", "column": "t", "unit": "days", "only_if": "vital", "to_hour": 120}
    return study_of(folder, followed(), outcomes={"y": event})


@raises("lost-stays")
def blank_status(folder):
    stays = followed()
    return timed(folder, stays.assign(vital=stays["vital"].mask(np.arange(N) % 4 == 0)))


@raises("lost-stays")
def two_times(folder):
    stays = followed()
    died = (stays["vital"] == 1) & (np.arange(N) % 2 == 0)
    stays = stays.assign(t=stays["t"].mask(died), t2=stays["t"].where(died))
    return study_of(folder, stays, {"equation": EQUATION}, outcomes={"y": TIMED}, variables=["a"])


@raises("lost-stays")
def blank_term(folder):
    stays = patients()
    return with_equation(folder, stays.assign(a=stays["a"].mask(np.arange(N) % 4 == 0)))


@raises("giveaway")
def copy_of_the_outcome(folder):
    stays = patients()
    return study_of(folder, stays.assign(m=stays["y"] + noise(0, 0.5)))


@raises("joint-giveaway")
def outcome_from_two_columns(folder):
    stays = patients()
    return study_of(folder, stays.assign(y=1 * (stays["a"] > stays["b"])))


@raises("other-outcome")
def second_outcome(folder):
    stays = patients()
    return study_of(folder, stays.assign(died=np.where(np.arange(N) % 3, stays["y"], cycle(0, 1))))


@raises("suspect-name")
def discharge_field(folder):
    return study_of(folder, patients().assign(discharge_weight=noise(50, 90)))


@raises("record-length")
def length_of_stay(folder):
    return with_events(folder, patients().assign(los=noise(1, 20)), measurements(), **LONG)


def scored(folder, score):
    stays = patients()
    return study_of(folder, stays.assign(risk=score(true_risk(stays))), {"score": "risk"}, methods=["recalibrated"])


@raises("score")
def backwards_percent(folder):
    return scored(folder, lambda risk: 100 - 100 * risk)


@raises("score")
def percent(folder):
    return scored(folder, lambda risk: 100 * risk)


@raises("score")
def one_year_in_percent(folder):
    stays = patients().assign(year=np.repeat([2020, 2021, 2022], N // 3))
    stays["risk"] = true_risk(stays) * np.where(stays["year"] == 2021, 100, 1)
    return study_of(folder, stays, {"score": "risk"}, protocol={"kind": "by-period"}, period="year")


@raises("score")
def far_too_low(folder):
    return scored(folder, lambda risk: risk / 100)


@raises("score")
def coded_score(folder):
    return scored(folder, lambda risk: risk.mask(np.arange(N) % 50 == 0, 2.5))


@raises("certain-risks")
def score_of_0_and_1(folder):
    return scored(folder, lambda risk: 1 * (risk > 0.3))


@raises("certain-risks")
def ratios_as_coefficients(folder):
    return with_equation(folder, patients().assign(m=noise(40, 80)), intercept=-3, terms={"a": 3.6, "m": 1.03})


@raises("untested-source")
def points(folder):
    stays = patients()
    return study_of(folder, stays.assign(points=(stays["a"] * 2 + 8).round()), {"score": "points"})


@raises("equation-column")
def variable_under_another_name(folder):
    return with_equation(folder, patients().assign(gender=cycle("F", "M")), terms={"a": 1.3, 'sex == "M"': 0.1})


@raises("equation-statistic")
def series_without_a_statistic(folder):
    study = with_events(folder, patients(), measurements(), **LONG)
    return study.with_(source={"equation": EQUATION | {"terms": {"a": 1.3, "m": 0.01}}}, methods=["as-is"])


@raises("equation-unit")
def unknown_unit(folder):
    return with_equation(folder, patients().assign(m=noise(1, 2)), terms={"a": 1.3, "m": 0.1}, units={"m": "mg"})


@raises("equation-coding")
def flag_of_1_and_2(folder):
    return with_equation(folder, patients().assign(m=cycle(1, 2)), terms={"a": 1.3, "m": 0.1})


@raises("equation-coding")
def flag_of_three_values(folder):
    stays = patients().assign(m=cycle(0, 1, 2))
    return with_equation(folder, stays, terms={"a": 1.3, "m": 0.1}, flags=["m"])


@raises("equation-spelling")
def category_spelt_otherwise(folder):
    return with_equation(folder, patients().assign(m=cycle("L", "R")), terms={"a": 1.3, 'm == "left"': 0.1})


@raises("equation-horizon")
def another_horizon(folder):
    return timed(folder, followed(), {"equation": EQUATION | {"horizon": 3}})


@raises("equation-scope")
def another_groups_equation(folder):
    values = {"age": noise(40, 79), "cholesterol": noise(150, 300), "hdl": noise(30, 90), "sbp": noise(100, 180)}
    flags = dict.fromkeys(["treated_hypertension", "smoker", "diabetes"], cycle(0, 1))
    stays = patients().assign(**values, **flags, sex="male", race="white")
    units = {"cholesterol": "mg/dL", "hdl": "mg/dL"}
    return study_of(folder, stays, {"equation": "pooled-cohort-white-women"}, units=units)


@raises("mismatch")
def donor_in_another_unit(folder):
    return with_donor(folder, patients().assign(m=noise(1, 2)), patients(1).assign(m=noise(1000, 2000)))


@raises("mismatch")
def donor_in_other_codes(folder):
    return with_donor(folder, patients().assign(m=cycle(0, 1)), patients(1).assign(m=cycle(1, 2)))


@raises("mismatch")
def donor_in_bands(folder):
    return with_donor(folder, patients().assign(m=noise(1, 60)), patients(1).assign(m=cycle("<20", "20-40", ">40")))


@raises("reversed-outcome")
def donor_counts_survivors(folder):
    theirs = patients(1)
    return with_donor(folder, patients(), theirs.assign(y=1 - theirs["y"]))


@raises("model-codes")
def model_in_other_codes(folder):
    ours, theirs = (patients(seed).assign(m=lambda stays: 1 * (stays.pop("a") > 0)) for seed in (0, 1))
    return with_model(folder, ours.assign(m=ours["m"] + 1), theirs)


def with_booster(folder, ours, theirs):
    booster = XGBClassifier(n_estimators=5, enable_categorical=True)
    booster.fit(theirs[["a", "m"]].astype({"m": "category"}), theirs["y"]).save_model(folder / "theirs.json")
    cohort = {"stays": folder / "ours.csv", "id": "id", "variables": ["a"]}
    ours.to_csv(cohort["stays"], index=False)
    source = {"model": str(folder / "theirs.json")}
    return Study(methods=["as-is"], cohort=cohort, target={"outcomes": "y"}, source=source)


def ward(folder, change, **keys):
    stays, hours = simulate_ward(300)
    change(stays).to_csv(folder / "stays.csv", index=False)
    hours[["stay_id", "hour", "vendor_risk"]].to_csv(folder / "hours.csv", index=False)
    files = {"stays": folder / "stays.csv", "events": folder / "hours.csv"}
    cohort = KEYS | files | {"rolling": {}, "ignore": []} | keys
    return Study(methods=["as-is"], cohort=cohort, target={"outcomes": OUTCOME}, source={"score": "vendor_risk"})


@raises("time-unit")
def end_in_days(folder):
    return ward(folder, lambda stays: stays.assign(left_hour=stays["left_hour"] / 24))


@raises("time-unit")
def event_in_minutes(folder):
    return ward(folder, lambda stays: stays.assign(deteriorated_hour=stays["deteriorated_hour"] * 60))


@raises("undeclared-end")
def scores_after_discharge(folder):
    return ward(folder, lambda stays: stays.assign(los_hours=stays.pop("left_hour") / 2), end=None)


@raises("model-blanks")
def booster_knows_a_question_mark(folder):
    return with_booster(folder, *(patients(seed).assign(m=cycle("x", "z", "?")) for seed in (0, 1)))


@raises("model-event")
def booster_for_an_outcome_in_words(folder):
    ours, theirs = (patients(seed).assign(m=cycle("x", "z")) for seed in (0, 1))
    study = with_booster(folder, ours.assign(y=ours["y"].map({0: "home", 1: "hospice"})), theirs)
    return study.with_(target={"outcomes": "y", "event": {"y": "hospice"}})


@raises("model-scale")
def model_in_another_unit(folder):
    ours, theirs = (patients(seed).assign(a=lambda stays: stays["a"] + 10) for seed in (0, 1))
    return with_model(folder, ours.assign(a=ours["a"] * 1000), theirs)


@raises("site-scale")
def site_in_another_unit(folder):
    return by_site(folder, patients().assign(m=noise(1, 2) * cycle(1, 1, 1, 1, 100)))


@raises("site-codes")
def site_in_other_codes(folder):
    return by_site(folder, patients().assign(m=cycle(0, 1) + cycle(0, 0, 0, 0, 1)))


@raises("site-outcome")
def site_counts_survivors(folder):
    stays = patients()
    return by_site(folder, stays.assign(y=stays["y"].mask(np.arange(N) % 5 == 0, 1 - stays["y"])))


@raises("score")
def score_that_was_not_computed(folder):
    return scored(folder, lambda risk: risk.mask(np.arange(N) % 4 == 0, 0))


@raises("named-horizon")
def score_for_another_horizon(folder):
    stays = followed()
    return timed(folder, stays.assign(risk_3y=true_risk(stays)), {"score": "risk_3y"})


@raises("certain-risks")
def equation_in_another_unit(folder):
    return with_equation(folder, patients().assign(m=noise(60, 120)), terms={"a": 1.3, "m": 0.04})


@raises("equation-spelling")
def category_in_two_spellings(folder):
    stays = patients().assign(sex=cycle("F", "Female", "M", "Male"))
    equation = EQUATION | {"terms": {"a": 1.3, "female": 0.1}}
    return study_of(folder, stays, {"equation": equation, "columns": {"female": 'sex == "F"'}})


@raises("lost-stays")
def flag_of_1_or_blank(folder):
    return with_equation(folder, patients().assign(m=cycle(1, None, None)), terms={"a": 1.3, "m": 0.1})


@raises("equation-coding")
def box_ticked_or_blank(folder):
    return with_equation(folder, patients().assign(m=cycle("X", None, None)), terms={"a": 1.3, "m": 0.1})


@raises("event-time")
def last_visit_before_death(folder):
    stays = followed()
    end = pd.Timestamp("2001-01-01") + pd.to_timedelta((stays["t"] * 365).round(), "D")
    seen = end - pd.to_timedelta((stays.pop("t") * 150).round() * stays["vital"], "D")
    stays = stays.assign(start="2001-01-01", t=seen, day_of_death=end.where(stays["vital"] == 1))
    return timed(folder, stays, since="start")


@raises("censored-deaths")
def deaths_among_the_censored(folder):
    stays = followed()
    return study_of(
        folder, stays.assign(death=cycle(0, 1) * (1 - stays["vital"])), outcomes={"y": TIMED}, variables=["a"]
    )


@raises("named-horizon")
def outcome_for_another_horizon(folder):
    stays = patients().rename(columns={"y": "death_5y"})
    return study_of(folder, stays, {"equation": EQUATION | {"horizon": 10}}, outcome="death_5y")


@raises("equation-coding")
def undeclared_flag_of_three_values(folder):
    return with_equation(folder, patients().assign(smoker=cycle(0, 1, 2)), terms={"a": 1.3, "smoker": 0.1})


@raises("equation-column")
def another_quantity(folder):
    stays = patients().assign(hdl=noise(30, 90), total_cholesterol=noise(150, 300))
    equation = EQUATION | {"terms": {"a": 1.3, "cholesterol": 0.001}}
    return study_of(folder, stays, {"equation": equation, "columns": {"cholesterol": "hdl"}})


@raises("site-scale")
def site_counts_months(folder):
    stays = followed().assign(site=cycle(*"PQRST"))
    return study_of(
        folder,
        stays.assign(t=stays["t"] * cycle(1, 1, 1, 1, 12) / 2),
        outcomes={"y": TIMED | {"horizon": 2}},
        site="site",
    )


@raises("reversed-outcome")
def donor_counts_survivors_under_another_name(folder):
    theirs = patients(1)
    donor = cohort_of(folder, theirs.assign(status=1 - theirs.pop("y")), name="donor")
    return study_of(folder, patients(), {"cohort": donor, "outcomes": ["status"]})


@raises("reversed-outcome")
def equation_against_survivors(folder):
    stays = patients()
    return with_equation(folder, stays.assign(y=1 - stays["y"]))


@raises("score")
def censored_taken_for_the_event(folder):
    stays = followed()
    stays = stays.assign(vital=patients()["y"] + 1, risk=true_risk(stays))
    return timed(folder, stays, {"score": "risk"}, values=[1])


@raises("certain-risks")
def baseline_risk_as_survival(folder):
    equation = {"link": "cox", "baseline_survival": 0.02, "terms": {"a": 0.8}}
    return study_of(folder, patients().assign(y=cycle(1, *[0] * 29)), {"equation": equation})


@raises("outcome-values")
def outcome_with_a_code_for_unknown(folder):
    study = study_of(folder, patients().assign(y=cycle(1, 2, 2, 2, 9)))
    return study.with_(target={"outcomes": ["y"], "event": {"y": 1}})


@raises("site-outcome")
def site_without_linked_outcomes(folder):
    stays = patients()
    return by_site(folder, stays.assign(y=stays["y"].mask(np.arange(N) % 5 == 0, 0)))


@raises("event-time")
def whole_follow_up_beside_the_events_own(folder):
    stays = followed()
    stays = stays.assign(vital_years=stays["t"], t=stays["t"] + 2 * stays["vital"])
    return study_of(folder, stays, outcomes={"y": TIMED}, variables=["a"])


@raises("censored-deaths")
def other_deaths_in_words(folder):
    stays = followed()
    stays["state"] = np.where(stays["vital"], "Dead", cycle("Dead", "Alive"))
    return study_of(folder, stays, outcomes={"y": TIMED}, variables=["a"])


@raises("weights")
def weights_of_zero(folder):
    return study_of(folder, patients().assign(w=cycle(0, 2, 5)), weights="w")


@raises("undeclared-weights")
def a_sampling_weight_among_the_predictors(folder):
    return study_of(folder, patients().assign(sampling_weight=noise(1, 9)))


@raises("undeclared-entry")
def an_entry_among_the_predictors(folder):
    stays = followed()
    return timed(folder, stays.assign(entry=np.where(stays["t"] > 0.1, noise(-0.1, 0.1).clip(0), 0) * noise(0, 1, 3)))


@raises("weights")
def one_weight_outweighs_the_rest(folder):
    return study_of(folder, patients().assign(w=[99999, *noise(1, 3)[1:]]), weights="w")


@raises("undeclared-entry")
def entry_outside_the_predictors(folder):
    stays = followed()
    return study_of(folder, stays.assign(entry=stays["t"] * cycle(0, 0, 0.3)), outcomes={"y": TIMED}, variables=["a"])


@raises("prevalent-events")
def events_before_follow_up(folder):
    stays = followed()
    return timed(folder, stays.assign(t=stays["t"].mask((stays["vital"] == 1) & (np.arange(N) % 2 == 0), 0)))


@raises("certain-risks")
def creatinine_in_another_unit(folder):
    stays = patients().assign(creatinine=noise(60, 120))
    return with_equation(folder, stays, intercept=-1.3, terms={"a": 1.3, "creatinine": 0.3})


def readmissions(folder, data=None, source=None, **keys):
    cohort = (data or hospital(200)).cohort(folder / "local", **keys)
    return Study(methods=["linear"], cohort=cohort, target={"outcomes": ["readmitted"]}, source=source)


@raises("past-the-data")
def readmissions_after_the_export(folder):
    return readmissions(folder, outcomes={"readmitted": {"kind": "readmission", "within_days": 900}})


@raises("transfers")
def stays_that_go_on_in_another_ward(folder):
    data = hospital(200)
    moved = data.admissions[::4].assign(stay_id=lambda each: each["stay_id"] + "b")
    moved["admitted"] = moved["discharged"] + pd.Timedelta(minutes=1)
    moved["discharged"] += pd.Timedelta(hours=9)
    return readmissions(folder, data._replace(admissions=pd.concat([data.admissions, moved])))


@raises("shared-names")
def one_test_in_two_tables(folder):
    cohort = readmissions(folder).cohort
    return readmissions(folder, tables=cohort.tables | {"again": LABS | {"file": cohort.tables["labs"].file}})


def other_hospital():
    data = hospital(200, seed=1)
    return type(data)(*(frame.replace({r"^([PS])0": r"\g<1>9"}, regex=True) for frame in data))


@raises("other-table-settings")
def a_source_with_a_shorter_look_back(folder):
    theirs = other_hospital().cohort(folder / "source")
    shorter = DIAGNOSES | {"file": theirs.tables["diagnoses"].file, "lookback_days": 30}
    return readmissions(folder, source={"cohort": theirs.with_(tables=theirs.tables | {"diagnoses": shorter})})


@raises("other-code-system")
def a_source_with_other_codes(folder):
    data = other_hospital()
    data = data._replace(diagnoses=data.diagnoses.assign(icd="4" + data.diagnoses["icd"]))
    return readmissions(folder, source={"cohort": data.cohort(folder / "source")})


def as_typed(study, remedy):
    """The study's keys once the lines that the command prints have been put where it says."""
    written = study.as_written()
    for edit in remedy.edits(remedy.table_in(written)):
        table = reduce(lambda table, key: table[key], edit.path, written)
        typed = tomllib.loads("\n".join(edit.lines))
        for key in edit.replaces:
            del table[key]
        table |= merge(table, typed)
    return written


@pytest.mark.slow
@pytest.mark.parametrize(("code", "make"), CASES)
def test_every_answer_settles_its_question(code, make, tmp_path):
    study = make(tmp_path)
    findings = review(study).findings
    asked = [issue for issue in findings if issue.code == code and issue.remedies]
    assert asked, [issue.message for issue in findings]
    question = asked[0]
    for remedy in question.remedies:
        settled = remedy.settle(study, question.variable)
        typed = Study.parse(as_typed(study, remedy) | ({"target": settled.target} if remedy.outcome else {}))
        assert typed.cohort == settled.cohort and (remedy.outcome or typed == settled), remedy.label
        again = [issue for issue in review(settled).findings if issue.remedies and issue.stops == question.stops]
        assert question.summary not in [issue.summary for issue in again], remedy.label


def codes_with_answers():
    """Those in the source: of an `Issue` that is given remedies, or passed to a function that makes one."""
    for path in Path(cts_core.__file__).parent.rglob("*.py"):
        text = path.read_text("utf-8")
        makers = {"Issue", "ask", "_stop", "self._question"}
        for call in ast.walk(ast.parse(text)) if "Issue" in text or "ask(" in text else ():
            if isinstance(call, ast.Call) and ast.unparse(call.func) in makers and call.args:
                has_answers = ast.unparse(call.func) != "Issue" or len(call.args) > 3
                has_answers |= any(keyword.arg == "remedies" for keyword in call.keywords)
                if has_answers and isinstance(call.args[0], ast.Constant):
                    yield call.args[0].value


def test_no_code_is_left_out():
    assert set(codes_with_answers()) == {case.values[0] for case in CASES} | NOT_IN_A_STUDY.keys()
