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
    from cts_core.studies.audit import audit, stop_on
    from cts_core.studies.describe import characteristics, flow, readable_characteristics, readable_flow
    from cts_core.studies.design import design
    from cts_core.studies.study import Study

    plan = design(Study.load(options.study))
    sides = [side for side in (plan.target, plan.source) if side]
    findings = audit(plan)
    for name, definition in plan.target.cohort.outcomes.items():
        print(f"{name}: {definition.sentence(plan.target.cohort.timeline)}\n")
    print(readable_flow(flow(plan)).to_string(index=False))
    if options.table:
        table = characteristics(plan.target.inputs, plan.source.inputs if plan.source else None)
        print("\n" + readable_characteristics(table).to_string(index=False))
    notes = dict.fromkeys([*(note for side in sides for note in side.tables.notes), *plan.notes])
    for heading, lines in {"Notes": notes, "Warnings": [each.message for each in findings if not each.stops]}.items():
        if lines:
            print(f"\n{heading}", *(f"- {line}" for line in lines), sep="\n")
    stop_on(findings)
    print("\nNothing stops this study.")
