"""False alarms, delays and final statuses in simulated months of a model in use, and the cost of five large years.

A month has 400 patients and 40 events, and the model's AUROC is 0.80. It is a score without a card, so its AUROC is
compared with its own earlier months. A change begins in month 13. The rival tests each month alone, with a critical
value under Bonferroni's correction, and with the one that gives exactly the CUSUM's rate of false alarms. It is told
that the first 12 months are sound.

In a seasonal series, which starts in any month, the three leading predictors swing by a third of a standard deviation
either way, so that winter has twice the events of summer.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from benchmarks.measure import CTS, measure
from cts_core.data.tables import Tables
from cts_core.outcomes.binary import Binary
from cts_core.stats import sequential
from cts_core.studies.drift.changes import Periods
from cts_core.studies.drift.inputs import alert_changes, input_changes
from cts_core.studies.drift.performance import Watched

MONTHS, SIZE, ONSET = 36, 400, 12
WEIGHTS = np.array([0.9, 0.6, 0.5, 0.4, 0.3, 0.1])
SWING = np.array([1, 1, 1, 0, 0, 0]) / 3
CHANGES = {
    "O/E 0.7": {"ratio": 0.7},
    "O/E 1.3": {"ratio": 1.3},
    "AUROC falls by 0.1": {"kept": 0.65},
    "Slope 0.6": {"slope": 0.6},
}
INPUT_FAULTS = {
    "blanked": lambda values: values * np.nan,
    "times 10": lambda values: values * 10,
    "times 0.5": lambda values: values / 2,
    "up by 0.75 SD": lambda values: values + 7.5,
}
LAST_MONTHS = [1, 3, 30, 120, SIZE]
"""The stays of the last month. In every other series, their outcomes are blank."""


def series(random, ratio=1.0, kept=1.0, slope=1.0, seasonal=False, onset=ONSET):
    month = np.arange(MONTHS * SIZE) // SIZE
    x = random.standard_normal((len(month), len(WEIGHTS)))
    if seasonal:
        x += np.cos(2 * np.pi * (month + random.integers(12)) / 12)[:, None] * SWING
    signal = x @ WEIGHTS
    hidden = np.sqrt(1 - kept**2) * np.linalg.norm(WEIGHTS) * random.standard_normal(len(x))
    # Another slope turns about the signal at which the rate of events stays the same.
    changed = ratio * expit(slope * (kept * signal + hidden - 1) + 1 - 2.75)
    truth = np.where(month >= onset, changed, expit(signal - 2.75))
    return pd.DataFrame(50 + 10 * x).add_prefix("x"), expit(signal - 2.75), (random.random(len(x)) < truth) * 1.0


def by_month(count):
    return {f"{month + 1}": np.arange(month * SIZE, min((month + 1) * SIZE, count)) for month in range(MONTHS)}


def outcome_checks(risk, events):
    return Watched(Binary(events), risk, np.arange(len(risk)), by_month(len(risk))).checks()


def by_outcomes(risk, events):
    """For each month, whether any alarm is on, whether all checks pass, and the rival's largest z."""
    checks = outcome_checks(risk, events)
    level, ranking = (checks[checks["kind"] == kind] for kind in ("calibration", "discrimination"))
    areas = [sequential.PeriodScore(value, error**2) for value, error in ranking[["own", "own_error"]].to_numpy()]
    earlier = [sequential.pooled(areas[: np.clip(month, 1, ONSET)]) for month in range(MONTHS)]
    fall = [
        (old.value - new.value) / np.sqrt(old.variance + new.variance) for old, new in zip(earlier, areas, strict=True)
    ]
    off = 1.5 * np.abs(level["own"] ** (2 / 3) - 1) / level["own_error"]
    states = checks["state"].to_numpy().reshape(-1, MONTHS)
    return (states == "alarm").any(axis=0), (states == "clear").all(axis=0), np.maximum(off, fall).to_numpy()


