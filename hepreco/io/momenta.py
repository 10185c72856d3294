"""Giving each collection NanoAOD's shape: pt, eta, phi and mass, lists of objects, and one MET an event."""

from collections.abc import Callable, Mapping
from functools import partial

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.io.columns import Column, Entries, Store, is_list
from hepreco.physics.collections import EVENT_ID
from hepreco.physics.table import FOUR_VECTOR

# Fields that `vector` would take for a second set of coordinates, as the position of an SV is.
OTHER_COORDINATES = frozenset(
    ["x", "y", "z", "t", "px", "py", "pz", "e", "E", "energy", "m", "M", "tau", "rho", "theta"]
)
LEPTON_MASSES = {"Electron": 0.000511, "Muon": 0.10566}
_LEAST_PT = 1e-10  # keeps eta finite along the beam


def eta_of(px: ak.Array, py: ak.Array, pz: ak.Array) -> ak.Array:
    return _eta(np.hypot(px, py), pz)


def _eta(pt: ak.Array, pz: ak.Array) -> ak.Array:
    return np.arcsinh(pz / np.maximum(pt, _LEAST_PT))


def _mass(pt: ak.Array, eta: ak.Array, energy: ak.Array) -> ak.Array:
    return np.sqrt(np.maximum(energy**2 - (pt * np.cosh(eta)) ** 2, 0))


def _cartesian_mass(px: ak.Array, py: ak.Array, pz: ak.Array, energy: ak.Array) -> ak.Array:
    return np.sqrt(np.maximum(energy**2 - px**2 - py**2 - pz**2, 0))


_ENERGIES = ("energy", "e", "E")
# For each missing field, the first recipe whose inputs are there.
_RECIPES: list[tuple[str, tuple[str, ...], Callable[..., ak.Array]]] = [
    ("pt", ("px", "py"), np.hypot),
    ("phi", ("py", "px"), np.arctan2),
    ("eta", ("pt", "pz"), _eta),
    *(("mass", ("pt", mass), lambda _, mass: mass) for mass in ("m", "M")),
    *(("mass", ("px", "py", "pz", energy), _cartesian_mass) for energy in _ENERGIES),
    *(("mass", ("pt", "eta", energy), _mass) for energy in _ENERGIES),
]


def completed(columns: Mapping[str, Column], store: Store) -> dict[str, Column]:
    result = dict(columns)
    for collection in sorted({name.rpartition("_")[0] for name in columns if name.endswith(("_pt", "_px"))}):
        if "_" not in collection:
            _add_coordinates(collection, result)
    if "Jet_pt" in result and not is_list(result["Jet_pt"].form(store)):  # as in many files for training taggers
        result |= {name: column.then(_as_lists) for name, column in result.items() if name.startswith("Jet_")}
    if "Jet_btag" in result and result["Jet_btag"].form(store).column_types()[0].kind in "iu":
        result["Jet_btag"] = result["Jet_btag"].then(_as_flags)
    for name, column in result.items():
        is_single = name in ("genWeight", *EVENT_ID) or name.endswith(("MET_pt", "MET_phi"))
        if is_single and is_list(column.form(store)):
            result[name] = column.then(partial(only_item, name))
    return result


def _add_coordinates(collection: str, columns: dict[str, Column]) -> None:
    """The coordinates that were used go, as they would be out of date once a variation has changed pt."""
    used: set[str] = set()
    for field, inputs, compute in _RECIPES:
        sources = {name: columns.get(name) for name in (f"{collection}_{field}" for field in inputs)}
        found = {name: column for name, column in sources.items() if column}
        if f"{collection}_{field}" not in columns and len(found) == len(inputs):
            converted = all(column.converted for column in found.values())
            columns[f"{collection}_{field}"] = Column(partial(_computed, compute, found), converted=converted)
            used.update(inputs)
    is_vector = all(f"{collection}_{field}" in columns for field in FOUR_VECTOR)
    if is_vector or collection.endswith("MET"):
        for field in (used & OTHER_COORDINATES) | ({"px", "py", "pz", "energy"} if is_vector else {"px", "py"}):
            columns.pop(f"{collection}_{field}", None)


def _computed(compute: Callable[..., ak.Array], inputs: Mapping[str, Column], entries: Entries) -> ak.Array:
    values = [ak.values_astype(entries.once(column.read), float) for column in inputs.values()]
    shapes = [ak.num(column) if column.ndim > 1 else -1 for column in values]
    if not all(np.array_equal(shape, shapes[0]) for shape in shapes):
        raise HeprecoError(f"the branches {', '.join(inputs)} differ in length")
    with np.errstate(invalid="ignore", over="ignore"):
        return compute(*values)


def _as_lists(values: ak.Array) -> ak.Array:
    return ak.unflatten(values, np.ones(len(values), np.int64))


def _as_flags(tags: ak.Array) -> ak.Array:
    if ak.any((tags != 0) & (tags != 1)):
        raise HeprecoError(
            "Jet_btag must be true or false; cut on a level in layout.branches, as in Jet_btag: level >= 2"
        )
    return tags != 0


def only_item(name: str, lists: ak.Array) -> ak.Array:
    """Many files store one value an event as a list of one."""
    if ak.any(ak.num(lists) != 1):
        raise HeprecoError(
            f"{name} needs one value an event, but is a list; pick one in layout.branches, as in {name}: BRANCH[0]"
        )
    return ak.flatten(lists)
