"""Run folders written straight from made-up predictions, for testing what reads them without training."""

import json

import numpy as np
import pandas as pd
from scipy.special import expit

from cts_core.data.export import to_csv
from cts_core.protocols import Protocol
from cts_core.studies.manifest import Manifest
from cts_core.studies.points import Points
from cts_core.studies.results import Results

ROLES = {"auto": "adapted", "da": "adapted", "as-is": "borrowed", "recalibrated": "recalibrated"}
ROLES["transported-gbm"] = "borrowed"


def write_run(
    folder,
    noise,
    *,
    stays=2000,
    outcomes=("death",),
    binary=True,
    rate=-2.0,
    fractions=(0.1, 1.0),
    repeats=3,
    periods=("",),
    shift=None,
    source=None,
    preset=None,
    pretrained=(),
    seed=0,
):
    """`noise` gives each method's error: a number, or a function of the fraction (None: the fit is impossible).

    `shift` adds to a method's log-odds. `source` is the study's table of that name; False is none.
    """
    random = np.random.default_rng(seed)
    ids = np.array([f"s{row:05}" for row in range(stays)])
    period_of = np.array(periods)[np.arange(stays) % len(periods)]
    tested, predictions, fits = [], [], []
    for outcome in outcomes:
        for period in periods:
            rows = np.flatnonzero(period_of == period)
            signal = rate + 1.5 * random.normal(size=len(rows))
            truth = random.random(len(rows)) < expit(signal) if binary else 10 + signal + random.normal(size=len(rows))
            stay = {"outcome": outcome, "period": period, "site": "", "id": ids[rows], "truth": truth.astype(float)}
            tested.append(pd.DataFrame(stay | {"patient": rows // 2, "fold": 0}))
            for method, error in noise.items():
                own = random.normal(size=len(rows))
                for fraction in fractions:
                    size = error(fraction) if callable(error) else error
                    for repeat in range(1 if fraction == 1 and periods == ("",) else repeats):
                        key = {"method": method, "fraction": fraction, "repeat": repeat}
                        count = round(5000 * fraction)
                        sizes = {"n_labelled": count, "n_patients": count, "n_events": round(count * truth.mean())}
                        fit = {"fold": 0, "threshold": truth.mean(), "seconds": 0.5, "facts": '{"Weight": 0.5}'}
                        problem = "Too few events." if size is None else ""
                        fits.append(
                            {"outcome": outcome, "period": period, "site": "", "problem": problem} | key | sizes | fit
                        )
                        if not problem:
                            drawn = own if method == "as-is" else 0.8 * own + 0.6 * random.normal(size=len(rows))
                            margin = (signal - rate + size * drawn) / (1 + size**2 / 2.25) + rate
                            margin += (shift or {}).get(method, 0)
                            predicted = expit(margin) if binary else 10 + margin
                            predictions.append(pd.DataFrame(stay | key | {"prediction": predicted}))
    folder.mkdir(parents=True, exist_ok=True)
    tested, fits = pd.concat(tested, ignore_index=True), pd.DataFrame(fits)
    tested.to_parquet(folder / "tested.parquet")
    fits.to_parquet(folder / "fits.parquet")
    static = {"sex": random.choice(["F", "M", None], stays, p=[0.5, 0.49, 0.01]), "age": random.uniform(18, 95, stays)}
    pd.DataFrame({"id": ids} | static).to_parquet(folder / "subgroups.parquet")
    study = {
        "methods": ["linear"],
        "preset": preset,
        "cohort": {"stays": "stays.csv"},
        "target": {"outcomes": list(outcomes)},
        "source": None if source is False else source or {"where": {"hospital": "A"}},
        "protocol": {"kind": "holdout" if periods == ("",) else "by-period", "repeats": repeats, "seed": seed},
    }
    kind, has_source = "binary" if binary else "continuous", source is not False
    manifest = Manifest(
        study=study,
        simulated=True,
        outcomes={name: {"kind": kind, "settings": {"name": name, "event": None}} for name in outcomes},
        sources={"": {"kind": "patients"}} if has_source else {},
        methods={
            name: {
                "label": name.upper(),
                "role": ROLES.get(name, "local") if has_source or name in pretrained else "local",
                "sources": [""] if has_source and name in ROLES else [],
            }
            for name in noise
        },
    )
    (folder / "run.json").write_text(manifest.model_dump_json())
    if predictions:
        predictions = pd.concat(predictions, ignore_index=True)
        predictions.to_parquet(folder / "predictions.parquet")
        scores = Points(manifest, Protocol(**study["protocol"]), tested, folder).scores(predictions, fits)
        (folder / "scores.csv").write_text(to_csv(scores), "utf-8")
    (folder / "status.json").write_text(json.dumps({"state": "finished"}))
    return Results(folder)
