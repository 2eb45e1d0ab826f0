"""`cts run`: train a study, or resume it."""

import argparse
from pathlib import Path
from typing import Any


def add(commands: Any) -> None:
    parser = commands.add_parser("run", help="run a study, or resume it", description=__doc__)
    parser.add_argument("study", type=Path, help="the study file (TOML)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument("--methods", metavar="A,B", help="use these methods instead of the file's list")
    parser.add_argument("--job", action="store_true", help=argparse.SUPPRESS)  # How the dashboard calls it.
    parser.set_defaults(handler=handle)


def handle(options: argparse.Namespace) -> None:
    from cts_core.studies import jobs

    with jobs.serving(options.out) as wanted:
        if wanted:
            from cts_core.studies.runner import run
            from cts_core.studies.study import Study

            run(Study.load(options.study), options.out)
