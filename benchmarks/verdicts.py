"""Is the verdict's advice good, and as sure as it says? On fresh simulated cohorts, whose truth is known.

python -m benchmarks.verdicts [--trials N] [--seed S]
"""

import argparse
from collections import Counter

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from cts_core.evaluation import options
from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.outcomes.binary import Binary
from cts_core.stats.choice import choose

WIDTH, POPULATION = 12, 40_000
ROLES = {"as-is": "borrowed", "recalibrated": "recalibrated", "local": "local", "adapted": "adapted"}


class Hospital:
    """Patients whose log-odds are linear in independent predictors."""

    def __init__(self, random, rate, strength, effects=None):
        self.random, self.rate = random, rate
        effects = random.normal(size=WIDTH) if effects is None else effects
        self.effects = strength * effects / np.linalg.norm(effects)
        self.population = random.normal(size=(POPULATION, WIDTH))
        self.intercept = level(self.population @ self.effects, rate)
        self.risks = expit(self.population @ self.effects + self.intercept)

    def sample(self, count):
        x = self.random.normal(size=(int(count), WIDTH))
        return x, 1.0 * (self.random.random(len(x)) < expit(x @ self.effects + self.intercept))

    def net_benefit(self, alerts, threshold):
        return np.mean(alerts * (self.risks - threshold)) / (1 - threshold)

    def advice(self, models, roles, events, threshold):
        """The choice among `models`, which give log-odds, on a test set that is expected to hold so many events."""
        x, y = self.sample(events / self.rate)
        scorer, outcome, found = Scorer(np.arange(len(y))), Binary(y), {}
        for name, model in models.items():
            held = HeldOut.of(outcome, expit(model(x)))
            found[name] = options.option(scorer, held, scorer.score(held), roles[name], threshold)
        return choose(found, options.negligible(outcome, found.values()))


def level(margins, rate):
    return brentq(lambda intercept: expit(margins + intercept).mean() - rate, -15, 15)


def ridge(x, y, penalty, offset=0.0):
    design, coefficients = np.column_stack([x, np.ones(len(y))]), np.zeros(x.shape[1] + 1)
    penalties = np.append(np.full(x.shape[1], penalty), 0.01)
    coefficients[-1] = logit(np.clip(y.mean(), 0.01, 0.99)) - np.mean(offset)
    for _ in range(25):
        risk = expit(design @ coefficients + offset)
        curvature = design.T * (risk * (1 - risk)) @ design + np.diag(penalties)
        coefficients += np.linalg.solve(curvature, design.T @ (y - risk) - penalties * coefficients).clip(-1, 1)
    return lambda x: x @ coefficients[:-1] + coefficients[-1]


def four_options(hospital, source, patients):
    x, y = hospital.sample(patients)
    again = ridge(source(x)[:, None], y, 1, source(x))

    def recalibrated(x):
        return source(x) + again(source(x)[:, None])

    rest = ridge(x, y, 30, recalibrated(x))
    models = [source, recalibrated, ridge(x, y, 4), lambda x: recalibrated(x) + rest(x)]
    return dict(zip(ROLES, models, strict=True))


def regret(random, events):
    """Hospitals, sources, amounts of local data and thresholds of many kinds."""
    hospital = Hospital(random, random.uniform(0.03, 0.35), random.uniform(0.6, 2))
    effects = hospital.effects + random.uniform(0, 1) * hospital.effects.std() * random.normal(size=WIDTH)
    effects *= random.uniform(0.7, 1.3)
    intercept = level(hospital.population @ effects, hospital.rate) + random.normal(0, 0.4)
    models = four_options(hospital, lambda x: x @ effects + intercept, 100 * 30 ** random.random())
    threshold = expit(logit(hospital.rate) + random.uniform(-0.9, 0.9))
    choice = hospital.advice(models, ROLES, events, threshold)
    true = {
        name: hospital.net_benefit(expit(model(hospital.population)) >= threshold, threshold)
        for name, model in models.items()
    }
    no_model = max(hospital.net_benefit(True, threshold), 0)
    lost = max(*true.values(), no_model) - (no_model if choice.obstacle else true[choice.method])
    sure = choice.certainty != "open"
    return {
        "within 0.005": lost <= 0.005,
        "called settled": sure,
        "called settled, but not within": sure and lost > 0.005,
    }


def miscalibrated(random, rate, ratio, alone):
    """The source ranks perfectly, and has this observed/expected."""
    hospital = Hospital(random, rate, random.uniform(0.8, 1.8))
    intercept = level(hospital.population @ hospital.effects, rate / ratio)
    models = four_options(hospital, lambda x: x @ hospital.effects + intercept, 230 / rate)
    choice = hospital.advice({"as-is": models["as-is"]} if alone else models, ROLES, 100, rate)
    return {"advised as it is": choice.method == "as-is" and not choice.obstacle}


def equals(random, roles, events):
    """Each model is calibrated, and sees as many of the equally useful predictors."""
    hospital = Hospital(random, random.uniform(0.05, 0.3), 1.5, np.ones(WIDTH))
    seen = [hospital.effects * (random.permutation(WIDTH) < 8) for _ in roles]
    intercept = level(hospital.population @ seen[0], hospital.rate)
    models = {str(at): lambda x, own=own: x @ own + intercept for at, own in enumerate(seen)}
    choice = hospital.advice(models, dict(zip(models, roles, strict=True)), events, hospital.rate)
    return {"any winner named": bool(choice.winner or choice.transfer_effect in ("helps", "harms"))}


LINES = {
    **{f"advice (at least 90%), {events} events": (regret, events) for events in (100, 200, 400)},
    "O/E 0.7 (under 5%), alone, rate 3%": (miscalibrated, 0.03, 0.7, True),
    "O/E 0.7 (under 5%), alone, rate 20%": (miscalibrated, 0.2, 0.7, True),
    "O/E 0.7 (under 5%), among four options": (miscalibrated, 0.1, 0.7, False),
    "O/E 1, alone": (miscalibrated, 0.1, 1, True),
    "false winner (at most 5%), 1 v 1, 30 events": (equals, ["adapted", "local"], 30),
    "false winner (at most 5%), 1 v 1, 150 events": (equals, ["adapted", "local"], 150),
    "false winner (at most 5%), 3 v 3, 100 events": (equals, ["adapted", "local"] * 3, 100),
    "false winner (at most 5%), 4 local, 100 events": (equals, ["local"] * 4, 100),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1, help="the rule was developed with 0")
    parser.add_argument("--only", default="", help="run the lines that hold this text")
    given = parser.parse_args()
    print(f"Simulated cohorts, {given.trials} a line.")
    for number, (line, (trial, *settings)) in enumerate(LINES.items()):
        if given.only in line:
            counts = Counter()
            for each in range(given.trials):
                found = trial(np.random.default_rng([given.seed, number, each]), *settings)
                counts.update({name: int(happened) for name, happened in found.items()})
            print(f"{line}: {', '.join(f'{name} {n / given.trials:.1%}' for name, n in counts.items())}", flush=True)


if __name__ == "__main__":
    main()
