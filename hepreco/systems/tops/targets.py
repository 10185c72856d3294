"""What a top network learns from: the true tops, and which rows of its input they left."""

import numpy as np

from hepreco.physics import truth
from hepreco.physics.arrays import Array
from hepreco.physics.kinematics import rapidity
from hepreco.physics.selection import Objects
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.systems.tops.inputs import KIND, Kind
from hepreco.systems.tops.products import Role


def vectors(tops: Table, prefix: str = "") -> Array:
    """The tops, or their `w_` or `neutrino_`, as rows of px, py, rapidity and mass; zeros where there is none."""
    pt, eta, phi, mass = (np.nan_to_num(tops[prefix + name]) for name in FOUR_VECTOR)
    return np.stack([pt * np.cos(phi), pt * np.sin(phi), rapidity(pt, eta, mass), mass], axis=1).astype(np.float32)


def roles(objects: Objects, inputs: Table, tops: Table, n_tops: int) -> Array:
    """For each row of the features and each top, a `Role` or 0."""
    found = np.zeros((inputs.n_rows, n_tops), np.int8)

    def give(role: Role, position: Array, to_tops: Array | bool = True) -> None:
        given = (position >= 0) & to_tops
        found[(inputs.offsets[tops.event] + position)[given], tops.position[given]] = role

    lepton, leptonic = _lepton(objects, tops), _is_leptonic(tops)
    jets = _positions(tops, objects.table("jets"))
    is_extra = np.isin(inputs["objects"][:, KIND], (Kind.EXTRA_JET, Kind.EXTRA_B_JET))
    if is_extra.any():
        n_extra = inputs.count(is_extra)
        extra = _positions(tops, objects.table("extra_jets"), first=inputs.counts - 1 - n_extra)
        jets = np.where((jets < 0) & (n_extra[tops.event, None] > 0), extra, jets)
    b, down, up = jets.T
    # A hadronic tau, or an electron that failed identification, is seen as a jet.
    give(Role.LEPTON, np.where(lepton >= 0, lepton, down), leptonic)
    give(Role.LEPTON, inputs.counts[tops.event] - 1, leptonic)
    give(Role.QUARK, up, tops["hadronic"])
    give(Role.QUARK, down, tops["hadronic"])
    give(Role.B, b)
    return found


def products(objects: Objects, tops: Table) -> Array:
    """For top pairs: (events, tops, b, lepton or down-type jet, up-type jet) of places among the features, or -1.

    No object serves twice. Within a top the b keeps a shared jet, and of two tops the one with more of its products.
    """
    places = _positions(tops, objects.table("jets"))
    places[~tops["hadronic"], 1:] = -1
    places[:, 1] = np.maximum(places[:, 1], _lepton(objects, tops))
    for slot in (2, 1):
        places[(places[:, :slot] == places[:, slot, None]).any(axis=1), slot] = -1
    pairs = places.reshape(-1, 2, 3)
    n_missing = (pairs < 0).sum(axis=2) - _is_leptonic(tops).reshape(-1, 2)
    events, loser = np.arange(len(pairs)), (n_missing[:, 1] >= n_missing[:, 0]).astype(int)
    own, other = pairs[events, loser], pairs[events, 1 - loser]
    pairs[events, loser] = np.where((own[:, :, None] == other[:, None]).any(axis=2), -1, own)
    return pairs.astype(np.int16)


def _is_leptonic(tops: Table) -> Array:
    return ~np.isnan(tops["neutrino_pt"])


def _lepton(objects: Objects, tops: Table) -> Array:
    leptons = Table.joined([objects.table("electrons"), objects.table("muons")])
    return np.where(_is_leptonic(tops), _positions(tops, leptons, first=objects.table("jets").counts)[:, 1], -1)


def _positions(tops: Table, collection: Table, first: Array | int = 0) -> Array:
    """`truth.match_products` as places among each event's features, where the collection starts at `first`."""
    rows = truth.match_products(tops, collection)
    return np.where(rows >= 0, rows + (first - collection.offsets[:-1])[tops.event, None], -1)
