"""Whole jobs, from inputs to a results folder."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from hepreco.paths import Files, as_names
from hepreco.physics.variations import Variation
from hepreco.report.folder import staged
from hepreco.report.page import write_report
from hepreco.report.stored import Results
from hepreco.running.analysis import Analysis
from hepreco.running.executors import executor_for
from hepreco.running.filesets import analysis_of
from hepreco.running.runner import Run

CHUNK_SIZE = 50_000


def run(
    inputs: Analysis | Files,
    output: str | Path,
    *,
    workers: int | None = None,
    scheduler: Any = None,
    chunk_size: int = CHUNK_SIZE,
    plots: bool = True,
    variations: Mapping[str, Variation] | None = None,
    branches: Iterable[str] = (),
    log: Callable[[str], None] = lambda _: None,
) -> Results:
    """Run an analysis, or the default one on plain files, and write its results folder.

    `scheduler` is the address of a Dask scheduler or a `distributed.Client`. `log` is given each note as it arises.
    `variations` are systematics of your own, and `branches` are those that they read beyond the analysis's.
    """
    if not isinstance(inputs, Analysis):
        inputs = analysis_of(as_names(inputs))
    output = Path(output)
    with executor_for(workers, scheduler) as executor:
        checked = Run(inputs, executor, variations, branches)
        for note in checked.plan.notes:
            log(note)
        with staged(output, remove_stale=True) as staging:
            results, checkpoint = checked.process(output, staging, chunk_size)
            for note in results.notes[len(checked.plan.notes) :]:
                log(note)
            results.save(staging)
            write_report(results, staging, plots=plots)
    checkpoint.remove()
    return results


def plot(folder: str | Path) -> Results:
    """Remake the tables, figures and report from a folder's results.json."""
    results = Results.load(folder)
    with staged(Path(folder), remove_stale=False) as staging:
        write_report(results, staging)
    return results
