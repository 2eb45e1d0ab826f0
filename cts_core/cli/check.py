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
    from cts_core.review import review
    from cts_core.studies.audit import require_predictors
    from cts_core.studies.audit.study_lines import offer
    from cts_core.studies.describe import describe
    from cts_core.studies.fetched import fetched_study
    from cts_core.studies.readback import read_back
    from cts_core.studies.study import Study

    study = fetched_study(Study.load(options.study))
    require_predictors(study)
    reviewed = review(study)
    plan = reviewed.design or reviewed.passed()
    findings = reviewed.findings
    tables = describe(plan)
    for name, definition in plan.target.cohort.outcomes.items():
        print(f"{name}: {definition.sentence(plan.target.cohort.timeline)}\n")
    print(*read_back(plan), sep="\n", end="\n\n")
    print(patients.flow(tables["flow"]).readable().to_string(index=False))
    if options.table and len(tables["characteristics"]):  # A lone score is judged without any predictor.
        table = patients.characteristics(tables["characteristics"], tables["flow"])
        print(f"\n{table.readable().to_string(index=False)}\n{table.caption}")
    warned = {issue.message for dataset in plan.datasets for issue in dataset.tables.issues}
    read = [note for dataset in plan.datasets for note in dataset.tables.notes if note not in warned]
    notes = dict.fromkeys([*read, *plan.notes])
    warnings = [finding.message for finding in findings if not (finding.stops or finding.assumed)]
    for heading, lines in {"Notes": notes, "Warnings": warnings}.items():
        if lines:
            print(f"\n{heading}", *(f"- {line}" for line in lines), sep="\n")
    for finding in findings:
        if finding.assumed:
            print(f"\n{offer(finding, study)}")
    reviewed.passed()
    print("\nNothing stops this study.")
