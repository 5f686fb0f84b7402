"""Measures whole processes."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

TESTS_DIRECTORY = str(Path(__file__).parents[1] / "tests")


class ProcessUsage(NamedTuple):
    wall_time: float  # s
    cpu_time: float  # s of user and system time, with those of the child processes that it waited for
    peak_memory: float  # MB


def measure_process(*arguments, environment=None):
    """Run Python with `arguments`, and return its `ProcessUsage`."""
    start_time = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment)
    stderr = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    # A count that is cut short is invalid, and exits with status 1.
    assert os.waitstatus_to_exitcode(status) in (0, 1) and b"Traceback" not in stderr, stderr.decode()
    wall_time = time.perf_counter() - start_time
    return ProcessUsage(wall_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
