"""A run under faults, and with limits on the disk, the memory and the network."""

import errno
import os
import socket
from pathlib import Path

import joblib
import pandas as pd
import psutil
import pytest

from cts_core import InputError, run
from cts_core.execution import cache, scheduler
from cts_core.report.pdf import render_pdf
from cts_core.studies.design import design
from cts_core.studies.schedule import Schedule
from cts_core.workspace import jobs
from tests.watching import assert_same, cached, gone, until

pytestmark = pytest.mark.slow


def workers():
    return [
        child for child in psutil.Process().children() if not gone([child]) and "LokyProcess" in str(child.cmdline())
    ]


def test_two_workers_give_the_numbers_of_one(study, unbroken, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CTS_WORKERS", "2")
    seen, busy = [], set()
    results = run(study, tmp_path, lambda status: (seen.append(status), busy.update(workers())))
    assert_same(results, unbroken)
    assert len(busy) == 2
    until(lambda: gone(busy))
    assert [status.done for status in seen] == sorted(status.done for status in seen)
    assert (seen[-1].state, seen[-1].done, seen[-1].total) == (
        "finished",
        len(results.record.fits),
        len(results.record.fits),
    )


def test_small_local_fits_do_not_wait_for_every_source_model(study, home):
    plan = design(study.with_(methods=["da", "transported-gbm", "linear"], settings={}))
    tasks = sorted(Schedule(plan).scheduler.new_tasks(), key=lambda task: task.priority)
    order = [task.work.func.__name__ for task in tasks]
    assert order == ["pretrain", *["fit_batches"] * 4, "pretrain", *["fit_batches"] * 3]


def test_a_stack_split_to_save_memory_gives_the_same_numbers(study, unbroken, home, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "_STACK_BYTES", 1)
    pd.testing.assert_frame_equal(run(study, tmp_path).predictions, unbroken.predictions, atol=1e-5)  # To rounding.


def test_a_finished_study_and_an_added_method_repeat_no_fit(study, unbroken, home, tmp_path):
    run(study.with_(methods=["linear"]), tmp_path)
    first = cached(home)
    run(study, tmp_path)
    second = cached(home)
    assert first.items() < second.items()
    assert_same(run(study, tmp_path), unbroken)
    assert cached(home) == second


def test_a_stack_that_was_cached_in_part_gives_the_same_numbers(study, unbroken, home, tmp_path, monkeypatch):
    record = scheduler.Scheduler.record

    def losing_the_last_repeat(self, results):
        record(self, results)
        if len(results) == study.protocol.repeats:
            self.cache._path([*results][-1]).unlink()

    with monkeypatch.context() as patch:
        patch.setattr(scheduler.Scheduler, "record", losing_the_last_repeat)
        run(study, tmp_path / "first")
    kept = cached(home)
    assert_same(run(study, tmp_path / "second"), unbroken)
    assert kept.items() < cached(home).items()


def test_damaged_cache_entries_are_computed_again(study, unbroken, home, tmp_path):
    run(study, tmp_path)
    for number, path in enumerate(cached(home)):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.unlink()  # This process may still have the sound file mapped.
        path.write_bytes([content, content[:100], b""][number % 3])
    assert_same(run(study, tmp_path), unbroken)


@pytest.mark.parametrize("entries", [0, 8])
def test_a_full_disk_is_named_and_the_run_resumes(entries, study, unbroken, home, tmp_path, monkeypatch):
    def unless_full(write):
        def guarded(*arguments, **options):
            if len(cached(home)) >= entries:
                raise OSError(errno.ENOSPC, "No space left on device")
            return write(*arguments, **options)

        return guarded

    with monkeypatch.context() as patch:
        patch.setattr(joblib, "dump", unless_full(joblib.dump))
        patch.setattr(Path, "replace", unless_full(Path.replace))
        with pytest.raises(OSError, match="The disk is full"):
            run(study, tmp_path / "out")
    status = jobs.status(tmp_path / "out")
    assert (status.state, status.message[:16]) == ("failed", "The disk is full")
    assert not list(tmp_path.rglob("*.partial"))
    assert_same(run(study, tmp_path / "out"), unbroken)


def test_a_cancel_file_is_heeded_during_pretraining(endless, tmp_path, monkeypatch):
    monkeypatch.setenv("CTS_WORKERS", "2")
    ticks = []

    def cancel_later(status):
        ticks.append(status.step)
        if ticks.count("Training on the source") == 3:
            (tmp_path / "cancel").touch()

    assert run(endless, tmp_path, cancel_later).status["state"] == "cancelled"
    until(lambda: not workers())


def test_a_killed_worker_is_explained(endless, tmp_path, monkeypatch):
    monkeypatch.setenv("CTS_WORKERS", "2")
    with pytest.raises(OSError, match="A worker ended early"):
        run(endless, tmp_path, lambda status: status.total and [worker.kill() for worker in workers()[:1]])
    assert jobs.status(tmp_path).state == "failed"


@pytest.mark.parametrize(
    ("gigabytes", "changes", "what"),
    [
        (0.001, {}, "its files"),
        (0.02, {"protocol": {"repeats": 1000}}, "its predictions"),
        (0.02, {"methods": ["timenet"]}, "its features"),
    ],
)
def test_a_study_too_large_for_memory_is_refused_before_any_fit(gigabytes, changes, what, quick, tmp_path, monkeypatch):
    monkeypatch.setenv("CTS_MEMORY_GB", str(gigabytes))
    with pytest.raises(InputError, match=f"cannot fit in memory: {what}"):
        run(quick.with_(**changes), tmp_path)
    assert not (tmp_path / "fits.parquet").exists()


def test_the_cache_keeps_to_its_limit_by_dropping_the_longest_unused(quick, home, monkeypatch):
    store = cache.DiskCache(quick.cohort)
    for age, key in enumerate(["newest", "middle", "oldest"], 1):
        store.put(key, bytes(1000))
        os.utime(next(store.folder.glob(f"{key}*")), (0, 1000 - age))
    monkeypatch.setenv("CTS_CACHE_GB", "2.5e-6")
    store.keep("fourth", lambda: bytes(1000))
    assert [key for key in ("oldest", "middle", "newest", "fourth") if store.get(key)] == ["newest", "fourth"]
    assert cache.size() <= cache.limit()


def test_a_study_and_its_report_attempt_no_connection(study, home, tmp_path, monkeypatch):
    attempts = []

    def refuse(*arguments, **options):
        attempts.append(arguments)
        raise OSError("There is no network.")

    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)
    for name in ("getaddrinfo", "gethostbyname"):
        monkeypatch.setattr(socket, name, refuse)
    results = run(
        study.with_(methods=[*study.methods, "xgboost"], protocol={"kind": "holdout", "fractions": [1.0]}), tmp_path
    )
    assert render_pdf(results).startswith(b"%PDF")
    assert attempts == []
