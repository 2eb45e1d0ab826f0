"""The Rotterdam and GBSG breast cancer cohorts of R's `survival`, apart and in one table."""

from pathlib import Path

import numpy as np
import pandas as pd

PREDICTORS = ["age", "meno", "size", "grade", "nodes", "pgr", "er", "hormon"]


def prepare(downloads: Path) -> dict[str, pd.DataFrame]:
    """The event is recurrence or death. Rotterdam gives the size in bands, so GBSG's is banded alike."""
    rotterdam, gbsg = (pd.read_csv(downloads / f"{name}.csv") for name in ("rotterdam", "gbsg"))
    dutch = rotterdam[PREDICTORS].assign(
        cohort="rotterdam",
        days=rotterdam["rtime"].where(rotterdam["recur"] == 1, rotterdam["dtime"]),
        event=rotterdam[["recur", "death"]].max(axis=1),
    )
    bands = pd.cut(gbsg["size"], [0, 20, 50, np.inf], labels=["<=20", "20-50", ">50"]).astype(str)
    german = gbsg[PREDICTORS].assign(size=bands, cohort="gbsg", days=gbsg["rfstime"], event=gbsg["status"])
    both = pd.concat([dutch, german], ignore_index=True).reset_index(names="id")
    return {"rotterdam.csv": rotterdam, "gbsg.csv": gbsg, "both.csv": both}
