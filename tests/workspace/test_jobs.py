"""Detached jobs, as real processes."""

import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import Mock

import psutil
import pytest

from cts_core import Results, Study, run
from cts_core.data.simulated import write_cohort
from cts_core.execution import cache
from cts_core.workspace import jobs, store
from tests.monitoring import months
from tests.watching import assert_same, cached, contents, ended, gone, job_family, until

pytestmark = pytest.mark.usefixtures("stopping")

# The part of the dashboard's server that starts a job.
SERVER = """import pathlib, sys, time
from cts_core.workspace import jobs
jobs.start(pathlib.Path(sys.argv[1]))
time.sleep(600)"""


@pytest.mark.slow
@pytest.mark.parametrize("rounds", [2, pytest.param(10, marks=pytest.mark.exhaustive)])
def test_killing_server_and_job_loses_nothing(rounds, study, unbroken, home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "start", lambda folder: None)
        stored = store.start_run(study)
    dice, finished, states = random.Random(0), {}, set()
    for attempt in range(rounds):
        environment = os.environ | {"CTS_WORKERS": "2" if attempt % 4 == 1 else "1"}
        server = subprocess.Popen([sys.executable, "-c", SERVER, stored.folder], env=environment)
        until(lambda: stored.status().active)
        time.sleep(dice.uniform(0, 0.3))
        server.kill()
        server.wait()
        assert stored.status().active

        wanted = len(finished) + dice.randrange(4)
        until(lambda: len(cached(home)) >= wanted or not stored.status().active)  # noqa: B023
        time.sleep(dice.uniform(0, 0.02))
        with suppress(psutil.NoSuchProcess):
            family = job_family(stored.folder)
            family[0].kill()
            until(lambda: gone(family))  # noqa: B023
        states.add(ended(stored).state)
        assert finished.items() <= cached(home).items()
        finished = cached(home)

    assert "interrupted" in states and states <= {"interrupted", "finished"}
    stored.resume()
    assert ended(stored).state == "finished"
    assert finished.items() <= cached(home).items()
    assert_same(Results(stored.folder), unbroken)


def test_two_tabs_starting_one_study_get_one_job(endless):
    with ThreadPoolExecutor(2) as tabs:
        first, second = tabs.map(store.start_run, [endless, endless])
    assert store.runs() == [first] == [second]
    job, *_ = job_family(first.folder)
    until(lambda: str(first.folder) in job.cmdline())  # A process has no command line while it starts.
    assert sum(str(first.folder) in child.cmdline() for child in psutil.Process().children() if not gone([child])) == 1


def test_a_job_has_a_lower_priority_than_the_pages(endless):
    job, *_ = job_family(store.start_run(endless).folder)
    if psutil.WINDOWS:
        assert job.nice() == psutil.BELOW_NORMAL_PRIORITY_CLASS
    else:
        assert job.nice() >= max(10, psutil.Process().nice())


@pytest.mark.slow
@pytest.mark.exhaustive
def test_five_studies_take_turns_in_order(quick):
    studies = [quick.with_(protocol={"kind": "holdout", "fractions": [1.0], "seed": seed}) for seed in range(5)]
    queue = [store.start_run(each) for each in studies]
    assert queue[-1].status().state == "queued"
    queue[3].cancel()

    def one_at_a_time():
        with jobs.workspace_lock():
            states = [stored.status().state for stored in queue]
        assert states.count("running") <= 1
        return "running" not in states and "queued" not in states and states

    assert until(one_at_a_time) == ["finished", "finished", "finished", "cancelled", "finished"]
    ends = [(queue[place].folder / "status.json").stat().st_mtime for place in (0, 1, 2, 4)]
    assert ends == sorted(ends)


@pytest.mark.slow
def test_a_cancel_during_pretraining_ends_every_process_and_lets_the_next_run(endless, quick, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CTS_WORKERS", "2")
        stored = store.start_run(endless)
    waiting = store.start_run(quick)
    until(lambda: stored.status().step == "Training on the source")
    family = job_family(stored.folder)
    assert len(family) > 2
    stored.cancel()
    assert stored.status().state == "cancelled"
    until(lambda: gone(family))
    assert ended(waiting).state == "finished"


@pytest.mark.slow
def test_a_cohort_deleted_during_its_run_stays_deleted(endless, home):
    cohort = store.add_cohort("Doomed", lambda folder: write_cohort(folder, stays=400))
    stored = store.start_run(endless.with_(cohort=cohort.cohort))
    until(lambda: stored.status().step == "Training on the source")
    family = job_family(stored.folder)
    cohort.delete()
    until(lambda: gone(family))
    assert not list(home.glob("*/*"))


@pytest.mark.slow
def test_a_refused_study_says_why(quick):
    status = ended(store.start_run(quick.with_(target={"outcomes": "mortalty"})))
    assert status.state == "failed"
    assert "Did you mean 'mortality'?" in status.message


@pytest.mark.slow
def test_an_extension_that_is_killed_and_then_cancelled_leaves_the_run_as_it_was(endless):
    stored = store.start_run(endless.with_(methods=["linear"]))
    assert ended(stored).state == "finished"
    before = contents(stored.folder, but="job.*")
    cache.clear()

    extended = stored.extend(fractions=[0.25], methods=["da"])
    until(lambda: extended.status().step == "Training on the source")
    assert Results(stored.folder).status["state"] == "finished"
    job_family(stored.folder)[0].kill()
    assert ended(extended).state == "interrupted"
    assert Results(stored.folder).methods == ["linear"]

    extended.resume()
    extended.cancel()
    assert stored.status().state == "finished"
    assert store.runs() == [stored]
    assert contents(stored.folder, but="job.*") == before


@pytest.mark.slow
def test_a_waiting_process_takes_the_next_study_and_gives_the_same_results(study, unbroken):
    jobs.stand_by()
    jobs.stand_by()
    (waiting,) = jobs._standby
    stored = store.start_run(study)
    assert job_family(stored.folder)[0].pid == waiting.pid and not jobs._standby
    assert ended(stored).state == "finished"
    assert_same(Results(stored.folder), unbroken)


def test_a_study_starts_although_the_waiting_process_has_ended(quick):
    jobs.stand_by()
    jobs._standby[0].kill()
    until(lambda: jobs._standby[0].returncode is not None)
    assert ended(store.start_run(quick)).state == "finished"


def test_a_study_that_trains_nothing_does_not_wait_for_the_spare_workers(monkeypatch):
    spare = Mock(spec=["close"])
    monkeypatch.setattr("cts_core.execution.workers._spare", [spare])
    cohort = {"stays": months(2)[["risk", "died"]], "ignore": []}
    results = run(Study(methods="as-is", cohort=cohort, target={"outcomes": "died"}, source={"score": "risk"}))
    assert results.methods == ["as-is"]
    spare.close.assert_called_once()
