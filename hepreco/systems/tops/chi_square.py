"""The conventional top reconstruction: the jets with the least chi-square in the W and top masses."""

import numpy as np

from hepreco.physics.arrays import Array, flat, kernel
from hepreco.physics.kinematics import cylindrical, invariant_mass, momenta, rapidity
from hepreco.physics.selection import Objects
from hepreco.physics.table import Table

MAX_JETS = 12  # the hardest; the pairs of triplets grow with the sixth power
# Peaks and widths in GeV. The top's mass enters as its excess over the W's, which the W's jets do not smear as well.
_W, _W_WIDTH, _EXCESS, _EXCESS_WIDTH = 80.0, 11.0, 87.0, 14.0
_LEPTONIC_TOP, _LEPTONIC_TOP_WIDTH = 168.0, 25.0
_WRONG_TAG = 8.0  # about twice the log likelihood ratio of a tag, for a b jet against another


def best_triplets(jets: Table, tagged: Array, n_tops: Array) -> Table:
    """Up to `n_tops`, 1 or 2, in each event. The column `jets` has rows of `jets`: the b, then the W's two."""
    order = jets.order_by(-jets["pt"])
    found = _search_triplets(jets.offsets, momenta(jets)[order], tagged[order], n_tops)
    event, top = np.nonzero(found[:, :, 0] >= 0)
    return Table.from_rows(event, jets.n_events, {"jets": order[found[event, top]]})


def best_pairs(objects: Objects) -> Table:
    """Both tops of the events with six jets and no lepton, or with four jets and one lepton; none of the others.

    The columns are those of a model's tops. A hadronic top's analyser is its softer W jet, in the top's rest frame.
    """
    jets, leptons = objects.table("jets"), _leptons(objects)
    is_hadronic, is_leptonic = (leptons.counts == 0) & (jets.counts >= 6), (leptons.counts == 1) & (jets.counts >= 4)
    is_leptonic &= objects.met is not None
    rows = np.full((jets.n_events, 2, 3), -1)
    hadronic = jets.with_columns(row=np.arange(jets.n_rows)).of_events(np.flatnonzero(is_hadronic))
    triplets = best_triplets(hadronic, objects.btagged[hadronic["row"]], np.full(hadronic.n_events, 2))
    rows[is_hadronic] = hadronic["row"][triplets["jets"]].reshape(-1, 2, 3)

    vectors = np.append(momenta(jets), np.zeros((1, 4)), axis=0)  # the last row stands for no jet
    w, lepton, charge = np.zeros((jets.n_events, 2, 4)), np.zeros((jets.n_events, 2, 4)), np.zeros((jets.n_events, 2))
    if len(events := np.flatnonzero(is_leptonic)):
        own, order = leptons.of_events(events), jets.order_by(-jets["pt"])
        met = flat(objects.met.pt)[events] * np.exp(1j * flat(objects.met.phi)[events].astype(float))
        candidates, spans = _w_bosons(momenta(own), met), jets.offsets[events[:, None] + np.arange(2)]
        found, solution = _search_lepton_jets(spans, vectors[order], objects.btagged[order], candidates)
        rows[events] = np.where(found >= 0, order[found], -1)
        w[events, 0], lepton[events, 0] = candidates[np.arange(len(events)), solution], momenta(own)
        charge[events] = own["charge"][:, None] * [1, -1]

    solved = is_hadronic | is_leptonic
    rows, w, lepton = (values[solved].reshape(-1, values.shape[-1]) for values in (rows, w, lepton))
    tops = vectors[rows].sum(axis=1) + w
    energies = (vectors[rows[:, 1:]] * tops[:, None]) @ [-1, -1, -1, 1]
    rows[:, 1:] = np.take_along_axis(rows[:, 1:], np.argsort(energies, axis=1), axis=1)
    columns, analyser = cylindrical(*tops.T), cylindrical(*(vectors[rows[:, 1]] + lepton).T)
    return Table.from_rows(np.repeat(np.flatnonzero(solved), 2), jets.n_events, columns).with_columns(
        rapidity=rapidity(columns["pt"], columns["eta"], columns["mass"]),
        jets=np.append(jets["index"], -1)[rows],
        charge=charge[solved].ravel(),
        **{f"analyser_{name}": values for name, values in analyser.items()},
    )


