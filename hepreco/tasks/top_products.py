"""From the network's probability of each (object, top, role) to each top's jets and lepton. No object serves twice."""

from enum import IntEnum

import numpy as np

from hepreco.physics.arrays import Array, kernel

SLOTS = ("b", "quark", "quark", "lepton")
_LEAST_PROBABILITY = 0.01  # below this, a top is left without that product
# Where jet sums peak, a little under the true masses. The network's probabilities are for one jet at a time, so these
# tell which three of them belong together.
_TOP_PEAK, _W_PEAK, _RELATIVE_WIDTH = 165.0, 78.0, 0.15


class Kind(IntEnum):
    JET = 0
    B_JET = 1
    ELECTRON = 2
    MUON = 3
    PHOTON = 4
    MET = 5


class Role(IntEnum):
    """What an object is to a top. The neutrino makes MET a lepton."""

    B = 1
    QUARK = 2
    LEPTON = 3


@kernel
def choose_products(probability: Array, starts: Array, objects: Array) -> Array:
    """For the events whose rows of `objects` begin at `starts`: (events, tops, `SLOTS`) of those rows, or -1."""
    n_events, n_objects, n_tops, _ = probability.shape
    vectors, free = np.empty((n_objects, 4)), np.empty(n_objects, np.bool_)
    chosen = np.full((n_events, n_tops, len(SLOTS)), -1)
    for event in range(n_events):
        p, slots, own = probability[event], chosen[event], objects[starts[event] :]
        for i in range(n_objects):
            px, py, rapidity, mass = own[i, 0], own[i, 1], own[i, 2], own[i, 3]
            half_mt, boost = np.sqrt(px * px + py * py + mass * mass) / 2, np.exp(rapidity)
            vectors[i, 0], vectors[i, 1] = px, py
            vectors[i, 2], vectors[i, 3] = half_mt * (boost - 1 / boost), half_mt * (boost + 1 / boost)
            free[i] = Kind.ELECTRON.value <= own[i, 4] <= Kind.MUON.value
        while _claim_one(p, free, slots, 3, 4, 0.5):
            pass
        for i in range(n_objects):
            free[i] = own[i, 4] <= Kind.B_JET.value
        for _ in range(n_tops):
            _claim_triplet(p, free, slots, vectors)
        while _claim_one(p, free, slots, 0, 3, _LEAST_PROBABILITY):
            pass
        for top, slot in np.ndindex(slots.shape):
            slots[top, slot] += starts[event] * (slots[top, slot] >= 0)
    return chosen


@kernel
def _claim_one(p: Array, free: Array, slots: Array, first_slot: int, last_slot: int, least: float) -> bool:
    """Fills the likeliest of these slots. A top with a lepton takes no quarks."""
    claim = (-1, 0, 0)
    for top in range(len(slots)):
        for slot in range(first_slot, last_slot):
            if slots[top, slot] < 0 and (slot in (0, 3) or slots[top, 3] < 0):
                for i in range(len(free)):
                    if free[i] and p[i, top, (slot + 1) // 2] > least:
                        least, claim = p[i, top, (slot + 1) // 2], (i, top, slot)
    i, top, slot = claim
    if i >= 0:
        slots[top, slot], free[i] = i, False
    return i >= 0


@kernel
def _claim_triplet(p: Array, free: Array, slots: Array, vectors: Array) -> None:
    """Gives the likeliest triplet to its top, among the tops that have nothing yet."""
    best, claim = 0.0, (-1, 0, 0, 0)
    for top in range(len(slots)):
        if slots[top, 0] >= 0 or slots[top, 3] >= 0:
            continue
        for j in range(len(free)):
            for k in range(j if free[j] and p[j, top, 1] > _LEAST_PROBABILITY else 0):
                if not free[k] or p[k, top, 1] <= _LEAST_PROBABILITY or p[j, top, 1] * p[k, top, 1] <= best:
                    continue
                pair = p[j, top, 1] * p[k, top, 1] * _peak(vectors, j, k, -1, _W_PEAK)
                for i in range(len(free)):
                    if free[i] and i != j and i != k and p[i, top, 0] > _LEAST_PROBABILITY:
                        score = pair * p[i, top, 0] * _peak(vectors, j, k, i, _TOP_PEAK)
                        if score > best:
                            best, claim = score, (top, i, k, j)
    top, b, first, second = claim
    if top >= 0:
        slots[top, 0], slots[top, 1], slots[top, 2] = b, first, second
        free[b] = free[first] = free[second] = False


@kernel
def _peak(vectors: Array, i: int, j: int, k: int, centre: float) -> float:
    """From 0 to 1, with long tails, for the mass of two vectors, or of three if `k` is not -1."""
    squared = 0.0
    for axis in range(4):
        total = vectors[i, axis] + vectors[j, axis] + (vectors[k, axis] if k >= 0 else 0)
        squared += total * total if axis == 3 else -total * total
    ratio = max(squared, 1.0) / centre**2
    spread = 1 + (ratio - 1) ** 2 / ratio / (2 * _RELATIVE_WIDTH) ** 2
    return float(1 / np.sqrt(spread))
