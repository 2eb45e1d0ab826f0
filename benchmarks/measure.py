"""The time and memory that a command costs, its child processes included."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

CTS = [sys.executable, "-m", "cts_core"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gigabytes: float
    """The peak of the processes' summed resident memory, which counts shared pages once for each."""
    first_seen: float | None
    """When what was awaited became true."""
    output: str

    def __str__(self):
        return f"{self.seconds:7.1f} s  {self.cpu_seconds:7.1f} CPU s  {self.gigabytes:5.2f} GB"


def measure(command, home=None, awaited=None):
    environment = os.environ | ({"CTS_HOME": str(home)} if home else {})
    peak, first_seen, cpu = 0, None, {}
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), env=environment, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                cpu |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            if first_seen is None and awaited and awaited():
                first_seen = time.perf_counter() - started
            time.sleep(0.1)
        seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise RuntimeError(f"{command} ended with status {process.returncode}:\n{output[-3000:]}")
    return Cost(seconds, sum(cpu.values()), peak / 1e9, first_seen, output)
