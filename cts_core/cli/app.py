"""`cts app`: open the dashboard, on this computer only."""

import argparse
import os
import subprocess
import sys
from typing import Any

from cts_core.storage import APP_ROOT


def add(commands: Any) -> None:
    parser = commands.add_parser("app", help="open the dashboard", description=__doc__)
    parser.add_argument("--port", type=int, help="the port to listen on (default: 8501, or the next free one)")
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser")
    parser.add_argument("--cluster", metavar="ADDRESS", help="train on this Dask scheduler; patient data goes to it")
    parser.set_defaults(handler=handle)


def handle(options: argparse.Namespace) -> int:
    if options.cluster:
        os.environ["CTS_CLUSTER"] = options.cluster
    # Streamlit reads the safe settings from the .streamlit folder beside app.py.
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(APP_ROOT / "app.py")]
    command += [f"--server.port={options.port}"] if options.port is not None else []
    command += ["--server.headless=true"] if options.no_browser else []
    if sys.platform != "win32":  # There, exec would hand the console back while the server runs.
        os.execv(sys.executable, command)
    return subprocess.call(command)
