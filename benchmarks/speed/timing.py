"""Medians of repeated runs. Jobs that are compared take turns, so the machine's changes of pace hit them alike."""

import gc
import os
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

REPEATS = 3


class Cost(NamedTuple):
    cpu: float
    wall: float
    gigabytes: float
    """The most memory that one process held."""


def in_python(*functions, repeats=REPEATS, warm=False):
    """The CPU seconds of each, after one call that is not counted, unless they are `warm` already."""

    def once(function):
        gc.collect()  # or one job would pay for another's garbage
        start = time.process_time()
        function()
        return time.process_time() - start

    rounds = [[once(function) for function in functions] for _ in range(repeats + (not warm))]
    return [statistics.median(times) for times in zip(*rounds[-repeats:], strict=True)]


def each_further_event(jobs, sizes, repeats=REPEATS):
    """For each function from a number of events to a job: microseconds an event, and the larger job's seconds."""
    for job in jobs:
        job(sizes[0])()
    times = in_python(*(job(size) for job in jobs for size in sizes), repeats=repeats, warm=True)
    return [
        (1e6 * (many - few) / (sizes[1] - sizes[0]), many) for few, many in zip(times[::2], times[1::2], strict=True)
    ]


def as_commands(*commands, repeats=REPEATS, **environment):
    """The cost of each list of arguments to Python, start-up included."""

    def once(command):
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, command)], stdout=subprocess.DEVNULL, env=os.environ | environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"failed: {command}")
        return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1e6

    rounds = [[once(command) for command in commands] for _ in range(repeats)]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]
