"""What a task brings to the shared training."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import awkward as ak
import numpy as np
from torch import Tensor, nn

from hepreco.physics.arrays import Array
from hepreco.training.data import Dataset, Examples
from hepreco.training.settings import Training


class Card(Protocol):
    """What a model file says about itself, as far as the export needs to know it."""

    @property
    def outputs(self) -> tuple[str, ...]: ...

    def model_dump_json(self) -> str: ...


@dataclass(frozen=True)
class Recipe(ABC):
    """How one system's models are trained. The job calls these methods in the order in which they stand here."""

    settings_class: ClassVar[type[Training]]
    input_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that say what the network's inputs are. A fine-tuning that changes one rescales them."""
    settings: Training

    @property
    @abstractmethod
    def branches(self) -> set[str]:
        """The branches that `examples` reads, beside those of the selection."""

    def files(self, inputs: list[str]) -> list[str]:
        """All files to read: the inputs, and any that the settings name."""
        return inputs

    def joined(self, paths: list[str]) -> Iterator[tuple[str, ak.Array]] | None:
        """Each chunk of events with its file, if the recipe reads them itself, as they are joined from several."""
        return None

    @abstractmethod
    def examples(self, events: ak.Array, path: str) -> Examples:
        """The features and targets in one chunk of the file `path`. The features are the column `objects`."""

    @property
    def pairs_replicas_for(self) -> str | None:
        """The setting that has the loss compare each varied example with its nominal form, if one is given."""
        return None

    def paired(self, varied: Examples, nominal: Examples, sigmas: Array) -> Examples:
        """The examples for such a loss, from one chunk. `sigmas` holds the drawn shifts, as (events, variations)."""
        raise NotImplementedError

    def worth_varying(self, events: ak.Array) -> Array | None:
        """The events that any variation of the jets could make an example of, if that is not all of them."""
        return None

    def balanced(self, data: Dataset) -> dict[str, Array]:
        """Further targets that depend on the whole of `data`, such as balancing weights."""
        return {}

    @abstractmethod
    def network(self, data: Dataset) -> nn.Module:
        """The untrained network. Its `forward` is what is exported."""

    def starting_weights(self, network: Any, stored: dict[str, Tensor]) -> dict[str, Tensor]:
        """The weights of the model to start from, renamed or resized where this network differs from that one."""
        return stored

    def mirror(self, batch: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """The batch with each example reflected at random, to teach symmetries that are not built into the network."""
        return batch

    @abstractmethod
    def loss(self, network: Any, batch: dict[str, Tensor]) -> Tensor:
        """The mean loss of a batch, which holds each column and target of its examples."""

    def solve(self, network: Any, epochs: Iterator[Dataset]) -> None:
        """Fits a network that has no parameters for gradient descent, if it was not fitted as it was made."""
        return

    def inputs(self, objects: Array) -> dict[str, Array]:
        """All that the exported network takes, for a batch of features."""
        return {"objects": objects}

    @abstractmethod
    def card(self, network: nn.Module, data: Dataset, provenance: dict[str, Any]) -> Card:
        """The card of the trained network. Its `outputs` name what `forward` returns, in order."""
