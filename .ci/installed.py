"""Use an installed CTS as a user would. .ci/package runs this with the new environment's Python."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import requests
from streamlit.testing.v1 import AppTest

from cts_core.data.simulated import write_cohort
from cts_core.storage import APP_ROOT
from cts_core.studies.study import Study

CTS = str(Path(sys.executable).with_name("cts"))


def check_commands(folder: Path) -> None:
    study = Study.parse(
        {
            "methods": ["da", "linear", "xgboost"],
            "cohort": write_cohort(folder, stays=600),
            "target": {"outcomes": "mortality"},
            "source": {"where": {"hospital": "A"}},
            "protocol": {"fractions": [0.5, 1.0], "repeats": 2},
        }
    )
    (folder / "study.toml").write_text(study.to_toml())
    subprocess.run([CTS, "run", "study.toml", "--out", "results"], cwd=folder, check=True)
    subprocess.run([CTS, "report", "results", "--out", "report.pdf"], cwd=folder, check=True)
    assert (folder / "report.pdf").read_bytes().startswith(b"%PDF")


def check_server(folder: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = psutil.Popen([CTS, "app", "--no-browser", "--port", str(port)], cwd=folder)
    try:
        deadline = time.monotonic() + 120
        while not (listening := [each.laddr for each in server.net_connections() if each.status == "LISTEN"]):
            assert server.poll() is None and time.monotonic() < deadline, "The dashboard did not start."
            time.sleep(0.2)
        assert listening == [("127.0.0.1", port)], listening
        assert requests.get(f"http://127.0.0.1:{port}", timeout=60).ok
        assert not requests.get(f"http://127.0.0.1:{port}", headers={"Host": "other.invalid"}, timeout=60).ok
    finally:
        server.kill()
        server.wait()


def check_pages() -> None:
    pages = sorted(APP_ROOT.glob("pages/*.py"))
    assert pages
    for page in pages:
        assert not AppTest.from_file(str(page), default_timeout=120).run().exception, page.name


if __name__ == "__main__":
    assert APP_ROOT.is_relative_to(Path(sys.prefix).resolve()), f"{APP_ROOT} is not an installed copy."
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CTS_HOME"] = f"{scratch}/workspace"
        check_commands(Path(scratch))
        check_server(Path(scratch))
        check_pages()
