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
from hepreco.running.loading import analysis_of
from hepreco.running.models import source_of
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
) -> Results:
    """Run an analysis, and write its histograms, tables, figures and report to a folder.

    Args:
        inputs: An `Analysis`; the path of its YAML file or of a fileset; or files, folders, globs and URLs of
            events, which get the default analysis.
        output: The results folder. An earlier run's files in it are replaced, and no others.
        workers: The number of local processes; by default up to eight, as the job needs.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`, whose workers then do the work.
        chunk_size: The most events that a worker holds at a time. It does not change the results.
        plots: Whether to draw the figures. `hepreco.plot` can draw them later.
        variations: Systematics of your own, by name: functions from the events and each one's shift, in standard
            deviations, to the varied events.
        branches: The branches that those functions read beyond the analysis's.
        log: Called with each line that the command would print: what is applied, and the notes.

    Returns:
        The results, which `Results.load(output)` also gives.

    Raises:
        HeprecoError: If an input or a setting is faulty, or leaves a number in doubt.

    Examples:
        >>> results = hepreco.run(sample, "out", plots=False)
        >>> results.datasets["simulation"].counts["events"]
        3000
    """
    options: dict[str, Any] = {"chunk_size": chunk_size, "plots": plots, "variations": variations, "branches": branches}
    return run_with_report(inputs, Path(output), workers=workers, scheduler=scheduler, log=log, **options)[0]


def run_with_report(
    inputs: Analysis | Files,
    output: Path,
    *,
    workers: int | None = None,
    scheduler: Any = None,
    chunk_size: int = CHUNK_SIZE,
    plots: bool = True,
    variations: Mapping[str, Variation] | None = None,
    branches: Iterable[str] = (),
    log: Callable[[str], None],
) -> tuple[Results, Report]:
    """`run`, also giving the report's tables for the terminal."""
    analysis = inputs if isinstance(inputs, Analysis) else analysis_of(as_names(inputs))
    with locked(output), executor_for(workers, scheduler) as executor:
        if plots:
            executor.prepare("hepreco.report.data_mc")
        checked = Run(analysis, executor, variations, branches)
        for line in (*(f"applied: {s}" for s in checked.applied), *(f"note: {note}" for note in checked.plan.notes)):
            log(line)
        with staged(
            output, remove_stale=True, inputs=[*checked.inputs, *analysis.files, *map(source_of, analysis.models)]
        ) as staging:
            results, checkpoint = checked.process(output, staging, chunk_size)
            results.save(staging)
            report = _write_reports(results, staging, plots=plots, mapper=executor.map)
        checkpoint.remove()
    for note in (*results.notes[len(checked.plan.notes) :], *report.notes):
        log(f"note: {note}")
    return results, report


def plot(folder: str | Path) -> Results:
    """Make the tables, figures and report again from a folder's results.json, without the event files.

    Args:
        folder: A run's results folder.

    Returns:
        The results that it holds.

    Examples:
        >>> analysis = hepreco.Analysis(datasets={"tt": {"files": sample}}, models="none")
        >>> _ = hepreco.run(analysis, "out", plots=False)
        >>> hepreco.plot("out").observables[:2]
        ['n_jets', 'n_btags']
    """
    return plot_with_report(Path(folder))[0]


def plot_with_report(folder: Path) -> tuple[Results, Report]:
    with locked(folder), staged(folder, remove_stale=False) as staging, executor_for(None, None) as executor:
        results = Results.load(folder)
        return results, _write_reports(results, staging, mapper=executor.map)


def _write_reports(results: Results, folder: Path, **options: Any) -> Report:
    """The whole analysis's, and one for each era."""
    summaries = [system.summary for system in SYSTEMS]
    for era in results.eras:
        (folder / "eras" / era).mkdir(parents=True)
        write_report(results.of_era(era), folder / "eras" / era, summaries, **options)
    return write_report(results, folder, summaries, **options)
