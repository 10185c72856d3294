"""The recipe of the top regression."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import awkward as ak
import numpy as np
from pydantic import Field
from torch import Tensor, nn

from hepreco.physics import truth
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import finite_events
from hepreco.physics.selection import Objects
from hepreco.physics.table import Table
from hepreco.systems.tops.card import TopCard, features
from hepreco.systems.tops.network.baselines import PooledRegression
from hepreco.systems.tops.network.cpt import PRESETS, CovariantParticleTransformer, Size
from hepreco.systems.tops.network.loss import top_loss
from hepreco.systems.tops.products import Role
from hepreco.training.data import Dataset, Examples
from hepreco.training.recipe import Recipe
from hepreco.training.settings import Training, or_preset


class TopTraining(Training):
    task: Literal["tops"] = "tops"
    network: Annotated[Size, or_preset(PRESETS)] = Size()
    tops: Annotated[int, Field(ge=1, le=4)] = 2
    """Events with another number of true tops are left out."""


@dataclass(frozen=True)
class TopRecipe(Recipe):
    settings_class = TopTraining
    settings: TopTraining

    @property
    def branches(self) -> set[str]:
        return truth.BRANCHES

    def examples(self, events: ak.Array, path: str) -> Examples:
        objects, n_tops = self.settings.selection(events), self.settings.tops
        inputs, tops = features(objects), truth.label_tops(events, objects.table("jets"))
        usable = flat(objects.passed) & (inputs.counts > 0) & (tops.counts == n_tops) & finite_events(tops)
        tops, kept = tops.where(usable[tops.event]), np.flatnonzero(usable)
        vectors = tops["pt"] * np.cos(tops["phi"]), tops["pt"] * np.sin(tops["phi"]), tops["rapidity"], tops["mass"]
        targets = {
            name: np.stack(columns, axis=1).astype(np.float32).reshape(-1, n_tops, len(columns))
            for name, columns in (("tops", vectors), ("kinds", (tops["hadronic"], tops["reconstructable"])))
        }
        rows = Table(inputs.offsets, {"objects": inputs["objects"], "roles": _roles(objects, inputs, tops, n_tops)})
        return Examples(rows.of_events(kept), targets, kept)

    def network(self, data: Dataset) -> nn.Module:
        size = self.settings.network
        kind = PooledRegression if size.body in ("gcn", "deep-sets") else CovariantParticleTransformer
        return kind(size, self.settings.tops)

    def mirror(self, batch: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        mirrored = {name: batch[name].copy() for name in ("objects", "tops")}
        signs = rng.choice(np.array([-1, 1], np.float32), (len(batch["tops"]), 1, 2))
        for vectors in mirrored.values():
            vectors[..., 1:3] *= signs
        return batch | mirrored

    def loss(self, network: CovariantParticleTransformer, batch: dict[str, Tensor]) -> Tensor:
        return top_loss(network.estimate(batch["objects"]), batch["tops"], batch["roles"], batch["kinds"])

    def card(self, network: nn.Module, data: Dataset, provenance: dict[str, Any]) -> TopCard:
        outputs = ("tops",) if isinstance(network, PooledRegression) else ("tops", "details", "roles")
        return TopCard(outputs=outputs, selection=self.settings.selection, provenance=provenance)


def _roles(objects: Objects, inputs: Table, tops: Table, n_tops: int) -> Array:
    """For each row of the features and each top, a `Role` or 0."""
    roles, jets = np.zeros((inputs.n_rows, n_tops), np.int8), objects.table("jets")

    def give(role: Role, position: Array, found: Array) -> None:
        roles[(inputs.offsets[tops.event] + position)[found], tops.position[found]] = role

    leptonic = ~tops["hadronic"] & (tops["decay"] != truth.DECAYS.index("unknown"))
    leptons = Table.joined([objects.table("electrons"), objects.table("muons")])
    lepton = truth.match_products(tops, leptons)[:, 1]
    give(Role.LEPTON, jets.counts[tops.event] + lepton - leptons.offsets[tops.event], leptonic & (lepton >= 0))
    # A hadronic tau, or an electron that failed identification, is seen as a jet.
    jet = truth.match_products(tops, jets)[:, 1]
    give(Role.LEPTON, jet - jets.offsets[tops.event], leptonic & (lepton < 0) & (jet >= 0))
    give(Role.LEPTON, inputs.counts[tops.event] - 1, leptonic)
    for product, role in ((2, Role.QUARK), (1, Role.QUARK), (0, Role.B)):
        give(role, tops["jets"][:, product] - jets.offsets[tops.event], tops["jets"][:, product] >= 0)
    return roles


RECIPE = TopRecipe
