"""Watching runs and the processes that they start."""

import json
import socket
import time
from contextlib import suppress

import pandas as pd
import psutil

from cts_core.studies.folder import RunFolder

PATIENCE = 300
"""Seconds after which something is taken to hang."""


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return found


def ended(stored):
    until(lambda: not stored.status().active)
    return stored.status()


def job_family(folder):
    """The job's process, then all that it has started."""
    job = psutil.Process(json.loads((folder / "job.json").read_bytes())["pid"])
    return [job, *job.children(recursive=True)]


def gone(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def cached(home):
    """Each cache entry with its file's number, which changes if it is written again."""
    return {path: path.stat().st_ino for path in home.glob("cache/*/[!.]*")}


def contents(folder, but=".*"):
    """The bytes of every visible file under the folder."""
    paths = (path for path in folder.rglob("[!.]*") if path.is_file() and not path.match(but))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def drop_inventory(folder):
    """Make a run's folder like one of format 1, which had no inventory and fewer files."""
    written = RunFolder(folder).files()
    (folder / "run-files.json").unlink()
    for name in written - RunFolder(folder).files():
        (folder / name).unlink()


def assert_same(results, expected):
    pd.testing.assert_frame_equal(results.predictions, expected.predictions, check_exact=True)
    pd.testing.assert_frame_equal(results.scores, expected.scores, check_exact=True)
    pd.testing.assert_frame_equal(results.relevance, expected.relevance, check_exact=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
