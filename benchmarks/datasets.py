"""Times `hepreco run` beside a plain coffea script, and as the input and the number of workers grow.

usage: python benchmarks/datasets.py SAMPLE.root BASELINE.py

SAMPLE should hold 200,000 events or more. BASELINE is a script that takes ROOT files and does selection, truth
matching and histograms in ordinary coffea. Costs are CPU time after start-up: a run on a few events is subtracted.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import uproot

import hepreco

FEW = 2000
REPEATS = 3


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def cost(command, repeats=REPEATS):
    def once():
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"failed: {command}")
        return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)

    return Cost(*map(statistics.median, zip(*(once() for _ in range(repeats)), strict=True)))


def write_copies(sample, path, n_events):
    """The sample's events, over and over. In a process of its own, whose memory the timed ones do not inherit."""
    subprocess.run([sys.executable, __file__, "--write", sample, path, str(n_events)], check=True)
    return path


def write(sample, path, n_events):
    events = hepreco.read(sample, stop=n_events)
    flat = {
        f"{name}_{f}": events[name][f] for name in events.fields if events[name].ndim == 1 for f in events[name].fields
    }
    branches = flat | {name: events[name] for name in events.fields if events[name].ndim > 1 or not events[name].fields}
    with uproot.recreate(path, compression=uproot.ZSTD(3)) as file:
        file.mktree("Events", {name: column.type.content for name, column in branches.items()})
        while (done := file["Events"].num_entries) < n_events:
            start = done % len(events)
            stop = start + min(20_000, n_events - done)
            file["Events"].extend({name: column[start:stop] for name, column in branches.items()})


def main(sample, baseline, folder):
    with uproot.open(sample) as file:
        n = file["Events"].num_entries
    few = write_copies(sample, folder / "few.root", FEW)

    def run(path, *options):
        return ["-m", "hepreco", "run", path, "-o", folder / "out", "--workers", 1, *options]

    jobs = {
        "plain coffea": lambda path: [baseline, path],
        "hepreco, no model": lambda path: run(path, "--model", "none"),
        "hepreco with cpt": run,
    }
    costs = {name: (cost(job(few)), cost(job(sample))) for name, job in jobs.items()}
    each = {name: (whole.cpu - start.cpu) / (n - FEW) for name, (start, whole) in costs.items()}
    for name, (start, whole) in costs.items():
        print(
            f"{name}: {1e6 * each[name]:.1f} us an event, {each[name] / each['plain coffea']:.2f} times plain coffea; "
            f"{start.cpu:.1f} s for {FEW} events; {whole.megabytes:.0f} MB"
        )

    large, small = write_copies(sample, folder / "large.root", 10 * n), costs["hepreco with cpt"][1]
    one, two = (cost(run(large, "--workers", workers), repeats=1) for workers in (1, 2))
    print(
        f"{10 * n} events: {1e6 * (one.cpu - costs['hepreco with cpt'][0].cpu) / (10 * n - FEW):.1f} us an event; "
        f"{one.megabytes:.0f} MB, {one.megabytes / small.megabytes - 1:+.0%} on {n} events"
    )
    print(
        f"two workers, by the clock: {two.wall:.1f} s against {one.wall:.1f} s, {one.wall / two.wall:.2f} times as fast"
    )


if __name__ == "__main__":
    if sys.argv[1] == "--write":
        write(sys.argv[2], sys.argv[3], int(sys.argv[4]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(sys.argv[1], sys.argv[2], Path(scratch))
