"""What every hepreco model file says about itself."""

from typing import Any

import awkward as ak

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

    @property
    def needs(self) -> str:
        """For people."""
        raise NotImplementedError

    def branches(self) -> set[str]:
        """What the model may read beside the selection's branches."""
        return set()

    def apply(self, network: Network, events: ak.Array, selection: Selection) -> ak.Array:
        raise NotImplementedError
