"""What a task brings to the shared training."""

from typing import Any, Protocol

import awkward as ak
import numpy as np
from torch import Tensor, nn

from hepreco.physics.table import Array
from hepreco.tasks.card import Card
from hepreco.training.data import Dataset, Examples


class Recipe(Protocol):
    @property
    def branches(self) -> set[str]:
        """Beside the selection's."""

    def examples(self, events: ak.Array) -> Examples: ...

    def network(self, data: Dataset) -> nn.Module:
        """May also add targets that depend on the whole of `data`, such as balancing weights."""

    def augment(self, batch: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]: ...

    def loss(self, network: Any, batch: dict[str, Tensor]) -> Tensor: ...

    def inputs(self, objects: Array) -> dict[str, Array]:
        """All that the exported network takes, for a batch of features."""

    def card(self, network: nn.Module, data: Dataset, provenance: dict[str, Any]) -> Card: ...
