"""The conventional top reconstruction: the jet triplets with the least chi-square in the W and top masses."""

import numpy as np

from hepreco.physics.arrays import Array, kernel
from hepreco.physics.kinematics import invariant_mass, momenta
from hepreco.physics.table import Table

MAX_JETS = 12  # the hardest; the pairs of triplets grow with the sixth power
# Peaks and widths in GeV. The top's mass enters as its excess over the W's, which the W's jets do not smear as well.
_W, _W_WIDTH, _EXCESS, _EXCESS_WIDTH = 80.0, 11.0, 87.0, 14.0
_WRONG_TAG = 8.0  # about twice the log likelihood ratio of a tag, for a b jet against another


def best_triplets(jets: Table, tagged: Array, n_tops: Array) -> Table:
    """Up to `n_tops`, 1 or 2, in each event. The column `jets` has rows of `jets`: the b, then the W's two."""
    order = jets.order_by(-jets["pt"])
    found = _search(jets.offsets, momenta(jets)[order], tagged[order], n_tops)
    event, top = np.nonzero(found[:, :, 0] >= 0)
    return Table.from_rows(event, jets.n_events, {"jets": order[found[event, top]]})


@kernel
def _search(offsets: Array, vectors: Array, tagged: Array, n_tops: Array) -> Array:
    found = np.full((len(offsets) - 1, 2, 3), -1)
    triplets, members, chi2 = (
        np.empty((MAX_JETS**3, 3), np.int64),
        np.empty(MAX_JETS**3, np.int64),
        np.empty(MAX_JETS**3),
    )
    for event in range(len(offsets) - 1):
        start, n = offsets[event], 0
        stop = min(offsets[event + 1], start + MAX_JETS)
        for k in range(start, stop):
            for j in range(start, k):
                w = vectors[j] + vectors[k]
                w_mass = invariant_mass(w)
                for b in range(start, stop):
                    if b != j and b != k:
                        excess = invariant_mass(w + vectors[b]) - w_mass
                        chi2[n] = ((w_mass - _W) / _W_WIDTH) ** 2 + ((excess - _EXCESS) / _EXCESS_WIDTH) ** 2
                        chi2[n] += _WRONG_TAG * (1 - int(tagged[b]) + int(tagged[j]) + int(tagged[k]))
                        triplets[n], members[n] = (b, j, k), 1 << b - start | 1 << j - start | 1 << k - start
                        n += 1
        ranked, least = np.argsort(chi2[:n]), np.inf
        if n:
            found[event, 0] = triplets[ranked[0]]
        for rank in range(n if n_tops[event] > 1 else 0):
            first = ranked[rank]
            for second in ranked[rank + 1 :]:
                if chi2[first] + chi2[second] >= least:
                    break
                if not members[first] & members[second]:
                    least = chi2[first] + chi2[second]
                    found[event, 0], found[event, 1] = triplets[first], triplets[second]
    return found
