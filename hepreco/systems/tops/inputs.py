"""What a top model is given: one row for each object of an event."""

from enum import IntEnum

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import finite_events
from hepreco.physics.kinematics import rapidity
from hepreco.physics.selection import Objects
from hepreco.physics.table import FOUR_VECTOR, Table

COLUMNS = (*FOUR_VECTOR, "kind", "btag_level", "charge")
KIND = COLUMNS.index("kind")
MAX_OBJECTS = 256


class Kind(IntEnum):
    JET = 0
    B_JET = 1
    ELECTRON = 2
    MUON = 3
    PHOTON = 4
    MET = 5
    # Only the top-pair network has the kinds below.
    EXTRA_JET = 6
    """Too soft or too far forward to be selected. It informs the tops, but is never one of their `jets`."""
    EXTRA_B_JET = 7
    MET_WITHOUT_EXTRA_JETS = 8
    """In place of `MET`, to say that extra jets were not looked for, as against that there are none."""


N_COVARIANT_KINDS = Kind.MET + 1


def covariant_features(objects: Objects, wanted: Array | None = None) -> Table:
    """Feature version 1: like `top_pair_features`, but with px, py, rapidity, mass and kind, and no extra jets."""
    table = _usable([*_selected(objects), _met(objects, Kind.MET)], wanted)
    pt, eta, phi, mass, kind = table["objects"].T[:5].copy()
    with np.errstate(invalid="ignore", over="ignore"):
        rows = np.stack([pt * np.cos(phi), pt * np.sin(phi), rapidity(pt, eta, mass), mass, kind], axis=1)
    table = table.with_columns(objects=rows)
    return table.where(finite_events(table, ["objects"])[table.event])


def top_pair_features(objects: Objects, wanted: Array | None = None, *, hide_extra_jets: Array | bool = False) -> Table:
    """Rows of `COLUMNS` in the column `objects`, and their `index`: jets, electrons, muons, photons, extra jets, MET.

    An event with no selected object, or with a value that is not finite, has no rows; nor has one that is not `wanted`.
    """
    if objects.extra_jets is None:
        return _usable([*_selected(objects), _met(objects, Kind.MET_WITHOUT_EXTRA_JETS)], wanted)
    hidden = np.broadcast_to(hide_extra_jets, len(objects.jets))
    tagged = Objects(jets=objects.extra_jets).btagged
    extra = _rows(objects.table("extra_jets"), np.where(tagged, Kind.EXTRA_B_JET, Kind.EXTRA_JET))
    extra = extra.within(MAX_OBJECTS, "an event has {} extra jets").where(~hidden[extra.event])
    met = _met(objects, np.where(hidden, Kind.MET_WITHOUT_EXTRA_JETS, Kind.MET))
    return _usable([*_selected(objects), extra, met], wanted)


def _selected(objects: Objects) -> list[Table]:
    return [
        _rows(objects.table("jets"), np.where(objects.btagged, Kind.B_JET, Kind.JET), btag_level=objects.btag_levels),
        _rows(objects.table("electrons"), Kind.ELECTRON, charge=_charges(objects.electrons)),
        _rows(objects.table("muons"), Kind.MUON, charge=_charges(objects.muons)),
        _rows(objects.table("photons"), Kind.PHOTON),
    ]


def _charges(leptons: ak.Array) -> Array | int:
    return np.sign(flat(leptons["charge"])) if "charge" in leptons.fields else 0


def _met(objects: Objects, kind: Array | Kind) -> Table:
    if objects.met is None:
        raise HeprecoError("a top model needs the missing momentum: Objects(jets=..., met=events.MET)")
    zeros = np.zeros(len(objects.met), np.float32)
    met = {"pt": flat(objects.met.pt), "eta": zeros, "phi": flat(objects.met.phi), "mass": zeros, "index": zeros}
    return _rows(Table(np.arange(len(zeros) + 1), met), kind)


def _rows(objects: Table, kind: Array | Kind, *, btag_level: Array | int = -1, charge: Array | int = 0) -> Table:
    rows = np.empty((objects.n_rows, len(COLUMNS)), np.float32)
    with np.errstate(over="ignore"):
        for column, values in enumerate((*(objects[name] for name in FOUR_VECTOR), kind, btag_level, charge)):
            rows[:, column] = values
    return Table(objects.offsets, {"objects": rows, "index": objects["index"].astype(np.int32)})


def _usable(collections: list[Table], wanted: Array | None) -> Table:
    """The collections joined. The first four hold the selected objects."""
    n_selected = np.sum([table.counts for table in collections[:4]], axis=0)
    if n_selected.max(initial=0) > MAX_OBJECTS:
        raise HeprecoError(f"an event has {n_selected.max()} selected objects; the limit is {MAX_OBJECTS}")
    table = Table.joined(collections)
    usable = (n_selected > 0) & finite_events(table, ["objects"]) & (True if wanted is None else wanted)
    return table if usable.all() else table.where(usable[table.event])
