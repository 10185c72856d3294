"""Running an analysis over its files.

coffea's `Runner` is not used: it skips chunks without a record, caches stale metadata, treats the chunk size as a
hint, and hides the cause of an error. Its processor interface, accumulation and Dask executor are.
"""

import importlib.metadata
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import awkward as ak
from coffea.processor import accumulate

from hepreco.errors import HeprecoError, UnreadableFileError, naming
from hepreco.io.event_file import Layout
from hepreco.model import Model
from hepreco.paths import slug
from hepreco.physics.collections import EVENT_ID
from hepreco.physics.variations import Variation
from hepreco.progress import progress_bar
from hepreco.report.stored import Results
from hepreco.running import friends
from hepreco.running.analysis import Analysis
from hepreco.running.checkpoint import Checkpoint, fingerprint
from hepreco.running.checks import check
from hepreco.running.executors import Executor
from hepreco.running.inference import load_models
from hepreco.running.normalisation import normalised
from hepreco.running.open_files import Opener
from hepreco.running.plan import Plan, make_plan
from hepreco.running.processor import AnalysisProcessor, branches_of
from hepreco.running.survey import Survey

_REHEARSAL = 16  # events


@dataclass(frozen=True)
class Chunk:
    dataset: str
    path: str
    start: int
    stop: int
    runs_sum_of_weights: float
    """This chunk's share of the file's Runs tree."""
    events: ak.Array | None
    """Where they have been read already."""

    @classmethod
    def of(cls, dataset: str, file: Survey, start: int, size: int) -> "Chunk":
        stop = min(start + size, file.n_events)
        share = (stop - start) / file.n_events if file.n_events else 1
        events = None if file.events is None else file.events[start:stop]
        return cls(dataset, file.path, start, stop, share * file.runs.get("genEventSumw", 0), events)


@dataclass(frozen=True)
class Job:
    """All that a worker needs beside the input files."""

    processors: dict[str, AnalysisProcessor]
    layouts: dict[str, Layout]
    branches: set[str]
    skip: bool
    opener: Opener

    def __call__(self, chunk: Chunk) -> dict[str, Any]:
        try:
            with naming(chunk.path):
                output = self.processors[chunk.dataset].process(self._events(chunk))
        except UnreadableFileError as error:
            if not self.skip:
                raise
            cause = str(error).removeprefix(f"{chunk.path}: ")
            return {"lost": [{"path": chunk.path, "cause": cause, "start": chunk.start, "stop": chunk.stop}]}
        return output | {"runs_sum_of_weights": chunk.runs_sum_of_weights}

    def _events(self, chunk: Chunk) -> ak.Array:
        if chunk.events is not None:
            return chunk.events
        events = self.opener(chunk.path, self.layouts[chunk.dataset]).events(self.branches, chunk.start, chunk.stop)
        if len(events) != chunk.stop - chunk.start:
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
        self.models: dict[str, Model] = load_models(analysis)
        opener, further = Opener(), {*branches, *(EVENT_ID if variations else ())}
        self.plan: Plan = make_plan(analysis, self.models, executor, opener, further)
        check(self.plan)
        settled = self.plan.analysis
        self._job = Job(
            processors={
                name: AnalysisProcessor(settled, name, self.models, self._variations) for name in settled.datasets
            },
            layouts={name: settled.layout_of(name) for name in settled.datasets},
            branches=branches_of(settled, self.models) | further,
            skip=settled.skip_bad_files,
            opener=opener,
        )

    def rehearse(self, chunk_size: int = 0) -> None:
        """Process a few events of each kind of file, which finds missing branches and faulty formulas.

        A run that fits in one chunk finds them as soon without.
        """
        if sum(file.n_events for files in self.plan.files.values() for file in files) <= chunk_size:
            return
        kinds = {(name, file.branches): file for name, files in self.plan.files.items() for file in files}
        chunks = [Chunk.of(name, file, 0, _REHEARSAL) for (name, _), file in kinds.items()]
        for _ in self._executor.map(self._job, chunks):
            pass

    def process(self, output: Path, staging: Path, chunk_size: int) -> tuple[Results, Checkpoint]:
        """Friend trees go to `staging`. The caller removes the checkpoint once the results are safe."""
        self.rehearse(chunk_size)
        chunks = self._chunks(chunk_size)
        # There is no telling whether a user's function still does what it did.
        conditions = uuid.uuid4().hex if self._variations else fingerprint(self.plan, self.models, chunk_size)
        checkpoint = Checkpoint(output, conditions)
        resumed, sums = checkpoint.load()
        with progress_bar("Events", sum(chunk.stop - chunk.start for chunk in chunks[resumed:])) as advance:
            for number, result in enumerate(self._executor.map(self._job, chunks[resumed:]), start=resumed):
                chunk = chunks[number]
                for friend in result.pop("friends", ()):
                    friends.save_part(friend, checkpoint.folder, number)
                sums[chunk.dataset] = accumulate([result], sums.get(chunk.dataset))
                checkpoint.save(number + 1, sums)
                advance(chunk.stop - chunk.start)

        notes = list(self.plan.notes)
        datasets = {name: normalised(self.plan, name, sums[name], notes) for name in self.plan.files}
        provenance = self._provenance() | {"chunks": len(chunks), "resumed_chunks": resumed}
        if self.plan.analysis.friend_trees:
            lost = {loss.path for dataset in datasets.values() for loss in dataset.lost}
            provenance["friends"] = _write_friends(chunks, lost, checkpoint.folder, staging)
        analysis, booking = self.plan.analysis, next(iter(self._job.processors.values())).booking
        results = Results(
            datasets=datasets,
            luminosity=analysis.luminosity,
            blinded=[name for name, region in analysis.regions.items() if region.blind],
            log_scale=[name for name, observable in booking.observables.items() if observable.log],
            style=analysis.style,
            applied=[],
            notes=notes,
            provenance=provenance,
        )
        return results, checkpoint

    def _chunks(self, size: int) -> list[Chunk]:
        """An empty file gets one too: in a skim, its Runs tree still counts."""
        if size < 1:
            raise HeprecoError("the chunk size must be at least 1")
        files = [(name, file) for name, files in self.plan.files.items() for file in files]
        return [
            Chunk.of(name, file, start, size) for name, file in files for start in range(0, file.n_events or 1, size)
        ]

    def _provenance(self) -> dict[str, Any]:
        packages = ("hepreco", "coffea", "awkward", "uproot", "onnxruntime")
        return {
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {name: importlib.metadata.version(name) for name in packages},
            "analysis": self.plan.analysis.model_dump(),
            "models": {name: {"sha256": m.digest, **m.card.model_dump()} for name, m in self.models.items()},
            "files": {name: {file.path: file.n_events for file in files} for name, files in self.plan.files.items()},
        }


def _write_friends(chunks: list[Chunk], lost: set[str], parts: Path, staging: Path) -> dict[str, str]:
    """Returns the input file of each friend. A file with lost entries gets none, as it could not be aligned."""
    written: dict[str, str] = {}
    for (dataset, path), numbers in groupby(range(len(chunks)), lambda n: (chunks[n].dataset, chunks[n].path)):
        name = f"friends/{slug(dataset)}/{slug(Path(path).stem)}.root"
        if name in written:
            name = f"{name.removesuffix('.root')}_{slug(path)[-6:]}.root"
        if path not in lost:
            friends.join_parts(parts, numbers, staging / name)
            written[name] = path
    return written
