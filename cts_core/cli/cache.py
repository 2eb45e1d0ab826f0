"""`cts cache`: show the cache's size, or empty it."""

import argparse
from typing import Any

from cts_core.storage import home


def add(commands: Any) -> None:
    parser = commands.add_parser("cache", help="show the cache's size, or empty it", description=__doc__)
    parser.add_argument("--clear", action="store_true", help="remove cached tables, features and fits; results stay")
    parser.set_defaults(handler=handle)


def handle(options: argparse.Namespace) -> None:
    from cts_core.execution import cache

    if options.clear:
        cache.clear()
    print(f"{home() / 'cache'}: {cache.size() / 1e9:.2f} GB, of at most {cache.limit() / 1e9:g} GB")
