"""A job that is started before its study is known, so that its imports are done while the user fills in the form.

The server tells it the run's folder in one line on its standard input. It ends if none comes for some minutes.
"""

import json
import os
import sys
import threading
from pathlib import Path

_PATIENCE = 600
"""Seconds. Its workers hold memory while they wait."""


def main() -> int:
    import cts_core.runner  # noqa: F401
    from cts_core import cli
    from cts_core.execution.workers import start_spare

    start_spare(["torch", "xgboost"])
    giving_up = threading.Timer(_PATIENCE, os._exit, [0])
    giving_up.daemon = True
    giving_up.start()
    if not (line := sys.stdin.readline()):  # The server has ended.
        os._exit(0)
    giving_up.cancel()

    order = json.loads(line)
    with Path(order["log"]).open("wb") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    return cli.main(order["arguments"])


if __name__ == "__main__":
    sys.exit(main())
