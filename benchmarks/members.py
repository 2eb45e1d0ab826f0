"""What each member adds to `auto`: the change in its main score when the others are stacked without it.

The small tables are the league's report half, with the source as patients, as a model, with shuffled labels and absent.
The other settings are study files beside CTS_DATA, drawn once at a tenth and at all of their labels.
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.league import Entrant, everyone
from benchmarks.league_tasks import draws, tasks
from cts_core import Study
from cts_core.methods.auto import MODEL, ROWS, Auto
from cts_core.methods.stacking import stacked
from cts_core.studies.design import design
from cts_core.threads import one_thread

STUDIES = {
    "a large source": ("sepsis-two-hospitals", None),
    "other outcomes, series": ("phenotypes", None),
    "no source, series": ("mortality-benchmark", None),
    "an amount": ("other-outcomes", ["Length_of_stay"]),
    "a time to event": ("breast-transfer", None),
}


def score(fitted, test):
    """AUROC, or the mean absolute error."""
    predictions = fitted.predict(test.inputs)[None]
    return test.outcome.statistic(predictions, np.zeros(predictions.shape, bool))(np.ones((len(test), 1)))[0, 0, 0]


def ablation(draw, borrowed, test):
    """The blend's score, and by member how much it changes without that one."""
    members = list(Auto().members(draw, borrowed))
    whole = score(stacked(members, draw), test)
    others = {member.label: [each for each in members if each is not member] for member in members}
    return {"all members": whole} | {label: score(stacked(rest, draw), test) - whole for label, rest in others.items()}


def on_small_tables(data, scratch):
    for table in tasks(data)["report"].values():
        auto, as_is = (Entrant(table, method, scratch) for method in ("auto", "as-is"))
        rows = auto.borrowed[ROWS]
        shuffled = rows.outcome.take(np.random.default_rng(0).permutation(len(rows.outcome)))
        sources = {
            "patients": auto.borrowed,
            "a model": {MODEL: as_is.borrowed["source"]},
            "a useless source": {ROWS: replace(rows, outcome=shuffled)},
            "no source": {},
        }
        test = auto.local.take(auto.test.rows)
        for labelled in draws(table, 1).values():
            for setting, borrowed in sources.items():
                yield {"setting": setting} | ablation(auto.local.take(labelled - auto.first_local), borrowed, test)


def on_study(study):
    plan = design(study.with_(methods=["auto"], protocol=study.protocol.with_(fractions=[0.1, 1], repeats=1)))
    (arm,), splits = plan.arms, [split for split in plan.splits if split.purpose == "test"]
    first = next(iter(plan.target.outcomes))
    for split in splits[:1] if plan.target.inputs.series else splits:  # Recurrent networks are slow to pretrain.
        borrowed = {}
        for role, (origin, source) in plan.origins(arm, first).items():
            dataset, rows, outcomes = plan.starting_point(origin, source, first, split)
            borrowed[role] = origin.method.fit(everyone(dataset, outcomes, origin.method.views({})).take(rows), {})
        local = everyone(plan.target, plan.target.outcomes, arm.method.views(borrowed))
        for name, outcome in plan.target.outcomes.items():
            stays = replace(local, outcomes=(outcome,))
            test = stays.take(split.test[outcome.eligible[split.test]])
            for (rows,) in plan.study.protocol.draws(plan.target, name, split, plan.splits).values():
                yield ablation(stays.take(rows), borrowed, test)


def main():
    if not os.environ.get("CTS_DATA"):
        return print("Skipped: CTS_DATA does not name the folder of open cohorts.")
    data = Path(os.environ["CTS_DATA"]).resolve()
    with tempfile.TemporaryDirectory() as scratch, one_thread():
        os.environ["CTS_HOME"] = scratch
        rows = list(on_small_tables(data, Path(scratch)))
        for setting, (name, outcomes) in STUDIES.items():
            study = Study.load(data.parent / "studies" / f"{name}.toml")
            study = study.with_(target=study.target.with_(outcomes=outcomes or study.target.outcomes))
            rows += [{"setting": setting} | row for row in on_study(study)]
    return print(pd.DataFrame(rows).groupby("setting", sort=False).mean().T.round(4).to_string(na_rep=""))


if __name__ == "__main__":
    main()
