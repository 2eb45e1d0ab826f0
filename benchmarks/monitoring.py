"""False alarms and delays in simulated months of a model in use, and the cost of watching five large years.

A month has 400 patients and 40 events, and the model's AUROC is 0.80. It is a score without a card, so its AUROC is
compared with its own earlier months. A change begins in month 13. The rival tests each month alone, with a critical
value under Bonferroni's correction, and with the one that gives exactly the CUSUM's rate of false alarms. It is told
that the first 12 months are sound.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from benchmarks.measure import CTS, measure
from cts_core.data.tables import Tables
from cts_core.outcomes.binary import Binary
from cts_core.stats import sequential
from cts_core.studies.drift.inputs import Periods, alert_changes, input_changes
from cts_core.studies.drift.performance import Watched

MONTHS, SIZE, ONSET = 36, 400, 12
WEIGHTS = np.array([0.9, 0.6, 0.5, 0.4, 0.3, 0.1])
ROWS = {f"{month + 1}": np.arange(month * SIZE, (month + 1) * SIZE) for month in range(MONTHS)}
CHANGES = {"O/E 0.7": {"ratio": 0.7}, "O/E 1.3": {"ratio": 1.3}, "AUROC falls by 0.1": {"kept": 0.65}}


def series(random, ratio=1.0, kept=1.0):
    x = random.standard_normal((MONTHS * SIZE, len(WEIGHTS)))
    signal, later = x @ WEIGHTS, np.arange(len(x)) >= ONSET * SIZE
    hidden = np.sqrt(1 - kept**2) * np.linalg.norm(WEIGHTS) * random.standard_normal(len(x))
    truth = np.where(later, ratio * expit(kept * signal + hidden - 2.75), expit(signal - 2.75))
    return pd.DataFrame(50 + 10 * x).add_prefix("x"), expit(signal - 2.75), (random.random(len(x)) < truth) * 1.0


def by_outcomes(risk, events):
    """For each month, whether the CUSUM's alarm is on, and the rival's larger z of calibration and discrimination."""
    checks = Watched(Binary(events), risk, np.arange(len(risk)), ROWS).checks()
    level, ranking = (rows for _, rows in checks.groupby("kind"))
    areas = [sequential.PeriodScore(value, error**2) for value, error in ranking[["own", "own_error"]].to_numpy()]
    earlier = [sequential.pooled(areas[: np.clip(month, 1, ONSET)]) for month in range(MONTHS)]
    fall = [
        (old.value - new.value) / np.sqrt(old.variance + new.variance) for old, new in zip(earlier, areas, strict=True)
    ]
    off = 1.5 * np.abs(level["own"] ** (2 / 3) - 1) / level["own_error"]
    return (checks["state"] == "alarm").to_numpy().reshape(2, MONTHS).any(axis=0), np.maximum(off, fall).to_numpy()


def by_inputs(stays, risk):
    """The changes that would alarm, were every one of them to move the predictions enough."""
    patients = np.arange(len(risk))
    periods, comparisons = Periods(ROWS, patients[:0], patients), len(WEIGHTS) + 2
    found = input_changes(Tables(stays, patients), periods) + periods.changes("risk", risk, comparisons)
    return found + alert_changes((risk >= 0.1) * 1.0, "alerts", periods, comparisons)


def delay(alarms):
    """The months from the change to the first alarm, among the series that had none before."""
    alarms = alarms[~alarms[:, :ONSET].any(axis=1), ONSET:]
    months = np.where(alarms.any(axis=1), alarms.argmax(axis=1) + 1, np.inf)
    return "{:g} ({:g} to {:g})".format(*np.quantile(months, [0.5, 0.25, 0.75], method="nearest"))


def simulate(count):
    random, stable, inputs = np.random.default_rng(2027), [], []
    for number in range(count):
        stays, risk, events = series(random)
        stable.append(by_outcomes(risk, events))
        if number < count // 4:
            inputs.append(bool(by_inputs(stays, risk)))
    alarms, z = map(np.array, zip(*stable, strict=True))
    rate = alarms.any(axis=1).mean()
    limits = {"Bonferroni": -ndtri(0.05 / MONTHS / 3), "same false alarms": np.quantile(z.max(axis=1), 1 - rate)}
    print(f"False alarms in {MONTHS} months: outcomes {rate:.1%} of {count}, inputs {sum(inputs)} of {len(inputs)}")
    print(f"Monthly test under Bonferroni: {(z.max(axis=1) > limits['Bonferroni']).mean():.1%}")
    print("Median months to an alarm (quartiles)")
    for name, change in CHANGES.items():
        found = [by_outcomes(*series(random, **change)[1:]) for _ in range(count // 5)]
        alarms, z = map(np.array, zip(*found, strict=True))
        rivals = ", ".join(f"{label} {delay(z > limit)}" for label, limit in limits.items())
        print(f"  {name:<20}CUSUM {delay(alarms)}; monthly test: {rivals}")
    for name, factor in {"blanked": np.nan, "times 10": 10, "times 0.5": 0.5}.items():
        named = []
        for _ in range(20):
            stays, risk, _ = series(random)
            stays.loc[ONSET * SIZE :, "x0"] *= factor
            named.append((f"{ONSET + 1}", "x0") in [change[:2] for change in by_inputs(stays, risk)])
        print(f"  The leading predictor {name}: named in its first month in {sum(named)} of {len(named)}")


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
    parser.add_argument("--series", type=int, default=1000, help="stable series to simulate; 0 for none")
    parser.add_argument("--no-large", action="store_true", help="skip the five large years")
    options = parser.parse_args()
    if options.series:
        simulate(options.series)
    if not options.no_large:
        large()


if __name__ == "__main__":
    main()
