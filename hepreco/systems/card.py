"""What every hepreco model file says about itself."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import awkward as ak
from pydantic import model_validator

from hepreco.batching import Network
from hepreco.errors import HeprecoError
from hepreco.physics.objects import Objects
from hepreco.physics.selection import Selection
from hepreco.settings import Identifier, Location, Settings

FORMAT_VERSION = 2
METADATA_KEY = "hepreco"


class Card(Settings):
    format_version: int = FORMAT_VERSION
    task: str
    feature_version: int
    outputs: tuple[str, ...]
    """The names of the network's outputs, in order. A system's default is the order in format 1, which has no names."""
    selection: Selection
    provenance: dict[str, Any]

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """In format 1, enough jets or enough leptons always let an event pass."""
        if not isinstance(stored, dict) or stored.get("format_version") != 1 or "min_jets" not in stored["selection"]:
            return stored
        selection = stored["selection"] | {"jets_or_leptons": True}
        if selection.get("btag") == "none":
            selection |= {"min_btags": 0, "btag_threshold": None}
        return stored | {"format_version": 2, "selection": selection}

    @model_validator(mode="after")
    def _holds_no_code(self) -> Self:
        if not all(isinstance(cut, str) for cut in self.selection.object_cuts):
            raise ValueError("a model's file cannot store a Python function; write its object cuts as formulas")
        return self

    @property
    def needs(self) -> str:
        """What an input file must hold, in words, for `hepreco inspect`."""
        raise NotImplementedError

    def branches(self) -> set[str]:
        """What the model may read beside the selection's branches."""
        return set()

    def apply(self, network: Network, events: ak.Array, selection: Selection) -> ak.Array:
        """The model's answer for each event. Further keyword arguments become options of `Model.__call__`."""
        raise NotImplementedError

    def predict(self, network: Network, objects: Objects) -> ak.Array:
        """The same from selected objects alone, for a model that needs no more."""
        raise HeprecoError(
            f"a model for the task '{self.task}' reads more than selected objects; call it on the events"
        )


class Foreign(Settings):
    """What an analysis says about a network whose file has no card. A system adds the keys that make up for it."""

    file: Location
    name: Identifier | None = None
    """By default the file's."""

    def card(self, depths: Callable[[Mapping[str, Any]], dict[str, int]]) -> Card:
        """From the variables that are given, `depths` tells all that the network takes, and their levels of lists."""
        raise NotImplementedError
