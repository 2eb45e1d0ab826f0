"""Do the intervals cover, and does the verdict err as rarely as it claims? On fresh simulated cohorts.

Within each class the predictors are normal and the learners are linear and closed-form, so a fitted model's
score in the whole population is known exactly. The target of an interval is that score averaged over fresh
draws from the cohort's own training patients.

    python -m benchmarks.intervals [--trials 1000] [--only WORD]
"""

import argparse
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.continuous import Continuous
from cts_core.protocols import PROTOCOLS
from cts_core.protocols.repeats import useful_repeats
from cts_core.stats.comparisons import BestDifference
from cts_core.stats.metrics import BINARY, CONTINUOUS

WIDTH = 24
NODES, MASS = np.polynomial.hermite_e.hermegauss(31)
MASS /= MASS.sum()


@dataclass(frozen=True)
class Setting:
    name: str
    pool: int = 3000
    """Training patients; under k-fold, all patients."""
    test: int = 1000
    fraction: float = 1.0
    repeats: int = 1
    folds: int = 0
    rate: float | None = 0.15
    """None for a continuous outcome."""
    stays: int = 1
    auroc: float = 0.8
    """Of the best possible model."""
    sees: int = 12
    """The predictors that each of the verdict's learners sees; the more, the more alike they are."""
    better: int = 19
    """The same for a learner that is about 0.05 AUROC better."""

    @property
    def effect(self):
        return np.full(WIDTH, np.sqrt(2 / WIDTH) * ndtri(self.auroc))


def by_default(setting):
    """The setting with as many repeats as a study would draw if it named no number."""
    pool, tested = (setting.folds - 1, 1) if setting.folds else (setting.pool, setting.test)
    most = PROTOCOLS["k-fold" if setting.folds else "holdout"].most_repeats
    repeats = useful_repeats(setting.fraction, pool, tested, most)
    return replace(setting, name=f"{setting.name}, {setting.fraction:.0%}, default repeats: {repeats}", repeats=repeats)


COVERAGE = [
    *(by_default(Setting("hold-out", pool=1000, test=430, fraction=each)) for each in (0.25, 0.5, 0.75)),
    *(by_default(Setting("5-fold", pool=300, folds=5, rate=0.3, fraction=each)) for each in (0.5, 0.75)),
    Setting("hold-out, all patients"),
    Setting("hold-out, 30 test events", test=600, rate=0.05),
    Setting("hold-out, 60 patients, 10 repeats", fraction=0.02, repeats=10),
    Setting("hold-out, 150 patients, 3 repeats", fraction=0.05, repeats=3),
    Setting("hold-out, 3 stays a patient", test=400, fraction=0.1, repeats=5, stays=3),
    Setting("hold-out, continuous", fraction=0.05, repeats=5, rate=None),
    Setting("5-fold, 200 patients", pool=200, folds=5, rate=0.3),
    Setting("5-fold, half of 200 patients, 3 repeats", pool=200, folds=5, fraction=0.5, repeats=3, rate=0.3),
    Setting("5-fold, a tenth of 600 patients, 3 repeats", pool=600, folds=5, fraction=0.1, repeats=3, rate=0.3),
    Setting("5-fold, 300 patients, weak signal", pool=300, folds=5, rate=0.3, auroc=0.62),
    Setting("10-fold, 1,500 patients", pool=1500, folds=10),
    Setting("5-fold, continuous", pool=300, folds=5, rate=None),
]
# Each is a setting, and the numbers of transfer and of local methods.
EQUAL = [
    (Setting("hold-out, 300 events", pool=10000, test=2000), 1, 1),
    (Setting("hold-out, 30 events", pool=10000, test=600, rate=0.05), 1, 1),
    (Setting("hold-out, 150 patients, 5 repeats", fraction=0.05, repeats=5), 1, 1),
    (Setting("hold-out, 150 patients, 3 repeats", fraction=0.05, repeats=3), 3, 3),
    (Setting("hold-out, 150 events", pool=10000), 5, 1),
    (Setting("5-fold, 200 patients", pool=200, folds=5, rate=0.3), 1, 1),
    (Setting("5-fold, 200 patients", pool=200, folds=5, rate=0.3), 3, 3),
]
ALIKE = {"auroc": 0.88, "sees": 16, "better": 24}
GAIN = [
    (Setting("hold-out, 300 events", pool=10000, test=2000, **ALIKE), 1, 1),
    (Setting("hold-out, 300 events", pool=10000, test=2000, **ALIKE), 3, 3),
    (Setting("hold-out, 300 events, 10 repeats", pool=10000, test=2000, fraction=0.1, repeats=10, **ALIKE), 3, 3),
    (Setting("5-fold, 300 events", pool=2000, folds=5, **ALIKE), 3, 3),
    (Setting("hold-out, 300 events, unlike methods", pool=10000, test=2000), 1, 1),
    (Setting("hold-out, 300 events, unlike methods", pool=10000, test=2000), 3, 3),
]


