"""Each top's jets and lepton, from a covariant network's probability of each (object, top, role)."""

from enum import IntEnum

import numpy as np

from hepreco.physics.arrays import Array, kernel
from hepreco.systems.tops.inputs import Kind

SLOTS = ("b", "quark", "quark", "lepton")
_LEAST_PROBABILITY = 0.01  # below this, a top is left without that product
# Where jet sums peak, a little under the true masses. The network's probabilities are for one jet at a time, so these
# tell which three of them belong together.
_TOP_PEAK, _W_PEAK, _RELATIVE_WIDTH = 165.0, 78.0, 0.15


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
        _claim_triplets(p, free, slots, vectors)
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
def _claim_triplets(p: Array, free: Array, slots: Array, vectors: Array) -> None:
    """Tops without a lepton take their likeliest triplets in turn. Each gets a try at going first."""
    n_tops, best_total, best_first = len(slots), -1.0, 0
    if (slots[:, 3] < 0).sum() > 1:
        for first in range(n_tops):
            total = _take_turns(p, free.copy(), slots.copy(), vectors, first)
            if total > best_total:
                best_total, best_first = total, first
    _take_turns(p, free, slots, vectors, best_first)


@kernel
def _take_turns(p: Array, free: Array, slots: Array, vectors: Array, first: int) -> float:
    total = 0.0
    for turn in range(len(slots)):
        top = (first + turn) % len(slots)
        if slots[top, 3] < 0:
            score, b, one, other = _likeliest_triplet(p[:, top], free, vectors)
            if score > 0:
                slots[top, 0], slots[top, 1], slots[top, 2] = b, one, other
                free[b] = free[one] = free[other] = False
                total += np.sqrt(score)
    return total


@kernel
def _likeliest_triplet(p: Array, free: Array, vectors: Array) -> tuple[float, int, int, int]:
    """Three jets score for each way that they can share the roles. The b of the likeliest way comes first."""
    best = (0.0, -1, -1, -1)
    for k in range(len(free)):
        for j in range(k if _may_serve(p, free, k) else 0):
            for i in range(j if _may_serve(p, free, j) else 0):
                ways = (p[i, 0] * p[j, 1] * p[k, 1], p[j, 0] * p[i, 1] * p[k, 1], p[k, 0] * p[i, 1] * p[j, 1])
                if not _may_serve(p, free, i) or ways[0] + ways[1] + ways[2] <= best[0]:
                    continue
                as_i = ways[0] * _peak(vectors, j, k, -1, _W_PEAK)
                as_j = ways[1] * _peak(vectors, i, k, -1, _W_PEAK)
                as_k = ways[2] * _peak(vectors, i, j, -1, _W_PEAK)
                score = (as_i + as_j + as_k) * _peak(vectors, i, j, k, _TOP_PEAK)
                if score > best[0]:
                    b = i if as_i >= max(as_j, as_k) else j if as_j >= as_k else k
                    best = score, b, (j if b == i else i), (j if b == k else k)
    return best


@kernel
def _may_serve(p: Array, free: Array, jet: int) -> bool:
    return bool(free[jet] and p[jet, 0] + p[jet, 1] > _LEAST_PROBABILITY)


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
