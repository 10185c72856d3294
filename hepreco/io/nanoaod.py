"""NanoAOD, whose names and units hepreco uses, and the base of the other formats."""

import json
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.io.columns import Column, Entries, Store
from hepreco.physics.arrays import Array, flat

_WEIGHT_SUMS = {"LHEScaleWeight": "LHEScaleSumw", "LHEPdfWeight": "LHEPdfSumw", "PSWeight": "PSSumw"}


class Format:
    """Turns a store's branches into columns under NanoAOD's names. This one takes any tree or table as it is."""

    name: ClassVar[str] = "NanoAOD"
    trees: ClassVar[Sequence[str]] = ("Events",)
    """Where such files keep their events."""
    identified: ClassVar[bool] = False
    """Objects are identified without NanoAOD's own fields for it."""
    is_whole: ClassVar[bool] = False
    """Such a file holds every generated event, so it needs no stored sums of weights."""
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
        """`genEventCount` and `genEventSumw` of all generated events, before any skim, where the file has them.

        Keys such as `LHEScaleWeight[3]` give the sum of weights under each of the generator's variations.
        """
        runs = self.store.beside("Runs")
        if runs is None:
            return {}
        rows = {name: _rows(runs, name) for name in ("genEventCount", "genEventSumw")}
        sums = {name: float(values.sum()) for name, values in rows.items() if values is not None}
        for vector, stored in _WEIGHT_SUMS.items():
            ratios = _rows(runs, stored)  # to genEventSumw
            if ratios is not None and ratios.ndim == 2 and rows["genEventSumw"] is not None:
                sums |= {f"{vector}[{k}]": float(total) for k, total in enumerate(rows["genEventSumw"] @ ratios)}
        return sums

    def origin(self) -> dict[str, Any] | None:
        """How `hepreco generate` made the file, if it did."""
        text = self.store.objects("hepreco").get("hepreco")
        return json.loads(text) if isinstance(text, str) else None


def _rows(runs: Store, name: str) -> Array | None:
    """None if the branch is absent, or its lists differ in length.

    Some versions end the name in `_`. A merged file can have both spellings, each with zeros in the other's rows.
    """
    found = [runs.whole(key) for key in (name, f"{name}_") if key in runs.names]
    lengths = {length for rows in found if rows.ndim > 1 for length in ak.num(rows).tolist()}
    if not found or len(lengths) > 1:
        return None
    first, last = (flat(rows).astype(float).reshape(len(rows), *lengths) for rows in (found[0], found[-1]))
    if np.any((first != 0) & (last != 0) & (np.abs(first - last) > 0)):
        raise HeprecoError(f"{name} and {name}_ of the Runs tree disagree")
    return np.where(first != 0, first, last)


def _ambiguous(ours: str, other: str) -> Column:
    def refuse(_: Entries) -> Any:
        raise HeprecoError(f"two branches meet in the name {ours}; choose with layout.branches: {{{ours}: {other}}}")

    return Column(refuse)
