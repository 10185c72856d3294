"""Every way to take a few objects from each event's list, as four-vectors that remember their members."""

import itertools
import math

import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array, offsets_of
from hepreco.physics.formulas.objects import Things, Vectors
from hepreco.physics.formulas.values import Rows, lacking, taken
from hepreco.physics.table import Table

MEMBERS = "members"
SIZES = (2, 3, 4)
MAX_COMBINATIONS = 20_000_000  # in a chunk; each takes about 150 bytes


class Combinations(Vectors):
    def __init__(self, objects: Things, places: Array, rows: Rows) -> None:
        """`places` is (combinations, members) of rows of `objects`."""
        parts = objects.cartesian()
        super().__init__(np.sum([parts.take(member, axis=0) for member in places.T], axis=0), rows)
        self.objects, self.places = objects, places


def combinations(objects: Things, size: int, name: str) -> Things:
    """Those of the first objects come first, and each one's members keep the list's order."""
    lists = objects.rows.table
    longest = int(lists.counts.max(initial=0))
    counts = np.array([min(math.comb(n, size), MAX_COMBINATIONS + 1) for n in range(longest + 1)])[lists.counts]
    if counts.sum() > MAX_COMBINATIONS:
        raise HeprecoError(
            f"{name} has more than {MAX_COMBINATIONS} entries in one chunk, from lists of up to {longest}; "
            "cut on the objects first, or lower the chunk size"
        )
    rows = Rows(name, Table(offsets_of(counts), {}), objects.rows.owner)
    # Ordered by their last member, a shorter list's combinations are the start of a longer one's.
    backwards = np.fromiter(itertools.combinations(range(longest)[::-1], size), np.dtype((np.int64, size)))
    places = backwards[::-1, ::-1].take(rows.table.position, axis=0) + lists.offsets[rows.table.event, None]
    state = np.max([objects.state[member] for member in places.T], axis=0)
    return Things(rows, state, Combinations(objects, places, rows), about=objects.about)


def members(combined: Things, source: Combinations, name: str) -> Things:
    """A list for each of `combined`, which are some or all of the source's."""
    places = source.places if combined.index is None else taken(source.places, combined.index, -1)
    rows = Rows(name, Table(places.shape[1] * np.arange(len(places) + 1), {}), combined.rows)
    found = source.objects.take(rows, places.ravel())
    state = np.maximum(found.state, np.repeat(lacking(combined.state), places.shape[1]))
    return Things(rows, state, found.source, found.index, about=combined.about)
