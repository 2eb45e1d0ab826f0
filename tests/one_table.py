"""A simulated cohort in one table, with a row for each stay and time."""

import numpy as np
import pandas as pd

PER_STAY = ["age", "sex", "died"]


def hourly(count, seed=0):
    """Every third hour up to hour 30. The pulse rises in those who die."""
    draw = np.random.default_rng(seed)
    stays = pd.DataFrame(
        {
            "stay_id": [f"S{number:03}" for number in range(count)],
            "age": draw.integers(30, 90, count),
            "sex": draw.choice(["F", "M"], count),
            "died": draw.integers(0, 2, count),
        }
    )
    table = stays.merge(pd.DataFrame({"hour": range(0, 31, 3)}), how="cross")
    table["pulse"] = (draw.normal(80, 12, len(table)) + table["died"] * table["hour"] / 2).round()
    table["marker"] = draw.lognormal(0.4, 0.3, len(table)).round(2)
    return table


def two_tables(table):
    """The same cohort as its stays and its measurements."""
    of_stays = [name for name in PER_STAY if name in table]
    return table[["stay_id", *of_stays]].drop_duplicates(), table.drop(columns=of_stays)
