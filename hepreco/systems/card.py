"""What every hepreco model file says about itself."""

from typing import Any

import awkward as ak
from pydantic import model_validator

from hepreco.batching import Network
from hepreco.physics.selection import Selection
from hepreco.settings import Settings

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

    @property
    def needs(self) -> str:
        """What an input file must hold, in words, for `hepreco inspect`."""
        raise NotImplementedError

    def branches(self) -> set[str]:
        """What the model may read beside the selection's branches."""
        return set()

    def apply(self, network: Network, events: ak.Array, selection: Selection) -> ak.Array:
        raise NotImplementedError
