"""The local workers, on tasks that need no study."""

import os
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info

from cts_core.execution.workers import Task, Workers
from tests.watching import PATIENCE, gone, until


def results(workers, *tasks, tick=lambda: None):
    workers.add(list(tasks))
    return list(workers.results(tick))


def wait_for(path):
    return until(path.exists)


def meet(folder, name):
    """It ends only if another task runs at the same time."""
    (folder / name).touch()
    until(lambda: len(list(folder.iterdir())) == 2)
    return os.getpid()


def threads(_):
    return {library["num_threads"] for library in threadpool_info()}, os.environ["OMP_NUM_THREADS"]


def both(workers, folder):
    folder.mkdir(exist_ok=True)
    return [psutil.Process(pid) for pid in results(workers, *(Task(partial(meet, folder), name) for name in "ab"))]


@pytest.fixture(scope="module")
def pair():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTS_WORKERS", "2")
        workers = Workers()
    with workers:
        yield workers


def test_one_worker_is_this_process_and_follows_the_priorities():
    with Workers() as workers:
        assert results(workers, Task(lambda _: os.getpid(), None)) == [os.getpid()]
        workers.add([Task(str, name, priority=(rank,)) for name, rank in zip("abcd", [3, 1, 3, 0], strict=True)])
        order = []
        for name in workers.results(lambda: None):
            order.append(name)
            if name == "b":
                workers.add([Task(str, "late", priority=(2,))])
    assert order == ["d", "b", "late", "a", "c"]


def test_a_task_has_one_thread_and_leaves_the_environment_as_it_was(pair, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    with Workers() as alone:
        assert results(alone, Task(threads, None)) == results(pair, Task(threads, None)) == [({1}, "1")]
    assert (os.environ["OMP_NUM_THREADS"], os.environ.get("MKL_NUM_THREADS")) == ("7", None)


def test_workers_go_through_the_queue_while_the_caller_is_busy(pair, tmp_path):
    pair.add([Task(Path.touch, tmp_path / str(number)) for number in range(20)])
    until(lambda: len(list(tmp_path.iterdir())) == 20)
    assert len(results(pair)) == 20


def test_the_caller_is_called_back_while_it_waits(pair, tmp_path):
    assert results(pair, Task(wait_for, tmp_path / "go"), tick=(tmp_path / "go").touch) == [True]


def test_tasks_that_would_not_fit_together_take_turns(pair, tmp_path):
    def span(_):
        start = time.time()
        time.sleep(0.1)
        return start, time.time()

    assert len(set(both(pair, tmp_path))) == 2
    times = np.ravel(sorted(results(pair, *[Task(span, None, size=1e15)] * 4)))
    assert (np.diff(times) >= 0).all()


def test_mapped_arrays_are_shared_and_their_slices_stay_right(pair, tmp_path):
    dense = np.arange(600, dtype=np.float32).reshape(20, 30)
    joblib.dump([dense, np.asfortranarray(dense), sparse.csr_array(dense)], tmp_path / "entry")
    rows, columns, compressed = joblib.load(tmp_path / "entry", mmap_mode="r")
    for array in (rows, columns, compressed.data):
        ((file, values),) = results(pair, Task(lambda each: (each.filename, each), array))
        assert Path(file).samefile(tmp_path / "entry")
        np.testing.assert_array_equal(values, array)
    assert results(pair, Task(lambda each: isinstance(each.data, np.memmap), compressed)) == [True]
    for array in (rows[3:], rows.T, rows.copy()):
        np.testing.assert_array_equal(results(pair, Task(np.array, array))[0], array)


@pytest.mark.slow
def test_a_worker_that_has_grown_is_not_restarted(pair, tmp_path):
    def grow(_):
        sys.ballast = np.ones(50_000_000)
        time.sleep(1.1)  # loky looks for leaks once a second.

    before = both(pair, tmp_path / "before")
    results(pair, Task(grow, None))
    assert set(both(pair, tmp_path / "after")) == set(before)


def test_a_tasks_own_error_reaches_the_caller():
    with Workers() as workers, pytest.raises(ValueError, match="invalid literal"):
        results(workers, Task(int, "x"))


@pytest.mark.slow
@pytest.mark.parametrize("killed", [False, True])
def test_leaving_abandons_the_tasks_also_after_a_worker_is_killed(killed, tmp_path, monkeypatch):
    monkeypatch.setenv("CTS_WORKERS", "2")
    before = set(threading.enumerate())
    with Workers() as workers:
        processes = both(workers, tmp_path)
        workers.add([Task(lambda _: time.sleep(10 * PATIENCE), bytes(1_000_000))] * 6)
        if killed:
            with pytest.raises(OSError, match="A worker ended early"):
                results(workers, tick=lambda: gone(processes[:1]) or processes[0].kill())
        else:
            time.sleep(0.3)
    assert gone(processes)
    assert all(thread.daemon for thread in set(threading.enumerate()) - before)  # None keeps Python from ending.


def test_a_script_needs_no_main_guard_and_its_workers_end_with_it(tmp_path):
    (tmp_path / "script.py").write_text(
        "import loky, os, time\n"
        "from cts_core.execution.workers import Task, Workers\n"
        "def work(_):\n"
        "    os.write(1, f'{os.getpid()}\\n'.encode())\n"
        "    time.sleep(3600)\n"
        "print('started', flush=True)\n"
        "with Workers() as workers:\n"
        "    workers.add([Task(work, None)] * 2)\n"
        "    list(workers.results(lambda: None))\n"
    )
    environment = os.environ | {"CTS_WORKERS": "2"}
    command = [sys.executable, tmp_path / "script.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as script:
        try:
            assert script.stdout.readline() == "started\n"
            processes = [psutil.Process(int(script.stdout.readline())) for _ in range(2)]
        finally:
            script.kill()
    until(lambda: gone(processes))
