"""Pythia's event record, pruned to a NanoAOD `GenPart` collection."""

import awkward as ak
import numpy as np

from hepreco.physics.arrays import Array, flat, kernel
from hepreco.physics.kinematics import cylindrical
from hepreco.physics.table import Table

# Bits of NanoAOD's statusFlags.
PROMPT = 1 << 0
FROM_PROMPT_TAU = 0b1111 << 2
HARD_PROCESS = 1 << 7
FROM_HARD_PROCESS = 1 << 8
FIRST_COPY = 1 << 12
LAST_COPY = 1 << 13

MOMENTUM = ("px", "py", "pz", "e")


def flatten_record(particles: ak.Array, *, vertices: bool) -> Table:
    """With `vertices`, also where and when each particle was made, as `x`, `y`, `z` and `t` in mm."""
    links = Table.from_awkward(particles, ("id", "status", "mother1", "daughter1", "daughter2", "col", "acol", "m"))
    columns = {name: flat(particles.p[name]) for name in MOMENTUM}
    columns |= {
        axis: flat(ak.fill_none(particles.vProd[name], 0))
        for axis, name in zip("xyzt", MOMENTUM, strict=True)
        if vertices
    }
    return links.with_columns(**columns)


def particles_at(record: Table, rows: Array) -> Table:
    """Some rows of the record, in event order, as pT, eta, phi and mass."""
    vectors = cylindrical(*(record[name][rows] for name in MOMENTUM))
    columns = vectors | {"mass": record["m"][rows], "pdgId": record["id"][rows]}
    return Table.from_rows(record.event[rows], record.n_events, columns)


def gen_particles(record: Table) -> Table:
    """The hard process and its decays as first and last copies, and the electrons and muons from its taus."""
    links = (record[name] for name in ("id", "status", "mother1", "daughter1", "daughter2"))
    rows, mother, flags = _prune(record.offsets, *links)
    status = record["status"][rows]
    return particles_at(record, rows).with_columns(
        status=np.where(status > 0, 1, -status), statusFlags=flags, genPartIdxMother=mother
    )


@kernel
def _daughters(first: int, last: int) -> range:
    """Pythia stores one daughter, a range of them, or two apart with the later one first."""
    if first == 0:
        return range(0)
    if last == 0:
        return range(first, first + 1)
    return range(first, last + 1) if last >= first else range(last, first + 1, first - last)


@kernel
def _last_copy(row: int, pdg: Array, daughter1: Array, daughter2: Array) -> int:
    while True:
        for daughter in _daughters(daughter1[row], daughter2[row]):
            if pdg[daughter] == pdg[row]:
                row = daughter
                break
        else:
            return row


@kernel
def _prune(
    offsets: Array, all_pdg: Array, status: Array, mother1: Array, daughter1: Array, daughter2: Array
) -> tuple[Array, Array, Array]:
    flags = np.zeros(len(all_pdg), np.int32)
    mother = np.full(len(all_pdg), -1, np.int32)
    for event in range(len(offsets) - 1):
        start, stop = offsets[event], offsets[event + 1]
        pdg, first, last = all_pdg[start:stop], daughter1[start:stop], daughter2[start:stop]
        for i in range(stop - start):
            if not 22 <= abs(status[start + i]) <= 24:
                continue
            flags[start + i] |= PROMPT | HARD_PROCESS | FROM_HARD_PROCESS | FIRST_COPY
            mother[start + i] = mother1[start + i]
            if abs(pdg[i]) <= 5 or pdg[i] == 21:
                continue
            copy = _last_copy(i, pdg, first, last)
            flags[start + copy] |= PROMPT | FROM_HARD_PROCESS | LAST_COPY
            if copy != i:
                mother[start + copy] = i
            if abs(pdg[i]) == 15:
                for daughter in _daughters(first[copy], last[copy]):
                    if abs(pdg[daughter]) in (11, 13):
                        lepton = start + _last_copy(daughter, pdg, first, last)
                        flags[lepton], mother[lepton] = FROM_PROMPT_TAU | LAST_COPY, copy
        kept = flags[start:stop] != 0
        renumbered = np.where(kept, np.cumsum(kept) - 1, -1)
        for row in start + np.flatnonzero(kept):
            mother[row] = renumbered[mother[row]]
    rows = np.flatnonzero(flags)
    return rows, mother[rows], flags[rows]
