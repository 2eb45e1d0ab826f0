"""Simulated cohorts of many shapes, whose columns have meaningless names. Nothing is wrong with them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr
from scipy.stats import gamma, poisson

from cts_core import Study

ALPHABETS = ["abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "абвгдежзиклмнопрстуф", "甲乙丙丁戊己庚辛壬癸"]

# Each turns a standard normal variable into a column of some shape, in rising order.
SHAPES = {
    "age": lambda z, rng: (62 + 14 * z).clip(18, 98).round(),
    "vital sign": lambda z, rng: (rng.uniform(70, 140) * (1 + rng.uniform(0.05, 0.2) * z)).round(),
    "measurement": lambda z, rng: (rng.uniform(4, 40) * (1 + rng.uniform(0.05, 0.22) * z)).round(1),
    "laboratory": lambda z, rng: (rng.uniform(1, 200) * np.exp(rng.uniform(0.3, 1.2) * z)).round(2),
    "dose": lambda z, rng: (rng.uniform(5, 50) * gamma.ppf(ndtr(z), rng.uniform(1, 5))).round(1),
    "standardised": lambda z, rng: z.round(3),
    "share": lambda z, rng: ndtr(z).round(2),
    "count": lambda z, rng: poisson.ppf(ndtr(z), rng.uniform(0.5, 6)),
    "grade": lambda z, rng: np.digitize(z, np.linspace(-1, 1.3, rng.integers(2, 5))) + 1.0,
    "flag": lambda z, rng: (z > rng.uniform(0, 1.6)).astype(float),
    "category": lambda z, rng: np.array(["k", "f", "p", "m"], object)[np.digitize(z, [-0.6, 0.2, 1])],
}


@dataclass
class Draft:
    """A cohort and its study, in which a fault can be planted."""

    rng: np.random.Generator
    stays: pd.DataFrame
    id: str
    outcome: str
    risk: np.ndarray
    """Each stay's true risk."""
    shapes: dict[str, str]
    """Each predictor's shape."""
    alphabet: str
    cohort: dict[str, Any] = field(default_factory=dict)
    source: dict[str, Any] | None = None
    other: pd.DataFrame | None = None
    """The stays of a second cohort, which is then the source."""
    events: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.stays)

    @property
    def truth(self) -> np.ndarray:
        return self.stays[self.outcome].to_numpy()

    def name(self) -> str:
        while (name := "".join(self.rng.choice(list(self.alphabet), self.rng.integers(4, 9)))) in self.stays:
            pass
        return name

    def add(self, values: Any, name: str | None = None) -> str:
        self.stays[name := name or self.name()] = values
        return name

    def add_shaped(self, shape: str, signal: float = 0.3) -> str:
        """A column of this shape that rises with the risk."""
        margin = logit(self.risk)
        z = signal * (margin - margin.mean()) / margin.std() + np.sqrt(1 - signal**2) * self.rng.normal(size=len(self))
        self.shapes[name := self.add(SHAPES[shape](z, self.rng))] = shape
        return name

    def take(self, rows: np.ndarray) -> None:
        """Keep or repeat rows, under new ids."""
        self.stays, self.risk = self.stays.iloc[rows].reset_index(drop=True), self.risk[rows]
        self.stays[self.id] = [f"r{row}" for row in range(len(rows))]

    def split_off_source(self) -> None:
        """Move a random half of the stays into a second cohort."""
        theirs = self.rng.random(len(self)) < 0.5
        self.other = self.stays[theirs].assign(**{self.id: [f"o{row}" for row in range(theirs.sum())]})
        self.take(np.flatnonzero(~theirs))

    def study(self, folder: Path) -> Study:
        folder.mkdir(parents=True, exist_ok=True)
        cohort, source = {"id": self.id, "ignore": [], **self.cohort}, self.source
        for key, frame in {"stays": self.stays, "events": self.events, "other": self.other}.items():
            if frame is not None:
                frame.to_csv(path := folder / f"{key}.csv", index=False)
                if key == "other":
                    source = {"cohort": {"stays": path, "id": self.id, "ignore": []}}
                else:
                    cohort[key] = path
        values = {"methods": ["linear"], "cohort": cohort, "target": {"outcomes": [self.outcome]}}
        return Study.parse(values | ({"source": source} if source else {}))


def draft(seed: Any) -> Draft:
    """From 300 to 3,000 stays with 4 to 30 correlated predictors, some blank or derived, and an AUROC up to 0.9."""
    rng = np.random.default_rng(seed)
    count, width = (round(np.exp(rng.uniform(np.log(low), np.log(high)))) for low, high in [(300, 3000), (4, 30)])
    loadings = rng.normal(size=(3, width)) * rng.uniform(0, 0.7)
    z = (rng.normal(size=(count, 3)) @ loadings + rng.normal(size=(count, width))) / np.sqrt(1 + (loadings**2).sum(0))
    margin = z @ (rng.normal(size=width) * (rng.random(width) < 0.6) + 0.01)
    risk = expit(logit(rng.uniform(0.1, 0.45)) + rng.uniform(0.5, 2) * margin / margin.std())

    made = Draft(rng, pd.DataFrame(index=range(count)), "", "", risk, {}, str(rng.choice(ALPHABETS)))
    made.id = made.add(np.arange(count) + 1000 if rng.random() < 0.5 else [f"s{row}" for row in range(count)])
    made.outcome = made.add((rng.random(count) < risk).astype(int))
    for column, shape in zip(z.T, ["age", "vital sign", "laboratory", *rng.choice(list(SHAPES), width)], strict=False):
        values = pd.Series(SHAPES[shape](column, rng))
        blank = rng.uniform(0.02, 0.4) if shape != "age" and rng.random() < 0.2 else 0
        made.shapes[made.add(values.mask(rng.random(count) < blank))] = str(shape)
    age, sign, *_ = made.shapes
    if rng.random() < 0.3:
        made.add((made.stays[sign] / made.stays[age]).round(2))
    if rng.random() < 0.3:
        made.add(np.sort(rng.choice(["north", "south", "east", "west"], count)))
    if rng.random() < 0.2:
        made.add(pd.Timestamp("2018-01-01") + pd.to_timedelta(rng.integers(0, 1500, count), "D"))
    if rng.random() < 0.15:
        made.take(np.argsort(made.stays[age].to_numpy(), kind="stable"))
    return made


def clean(seed: Any) -> Draft:
    """A draft, which may borrow from a second cohort or from a sound score."""
    made = draft(seed)
    if (choice := made.rng.random()) < 0.2:
        made.split_off_source()
    elif choice < 0.4:
        margin = logit(made.risk) + made.rng.normal(made.rng.uniform(-0.7, 0.7), 0.5, len(made))
        made.source = {"score": made.add(expit(margin).round(3) if choice < 0.33 else (20 + 4 * margin).round())}
    return made
