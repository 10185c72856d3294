"""Sets of theory weights: where NanoAOD's vectors keep their members, and how those make one uncertainty."""

from typing import NamedTuple

import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array
from hepreco.running.weighting.settings import Combination, Weight


class Positions(NamedTuple):
    central: int | None
    members: tuple[int, ...]


# The grid of (muR, muF) in 0.5, 1 and 2, less the two points where they differ by a factor of 4.
_SCALES = {9: Positions(4, (0, 1, 3, 5, 7, 8)), 8: Positions(None, (0, 1, 3, 4, 6, 7))}
# A vector may lack the central member, and may end in two members that vary alpha_s.
_PDFS = {
    **dict.fromkeys((101, 103), Positions(0, tuple(range(1, 101)))),
    **dict.fromkeys((100, 102), Positions(None, tuple(range(100)))),
    **dict.fromkeys((31, 33), Positions(0, tuple(range(1, 31)))),
}


def most_members(weight: Weight) -> int:
    """As many as any file can have for it."""
    return len(weight.listed) or weight.members or (6 if weight.envelope else 100)


def positions(weight: Weight, length: int) -> Positions:
    """In the weight's vector, where that has this length."""
    known = _SCALES if weight.envelope else _PDFS
    if weight.members:
        known = dict.fromkeys((weight.members + 1, weight.members + 3), Positions(0, (*range(1, weight.members + 1),)))
    if length not in known:
        advice = "list the weight's members" if weight.envelope else "set members to the size of its PDF set"
        raise HeprecoError(
            f"{weight.vector} has {length} entries, and not {' or '.join(map(str, sorted(known)))}; "
            f"{advice if length > 2 else 'give the weight only the datasets that have it'}"
        )
    return known[length]


def from_vector(weight: Weight, offsets: Array, entries: Array) -> tuple[Array, Array]:
    """(events, 1 + `most_members`), with the central one first and as padding; and how many members each event has."""
    lengths = np.diff(offsets)
    factors, n_members = np.ones((len(lengths), 1 + most_members(weight))), np.zeros(len(lengths), int)
    for length in np.unique(lengths):
        central, members = positions(weight, int(length))
        events = np.flatnonzero(lengths == length)
        if central is not None:
            factors[events] = entries[offsets[events, None] + central]
        factors[events, 1 : 1 + len(members)] = entries[offsets[events, None] + np.array(members)]
        n_members[events] = len(members)
    return factors, n_members


def shifts(combination: Combination, differences: Array) -> tuple[Array, Array]:
    """Up and down for each bin, from each member's difference from the central one, along the first axis."""
    if combination == "envelope":
        return differences.max(axis=0, initial=0), differences.min(axis=0, initial=0)
    size = np.linalg.norm(differences, axis=0) if combination == "hessian" else differences.std(axis=0, ddof=1)
    return size, -size
