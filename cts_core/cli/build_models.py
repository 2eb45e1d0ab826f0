"""`cts build-models`: train the built-in models from the open cohorts."""

import argparse
from pathlib import Path
from typing import Any

from cts_core.errors import unknown


def add(commands: Any) -> None:
    parser = commands.add_parser("build-models", help="train the built-in models again", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds physionet2012/ and physionet2019/")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the model files go")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="train only these models")
    parser.set_defaults(handler=handle)


def handle(options: argparse.Namespace) -> None:
    from cts_core.models.built_in import RECIPES, build

    for name in set(options.only or ()) - set(RECIPES):
        raise unknown("built-in model", name, RECIPES, "CTS")
    for name, card in build(options.data, options.out, options.only or list(RECIPES)):
        scores = (f"{metric} {value} ({low} to {high})" for metric, (value, low, high) in card.performance.items())
        print(f"{name}: {', '.join(scores)}", flush=True)
