"""AutoGluon's side of the league, run by the Python that has it: python league_autogluon.py FOLDER...

Each folder holds train.csv and test.csv, and gets autogluon.json with the risks and the CPU seconds of the fit.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
from autogluon.tabular import TabularPredictor

MODELS = {"GBM": {}, "CAT": {}, "XT": {}, "LR": {}}
OPTIONS = {"num_bag_folds": 5, "num_cpus": 1, "ag_args_ensemble": {"fold_fitting_strategy": "sequential_local"}}

for folder in map(Path, sys.argv[1:]):
    train, test = (pd.read_csv(folder / f"{name}.csv") for name in ("train", "test"))
    with tempfile.TemporaryDirectory() as scratch:
        started = sum(os.times()[:4])
        predictor = TabularPredictor("y", "binary", "log_loss", scratch, verbosity=0)
        predictor.fit(train, hyperparameters=MODELS, **OPTIONS)
        seconds, risks = sum(os.times()[:4]) - started, predictor.predict_proba(test)[1]
    (folder / "autogluon.json").write_text(json.dumps({"seconds": seconds, "risks": risks.tolist()}))
