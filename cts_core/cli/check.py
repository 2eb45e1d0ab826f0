"""`cts check`: who is in a study, and whether it is safe to train."""

import argparse
from pathlib import Path
from typing import Any


def add(commands: Any) -> None:
    parser = commands.add_parser("check", help="count a study's patients and audit it, without training")
    parser.add_argument("study", type=Path, help="the study file")
    parser.add_argument("--table", action="store_true", help="also print the source beside the target")
    parser.set_defaults(handler=check)


def check(options: argparse.Namespace) -> None:
    from cts_core.report import patients
    from cts_core.studies.audit import audit, require_predictors, stop_on
    from cts_core.studies.describe import describe
    from cts_core.studies.design import design
    from cts_core.studies.study import Study
    from cts_core.tasks import task_of

    study = Study.load(options.study)
    require_predictors(study)
    plan = design(study)
    findings = task_of(plan.study).review(plan, audit(plan))
    tables = describe(plan)
    for name, definition in plan.target.cohort.outcomes.items():
        print(f"{name}: {definition.sentence(plan.target.cohort.timeline)}\n")
    print(patients.flow(tables["flow"]).readable().to_string(index=False))
    if options.table:
        table = patients.characteristics(tables["characteristics"], tables["flow"])
        print(f"\n{table.readable().to_string(index=False)}\n{table.caption}")
    warned = {issue.message for dataset in plan.datasets for issue in dataset.tables.issues}
    read = [note for dataset in plan.datasets for note in dataset.tables.notes if note not in warned]
    notes = dict.fromkeys([*read, *plan.notes])
    for heading, lines in {"Notes": notes, "Warnings": [each.message for each in findings if not each.stops]}.items():
        if lines:
            print(f"\n{heading}", *(f"- {line}" for line in lines), sep="\n")
    stop_on(findings, plan.study)
    print("\nNothing stops this study.")