def by_inputs(stays, risk):
    """The changes that would count, were every one of them to move the predictions enough."""
    patients = np.arange(len(risk))
    periods = Periods(by_month(len(risk)), patients[:0], patients, patients // SIZE)
    comparisons = len(WEIGHTS) + 2
    found = input_changes(Tables(stays, patients), periods) + periods.changes("risk", risk, comparisons)
    return found + alert_changes((risk >= 0.1) * 1.0, "alerts", periods, comparisons)


def delay(alarms):
    """The months from the change to the first alarm, among the series that had none before."""
    alarms = alarms[~alarms[:, :ONSET].any(axis=1), ONSET:]
    months = np.where(alarms.any(axis=1), alarms.argmax(axis=1) + 1, np.inf)
    return "{:g} ({:g} to {:g})".format(*np.quantile(months, [0.5, 0.25, 0.75], method="nearest"))


def false_alarms(random, count, seasonal):
    """Prints their rate, and returns the rival's critical value for the same rate about outcomes."""
    stable = []
    inputs = []
    for _ in range(count):
        stays, risk, events = series(random, seasonal=seasonal)
        stable.append(by_outcomes(risk, events))
        inputs.append(any(change.kind != "season" for change in by_inputs(stays, risk)))
    alarms, passed, z = map(np.array, zip(*stable, strict=True))
    outcomes = alarms.any(axis=1)
    print(
        f"False alarms in {count} {'seasonal' if seasonal else 'stable'} series: {(outcomes | inputs).mean():.1%}",
        f"(outcomes {outcomes.mean():.1%}, inputs {np.mean(inputs):.1%}).",
        f"Outcomes first pass in month {np.median(passed.argmax(axis=1)) + 1:g},",
        f"and in {passed[:, ONSET:].mean():.0%} of the months after the first year.",
    )
    return np.quantile(z.max(axis=1), 1 - outcomes.mean())


def delays(random, count, limits):
    print("Median months to an alarm (quartiles)")
    for name, change in CHANGES.items():
        found = [by_outcomes(*series(random, **change)[1:]) for _ in range(count)]
        alarms, _, z = map(np.array, zip(*found, strict=True))
        rivals = ", ".join(f"{label} {delay(z > limit)}" for label, limit in limits.items())
        print(f"  {name:<20}CUSUM {delay(alarms)}; monthly test: {rivals}")


def endings(random, count):
    """How series end whose fault begins in any of months 4 to 25, and lasts. Half of them are seasonal."""
    print(f"Of {count} series with a lasting fault, the check in question ends as")
    for name in [*CHANGES, "No better than chance", *INPUT_FAULTS]:
        ends = Counter()
        for _ in range(count):
            onset = 0 if name == "No better than chance" else random.integers(3, 25)
            change = {"kept": 0} if onset == 0 else CHANGES.get(name, {})
            stays, risk, events = series(random, seasonal=random.random() < 0.5, onset=onset, **change)
            kept = (MONTHS - 1) * SIZE + random.choice(LAST_MONTHS)
            if name in INPUT_FAULTS:
                stays.loc[onset * SIZE :, "x0"] = INPUT_FAULTS[name](stays.loc[onset * SIZE :, "x0"])
                last = [each.kind for each in by_inputs(stays[:kept][["x0"]], risk[:kept]) if each.period == "36"]
                states = {"unknown" if kind == "season" else "alarm" for kind in last}
            else:
                events[(MONTHS - 1) * SIZE :] *= random.choice([1, np.nan])
                states = set(outcome_checks(risk[:kept], events[:kept]).query("period == '36'")["state"])
            ends["alarm" if "alarm" in states else "too early" if "unknown" in states else "FINE"] += 1
        print(f"  {name:<24}{dict(ends)}")


def simulate(count, seed):
    random = np.random.default_rng(seed)
    limits = {"Bonferroni": -ndtri(0.05 / MONTHS / 3), "same false alarms": false_alarms(random, count, False)}
    false_alarms(random, count, True)
    delays(random, count // 5, limits)
    endings(random, count // 5)


def large():
    """Five years of 10,000 patients a month, 20 predictors, and a regression model from a file."""
    random, size = np.random.default_rng(0), 605_000
    stays = pd.DataFrame(random.normal(50, 10, (size, 20)).round(1)).add_prefix("x")
    stays["died"] = (random.random(size) < expit((stays.iloc[:, :6] - 50) / 10 @ WEIGHTS - 2.75)) * 1
    stays["admitted"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(size) % 600_000 * 1827 // 600_000, "D")
    head = '[cohort]\nstays = "{}"\nperiod = "admitted"\nignore = []\n[target]\noutcomes = ["died"]\n'
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        stays[600_000:].to_csv(work / "first.csv", index=False)
        stays[:600_000].to_csv(work / "stays.csv", index=False)
        (work / "first.toml").write_text(
            f'methods = ["linear"]\n{head.format("first.csv")}[protocol]\nfractions = [1.0]'
        )
        protocol = '[protocol]\nkind = "by-period"\nperiod_unit = "month"'
        source = '[source]\nmodel = "first/models/died/linear.cts"\n'
        (work / "watch.toml").write_text(f'methods = ["as-is"]\n{head.format("stays.csv")}{source}{protocol}')
        for study in ("first", "watch"):
            cost = measure([*CTS, "run", work / f"{study}.toml", "--out", work / study], home=work / "home")
    print(f"600,000 patients in 60 months, cold: {cost}\n{cost.output}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=500, help="stable series to simulate; 0 for none")
    parser.add_argument("--seed", type=int, default=4000, help="the alarm's limit was chosen with 2027")
    parser.add_argument("--no-large", action="store_true", help="skip the five large years")
    options = parser.parse_args()
    if options.series:
        simulate(options.series, options.seed)
    if not options.no_large:
        large()


if __name__ == "__main__":
    main()
