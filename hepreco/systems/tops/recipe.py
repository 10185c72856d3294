"""How top models are trained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import awkward as ak
import numpy as np
from pydantic import Field, NonNegativeInt, model_validator
from torch import Tensor, nn

from hepreco.paths import expand
from hepreco.physics import keyed_random, truth
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import finite_events
from hepreco.physics.selection import Objects
from hepreco.physics.table import Table
from hepreco.settings import Location, OneOrMore, Settings
from hepreco.systems.tops import targets
from hepreco.systems.tops.card import PAIR_OUTPUTS, TopCard
from hepreco.systems.tops.inputs import COLUMNS, N_COVARIANT_KINDS, Kind, covariant_features, top_pair_features
from hepreco.systems.tops.network.baselines import PooledRegression
from hepreco.systems.tops.network.cpt import PRESETS, CovariantParticleTransformer, Size
from hepreco.systems.tops.network.loss import top_loss
from hepreco.systems.tops.network.pair_loss import pair_loss
from hepreco.systems.tops.network.top_pair import TopPairTransformer
from hepreco.training.data import Dataset, Examples
from hepreco.training.recipe import Recipe
from hepreco.training.settings import Training, or_preset

# The top-pair network must also serve analyses that lack these inputs, so some events are shown without them.
_WITHOUT_EXTRA_JETS, _WITHOUT_CHARGES = 0.08, 0.1


class Enrichment(Settings):
    """Further files, with more of some rare events than nature has."""

    files: OneOrMore[Location]
    min_leptons: NonNegativeInt = 0
    """Their events with fewer selected leptons are left out: those would look like another decay, and skew it."""
    prior_weight: Annotated[float, Field(ge=0, le=1)] = 1
    """How much an event counts in the prior that the draws follow."""


class TopTraining(Training):
    task: Literal["tops"] = "tops"
    network: Annotated[Size, or_preset(PRESETS)] = Size()
    tops: Annotated[int, Field(ge=1, le=4)] = 2
    """Events with another number of true tops are left out."""
    enriching: tuple[Enrichment, ...] = Field((), exclude=True)

    @model_validator(mode="after")
    def _pairs_are_two(self) -> Self:
        if self.network.body == "top-pair" and self.tops != 2:
            raise ValueError(f"the top-pair network is for two tops; for {self.tops}, start from 'cpt-ttH' or afresh")
        return self


@dataclass(frozen=True)
class TopRecipe(Recipe):
    settings_class = TopTraining
    settings: TopTraining

    @property
    def branches(self) -> set[str]:
        return truth.BRANCHES

    @property
    def _is_for_pairs(self) -> bool:
        return self.settings.network.body == "top-pair"

    @cached_property
    def _enriching(self) -> dict[str, Enrichment]:
        return {path: group for group in self.settings.enriching for path in expand(group.files)}

    def files(self, inputs: list[str]) -> list[str]:
        return [*self._enriching, *inputs]

    def examples(self, events: ak.Array, path: str) -> Examples:
        """Targets are (events, tops, ...): `tops`, and `kinds`, which are the flags hadronic and reconstructable.

        The top-pair network also gets `w`, `neutrino`, `products`, and each event's `prior_weight`.
        """
        objects, n_tops = self.settings.selection(events), self.settings.tops
        inputs, tops = self._features(objects), truth.label_tops(events, objects.table("jets"))
        usable = flat(objects.passed) & (inputs.counts > 0) & (tops.counts == n_tops) & finite_events(tops)
        group = self._enriching.get(path, Enrichment(files=()))
        usable &= objects.table("electrons").counts + objects.table("muons").counts >= group.min_leptons
        if self._is_for_pairs:
            usable &= finite_events(tops, ["w_pt"])
        tops, kept = tops.where(usable[tops.event]), np.flatnonzero(usable)
        kinds = np.stack([tops["hadronic"], tops["reconstructable"]], axis=1).astype(np.float32)
        true: dict[str, Array] = {"tops": targets.vectors(tops).reshape(-1, n_tops, 4)}
        true["kinds"] = kinds.reshape(-1, n_tops, 2)
        if self._is_for_pairs:
            true |= {name: targets.vectors(tops, f"{name}_").reshape(-1, 2, 4) for name in ("w", "neutrino")}
            true["products"] = targets.products(objects, tops)
            true["prior_weight"] = np.full(len(kept), group.prior_weight, np.float32)
        rows = inputs.only("objects").with_columns(roles=targets.roles(objects, inputs, tops, n_tops))
        return Examples(rows.of_events(kept), true, kept)

    def _features(self, objects: Objects) -> Table:
        if not self._is_for_pairs:
            return covariant_features(objects)
        hidden = objects.met is not None and keyed_random.uniform(flat(objects.met.phi)) < _WITHOUT_EXTRA_JETS
        return top_pair_features(objects, hide_extra_jets=hidden)

    def network(self, data: Dataset) -> nn.Module:
        size = self.settings.network
        if self._is_for_pairs:
            return TopPairTransformer(size)
        kind = PooledRegression if size.body in ("gcn", "deep-sets") else CovariantParticleTransformer
        return kind(size, self.settings.tops)

    def starting_weights(self, network: Any, stored: dict[str, Tensor]) -> dict[str, Tensor]:
        """Kinds of object that only one of the networks has are left out, or start as the kind that is most alike."""
        if "kind.weight" not in stored or len(stored["kind.weight"]) == network.kind.num_embeddings:
            return stored
        alike = [*range(N_COVARIANT_KINDS), Kind.JET, Kind.B_JET, Kind.MET]
        return stored | {"kind.weight": stored["kind.weight"][alike[: network.kind.num_embeddings]]}

    def mirror(self, batch: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """Reflects y and z: py and rapidity of the targets, and the same or eta and phi of the objects."""
        mirrored = {name: batch[name].copy() for name in ("objects", "tops", "w", "neutrino") if name in batch}
        n_events = len(batch["tops"])
        signs = rng.choice(np.array([-1, 1], np.float32), (n_events, 1, 2))
        for name, vectors in mirrored.items():
            vectors[..., 1:3] *= signs[..., ::-1] if name == "objects" and self._is_for_pairs else signs
        if self._is_for_pairs:
            factor = rng.choice([-1, 1], (n_events, 1)) * (rng.random((n_events, 1)) >= _WITHOUT_CHARGES)
            mirrored["objects"][..., COLUMNS.index("charge")] *= factor
        return batch | mirrored

    def loss(self, network: Any, batch: dict[str, Tensor]) -> Tensor:
        estimate = network.estimate(batch["objects"])
        if self._is_for_pairs:
            return pair_loss(estimate, batch, network.products.index)
        return top_loss(estimate, batch["tops"], batch["roles"], batch["kinds"])

    def card(self, network: nn.Module, data: Dataset, provenance: dict[str, Any]) -> TopCard:
        selection = self.settings.selection
        if self._is_for_pairs:
            return TopCard(outputs=PAIR_OUTPUTS, selection=selection, provenance=provenance)
        outputs = ("tops",) if isinstance(network, PooledRegression) else ("tops", "details", "roles")
        return TopCard(feature_version=1, outputs=outputs, selection=selection, provenance=provenance)


RECIPE = TopRecipe
