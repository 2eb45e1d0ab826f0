"""PhysioNet Challenge 2012: a row for each stay, and a row for each measurement."""

from io import BytesIO
from pathlib import Path

import pandas as pd

from benchmarks.prepare.archives import read_files

DESCRIPTORS = ["Age", "Gender", "Height", "ICUType", "Weight"]
UNITS = {1: "coronary", 2: "cardiac surgery", 3: "medical", 4: "surgical"}
DAY = 24 * 60


def prepare(downloads: Path) -> dict[str, pd.DataFrame]:
    records = {int(name): pd.read_csv(BytesIO(text)) for name, text in read_files(downloads, "[0-9]*.txt").items()}
    rows = pd.concat(records, names=["RecordID"]).reset_index(level=0).reset_index(drop=True)
    clock = rows["Time"].str.split(":", expand=True).astype(int)
    rows["minute"] = 60 * clock[0] + clock[1]
    # The first weight describes the patient; later ones are measurements.
    first = ~rows.duplicated(["RecordID", "Parameter"]) & (rows["minute"] == 0)
    describing = first & rows["Parameter"].isin(["RecordID", *DESCRIPTORS])
    events = rows.loc[~describing & rows["Parameter"].notna(), ["RecordID", "minute", "Parameter", "Value"]]

    stays = rows[describing].pivot(index="RecordID", columns="Parameter", values="Value")[DESCRIPTORS]
    stays["ICUType"] = stays["ICUType"].map(UNITS)
    outcomes = [pd.read_csv(BytesIO(text), index_col=0) for text in read_files(downloads, "Outcomes-*.txt").values()]
    stays = stays.join(pd.concat(outcomes)).assign(aki_day2=kidney_injury(events))
    return {"stays.csv": stays.reset_index(), "events.parquet": events.astype({"RecordID": "int32", "minute": "int16"})}


def kidney_injury(events: pd.DataFrame) -> pd.Series:
    """1 if creatinine first rises on day two by 0.3 mg/dL over, or to 1.5 times, the lowest earlier value.

    It is blank if that happened on day one, or if either day has no creatinine.
    """
    creatinine = events[events["Parameter"] == "Creatinine"]
    rows = creatinine.groupby(["RecordID", "minute"], as_index=False)["Value"].mean()
    stay = rows["RecordID"]
    lowest = rows["Value"].groupby(stay).cummin().groupby(stay).shift()
    # Rounded, since 0.7 - 0.4 is less than 0.3 in floating point.
    risen = ((rows["Value"] - lowest).round(6) >= 0.3) | ((rows["Value"] - 1.5 * lowest).round(6) >= 0)
    onset = rows["minute"].where(risen).groupby(stay).min()
    minutes = rows["minute"].groupby(stay)
    at_risk = (minutes.min() <= DAY) & (minutes.max() > DAY) & ~(onset <= DAY)
    return onset.notna().astype(float).where(at_risk)
