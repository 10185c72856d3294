"""A small digest of which events a file holds and what they weigh, from which files can be compared."""

from collections.abc import Set
from dataclasses import dataclass

import awkward as ak
import numpy as np

from hepreco.physics import keyed_random
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import EVENT_ID, branch, has_branch
from hepreco.physics.table import Table

N_LARGEST = 64  # weights
_N_SAMPLED = 512  # events of a file, beside one of each luminosity block
_MET_DIRECTIONS = ("MET_phi", "PFMET_phi", "PuppiMET_phi")


@dataclass(frozen=True)
class WeightSizes:
    """Of the generator weights that are finite and not zero, without their signs."""

    count: int
    total: float
    low: float
    """The 5% quantile."""
    high: float
    """The 95% quantile."""
    largest: Array


@dataclass(frozen=True)
class Contents:
    blocks: Array | None
    """The luminosity blocks, as `block_numbers` gives them, if the file has run numbers."""
    sampled: Array
    """Hashes of some events. Two files that share many events, or a whole luminosity block, share some of these."""
    n_repeats: int
    """Events that are in this file more than once."""
    weights: WeightSizes | None

    @property
    def runs(self) -> list[int]:
        return [] if self.blocks is None else list(map(int, np.unique(self.blocks >> 32)))


def branches(stored: Set[str]) -> set[str]:
    """What tells events apart. Their numbers alone do not, as two samples may well both count from one."""
    measured = [name for name in _MET_DIRECTIONS if name in stored][:1]
    if "event" not in stored or not measured:
        measured.append("Jet_pt")
    return {*EVENT_ID, "genWeight", *measured} & set(stored)


def block_numbers(events: ak.Array) -> Array | None:
    """For each event, its run and luminosity block in one number."""
    if "run" not in events.fields:
        return None
    block = flat(events["luminosityBlock"]).astype(np.int64) if "luminosityBlock" in events.fields else 0
    return np.asarray(flat(events["run"]).astype(np.int64) << 32 | block)


def of(events: ak.Array, identifying: set[str], entries: Array) -> Contents:
    blocks = block_numbers(events)
    hashes, order = _hashes(events, identifying), entries
    if "Jet_pt" in identifying and "event" not in identifying:  # without jets, nothing would tell events apart
        order = entries[Table.from_awkward(events["Jet"], ()).counts[entries] > 0]
    if not identifying - {"genWeight", "run", "luminosityBlock", "event"}:
        order = entries[:0]
    distinct = _distinct(hashes[order])
    sampled = distinct[:_N_SAMPLED]
    if blocks is not None and len(order):
        starts = np.flatnonzero(np.diff(blocks[order], prepend=-1))
        if len(starts) < len(order) / 20:  # or the events are shuffled, and nearly all would be kept
            sampled = np.union1d(sampled, np.minimum.reduceat(hashes[order], starts))
    weights = _sizes(flat(events["genWeight"])[entries]) if "genWeight" in identifying else None
    n_repeats = len(order) - len(distinct) if "event" in identifying else 0
    return Contents(None if blocks is None else _distinct(blocks[entries]), sampled, n_repeats, weights)


def _distinct(values: Array) -> Array:
    """`np.unique`, which from NumPy 2.3 builds a hash table, and takes longer than a sort."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def _hashes(events: ak.Array, identifying: set[str]) -> Array:
    keys = [flat(branch(events, name)) for name in (*EVENT_ID, *_MET_DIRECTIONS) if name in identifying]
    if "Jet_pt" in identifying and has_branch(events, "Jet_pt"):
        jets = Table.from_awkward(events["Jet"], ("pt",))
        keys.append(jets.sum(jets["pt"]))
    return keyed_random.hashed(np.zeros(len(events), np.int64), *keys)


def _sizes(weights: Array) -> WeightSizes | None:
    sizes = np.sort(np.abs(weights[np.isfinite(weights) & (weights != 0)])).astype(float)
    if not len(sizes):
        return None
    low, high = sizes[len(sizes) // 20], sizes[-1 - len(sizes) // 20]
    return WeightSizes(len(sizes), float(sizes.sum()), float(low), float(high), sizes[-N_LARGEST:].copy())
