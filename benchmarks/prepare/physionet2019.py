"""PhysioNet Challenge 2019: a row for each stay, and a row for each hour."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.prepare.archives import read_files

STATIC = ["Age", "Gender", "Unit1", "Unit2", "HospAdmTime"]


def prepare(downloads: Path) -> dict[str, pd.DataFrame]:
    records = {name: pd.read_csv(BytesIO(text), sep="|") for name, text in read_files(downloads, "p*.psv").items()}
    rows = pd.concat(records, names=["stay_id"]).droplevel(1).copy()
    hour = rows.pop("ICULOS")
    stays = rows[STATIC].groupby("stay_id").first()
    # The publisher numbers the second hospital's stays from p100001.
    stays.insert(0, "hospital", np.where(stays.index.str.startswith("p0"), "A", "B"))
    stays["last_hour"] = hour.groupby("stay_id").max()
    stays["sepsis_hour"] = hour.where(rows.pop("SepsisLabel") == 1).groupby("stay_id").min()
    stays["sepsis_after_24h"] = sepsis_after_24h(stays)
    hourly = rows.drop(columns=STATIC)
    hourly.insert(0, "hour", hour)
    return {"stays.csv": stays.reset_index(), "hourly.csv.gz": hourly.reset_index()}


def sepsis_after_24h(stays: pd.DataFrame) -> pd.Series:
    """Blank unless the record runs past hour 24 with no label by then. The label starts six hours before onset."""
    at_risk = (stays["last_hour"] > 24) & ~(stays["sepsis_hour"] <= 24)
    return stays["sepsis_hour"].notna().astype(float).where(at_risk)
