"""`cts run`: train a study, or resume it, and print the verdict."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from cts_core.errors import InputError
from cts_core.messages import Message

ALARM = 3
"""The exit status under --fail-on-alarm. A mistake in the input gives 2."""


def add(commands: Any) -> None:
    parser = commands.add_parser("run", help="run a study, or resume it", description=__doc__)
    parser.add_argument("study", type=Path, help="the study file (TOML)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument("--methods", metavar="A,B", help="use these methods instead of the file's list")
    parser.add_argument(
        "--without", action="append", metavar="COLUMN", help="leave this predictor out; give it again for another"
    )
    parser.add_argument("--threshold", type=float, metavar="RISK", help="alert from this risk on, such as 0.2 for 20%%")
    parser.add_argument(
        "--replace", action="store_true", help="replace the finished results in DIR, instead of adding to them"
    )
    parser.add_argument(
        "--fail-on-alarm",
        action="store_true",
        help=f"in a study by period, exit with status {ALARM} if an alarm is on in the latest period",
    )
    parser.add_argument(
        "--cluster",
        metavar="ADDRESS",
        default=os.environ.get("CTS_CLUSTER"),
        help="train on this Dask scheduler; patient data goes to its workers",
    )
    parser.add_argument("--job", action="store_true", help=argparse.SUPPRESS)  # How the dashboard calls it.
    parser.set_defaults(handler=handle)


def handle(options: argparse.Namespace) -> int:
    from cts_core.workspace import jobs

    if options.job:
        with jobs.serving(options.out):
            _run(options)
        return 0

    from cts_core.studies.progress import progress_bar
    from cts_core.tasks import task_of

    latest = jobs.Status()
    with progress_bar(disable=None) as draw:

        def show(status: jobs.Status) -> None:
            nonlocal latest
            latest = status
            draw(status)

        results = _run(options, show)
    if latest.state == "cancelled":
        kept = "The earlier results are unchanged. " if results.status["state"] == "finished" else ""
        print(f"Cancelled. {kept}The same command resumes the study.")
        return 1
    print(*results.manifest.read_back, sep="\n", file=sys.stderr)
    warnings = [finding.message for finding in results.manifest.findings if not finding.assumed]
    for note in [*results.manifest.notes, *warnings]:  # The answer states what is assumed.
        print(f"Note: {note}", file=sys.stderr)
    task = task_of(results.study)
    problems = task.impossible_fits(results)
    for (outcome, problem), fits in problems.groupby(["outcome", "problem"], observed=True, sort=False):
        shares = ", ".join(f"{100 * fraction:g}%" for fraction in sorted(set(fits["fraction"])))
        methods = ", ".join(dict.fromkeys(fits["method"]))
        print(f"Note: for '{outcome}', fits of {methods} were impossible at {shares}. {problem}", file=sys.stderr)
    for outcome in results.outcomes:
        for paragraph in task.printed(results, outcome):
            print(f"{paragraph}\n")
    if options.fail_on_alarm and any(task.alarm(results, outcome) for outcome in results.outcomes):
        return ALARM
    return 0


def _run(options: argparse.Namespace, progress: Any = None) -> Any:
    from cts_core.runner import run
    from cts_core.studies.audit import require_predictors
    from cts_core.studies.fetched import fetched_study
    from cts_core.studies.study import Study
    from cts_core.tasks import task_of

    study = Study.load(options.study)
    if options.methods is not None:
        if not (names := options.methods.replace(",", " ").split()):
            raise InputError("--methods is empty. Name at least one method, as in --methods da,linear.")
        study = study.with_(methods=names)
    if options.without:
        study = fetched_study(study)
        require_predictors(study)  # Leaving one column out must not vouch for all the others.
        study = study.without(*options.without)
    borrows = any(study.method(name).role == "borrowed" for name in study.methods)
    if options.fail_on_alarm and not (borrows and task_of(study).raises_alarms):
        raise InputError(
            Message(
                'This study raises no alarms, so --fail-on-alarm would never fail. It needs kind = "by-period" under '
                "{protocol:section}, and `as-is` among its methods."
            )
        )
    if options.threshold is not None:
        study = study.with_(target=study.target.with_threshold(options.threshold))
    return run(study, options.out, progress, options.cluster, replace=options.replace)
