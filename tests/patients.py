"""Simulated patients in a DataFrame, as a notebook has them."""

import numpy as np
import pandas as pd
from scipy.special import expit

PREDICTORS = ["age", "sex", "lactate", "ward", "diabetes"]


def simulated_patients(count, seed=0, shift=0.0):
    """`risk` is each one's true risk of `died`. `shift` raises its log-odds."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.normal(64, 14, count).clip(18, 99).round(),
            "sex": pd.Categorical(random.choice(["F", "M"], count)),
            "lactate": random.lognormal(0.5, 0.5, count).round(1),
            "ward": random.choice(["cardiac", "medical", "surgical"], count),
            "diabetes": random.random(count) < 0.25,
            "admitted": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 366, count), "D"),
        }
    )
    margin = -1.2 + shift + 0.06 * (frame["age"] - 64) + 0.8 * (frame["lactate"] - 1.8) + 0.4 * (frame["sex"] == "M")
    frame["risk"] = expit(margin).round(4)
    frame["died"] = (random.random(count) < frame["risk"]).astype(int)
    frame.loc[random.random(count) < 0.1, "lactate"] = np.nan
    return frame
