"""The training files as examples: as they are, or with freshly drawn systematic variations."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from hepreco.errors import naming
from hepreco.io.event_file import EventFile
from hepreco.paths import expand
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import EVENT_ID, with_collections
from hepreco.physics.variations import JetVariation, Variation, applied
from hepreco.progress import progress_bar
from hepreco.training.data import Dataset, Examples, split
from hepreco.training.recipe import Recipe

JET_SCALE = "drawnJetScale"  # the field of a varied event that holds its shift
_CHUNK_SIZE = 40_000
_MOST_BYTES_HELD = 2**30  # of events, between one replica and the next; more are read again each time


class _Chunk(NamedTuple):
    path: str
    numbers: Array
    events: ak.Array


class Replicas:
    """A replica is made when it is asked for, so memory does not depend on how many there are."""

    def __init__(
        self,
        inputs: Iterable[str | Path],
        recipe: Recipe,
        variations: Mapping[str, Variation] | None = None,
        branches: Iterable[str] = (),
        scratch: Path | None = None,
    ) -> None:
        paths, settings = recipe.files(list(dict.fromkeys(expand(map(str, inputs))))), recipe.settings
        self.recipe, self.variations = recipe, variations or {}
        self.differ = bool(variations) or any(dict(settings.augmentation).values())
        self.sources: dict[str, dict[str, Any]] = {}
        self._paths, self._settings, self._scratch = paths, settings, scratch
        self._branches = {*settings.selection.branches(), *recipe.branches, *branches, *EVENT_ID}
        self._held: list[_Chunk] = []

    def load(self, number: int | None = None) -> Dataset:
        """Without a number, the events as they are."""
        rng = np.random.default_rng([self._settings.seed, number or 0, 1])

        def examples(chunk: _Chunk) -> Examples:
            with naming(chunk.path):
                part = self.recipe.examples(
                    chunk.events if number is None else self._varied(chunk.events, rng), chunk.path
                )
            return replace(part, event=chunk.numbers[part.event].astype(np.uint64))

        data = split(map(examples, self._held or self._read()), self._settings.validation_fraction, self._scratch)
        targets = data.examples.targets | self.recipe.balanced(data)
        return replace(data, examples=replace(data.examples, targets=targets))

    def _read(self) -> Iterator[_Chunk]:
        held: list[_Chunk] = []
        size = 0
        with progress_bar("Reading", len(self._paths)) as advance:
            for path in self._paths:
                with EventFile.open(path, self._settings.layout) as file:
                    self.sources[path] = {
                        "file": path.rpartition("/")[2],
                        "events": len(file),
                        "generated": file.origin(),
                    }
                    for start in range(0, len(file), _CHUNK_SIZE):
                        chunk = self._chunk(file, start)
                        size += chunk.events.nbytes
                        held = [*held, chunk] if self.differ and size <= _MOST_BYTES_HELD else []
                        yield chunk
                advance(1)
        self._held = held

    def _chunk(self, file: EventFile, start: int) -> _Chunk:
        events = file.events(self._branches, start, start + _CHUNK_SIZE)
        numbers = flat(events["event"]) if "event" in events.fields else start + np.arange(len(events))
        if self.differ and not self.variations and (useful := self.recipe.worth_varying(events)) is not None:
            numbers, events = numbers[useful], ak.to_packed(events[useful])
        return _Chunk(file.path, numbers, events)

    def _varied(self, events: ak.Array, rng: np.random.Generator) -> ak.Array:
        sizes = self._settings.augmentation
        if sizes.jet_scale or sizes.jet_resolution:
            shift = np.maximum(sizes.jet_scale * rng.normal(size=len(events)), -0.9)
            smear = JetVariation(resolution=sizes.jet_resolution, seed=int(rng.integers(2**62)))
            events = with_collections(smear(events, self._settings.selection, shift), **{JET_SCALE: ak.Array(shift)})
        for name, variation in self.variations.items():
            events = applied(name, variation, events, rng.normal(size=len(events)))
        return events
