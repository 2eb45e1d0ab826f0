"""The audit of the two-hospital study, beside only its search for giveaways written with pandas and scikit-learn."""

import os
import time
from pathlib import Path

from sklearn.metrics import roc_auc_score

from cts_core.studies.audit import audit
from cts_core.studies.design import design
from cts_core.studies.study import Study


def plain_search(plan):
    for side in plan.datasets:
        (outcome,) = side.outcomes.values()
        grouped = side.inputs.events.groupby(["stay", "variable"], observed=True)["value"]
        columns = grouped.agg(["min", "max", "count"]).unstack().reindex(range(len(side.inputs)))[outcome.eligible]
        for _, column in columns.items():
            roc_auc_score(outcome.values[outcome.eligible], column.fillna(-1e9))


def main():
    plan = design(Study.load(Path(os.environ["CTS_DATA"]).parent / "studies" / "sepsis-two-hospitals.toml"))
    seconds = []
    for work in (audit, plain_search):
        start = time.process_time()
        work(plan)
        seconds.append(time.process_time() - start)
    print(f"Audit {seconds[0]:.2f} s; plain search {seconds[1]:.2f} s; {seconds[1] / seconds[0]:.1f}x")


if __name__ == "__main__":
    main()
