"""The `cts` command. Each module here adds one subcommand."""

import argparse
import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence

from cts_core import __version__
from cts_core.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A redirected console on Windows lacks most characters, such as ≥.
            stream.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(prog="cts", description="Clinical Transfer Studies.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"{__name__}.{module.name}").add(commands)
    options = parser.parse_args(arguments)
    try:
        return options.handler(options) or 0
    except BrokenPipeError:  # The reader of our output, such as `head`, has all it wants.
        return 0
    except (InputError, OSError) as error:
        print(f"cts: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
