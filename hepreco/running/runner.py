"""Running an analysis over its files.

coffea's `Runner` is not used here: it skips chunks without a record, caches stale metadata, treats the chunk size as
a hint, and hides the cause of an error. Those who want it have `AnalysisProcessor`.
"""

import importlib.metadata
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import awkward as ak

from hepreco.errors import HeprecoError, UnreadableFileError, naming
from hepreco.io.event_file import Layout
from hepreco.parallel import Processes
from hepreco.physics import truth
from hepreco.physics.collections import without_collections
from hepreco.physics.variations import BRANCHES as JET_VARIATION_BRANCHES
from hepreco.physics.variations import Variation
from hepreco.progress import progress_bar
from hepreco.report.stored import Results
from hepreco.running import remarks, skim
from hepreco.running.analysis import Analysis
from hepreco.running.checkpoint import Checkpoint, fingerprint
from hepreco.running.checks import check
from hepreco.running.executors import Executor
from hepreco.running.models import alias, load_model
from hepreco.running.normalisation import blinded_regions, for_a_skim, normalised
from hepreco.running.open_files import Opener
from hepreco.running.parts import Parts
from hepreco.running.plan import make_plan
from hepreco.running.processor import DatasetProcessor, Sums, branches_of
from hepreco.running.selections import settle_selections
from hepreco.running.survey import Survey
from hepreco.running.variations import changes_the_jets, left_alone, unvaried_message
from hepreco.systems import BY_TASK

_DRY_RUN_EVENTS, _TINY = 16, 2000
_Place = tuple[str, str, int, int]


@dataclass(frozen=True)
class Entries:
    """One piece of work."""

    dataset: str
    path: str
    start: int
    stop: int
    runs_sum_of_weights: float
    """These entries' part of the file's Runs tree."""
    events: ak.Array | None
    """Where they have been read already."""

    @property
    def place(self) -> _Place:
        return self.dataset, self.path, self.start, self.stop

    @classmethod
    def of(cls, dataset: str, file: Survey, start: int, stop: int) -> "Entries":
        fraction = (stop - start) / file.n_events if file.n_events else 1
        events = None if file.events is None else file.events[start:stop]
        return cls(dataset, file.path, start, stop, fraction * file.runs.get("genEventSumw", 0), events)


@dataclass(frozen=True)
class Job:
    """All that a worker needs beside the input files."""

    processors: dict[tuple[str, str], DatasetProcessor]
    """For each dataset and path."""
    layouts: dict[str, Layout]
    further_branches: set[str]
    skip: bool
    opener: Opener

    def __call__(self, entries: Entries) -> Sums:
        try:
            with naming(f"dataset '{entries.dataset}': {entries.path}"):
                sums = self.processors[entries.dataset, entries.path].process(self.events(entries))
        except UnreadableFileError as error:
            if not self.skip:
                raise
            cause = str(error).partition(f"{entries.path}: ")[2]
            return {"lost": [{"path": entries.path, "cause": cause, "start": entries.start, "stop": entries.stop}]}
        return sums | {"entries": entries.stop - entries.start, "runs_sum_of_weights": entries.runs_sum_of_weights}

    def events(self, entries: Entries) -> ak.Array:
        if entries.events is not None:
            return entries.events
        processor = self.processors[entries.dataset, entries.path]
        file = self.opener(entries.path, self.layouts[entries.dataset])
        branches = processor.branches | self.further_branches
        events = file.events(branches, entries.start, entries.stop, lazy=processor.reads_lazily)
        if len(events) != entries.stop - entries.start:
            raise UnreadableFileError("has become shorter since the run began")
        return events


