"""NanoAOD, whose names and units hepreco uses, and the base of the other formats."""

import json
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np

from hepreco.errors import HeprecoError
from hepreco.io.columns import Column, Entries, Store
from hepreco.physics.arrays import flat


class Format:
    """Turns a store's branches into columns under NanoAOD's names. This one takes any tree or table as it is."""

    name: ClassVar[str] = "NanoAOD"
    trees: ClassVar[Sequence[str]] = ("Events",)
    """Where such files keep their events."""
    identified: ClassVar[bool] = False
    """Objects are identified without NanoAOD's own fields for it."""
    btag_definition: str | None = None
    """What `Jet_btag` stands for, if the format makes it."""
    filters: Sequence[str] = ()
    """Flags of the experiment's standard event cleaning."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.remarks: list[str] = []

    @classmethod
    def recognises(cls, store: Store) -> bool:
        return True

    def columns(self) -> dict[str, Column]:
        """A field of records, such as `Jet.pt`, is named as NanoAOD would: `Jet_pt`."""
        columns = {name: Column.stored(name) for name in self.store.names if "." not in name}
        for name in self.store.names:
            if "." in name and not name.startswith("_collection"):  # ROOT's own grouping of the fields above
                ours = name.replace(".", "_")
                columns[ours] = _ambiguous(ours, name) if ours in columns else Column.stored(name)
        return columns

    def check(self, names: Collection[str]) -> None:
        """Refuse the columns that a layout has left, if they leave a choice open."""

    def runs(self) -> dict[str, float]:
        """`genEventCount` and `genEventSumw` of all generated events, before any skim, where the file has them."""
        runs = self.store.beside("Runs")
        if runs is None:
            return {}
        sums = {}
        for name in ("genEventCount", "genEventSumw"):
            # A merged file can have both spellings, each with zeros in the other's rows.
            found = [flat(runs.whole(key)).astype(float) for key in (name, f"{name}_") if key in runs.names]
            if found:
                first, last = found[0], found[-1]
                if np.any((first != 0) & (last != 0) & (first != last)) and len(found) > 1:
                    raise HeprecoError(f"{name} and {name}_ of the Runs tree disagree")
                sums[name] = float(np.where(first != 0, first, last).sum())
        return sums

    def origin(self) -> dict[str, Any] | None:
        """How `hepreco generate` made the file, if it did."""
        text = self.store.objects("hepreco").get("hepreco")
        return json.loads(text) if isinstance(text, str) else None


def _ambiguous(ours: str, other: str) -> Column:
    def refuse(_: Entries) -> Any:
        raise HeprecoError(f"two branches meet in the name {ours}; choose with layout.branches: {{{ours}: {other}}}")

    return Column(refuse)
