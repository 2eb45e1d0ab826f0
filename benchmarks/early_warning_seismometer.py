"""The measures that Epic's seismometer shares with CTS, on the files of `early_warning score`. It gives no intervals.

Run it with a Python that has seismometer 0.5: python early_warning_seismometer.py FOLDER
"""

import sys
from pathlib import Path

import pandas as pd
from seismometer.data.pandas_helpers import event_score, merge_windowed_event
from seismometer.data.performance import calculate_bin_stats
from sklearn.metrics import auc

folder, admitted = Path(sys.argv[1]), pd.Timestamp("2024-01-01")
stays, scores = pd.read_csv(folder / "stays.csv"), pd.read_csv(folder / "scores.csv")
scores["Time"] = admitted + pd.to_timedelta(scores["hour"], "h")
events = stays.dropna(subset="deteriorated_hour").assign(Type="event", Value=1)
events["Time"] = admitted + pd.to_timedelta(events["deteriorated_hour"], "h")
merged = merge_windowed_event(scores, "Time", events, "event", ["stay_id"], window_hrs=12)
by_stay = event_score(merged, ["stay_id"], "vendor_risk", "Time", "event", "max")
for name, rows in {"By prediction": merged, "By stay": by_stay}.items():
    table = calculate_bin_stats(rows["event_Value"], rows["vendor_risk"])
    print(name, "AUROC", round(auc(1 - table["Specificity"], table["Sensitivity"]), 3))
alerts = merged[(merged["vendor_risk"] >= 0.1) & (merged["event_Value"] == 1)]
first = event_score(alerts, ["stay_id"], "vendor_risk", "Time", "event", "first")
print("Caught", len(first) / len(events), "Lead", (first["event_Time"] - first["Time"]).median())