def _leptons(objects: Objects) -> Table:
    """Electrons and muons, with a charge of 0 where none is stored."""
    tables = []
    for name in ("electrons", "muons"):
        table, given = objects.table(name), getattr(objects, name)
        charge = flat(given["charge"]) if "charge" in given.fields else np.zeros(table.n_rows)
        tables.append(table.with_columns(charge=charge.astype(float)))
    return Table.joined(tables)


def _w_bosons(lepton: Array, met: Array) -> Array:
    """(events, 2, 4): the lepton plus each neutrino that gives the W's mass, or the nearest to it if none does."""
    px, py, pz, energy = lepton.T
    half, pt_squared = _W**2 / 2 + px * met.real + py * met.imag, px**2 + py**2
    root = energy * np.sqrt(np.maximum(half**2 - pt_squared * np.abs(met) ** 2, 0))
    solutions = [(half * pz + sign * root) / pt_squared for sign in (-1, 1)]
    neutrinos = [np.stack([met.real, met.imag, z, np.hypot(np.abs(met), z)], axis=1) for z in solutions]
    return np.stack([lepton + neutrino for neutrino in neutrinos], axis=1)


@kernel
def _score_triplets(start: int, stop: int, vectors: Array, tagged: Array) -> tuple[Array, Array, Array]:
    """One event's triplets, best first: their rows, a bit for each of their jets, and their chi-squares."""
    n_jets = stop - start
    count = max(n_jets * (n_jets - 1) * (n_jets - 2) // 2, 0)
    triplets, members, chi2 = np.empty((count, 3), np.int64), np.empty(count, np.int64), np.empty(count)
    n = 0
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
    ranked = np.argsort(chi2)
    return triplets[ranked], members[ranked], chi2[ranked]


@kernel
def _search_triplets(offsets: Array, vectors: Array, tagged: Array, n_tops: Array) -> Array:
    found = np.full((len(offsets) - 1, 2, 3), -1)
    for event in range(len(offsets) - 1):
        start = offsets[event]
        triplets, members, chi2 = _score_triplets(start, min(offsets[event + 1], start + MAX_JETS), vectors, tagged)
        if len(chi2):
            found[event, 0] = triplets[0]
        least = np.inf
        for first in range(len(chi2) if n_tops[event] > 1 else 0):
            for second in range(first + 1, len(chi2)):
                if chi2[first] + chi2[second] >= least:
                    break
                if not members[first] & members[second]:
                    least = chi2[first] + chi2[second]
                    found[event, 0], found[event, 1] = triplets[first], triplets[second]
    return found


@kernel
def _search_lepton_jets(spans: Array, vectors: Array, tagged: Array, w_bosons: Array) -> tuple[Array, Array]:
    """The rows of the leptonic top's b and of the hadronic top's jets, and which W boson each event takes."""
    found, solutions = np.full((len(spans), 2, 3), -1), np.zeros(len(spans), np.int64)
    for event in range(len(spans)):
        start = spans[event, 0]
        stop, least = min(spans[event, 1], start + MAX_JETS), np.inf
        triplets, members, chi2 = _score_triplets(start, stop, vectors, tagged)
        for b in range(start, stop):
            best = np.argmin(members & 1 << b - start)  # the first without this jet
            for solution in range(2):
                mass = invariant_mass(w_bosons[event, solution] + vectors[b])
                total = chi2[best] + ((mass - _LEPTONIC_TOP) / _LEPTONIC_TOP_WIDTH) ** 2
                total += _WRONG_TAG * (1 - int(tagged[b]))
                if total < least:
                    least, solutions[event] = total, solution
                    found[event, 0, 0], found[event, 1] = b, triplets[best]
    return found, solutions
