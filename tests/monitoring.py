"""Simulated months of a hospital that uses a model."""

import numpy as np
import pandas as pd
from scipy.special import expit

from cts_core.studies.study import Study

EQUATION = {"equation": {"link": "logit", "intercept": -7.75, "terms": {"marker": 0.1, "second": 0.7, "weak": 0.2}}}


def months(count=12, size=400, seed=0, since=None, ratio=1.0, kept=1.0):
    """Stays with 10% events and an AUROC of 0.79 under `EQUATION`, which gives the column `risk`.

    From the month numbered `since` on, the true risks are `ratio` times as high, and follow the predictors with a
    correlation of `kept`."""
    random, number = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    marker, second, weak, hidden = random.standard_normal((4, len(number)))
    signal, later = marker + 0.7 * second + 0.2 * weak, number >= (count if since is None else since)
    truth = np.where(later, kept * signal + np.sqrt(1 - kept**2) * 1.24 * hidden, signal)
    stays = {
        "stay": [f"S{seed}-{row}" for row in range(len(number))],
        "admitted": pd.period_range("2021-01", periods=count, freq="M").astype(str)[number],
        "marker": (50 + 10 * marker).round(2),
        "second": second.round(3),
        "weak": weak.round(3),
        "ward": random.choice(["east", "west"], len(number)),
        "risk": expit(signal - 2.75).round(4),
        "died": (random.random(len(number)) < expit(truth - 2.75) * np.where(later, ratio, 1)) * 1.0,
    }
    return pd.DataFrame(stays).assign(admitted=lambda rows: rows["admitted"] + "-15")


def watching(folder, stays, source=EQUATION, cohort=None, **protocol):
    stays.to_csv(folder / "stays.csv", index=False)
    files = {"stays": folder / "stays.csv", "id": "stay", "period": "admitted"}
    return Study(
        methods=["as-is"],
        cohort=files | {"ignore": ["risk"] if "risk" in stays and "score" not in source else []} | (cohort or {}),
        target={"outcomes": ["died"]},
        source=source,
        protocol={"kind": "by-period", "period_unit": "month"} | protocol,
    )
