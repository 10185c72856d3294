"""Reading a training's files in chunks, so that no event is counted twice."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.io import typos
from hepreco.io.event_file import EventFile
from hepreco.paths import expand
from hepreco.physics import keyed_random, variations
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import EVENT_ID
from hepreco.progress import progress_bar
from hepreco.training.recipe import Recipe

_CHUNK_SIZE = 40_000
_LEAST_MEASUREMENTS = 3  # with fewer, two different events can be equal by chance
_MOST_SHARED = 0.01  # of a file's events; real samples hold a few stray duplicates


class Chunk(NamedTuple):
    path: str
    numbers: Array
    """For each event, the number that decides whether it is for training or for validation."""
    events: ak.Array


class TrainingFiles:
    """The inputs, and the further files that the recipe's settings name."""

    def __init__(self, inputs: Iterable[str | Path], recipe: Recipe, branches: Iterable[str] = ()) -> None:
        own = expand(map(str, inputs))
        if not own:
            raise HeprecoError("no input file was given to train on")
        self._paths, self._own, self._further = recipe.files(own), set(own), set(recipe.files([]))
        self._layout, self._recipe = recipe.settings.layout, recipe
        self._branches = {*recipe.settings.selection.branches(), *recipe.branches, *branches, *EVENT_ID}
        if recipe.settings.augmentation.moves_jets:
            self._branches |= variations.BRANCHES
        self.sources: dict[str, dict[str, Any]] = {}
        """What the model's provenance says about each file that has been read."""
        self.copies: dict[str, str] = {}
        """Each file that was skipped, and the earlier one that it is a copy or another name of."""

    def chunks(self) -> Iterator[Chunk]:
        """Every event of every distinct file. After the last, files that share events are refused."""
        signatures: dict[str, list[Array]] = {}
        joined = self._recipe.joined(self._paths)
        for path, start, events in self._of_files() if joined is None else self._counted(joined):
            signature = _signatures(events)
            signatures.setdefault(path, []).append(signature[signature > 0])
            yield Chunk(path, _numbers(events, signature, start), events)
        _refuse_shared_events({path: np.unique(np.concatenate(parts)) for path, parts in signatures.items()})

    def _counted(self, joined: Iterator[tuple[str, ak.Array]]) -> Iterator[tuple[str, int, ak.Array]]:
        if len(set(self._paths)) < len(self._paths):
            raise HeprecoError(f"{max(self._paths, key=self._paths.count)}: is listed twice; give it once")
        self.sources = {path: {"file": Path(path).name, "events": 0, "generated": None} for path in self._paths}
        for path, events in joined:
            yield path, self.sources[path]["events"], events
            self.sources[path]["events"] += len(events)

    def _of_files(self) -> Iterator[tuple[str, int, ak.Array]]:
        """Each chunk, with its file and its first entry."""
        seen: dict[tuple[object, ...], str] = {}
        unmatched = {}
        with progress_bar("Reading", len(self._paths)) as advance:
            for path in self._paths:
                with EventFile.open(path, self._layout) as file:
                    if (identity := _identity(file)) in seen:
                        self._skip(path, seen[identity])
                    else:
                        seen[identity], unmatched[path] = path, file.unmatched
                        self.sources[path] = {"file": Path(path).name, "events": len(file), "generated": file.origin()}
                        for start in range(0, len(file), _CHUNK_SIZE):
                            yield path, start, file.events(self._branches, start, start + _CHUNK_SIZE)
                advance(1)
        typos.check_matched_somewhere(unmatched)

    def _skip(self, path: str, first: str) -> None:
        if {path, first} & self._own and {path, first} & self._further:
            how = "is" if path == first else f"is the same file as {first}, and so is"
            raise HeprecoError(f"{how} both an input and one of the files that the settings name; give it once")
        self.copies[path] = first


def _identity(file: EventFile) -> tuple[object, ...]:
    """The same for two names of a file, and for copies of a ROOT file."""
    if "://" in file.path:
        return file.uuid or file.path, len(file)
    return file.uuid or Path(file.path).resolve(), len(file), Path(file.path).stat().st_size


def _signatures(events: ak.Array) -> Array:
    """A hash of each event's own values and its objects' momenta, or 0 where they are too few to tell it apart."""
    columns = []
    for name in sorted(events.fields):
        stored = events[name]
        columns += [stored[key] for key in ("pt", "eta", "phi") if key in stored.fields] if stored.fields else [stored]
    totals = [flat(ak.sum(c, axis=1) if c.ndim == 2 else c).astype(float) for c in columns if c.ndim <= 2]
    n_measurements = sum((total != np.rint(total) for total in totals), np.zeros(len(events), int))
    hashed = keyed_random.uniform(*(total.view(np.uint64) for total in totals)).view(np.uint64)
    return np.where(n_measurements >= _LEAST_MEASUREMENTS, hashed, 0)


def _numbers(events: ak.Array, signatures: Array, start: int) -> Array:
    """The event numbers. Where a file has none, or only a placeholder, the content stands in, or else the entry."""
    if "event" in events.fields:
        stored = flat(events["event"])
        if len(stored) == 1 or np.any(stored != stored[0]):
            return stored.astype(np.uint64)
    return np.where(signatures > 0, signatures, np.arange(start, start + len(events), dtype=np.uint64))


def _refuse_shared_events(signatures: dict[str, Array]) -> None:
    """A merged file beside its parts is the usual cause, or two samples that were generated with one seed."""
    paths, sizes = list(signatures), [len(own) for own in signatures.values()]
    if len(paths) < 2:
        return
    every = np.concatenate(list(signatures.values()))
    order = np.argsort(every, kind="stable")
    owner, repeated = np.repeat(np.arange(len(paths)), sizes)[order], np.flatnonzero(np.diff(every[order]) == 0)
    pairs, counts = np.unique(np.stack([owner[repeated], owner[repeated + 1]], axis=1), axis=0, return_counts=True)
    for (first, second), count in zip(pairs, counts, strict=True):
        if count > 1 + _MOST_SHARED * min(sizes[first], sizes[second]):
            raise HeprecoError(
                f"{paths[first]} and {paths[second]} hold {count} identical events, which would count twice; "
                "leave out a merged or copied file, and generate each sample with its own seed"
            )
