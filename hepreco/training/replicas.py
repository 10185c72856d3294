"""The training files as examples: as they are, or with freshly drawn systematic variations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import awkward as ak
import numpy as np

from hepreco.physics.collections import with_collections
from hepreco.physics.variations import JetVariation, Variation, applied
from hepreco.training.data import Dataset, Examples, load_dataset
from hepreco.training.recipe import Recipe
from hepreco.training.settings import Training

JET_SCALE = "drawnJetScale"  # the field of a varied event that holds its shift


@dataclass(frozen=True)
class Replicas:
    """A replica is made from the files when it is asked for, so memory does not depend on how many there are."""

    paths: list[str]
    settings: Training
    recipe: Recipe
    variations: Mapping[str, Variation]
    branches: Iterable[str]
    scratch: Path | None

    @property
    def differ(self) -> bool:
        return bool(self.variations) or any(dict(self.settings.augmentation).values())

    def load(self, number: int | None = None) -> Dataset:
        """Without a number, the events as they are."""
        settings, rng = self.settings, np.random.default_rng([self.settings.seed, number or 0, 1])

        def make(events: ak.Array, path: str) -> Examples:
            return self.recipe.examples(events if number is None else self._varied(events, rng), path)

        branches = {*settings.selection.branches(), *self.recipe.branches, *self.branches}
        data = load_dataset(self.paths, settings.layout, branches, make, settings.validation_fraction, self.scratch)
        return replace(
            data, examples=replace(data.examples, targets=data.examples.targets | self.recipe.balanced(data))
        )

    def _varied(self, events: ak.Array, rng: np.random.Generator) -> ak.Array:
        sizes = self.settings.augmentation
        if sizes.jet_scale or sizes.jet_resolution:
            shift = np.maximum(sizes.jet_scale * rng.normal(size=len(events)), -0.9)
            smear = JetVariation(resolution=sizes.jet_resolution, seed=int(rng.integers(2**62)))
            events = with_collections(smear(events, self.settings.selection, shift), **{JET_SCALE: ak.Array(shift)})
        for name, variation in self.variations.items():
            events = applied(name, variation, events, rng.normal(size=len(events)))
        return events