class Run:
    """An analysis whose inputs have been checked. Building one finds most faults before any long work starts."""

    def __init__(
        self,
        analysis: Analysis,
        executor: Executor,
        variations: Mapping[str, Variation] | None = None,
        branches: Iterable[str] = (),
    ) -> None:
        self._executor, self._variations = executor, dict(variations or {})
        self.models = {alias(name): load_model(name, analysis.device) for name in analysis.models}
        models = {name: BY_TASK[m.card.task].evaluation(name, m.card, m.network) for name, m in self.models.items()}
        opener, further = Opener(), {*branches, *(JET_VARIATION_BRANCHES if variations else ())}

        def wanted(dataset: str) -> set[str]:
            return branches_of(analysis, dataset, analysis.of_dataset(dataset).selection, models) | further

        plan = make_plan(analysis, wanted, executor, opener)
        self.plan = plan = replace(plan, selections=settle_selections(plan, models))
        check(plan)
        plan.notes.extend(remarks.notes(plan))
        self.applied = remarks.applied(plan)
        shared: dict[object, DatasetProcessor] = {}
        processors = {}
        for (name, path), selection in plan.selections.items():
            if (key := (name, selection.year, selection.btag)) not in shared:
                shared[key] = DatasetProcessor(plan, name, selection, models, self._variations)
            processors[name, path] = shared[key]
        for name, files in plan.files.items():
            if any(processors[name, file.path].branches & truth.BRANCHES & file.branches for file in files):
                files[:] = [file if file.has_tops else replace(file, events=None) for file in files]
        layouts = {name: plan.analysis.layout_of(name) for name in plan.files}
        self.job = Job(processors, layouts, further, analysis.skip_bad_files, opener)

    @property
    def inputs(self) -> list[str]:
        """The paths of all events that the run reads."""
        return [file.path for _, file in self.plan.each_file()]

    def forget_events(self) -> None:
        """Let go of the small files' events and of the executor, so that the run is cheap to send to workers."""
        for files in self.plan.files.values():
            files[:] = [replace(file, events=None) for file in files]
        self._executor = Processes(1)

    def dry_run(self, chunk_size: int = 0) -> dict[_Place, Sums]:
        """Process a few events of each kind of file, which finds missing branches and faulty formulas.

        A run that fits in one chunk finds them as soon without. A tiny file takes no longer whole, and its sums are
        returned, so that it need not be processed again.
        """
        kinds = {(name, file.branches): file for name, file in self.plan.each_file() if file.n_read}
        few, tried = [], []
        for (name, _), file in kinds.items():
            start, stop = file.ranges[0]
            few.append(Entries.of(name, file, start, min(start + _DRY_RUN_EVENTS, stop)))
            tried.append(Entries.of(name, file, start, stop) if stop - start <= min(_TINY, chunk_size) else few[-1])
        found = {}
        if sum(file.n_read for _, file in self.plan.each_file()) > chunk_size:
            for entries, sums in zip(tried, self._executor.map(self.job, tried), strict=True):
                if entries.stop - entries.start > _DRY_RUN_EVENTS:
                    found[entries.place] = sums
        for entries in few:
            self._check_that_functions_read_only_what_is_varied(entries)
        return found

    def _check_that_functions_read_only_what_is_varied(self, entries: Entries) -> None:
        """What a function reads cannot be seen in advance, so it is tried without the unvaried collections."""
        analysis, selection = (
            self.plan.analysis.of_dataset(entries.dataset),
            self.plan.selections[entries.dataset, entries.path],
        )
        if not analysis.has_functions or entries.dataset in self.plan.data or not changes_the_jets(analysis):
            return
        events, processor = self.job.events(entries), self.job.processors[entries.dataset, entries.path]
        unvaried = [name for name in events.fields if left_alone(analysis, selection, [f"{name}_pt"])]

        def works_without(names: list[str]) -> bool:
            try:
                processor.process(without_collections(events, names), only_nominal=True)
            except HeprecoError:
                return False
            return True

        if unvaried and not works_without(unvaried) and works_without([]):
            name = next((name for name in unvaried if not works_without([name])), unvaried[0])
            raise HeprecoError(f"dataset '{entries.dataset}': a function reads {unvaried_message(name)}")

    def process(self, output: Path, staging: Path, chunk_size: int) -> tuple[Results, Checkpoint]:
        """Friend trees and skims go to `staging`. The caller removes the checkpoint once the results are safe."""
        chunks = self._chunks(chunk_size)
        ready = self.dry_run(chunk_size)
        # There is no telling whether a user's function still does what it did.
        has_code = self._variations or any(processor.has_functions for processor in self.job.processors.values())
        conditions = uuid.uuid4().hex if has_code else fingerprint(self.plan, self.models, chunk_size)
        checkpoint = Checkpoint(output, conditions, self.plan.files)
        resumed, sums = checkpoint.done, checkpoint.sums
        parts = {kind: Parts(checkpoint.folder, kind) for kind in ("friends", "skim")}
        further = self._executor.map(self.job, [chunk for chunk in chunks[resumed:] if chunk.place not in ready])
        with progress_bar("Events", sum(chunk.stop - chunk.start for chunk in chunks[resumed:])) as advance:
            for number, chunk in enumerate(chunks[resumed:], start=resumed):
                result = ready.pop(chunk.place, None) or next(further)
                for kind, part in result.pop("parts", {}).items():
                    parts[kind].save(number, part)
                checkpoint.add(chunk.dataset, result)
                advance(chunk.stop - chunk.start)

        results = self.results(sums)
        results.provenance.update(chunks=len(chunks), resumed_chunks=resumed)
        self._join(parts, chunks, sums, staging)
        results.provenance.update({kind: own.written for kind, own in parts.items() if own.written})
        return results, checkpoint

    def _join(self, parts: dict[str, Parts], chunks: list[Entries], sums: dict[str, Sums], staging: Path) -> None:
        """Write each input file's friend tree and skim."""
        numbers: dict[tuple[str, str], list[int]] = {}
        for number, chunk in enumerate(chunks):
            numbers.setdefault((chunk.dataset, chunk.path), []).append(number)
        for name, file in self.plan.each_file():
            own = numbers[name, file.path]
            if parts["friends"].saved(own) == own:  # with lost entries, it could not be aligned
                with parts["friends"].file_for(staging, name, file.path) as output:
                    parts["friends"].join(output, "Friends", own)
            if saved := parts["skim"].saved(own):
                n_read = sum(chunks[number].stop - chunks[number].start for number in saved)
                with parts["skim"].file_for(staging, name, file.path) as output:
                    skim.write(output, parts["skim"], saved, file, *for_a_skim(self.plan, name, sums, n_read))

    def results(self, sums: dict[str, Sums]) -> Results:
        """From each dataset's sums over all its chunks."""
        plan, notes = self.plan, list(self.plan.notes)
        analysis, blinded = plan.analysis, blinded_regions(plan, sums)
        datasets = {name: normalised(plan, name, sums, notes) for name in plan.files}
        for region in (region for region in blinded if plan.data and region not in analysis.blinded):
            notes.append(
                f"Region {region} shares events with a blinded one, so it is blinded too, but for 'blind: false'."
            )
        observables = next(iter(self.job.processors.values())).observables
        return Results(
            datasets=datasets,
            luminosity=analysis.total_luminosity,
            eras={name: era.luminosity for name, era in analysis.eras.items()},
            blinded=blinded,
            log_scale=[name for name, observable in observables.items() if observable.log],
            style=analysis.style,
            applied=self.applied,
            notes=notes,
            provenance=self._provenance({name for name, dataset in datasets.items() if not dataset.counts}),
        )

    def _chunks(self, size: int) -> list[Entries]:
        """A file without entries gets one too: in a skim, its Runs tree still counts."""
        if size < 1:
            raise HeprecoError("the chunk size must be at least 1")
        return [
            Entries.of(name, file, start, min(start + size, last))
            for name, file in self.plan.each_file()
            for first, last in file.ranges or [(0, 0)]
            for start in range(first, max(last, first + 1), size)
        ]

    def _provenance(self, blinded: set[str]) -> dict[str, Any]:
        packages = ("hepreco", "coffea", "awkward", "uproot", "onnxruntime")
        first, *others = (selection.model_dump(mode="json") for selection in self.plan.selections.values())
        common = {key: value if all(other[key] == value for other in others) else None for key, value in first.items()}
        return {
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {name: importlib.metadata.version(name) for name in packages},
            "analysis": self.plan.analysis.model_dump(mode="json") | {"selection": common},
            "models": {name: {"sha256": m.digest, **m.card.model_dump()} for name, m in self.models.items()},
            "files": {
                name: {file.path: None if name in blinded else file.n_events for file in files}
                for name, files in self.plan.files.items()
            },
        }
