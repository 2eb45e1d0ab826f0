"""A real Dask scheduler and two workers, all on loopback."""

import os
import subprocess
import sys

import cloudpickle
import distributed
import pytest

from cts_core import InputError, run
from cts_core.studies import jobs
from tests.operations.watching import PATIENCE, assert_same, free_port


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The tests use it up in order: two workers, then one, then none."""
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    address = f"tcp://127.0.0.1:{port}"

    quiet = {"DASK_LOGGING__DISTRIBUTED": "error"}

    def start(*arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"CTS_HOME": str(folder / "unused"), "DASK_TEMPORARY_DIRECTORY": str(folder)}
        return subprocess.Popen([sys.executable, "-m", "dask", *arguments, *local], cwd=folder, env=environment | quiet)

    scheduler = start("scheduler", "--port", str(port))
    workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        with distributed.Client(address, timeout=PATIENCE, set_as_default=False) as client:
            client.wait_for_workers(2, PATIENCE)
        yield address, workers
        assert not (folder / "unused").exists(), "A worker wrote to a workspace."
    finally:
        for process in [*workers, scheduler]:
            process.kill()
            process.wait()


def test_results_equal_a_local_runs_and_features_are_sent_once(cluster, study, unbroken, home, tmp_path, monkeypatch):
    submit, sent = distributed.Client.submit, []
    monkeypatch.setattr(distributed.Client, "submit", lambda *a, **k: sent.append((a[1:], k)) or submit(*a, **k))
    assert_same(run(study, tmp_path, cluster=cluster[0]), unbroken)
    assert sum(b"Features" in cloudpickle.dumps(each) for each in sent) == 2  # The source's and the target's.


def test_a_worker_killed_midway_changes_nothing(cluster, study, unbroken, home, tmp_path, monkeypatch):
    address, workers = cluster
    monkeypatch.setattr("cts_core.studies.runner._TICK", 0)
    results = run(study, tmp_path, lambda status: status.done and workers[0].kill(), address)
    assert_same(results, unbroken)


def test_losing_the_last_worker_ends_the_run_clearly(cluster, endless, tmp_path, monkeypatch):
    address, workers = cluster
    monkeypatch.setattr("cts_core.studies.cluster._RESTART", 1)
    with pytest.raises(OSError, match="lost its scheduler or too many workers"):
        run(endless, tmp_path, lambda status: status.total and [worker.kill() for worker in workers], address)
    assert jobs.status(tmp_path).state == "failed"


def test_a_closed_port_fails_before_the_data_is_read(study, home, tmp_path, monkeypatch):
    monkeypatch.setattr("cts_core.studies.cluster._PATIENCE", 1)
    with pytest.raises(InputError, match="cannot be used"):
        run(study, tmp_path, cluster=f"127.0.0.1:{free_port()}")
    assert not (home / "cache").exists()


@pytest.mark.parametrize(
    ("address", "message"),
    [("tcp://cluster.invalid:8786", "unencrypted"), ("http://127.0.0.1:1", "not like"), ("127.0.0.1", "not like")],
)
def test_an_unsafe_or_malformed_address_is_refused_without_connecting(address, message, study, tmp_path, monkeypatch):
    monkeypatch.setattr(distributed, "Client", lambda *_, **__: pytest.fail("It tried to connect."))
    with pytest.raises(InputError, match=message):
        run(study, tmp_path, cluster=address)
