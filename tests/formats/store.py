"""Store a small simulated workspace with the CTS on the path, as the fixture of a released format.

    python tests/formats/store.py tests/formats/format-2.zip

It holds a cohort, a run under each protocol and with each kind of source and outcome, and a model of every family.
`pinned.json` has each model's predictions, and each run's scores and tables, as that release gave them.
"""

import json
import math
import os
import sys
import tempfile
import time
import zipfile
from pathlib import Path

VARIABLES = ["age", "sex", "admission", "heart_rate", "creatinine", "lactate", "consciousness"]
HOSPITALS = {"target": {"outcomes": ["mortality"], "where": {"hospital": "B"}}, "source": {"where": {"hospital": "A"}}}
SMALL = {"widths": [8], "epochs": 2}
ONCE = {"fractions": [1.0], "repeats": 1}
EQUATION = {"link": "logit", "intercept": -4.0, "terms": {"age": 0.03, "weight > 90": 0.2}}
DEATH = {"kind": "time-to-event", "column": "hospital_days", "unit": "days", "status": "mortality", "horizon": 10}
STUDIES = {
    "hospitals": {
        "methods": ["auto", "da", "as-is", "recalibrated", "pooled", "fcnn", "linear", "xgboost"],
        "settings": {"auto": {"recurrent": False}, "fcnn": {"widths": [8, 4], "imputation": "iterative"}},
        "protocol": {"fractions": [0.5, 1.0], "repeats": 2},
        **HOSPITALS,
    },
    "series": {
        "methods": ["esn", "rnn", "hn-l1", "hn-lr-2", "timenet"],
        "settings": {"rnn": SMALL, "hn-l1": SMALL, "hn-lr-2": SMALL, "esn": {"units": [10]}},
        "protocol": ONCE,
        **HOSPITALS,
    },
    "amount": {
        "methods": ["itl", "linear", "xgboost"],
        "settings": {"itl": {"widths": [8, 4]}, "xgboost": {"features": "latest", "trim": True}},
        "target": {"outcomes": ["icu_days"]},
        "source": {"outcomes": ["mortality"]},
        "protocol": {"kind": "k-fold", "folds": 2, **ONCE},
    },
    "years": {
        "methods": ["transfer-gbm", "transported-gbm", "adapted-gbm", "refitted-gbm"],
        "settings": {"transfer-gbm": {"stacking": "in-sample"}},
        "target": {"outcomes": ["mortality"]},
        "source": {"where": {"year": "EARLY"}},
        "protocol": {"kind": "by-period", "test_fraction": 0.4, **ONCE},
    },
    "score": {
        "methods": ["recalibrated"],
        "target": {"outcomes": ["mortality"]},
        "source": {"score": "weight"},
        "protocol": ONCE,
    },
    "built-in": {
        "methods": ["adapted-gbm"],
        "target": {"outcomes": ["mortality"]},
        "source": {"model": "icu-mortality"},
        "protocol": ONCE,
    },
    "equation": {
        "methods": ["as-is", "recalibrated", "revised", "linear"],
        "cohort": {"variables": ["age", "sex", "weight", "old"]},
        "target": {"outcomes": ["mortality"], "threshold": 0.15},
        "source": {"equation": EQUATION},
        "protocol": ONCE,
    },
    "time to event": {
        "methods": ["auto", "as-is", "linear", "xgboost"],
        "settings": {"auto": {"recurrent": False}},
        "cohort": {"outcomes": {"death": DEATH}},
        "target": {"outcomes": ["death"], "where": {"hospital": "B"}},
        "source": {"where": {"hospital": "A"}},
        "protocol": ONCE,
    },
    "sites": {
        "methods": ["as-is", "recalibrated"],
        "cohort": {"site": "admission", "variables": ["age", "sex", "lactate"]},
        "target": {"outcomes": ["mortality"]},
        "protocol": {"kind": "by-site", **ONCE},
    },
    "watched": {
        "methods": ["as-is"],
        "cohort": {"variables": ["age", "sex", "weight"]},
        "target": {"outcomes": ["mortality"]},
        "source": {"equation": EQUATION},
        "protocol": {"kind": "by-period"},
    },
}


def totals(table):
    """The number of rows, and the sum of each column of numbers."""
    sums = table.select_dtypes("number").replace([math.inf, -math.inf], 0).sum()
    return {"rows": len(table), "sums": sums.astype(float).to_dict()}


def fill(home):
    from cts_core import Model, Results, Study
    from cts_core.data.simulated import YEARS, write_cohort
    from cts_core.workspace import store

    stored = store.add_cohort("Simulated", lambda folder: write_cohort(folder, 500), True, confirmed=True)
    stored = stored.update(cohort=stored.cohort.with_(derived={"old": "age >= 75"}, include={"min_age": 10}))
    cohort = stored.cohort.with_(variables=VARIABLES, window_hours=12)
    pinned = {"cohort": stored.cohort.model_dump(mode="json", include={"derived", "include"}), "models": {}, "runs": {}}
    for name, values in STUDIES.items():
        values = json.loads(json.dumps(values).replace('"EARLY"', json.dumps(list(YEARS[:4]))))
        run = store.start_run(Study.parse(values | {"cohort": cohort.with_(**values.get("cohort", {}))}), name)
        while run.status().active:
            time.sleep(0.2)
        assert run.status().state == "finished", run.status()
        results = Results(run.folder)
        curve = results.learning_curve(results.outcomes[0])[["method", "fraction", "estimate", "low", "high"]]
        pinned["runs"][run.key] = {
            "name": name,
            "predictions": len(results.predictions),
            "curve": curve.to_dict("list"),
            "tables": {path.stem: totals(results.table(path.stem)) for path in run.folder.glob("tables/*.parquet")},
        }
        for path in sorted(run.folder.glob("models/*/*.cts")):
            risks = Model.load(path).predict(cohort.stays, cohort.events).set_index("id")["prediction"]
            pinned["models"][path.relative_to(home).as_posix()] = risks.dropna().head(40).to_dict()
    (home / "pinned.json").write_text(json.dumps(pinned, indent=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_LZMA) as archive:
        os.environ["CTS_HOME"] = scratch
        fill(Path(scratch))
        for path in sorted(Path(scratch).rglob("*")):
            name = path.relative_to(scratch)
            if path.is_file() and name.parts[0] != "cache" and not path.name.startswith((".", "job.")):
                archive.write(path, name)
