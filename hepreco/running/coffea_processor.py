"""An analysis as a processor for coffea's own `Runner`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import awkward as ak
from coffea.processor import ProcessorABC, accumulate

from hepreco.errors import HeprecoError
from hepreco.io.event_file import Layout
from hepreco.physics.variations import Variation
from hepreco.running.analysis import Analysis
from hepreco.running.executors import executor_for
from hepreco.running.loading import load_analysis
from hepreco.running.runner import Entries, Run
from hepreco.running.survey import Survey


class AnalysisProcessor(ProcessorABC):
    """A whole analysis for coffea's `Runner`, which then gives what `hepreco.run` gives.

    Making one opens and checks every file of the analysis. The runner's output has one key, "results", which holds the
    normalised and blinded `Results`. The run is refused if the runner read an entry twice or left one out.

    Args:
        analysis: The analysis, or the path of its YAML file. Its files must have NanoAOD's names and units.
        variations: Systematics of your own, as for `hepreco.run`.

    Examples:
        >>> import contextlib
        >>> from coffea.nanoevents import NanoAODSchema
        >>> from coffea.processor import IterativeExecutor, Runner
        >>> NanoAODSchema.warn_missing_crossrefs = False
        >>> processor = hepreco.AnalysisProcessor(hepreco.Analysis(datasets={"tt": {"files": sample}}, models="none"))
        >>> runner = Runner(IterativeExecutor(status=False), schema=NanoAODSchema)
        >>> with contextlib.redirect_stdout(None):  # coffea's progress bars
        ...     output = runner(processor.fileset, processor)
        >>> output["results"].datasets["tt"].counts["events"]
        3000
    """

    def __init__(self, analysis: Analysis | str | Path, *, variations: Mapping[str, Variation] | None = None) -> None:
        analysis = analysis if isinstance(analysis, Analysis) else load_analysis(analysis)
        if analysis.friend_trees or analysis.skim:
            raise HeprecoError("friend_trees and skim write files, which only hepreco.run does")
        with executor_for(None, None) as executor:
            self._run = Run(analysis, executor, variations)
            self._run.dry_run()
        self._run.forget_events()
        self._files: dict[tuple[str, str], Survey] = {}
        for name, file in self._run.plan.each_file():
            if file.format != "NanoAOD" or self._run.job.layouts[name].model_copy(update={"tree": None}) != Layout():
                raise HeprecoError(f"{file.path}: coffea would not give it NanoAOD's names and units; use hepreco.run")
            self._files[name, _located(file.path)] = file

    @property
    def fileset(self) -> dict[str, Any]:
        """The analysis's datasets, as the runner takes them."""
        return {
            name: {"files": {file.path: self._run.job.layouts[name].tree or "Events" for file in files if file.n_read}}
            for name, files in self._run.plan.files.items()
            if any(file.n_read for file in files)
        }

    def process(self, events: ak.Array) -> dict[str, Any]:
        """The sums and histograms of one chunk, under the name of its dataset. The runner calls this."""
        name, path, start, stop = (events.metadata[key] for key in ("dataset", "filename", "entrystart", "entrystop"))
        if (file := self._files.get((name, _located(path)))) is None:
            raise HeprecoError(f"{path}: the analysis has no such file in a dataset '{name}'; use processor.fileset")
        if len(events) != stop - start:
            raise HeprecoError("events were dropped before the processor saw them, so it could not normalise")
        wanted = [(max(start, first), min(stop, last)) for first, last in file.ranges if first < stop and start < last]
        parts = [replace(Entries.of(name, file, a, b), events=events[a - start : b - start]) for a, b in wanted]
        return {
            name: accumulate(self._run.job(part) | {"ranges": [(file.path, part.start, part.stop)]} for part in parts)
            or {}
        }

    def postprocess(self, accumulator: dict[str, Any]) -> dict[str, Any]:
        """Replace the summed chunks by the results. The runner calls this."""
        sums = {name: accumulator.get(name) or {} for name in self._run.plan.files}
        for name, file in self._run.plan.each_file():
            read = sorted((start, stop) for path, start, stop in sums[name].get("ranges", ()) if path == file.path)
            if not file.n_read:  # in a skim, the Runs tree of an empty file still counts
                sums[name] = accumulate([sums[name], self._run.job(Entries.of(name, file, 0, 0))])
            for start, stop in _gaps(file, read):
                if not self._run.job.skip:
                    raise HeprecoError(
                        f"{file.path}: the runner left out entries {start} to {stop}; see skip_bad_files"
                    )
                loss = {"path": file.path, "cause": "left out by coffea's runner", "start": start, "stop": stop}
                sums[name].setdefault("lost", []).append(loss)
        results = self._run.results(sums)
        accumulator.clear()  # in place, as older runners ignore what is returned
        accumulator["results"] = results
        return accumulator


def _located(path: str) -> str:
    return path if "://" in path else str(Path(path).resolve())


def _gaps(file: Survey, read: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The entries of the file that should have been read, and were not."""
    gaps = []
    for first, last in file.ranges:
        for start, stop in [*(pair for pair in read if first <= pair[0] < last), (last, last)]:
            if start < first:
                raise HeprecoError(f"{file.path}: the runner read entry {start} twice; list each file once")
            gaps += [(first, start)] if start > first else []
            first = stop
    return gaps
