"""Whole jobs, from inputs to a results folder."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from hepreco.paths import Files, as_names
from hepreco.physics.variations import Variation
from hepreco.report.folder import locked, staged
from hepreco.report.page import Report, write_report
from hepreco.report.stored import Results
from hepreco.running.analysis import Analysis
from hepreco.running.executors import executor_for
from hepreco.running.filesets import analysis_of
from hepreco.running.runner import Run
from hepreco.systems import SYSTEMS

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
    show: Callable[[Report], None] = lambda _: None,
) -> Results:
    """Run an analysis, or the default one on plain files, and write its results folder.

    `scheduler` is the address of a Dask scheduler or a `distributed.Client`. `log` is given each note as it arises.
    `variations` are systematics of your own, and `branches` are those that they read beyond the analysis's.
    """
    if not isinstance(inputs, Analysis):
        inputs = analysis_of(as_names(inputs))
    output = Path(output)
    with locked(output), executor_for(workers, scheduler) as executor:
        checked = Run(inputs, executor, variations, branches)
        for note in checked.plan.notes:
            log(note)
        paths = [file.path for files in checked.plan.files.values() for file in files]
        with staged(output, remove_stale=True, inputs=paths) as staging:
            results, checkpoint = checked.process(output, staging, chunk_size)
            for note in results.notes[len(checked.plan.notes) :]:
                log(note)
            results.save(staging)
            report = write_report(results, staging, [system.summary for system in SYSTEMS], plots=plots)
        checkpoint.remove()
    show(report)
    return results


def plot(folder: str | Path, *, show: Callable[[Report], None] = lambda _: None) -> Results:
    """Remake the tables, figures and report from a folder's results.json."""
    with locked(Path(folder)), staged(Path(folder), remove_stale=False) as staging:
        results = Results.load(folder)
        report = write_report(results, staging, [system.summary for system in SYSTEMS])
    show(report)
    return results
