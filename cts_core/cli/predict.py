"""`cts predict`: score new patients. Each stay gets a prediction, or the problem that stands in the way of one.

A model that predicts all through a stay gives a row for each hour at which it does."""

import argparse
import re
import sys
import tomllib
from pathlib import Path
from typing import Any

from cts_core.errors import InputError


def add(commands: Any) -> None:
    parser = commands.add_parser("predict", help="score new patients with a model", description=__doc__)
    parser.add_argument("model", help="a .cts file, or the name of a built-in model")
    parser.add_argument("stays", type=Path, help="the file with one row per stay, or a folder of OMOP tables")
    parser.add_argument("--events", type=Path, metavar="FILE", help="their measurements over time")
    about = "one of the model's further tables; give it once for each"
    parser.add_argument("--table", action="append", default=[], metavar="NAME=FILE", help=about)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the CSV file to write")
    parser.add_argument("--drivers", type=int, default=0, metavar="N", help="add the N main drivers of each prediction")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a key of [cohort], as in: units.creatinine=umol/L, match.Krea=creatinine, trusted=lactate, decimal=comma",
    )
    parser.set_defaults(handler=handle)


def handle(options: argparse.Namespace) -> None:
    from cts_core.data.export import to_csv
    from cts_core.issues import DataError, merge
    from cts_core.models.model import Model
    from cts_core.models.refusal import as_option, as_options, beyond_range, do_without
    from cts_core.storage import write_text

    tables = named_files(options.table)
    keys = _keys(options.set)
    if tables:
        keys["tables"] = merge(keys.get("tables"), {name: {"file": path} for name, path in tables.items()})
    inputs = [Path(path).resolve() for path in (options.model, options.stays, options.events, *tables.values()) if path]
    if options.out.resolve() in inputs:
        raise InputError(f"--out would overwrite {options.out}, which is being read. Name another file.")
    if options.out.is_dir():
        raise InputError(f"--out names the folder {options.out}. Name a file, such as risks.csv.")
    try:
        scored = Model.load(options.model).score(options.stays, options.events, **keys)
    except DataError as error:
        raise InputError(error.explained(as_options)) from None
    table = scored.drivers(options.drivers) if options.drivers > 0 else scored.table
    write_text(options.out, to_csv(table))
    print(f"Each prediction is {scored.model.card.predicts}, by model {scored.model.card.id}.", file=sys.stderr)
    for note in scored.notes:
        print(note, file=sys.stderr)
    if scored.missing:
        print(f"Missing from the files, and taken as not measured: {', '.join(scored.missing)}.", file=sys.stderr)
    if len(problems := scored.problems):
        when = ", at some or all hours" if scored.model.card.rolling else ""
        print(
            f"No prediction for {len(problems):,} of {scored.table['id'].nunique():,} stays{when}. "
            f"The column 'problem' gives each reason; the commonest is that {problems.mode().iloc[0]}.",
            file=sys.stderr,
        )
    if scored.gaps:
        waivers = " ".join(as_option(do_without(name)) for name in scored.gaps)
        print(f"To score stays despite such gaps, with less certain predictions, add: {waivers}", file=sys.stderr)
    if scored.beyond:
        waivers = " ".join(as_option(beyond_range(name)) for name in scored.beyond)
        print(f"To score stays beyond the model's range too, where it is untested, add: {waivers}", file=sys.stderr)


def named_files(options: list[str]) -> dict[str, Path]:
    """What `--table NAME=FILE` gave. A file alone is named after itself."""
    named = (option.partition("=") for option in options)
    return {name if file else Path(name).name.partition(".")[0]: Path(file or name) for name, _, file in named}


def _keys(settings: list[str]) -> dict[str, Any]:
    """Each setting is a line of TOML, in which a plain word needs no quotes."""
    lines, trusted = [], []
    try:
        for key, _, value in (setting.partition("=") for setting in settings):
            written = value if value.lstrip().startswith(tuple("[{\"'")) else f"'{value.strip()}'"
            table, dot, column = key.strip().partition(".")
            if table == "trusted":  # It may be given once for each column.
                names = tomllib.loads(f"names = {written}")["names"]
                trusted += names if isinstance(names, list) else [names]
            elif dot and table == "missing":  # Its codes are a list, which may be given as one word.
                codes = written if written.lstrip().startswith("[") else f"[{written}]"
                name = column.strip("\"'")
                lines.append(f"missing.'{name}' = {codes}")
            elif dot and table in ("units", "match") and not re.fullmatch(r"[\w.-]+|[\"'].*", column, re.ASCII):
                lines.append(f"{table}.'{column}' = {written}")
            else:
                lines.append(f"{key} = {written}")
        return tomllib.loads("\n".join(lines)) | ({"trusted": trusted} if trusted else {})
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"--set takes KEY=VALUE, as in --set units.creatinine=umol/L: {error}.") from None