class Trial:
    """One fresh cohort, split and drawn as a study would."""

    def __init__(self, setting, seed):
        self.setting, self.random = setting, np.random.default_rng(seed)
        self.binary = setting.rate is not None
        self.x, self.y = self._patients(setting.pool)
        if setting.folds:
            fold = _folds(self.y, setting.folds, self.random)
            self.test_x, self.truth, self.fold = self.x, self.y, fold
            self.pools = [np.flatnonzero(fold != each) for each in range(setting.folds)]
        else:
            self.test_x, self.truth = self._patients(setting.test, setting.stays)
            self.fold, self.pools = np.zeros(len(self.truth), int), [np.arange(setting.pool)]
        self.scorer = Scorer(np.arange(len(self.truth)) // setting.stays, seed)
        self.fits = [self._fit(pool, setting.repeats) for pool in self.pools]

    def estimate(self, seen):
        """The scores of the learner that sees these predictors."""
        margins = np.empty((self.setting.repeats, len(self.truth)))
        cuts = np.empty_like(margins)
        for fold, fit in enumerate(self.fits):
            weights, intercept, rate = _restrict(fit, seen)
            rows = self.fold == fold
            margins[:, rows], cuts[:, rows] = weights @ self.test_x[rows].T + intercept[:, None], rate[:, None]
        predictions = expit(margins) if self.binary else margins
        rows, repeats = np.arange(len(self.truth)), np.arange(self.setting.repeats)
        overlap = self.setting.fraction if self.setting.folds else 0
        return self.scorer.score(
            HeldOut(
                (Binary if self.binary else Continuous)(self.truth),
                rows,
                repeats,
                predictions,
                predictions >= cuts,
                overlap,
            )
        )

    def targets(self, *learners):
        """Each learner's population scores, averaged over many fresh draws."""
        draws = 1 if self.setting.fraction == 1 else 400 // len(self.pools)
        fits = [np.concatenate(part) for part in zip(*(self._fit(pool, draws) for pool in self.pools), strict=True)]
        return [_population(self.setting, *_restrict(fits, seen)) for seen in learners]

    def _patients(self, count, stays=1):
        noise = np.repeat(self.random.normal(size=(count, WIDTH)), stays, 0)
        noise = 0.95 * noise + np.sqrt(1 - 0.95**2) * self.random.normal(size=noise.shape)
        if not self.binary:
            return noise, noise @ self.setting.effect + self.random.normal(size=len(noise))
        y = np.repeat(self.random.random(count) < self.setting.rate, stays).astype(float)
        return noise + y[:, None] * self.setting.effect, y

    def _fit(self, pool, repeats):
        """Shrunken mean differences (or covariances) on stratified draws: weights, centre, intercept, event rate."""
        strata = [pool[self.y[pool] == value] for value in (0, 1)] if self.binary else [pool]
        drawn = [
            rows[self.random.random((repeats, len(rows))).argpartition(size - 1)[:, :size]]
            for rows in strata
            for size in [round(len(rows) * self.setting.fraction)]
        ]
        means, sizes = [self.x[rows].mean(1) for rows in drawn], np.array([rows.shape[1] for rows in drawn])
        strength = np.square(self.setting.effect).mean()
        if not self.binary:
            y = self.y[drawn[0]]
            weights = np.einsum("rn,rnw->rw", y - y.mean(1, keepdims=True), self.x[drawn[0]]) / sizes[0]
            return weights / (1 + 2.4 / sizes[0] / strength), means[0], y.mean(1), np.full(repeats, np.nan)
        rate = np.full(repeats, sizes[1] / sizes.sum())
        weights = (means[1] - means[0]) / (1 + (1 / sizes).sum() / strength)
        return weights, (means[0] + means[1]) / 2, logit(rate), rate


def _folds(truth, count, random):
    return np.argsort(np.lexsort((random.random(len(truth)), truth))) % count


def _restrict(fit, seen):
    weights, centre, level, rate = fit
    return weights * seen, level - (weights * seen * centre).sum(1), rate


def _population(setting, weights, intercept, cut):
    spread, shift = np.linalg.norm(weights, axis=1), weights @ setting.effect
    if setting.rate is None:
        error = np.sqrt(1 + np.square(weights - setting.effect).sum(1))
        mae = np.sqrt(2 / np.pi) * error * np.exp(-((intercept / error) ** 2) / 2)
        mae += intercept * (2 * ndtr(intercept / error) - 1)
        return {"mae": mae.mean(), "mse": (error**2 + intercept**2).mean()}
    rate, apart, edge = setting.rate, (shift / spread)[:, None], (logit(cut) - intercept) / spread
    others = expit(intercept[:, None] + spread[:, None] * NODES)
    events = expit((intercept + shift)[:, None] + spread[:, None] * NODES)
    hits, false_alarms = rate * ndtr(-NODES), (1 - rate) * ndtr(-NODES - apart)
    scores = {
        "auroc": ndtr(apart / np.sqrt(2)),
        "auprc": (hits / (hits + false_alarms)) @ MASS,
        "balanced_accuracy": (ndtr(apart[:, 0] - edge) + ndtr(edge)) / 2,
        "brier": (rate * (1 - events) ** 2 + (1 - rate) * others**2) @ MASS,
        "observed_expected": rate / ((rate * events + (1 - rate) * others) @ MASS),
        "calibration_slope": shift / spread**2,
    }
    return {name: values.mean() for name, values in scores.items()}


def coverage(setting, trials):
    """The share of intervals that hold their target, by metric, and for a paired difference in the main one."""
    metrics, held = BINARY if setting.rate else CONTINUOUS, []
    learners = np.ones(WIDTH), np.arange(WIDTH) < WIDTH // 2
    for seed in range(trials):
        trial = Trial(setting, seed)
        (full, part), (target, other) = map(trial.estimate, learners), trial.targets(*learners)
        ends = {name: interval[1:] for name, interval in full.intervals(metrics).items()}
        ends["difference"] = (full.estimate[0] - part.estimate[0]).interval()
        target["difference"] = target[main := next(iter(metrics))] - other[main]
        held.append({name: ends[name][0] <= value <= ends[name][1] for name, value in target.items()})
    return pd.DataFrame(held).mean()


def coverage_with_trees(patients, trials):
    """The k-fold widening is derived for linear learners, so try it on boosted trees and on another population."""

    def cohort(random, count):
        x = random.normal(size=(count, 20))
        linear = x[:, :6] @ [0.7, 0.5, 0.4, 0.3, 0.2, 0.2]
        return x, expit(linear - 1.7 + 0.5 * np.abs(x[:, 6]) + 0.4 * x[:, 0] * x[:, 1])

    everybody, risk = cohort(np.random.default_rng(10**6), 6000)

    def true_auroc(model):
        ranked = risk[np.argsort(model.predict_proba(everybody)[:, 1])]
        return ranked @ (np.cumsum(1 - ranked) - (1 - ranked) / 2) / ranked.sum() / (1 - ranked).sum()

    trees = XGBClassifier(n_estimators=25, max_depth=3, learning_rate=0.15, max_bin=16, colsample_bytree=0.5, n_jobs=1)
    rows, held = np.arange(patients), []
    for seed in range(trials):
        random = np.random.default_rng(seed)
        x, chance = cohort(random, patients)
        truth = (random.random(patients) < chance).astype(float)
        fold = _folds(truth, 5, random)
        scorer, found = Scorer(rows, seed), []
        for model in (trees, LogisticRegression(C=0.1)):
            risks, target = np.empty((1, patients)), 0
            for test in fold == np.arange(5)[:, None]:
                risks[0, test] = model.fit(x[~test], truth[~test]).predict_proba(x[test])[:, 1]
                target += true_auroc(model) / 5
            scored = scorer.score(HeldOut(Binary(truth), rows, np.arange(1), risks, risks > 0.3, overlap=1))
            found.append((scored.estimate[0], target))
        (first, of_first), (second, of_second) = found
        checks = {
            "trees": (first.interval("share"), of_first),
            "regression": (second.interval("share"), of_second),
            "difference": ((first - second).interval(), of_first - of_second),
        }
        held.append({name: low <= target <= high for name, ((low, high), target) in checks.items()})
    return pd.DataFrame(held).mean()


def verdicts(setting, transfer, local, trials, gain=False):
    """Each learner sees its own random choice of the equally useful predictors; for a `gain`, the first sees more.

    Gives how often a winner is named, how often it is the first learner, and the first's true mean gain.
    """
    roles = {str(at): "adapted" if at < transfer else "local" for at in range(transfer + local)}
    found = []
    for seed in range(trials):
        trial = Trial(setting, seed)
        seen = [
            trial.random.permutation(WIDTH) < (setting.better if gain and name == "0" else setting.sees)
            for name in roles
        ]
        scores = {name: trial.estimate(each).estimate[0] for name, each in zip(roles, seen, strict=True)}
        sides = ({name: scores[name] for name in roles if roles[name] == role} for role in ("adapted", "local"))
        winner = BestDifference(*sides).winner
        first, last = trial.targets(seen[0], seen[-1]) if gain else [{"auroc": 0}] * 2
        found.append((winner is not None, winner == "0", first["auroc"] - last["auroc"]))
    return np.mean(found, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the lines that hold this text")
    options = parser.parse_args()
    trials = options.trials
    print(
        f"Simulated cohorts, {trials} a line. Chance moves a 95% rate by up to {1.96 * np.sqrt(0.0475 / trials):.1%}."
    )
    studies = {setting.name: partial(coverage, setting) for setting in COVERAGE}
    studies |= {f"5-fold with trees, {size:,} patients": partial(coverage_with_trees, size) for size in (200, 1200)}
    for name, study in studies.items():
        if options.only in (line := f"coverage (93 to 97%), {name}"):
            rates = ", ".join(f"{metric} {rate:.1%}" for metric, rate in study(trials).items())
            print(f"{line}: {rates}", flush=True)
    for setting, transfer, local in EQUAL:
        if options.only in (line := f"false winner (at most 5%), {setting.name}, {transfer} v {local}"):
            print(f"{line}: {verdicts(setting, transfer, local, trials)[0]:.1%}", flush=True)
    for setting, transfer, local in GAIN:
        if options.only in (line := f"power (at least 80%), {setting.name}, {transfer} v {local}"):
            _, power, gain = verdicts(setting, transfer, local, trials // 2, gain=True)
            print(f"{line}: {power:.1%} for a true gain of {gain:.3f}", flush=True)


if __name__ == "__main__":
    main()
