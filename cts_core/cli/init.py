"""Write a first study file for your data.

It proposes each column's role, and adds every open question as a comment, with the lines that would settle it.
"""

import argparse
import os
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cts_core.cli._options import DATA_DICTIONARY_HELP, add_table_option, named_files
from cts_core.errors import InputError
from cts_core.wording import toml_key, toml_line

if TYPE_CHECKING:
    from cts_core.data.cohort import Cohort
    from cts_core.studies.study import Study


class _Question(NamedTuple):
    text: str
    table: str = "cohort"
    """The table of the study file that its answers go into."""
    stops: bool = True


_DEFAULT_WINDOW_HOURS = 24
_METHODS = ["linear", "xgboost"]
_COMMENTS = {
    "id": "names each stay",
    "patient": "keeps a patient's stays on one side of the test",
    "admitted": "measurements are timed from this",
    "events_id": "names the stay in the measurements",
    "time": "when each measurement was taken",
    "per_stay": "CHECK: these describe the whole stay; every other column is a measurement",
    "variable": "names the test",
    "value": "holds its result",
    "unit": "holds the result's unit",
    "window_hours": "CHECK: the prediction time; nothing measured later reaches a model",
    "rolling": "predict all through a stay: `every_hours`, or else whenever the score is recorded",
    "outcomes": "CHECK: the column has the event's date, or its time since admission in this unit; blank for none",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stays", type=Path, help="the table of stays, or a folder in a standard layout")
    parser.add_argument("--outcome", required=True, metavar="COLUMN", help="the column to predict")
    parser.add_argument("--events", type=Path, metavar="FILE", help="the table of measurements over time")
    parser.add_argument(
        "--time", metavar="COLUMN", help="for one table with a row for each stay and time: the column with the time"
    )
    parser.add_argument(
        "--id", metavar="COLUMN", help="with `--time`: the column that names the stay, if not the likeliest"
    )
    add_table_option(parser, "a further table, such as diagnoses=icd.csv")
    parser.add_argument(
        "--predict-at", metavar="COLUMN", help="the column with each stay's prediction time, such as its discharge"
    )
    parser.add_argument("--data-dictionary", type=Path, metavar="FILE", help=DATA_DICTIONARY_HELP)
    parser.add_argument(
        "--within-hours",
        type=float,
        metavar="N",
        help="for an early warning: predict all through a stay whether the event follows within N hours; "
        "`--outcome` then holds the event's time",
    )
    parser.add_argument(
        "--score", metavar="NAME", help="with `--within-hours`: an existing score among the measurements, to validate"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("study.toml"), metavar="FILE", help="the file to write (default: study.toml)"
    )


def handle(options: argparse.Namespace) -> None:
    if options.out.exists():
        raise InputError(f"{options.out} exists already, and was left as it is. Name another file with --out.")
    cohort = _with_likely_roles(options)
    study = _outline(_with_tables(cohort, options), options)
    cohort, codebook = _proposed(study.cohort, study.target.outcomes[0])
    study = study.with_(cohort=cohort)
    sentences, questions = _examine(study)
    lines = _study_file(study, options.out.absolute().parent, questions, codebook)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text("\n".join(lines) + "\n", "utf-8")

    print(f"Wrote {options.out}. Read it: the roles and `ignore` are proposals.")
    if sentences:
        print("", *sentences, sep="\n")
    for heading, stops in [
        ("Open points, which stop the study until the file settles them", True),
        ("A choice", False),
    ]:
        listed = [f"- {question.text}" for question in questions if question.stops == stops]
        if listed:
            print(f"\n{heading}:", *listed, sep="\n")
    if cohort.patient and not cohort.id:
        print("\nEach row is taken for a stay. If the rows are one stay at different times, add --time COLUMN.")
    if cohort.has_measurements() and not cohort.rolling:
        print("\nIt predicts once a stay. For an early warning, which predicts all through one, add --within-hours.")
    print(f"\nNext: cts check {options.out}")


def _with_likely_roles(options: argparse.Namespace) -> "Cohort":
    from cts_core.data.cohort import Cohort
    from cts_core.data.files import FILE_KEYS
    from cts_core.data.roles import guess_one_table, guess_roles
    from cts_core.settings import casefolded

    files = {key: getattr(options, key).absolute() for key in FILE_KEYS if getattr(options, key)}
    if options.id and not options.time:
        raise InputError("--id goes with --time. Otherwise, set `id` in the file that is written.")
    if not options.time:
        return Cohort.parse(files | guess_roles(**files), "the options")
    if options.events:
        raise InputError("--time is for one table that holds the measurements too. Leave out --time or --events.")
    stated = {role: getattr(options, role) for role in ("id", "time") if getattr(options, role)}
    cohort = Cohort.parse(files | stated, "the options")
    cohort = cohort.with_(**guess_one_table(cohort))
    if not cohort.id:
        raise InputError("No column is named like a stay id. Say which it is, with --id.")
    per_stay = cohort.per_stay or []
    is_listed = options.outcome.casefold() in casefolded(per_stay)  # It is not, if it stands in only one of the rows.
    return cohort if is_listed else cohort.with_(per_stay=[*per_stay, options.outcome])


def _with_tables(cohort: "Cohort", options: argparse.Namespace) -> "Cohort":
    """The cohort with its own prediction times and its further tables, whose roles are guessed."""
    from cts_core.data.roles import guess_admission, guess_table_roles

    files = {name: path.absolute() for name, path in named_files(options.table).items()}
    if not (files or options.predict_at):
        return cohort
    tables = {name: {"file": path} | guess_table_roles(path, cohort) for name, path in files.items()}
    untimed = [name for name, roles in tables.items() if "time" not in roles]
    if untimed:
        raise InputError(
            f"The table '{untimed[0]}' has no times. Leave it out for now. If all of it is known when the prediction "
            "is made, add it to the study file afterwards, with known_at_prediction = true."
        )
    keys = {"tables": tables, "predict_at": options.predict_at, "admitted": cohort.admitted or guess_admission(cohort)}
    return cohort.with_(**{key: value for key, value in keys.items() if value})


def _outline(cohort: "Cohort", options: argparse.Namespace) -> "Study":
    """The study that the options ask for: one prediction a stay, or an early warning."""
    from cts_core.data.names import time_unit
    from cts_core.studies.study import Study

    over_time = cohort.has_measurements() or cohort.tables or cohort.has_layout()
    if options.within_hours is None:
        if options.score:
            raise InputError("--score names an early warning. Say how soon its event must follow, with --within-hours.")
        cohort = cohort.at_hour(_DEFAULT_WINDOW_HOURS) if over_time else cohort
        return Study(methods=_METHODS, cohort=cohort, target={"outcomes": [options.outcome]})
    if not over_time:
        raise InputError("An early warning needs scores or measurements over time. Name their file with --events.")
    name = f"{options.outcome} event"
    event = {
        "kind": "event",
        "column": options.outcome,
        "unit": time_unit(options.outcome),
        "within_hours": options.within_hours,
    }
    cohort = cohort.with_(rolling={} if options.score else {"every_hours": 1}, outcomes={name: event})
    target = {"outcomes": [name]}
    if options.score:
        return Study(methods=["as-is"], cohort=cohort, target=target, source={"score": options.score})
    return Study(methods=[*_METHODS, "clock"], cohort=cohort, target=target)


def _proposed(cohort: "Cohort", outcome: str) -> tuple["Cohort", list[str]]:
    """The cohort with a proposed `ignore`, and its codebook as lines of text. Both are empty if it is unreadable."""
    from cts_core.data import names
    from cts_core.data.codebook import describe, listing
    from cts_core.execution.loading import load

    try:
        tables = load(cohort)
    except InputError:
        return cohort.with_(ignore=[]), []
    column = tables.find(outcome, "--outcome")
    offered = [name for name in cohort.predictors(tables) if name in tables.stays and name != column]
    cohort = cohort.with_(ignore=[name for name in offered if names.after_the_fact(name)])
    table = listing(describe(cohort, tables, [column])).drop(columns="Known at prediction")
    table = table.loc[:, (table != "").any()]
    widths = {heading: max(len(heading), table[heading].str.len().max()) for heading in table}
    rows = [list(table), *table.to_numpy()]
    return cohort, ["  ".join(map(str.ljust, row, widths.values())).rstrip() for row in rows]


def _examine(study: "Study") -> tuple[list[str], list[_Question]]:
    """The study described in words, and the questions that stop it or state an assumption."""
    from cts_core.issues import explain
    from cts_core.review import review
    from cts_core.studies.audit.study_lines import in_study, joint_lines, offer
    from cts_core.studies.readback import read_back

    try:
        reviewed = review(study)
    except InputError as mistake:
        return [], [_Question(str(mistake))]
    questions = []
    for stop in reviewed.stops:
        for table in dict.fromkeys([remedy.table for remedy in stop.remedies] or ["cohort"]):
            for_table = replace(stop, remedies=tuple(remedy for remedy in stop.remedies if remedy.table == table))
            questions.append(_Question(explain(for_table, in_study(study)), table))
    combined = joint_lines(reviewed.stops, study)
    if combined:
        questions.append(_Question("\n".join(combined)))
    questions += [_Question(offer(issue, study), stops=False) for issue in reviewed.findings if issue.assumed]
    sentences: list[str] = list(read_back(reviewed.design)) if reviewed.design else []
    return sentences, questions


def _study_file(study: "Study", folder: Path, questions: list[_Question], codebook: list[str]) -> Iterator[str]:
    cohort = study.cohort
    written = cohort.as_written()
    written |= {key: _relative(path, folder) for key, path in cohort.files().items() if key in written}
    tables = written.pop("tables", {})
    yield "# Proposed by `cts init` from the names and values in your files. Check each line, then run `cts check`."
    yield ""
    yield toml_line("methods", study.methods)
    yield ""
    yield "[cohort]"
    for key, value in written.items():
        if key != "ignore":
            yield toml_line(key, value) + (f"  # {_COMMENTS[key]}" if key in _COMMENTS else "")
    if not cohort.patient:
        yield '# patient = "..."  # none was found: name the column if a patient can have several stays'
    if cohort.rolling:
        yield '# end = "..."  # CHECK: the column with the end of each stay; without it, its last measurement counts'
    yield ""
    yield "# CHECK: every other column is a predictor. Add whatever is not known at the time of prediction."
    yield toml_line("ignore", cohort.ignore)
    yield from _open_points(questions, "cohort")
    for name, table in tables.items():
        table["file"] = _relative(cohort.files()[f"tables.{name}"], folder)
        yield from ["", f"[cohort.tables.{toml_key(name)}]", *(toml_line(*entry) for entry in table.items())]
        yield "# lookback_days = 365  # CHECK: without it, a stay sees all earlier rows"
    yield from ["", "[target]", toml_line("outcomes", study.target.outcomes)]
    if cohort.rolling:
        yield "# threshold = 0.1  # the risk from which on an alert is raised, or the points of a score that is judged"
        yield "# snooze_hours = 8  # the least time between two alerts of one stay"
    yield from [*_open_points(questions, "target"), ""]
    yield from _source_and_protocol(study)
    if codebook:
        yield from ["", "# The codebook, as these keys give it:", *(f"#   {_printable(line)}" for line in codebook)]


def _source_and_protocol(study: "Study") -> Iterator[str]:
    if study.source:  # A score is judged on every stay, which needs no protocol.
        yield from ["[source]", *(toml_line(key, value) for key, value in study.source.as_written().items())]
        return
    yield '# To borrow, name a model, or other patients with `where` or [source.cohort], and add the method "auto".'
    yield from ["# [source]", '# model = "theirs.cts"' if study.cohort.rolling else '# model = "icu-mortality"', ""]
    yield from ["[protocol]", 'kind = "k-fold"  # every patient is tested once', "fractions = [0.25, 0.5, 1.0]"]


def _open_points(questions: list[_Question], table: str) -> Iterator[str]:
    """The questions whose answers belong in this table, as comments. Removing an answer's `#` then applies it."""
    for question in questions:
        if question.table == table:
            yield ""
            yield from _comment(f"{'OPEN POINT' if question.stops else 'CHECK'}: {question.text}")


def _comment(text: str) -> Iterator[str]:
    """Prose is wrapped. Indented lines are TOML to uncomment, and stay whole."""
    for line in text.splitlines():
        parts = [line] if line.startswith(" ") else textwrap.wrap(line, 116)
        yield from (f"# {_printable(part)}" for part in parts)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _relative(path: Path, folder: Path) -> str:
    """The path from `folder`, with forward slashes. A file on another Windows drive keeps its absolute path."""
    return Path(os.path.relpath(path, folder)).as_posix() if path.drive == folder.drive else path.as_posix()
