"""The training files as examples: as they are, or with freshly drawn systematic variations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, naming
from hepreco.physics.arrays import Array
from hepreco.physics.collections import with_collections
from hepreco.physics.variations import JetVariation, Variation, applied
from hepreco.training.data import Dataset, Examples, Spool
from hepreco.training.reading import Chunk, TrainingFiles
from hepreco.training.recipe import Recipe

JET_SCALE = "drawnJetScale"  # the field of a varied event that holds its shift
_MOST_BYTES_HELD = 2**30  # of events, between one replica and the next; more are read again each time


class Replicas:
    """Each replica is all the events, varied by its own random draws.

    It is made when it is asked for, so memory does not depend on how many there are.
    """

    def __init__(
        self,
        inputs: Iterable[str | Path],
        recipe: Recipe,
        variations: Mapping[str, Variation] | None = None,
        branches: Iterable[str] = (),
        scratch: Path | None = None,
    ) -> None:
        self.files = TrainingFiles(inputs, recipe, branches)
        self.recipe, self.variations = recipe, variations or {}
        self.differ = bool(variations) or recipe.settings.augmentation.moves_jets
        """Whether one replica differs from the next."""
        if recipe.pairs_replicas_for and not self.differ:
            raise HeprecoError(
                f"{recipe.pairs_replicas_for} compares events with their varied replicas; "
                "give augmentation, or variations of your own"
            )
        self.useful_files: set[str] = set()
        """Those that have given an example."""
        self._settings, self._scratch = recipe.settings, scratch
        self._held: list[Chunk] = []

    def load(self, number: int | None = None) -> Dataset:
        """The replica of that number or, without one, the events as they are."""
        return self.load_together([number])[0]

    def load_together(self, numbers: Sequence[int | None]) -> list[Dataset]:
        """Several replicas from one pass over the files."""
        spools = [Spool(self._scratch) for _ in numbers]
        generators = [None if n is None else np.random.default_rng([self._settings.seed, n, 1]) for n in numbers]
        for chunk in self._held or self._read():
            for spool, rng in zip(spools, generators, strict=True):
                spool.add(self._examples(chunk, rng))
        return [self._balanced(spool.split(self._settings.validation_fraction)) for spool in spools]

    def _read(self) -> Iterator[Chunk]:
        held: list[Chunk] = []
        size = 0
        for chunk in map(self._trimmed, self.files.chunks()):
            size += chunk.events.nbytes
            if self.differ and size <= _MOST_BYTES_HELD:
                held.append(chunk)
            else:
                held.clear()
            yield chunk
        self._held = held

    def _trimmed(self, chunk: Chunk) -> Chunk:
        """Without the events that no replica can use. A user's own variation could make any event useful."""
        if not self.differ or self.variations:
            return chunk
        with naming(chunk.path):
            useful = self.recipe.worth_varying(chunk.events)
        return chunk if useful is None else Chunk(chunk.path, chunk.numbers[useful], ak.to_packed(chunk.events[useful]))

    def _examples(self, chunk: Chunk, rng: np.random.Generator | None) -> Examples:
        with naming(chunk.path):
            part = self.recipe.examples(chunk.events, chunk.path) if rng is None else self._replica(chunk, rng)
        if len(part):
            self.useful_files.add(chunk.path)
        return replace(part, event=chunk.numbers[part.event])

    def _replica(self, chunk: Chunk, rng: np.random.Generator) -> Examples:
        events, sigmas = self._varied(chunk.events, rng)
        varied = self.recipe.examples(events, chunk.path)
        if not self.recipe.pairs_replicas_for:
            return varied
        return self.recipe.paired(varied, self.recipe.examples(chunk.events, chunk.path), sigmas)

    def _balanced(self, data: Dataset) -> Dataset:
        targets = data.examples.targets | self.recipe.balanced(data)
        return replace(data, examples=replace(data.examples, targets=targets))

    def _varied(self, events: ak.Array, rng: np.random.Generator) -> tuple[ak.Array, Array]:
        """Also the shifts in standard deviations, as (events, variations). A smearing is always applied in full."""
        sizes, sigmas = self._settings.augmentation, []
        if sizes.moves_jets:
            drawn = rng.normal(size=len(events))
            sigmas += [drawn] if sizes.jet_scale else []
            sigmas += [np.ones(len(events))] if sizes.jet_resolution else []
            shift = np.maximum(sizes.jet_scale * drawn, -0.9)
            smear = JetVariation(resolution=sizes.jet_resolution, seed=int(rng.integers(2**62)))
            events = with_collections(smear(events, self._settings.selection, shift), **{JET_SCALE: ak.Array(shift)})
        for name, variation in self.variations.items():
            sigmas.append(rng.normal(size=len(events)))
            events = applied(name, variation, events, sigmas[-1])
        return events, np.reshape(sigmas, (len(sigmas), len(events))).T
