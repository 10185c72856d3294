"""The recipe of the top regression."""

from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from torch import Tensor, nn

from hepreco.nn.cpt import CovariantParticleTransformer
from hepreco.nn.top_loss import top_loss
from hepreco.physics import truth
from hepreco.physics.table import Array
from hepreco.tasks import tops
from hepreco.training.data import Dataset, Examples
from hepreco.training.settings import TopTraining


@dataclass(frozen=True)
class TopRecipe:
    settings: TopTraining

    @property
    def branches(self) -> set[str]:
        return truth.BRANCHES

    def examples(self, events: ak.Array) -> Examples:
        objects, targets, usable = tops.examples(events, self.settings.selection(events), self.settings.tops)
        kept = np.flatnonzero(usable)
        return Examples(objects.of_events(kept), {"tops": targets[kept]}, kept)

    def network(self, data: Dataset) -> nn.Module:
        return CovariantParticleTransformer(self.settings.network, self.settings.tops)

    def augment(self, batch: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """Mirror images in phi and in rapidity: symmetries that the network does not have built in."""
        mirrored = {name: batch[name].copy() for name in ("objects", "tops")}
        signs = rng.choice(np.array([-1, 1], np.float32), (len(batch["tops"]), 1, 2))
        for vectors in mirrored.values():
            vectors[..., 1:3] *= signs
        return batch | mirrored

    def loss(self, network: CovariantParticleTransformer, batch: dict[str, Tensor]) -> Tensor:
        return top_loss(*network.stages(batch["objects"]), batch["tops"], batch["owners"].float())

    def inputs(self, objects: Array) -> dict[str, Array]:
        return {"objects": objects}

    def card(self, network: nn.Module, data: Dataset, provenance: dict[str, Any]) -> tops.TopCard:
        return tops.TopCard(selection=self.settings.selection, provenance=provenance)
