"""True top quarks, their decays, and the jets that they left."""

import itertools
from collections.abc import Sequence

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array, as_kernel_input, kernel
from hepreco.physics.collections import require
from hepreco.physics.kinematics import nearest, rapidity, summed, wrap
from hepreco.physics.selection import Objects
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.physics.top_records import as_awkward, vector_columns

MATCH_DR = 0.4
MAX_GENERATED = 20_000
GEN_FIELDS = (*FOUR_VECTOR, "pdgId", "genPartIdxMother")
BRANCHES = {f"GenPart_{field}" for field in GEN_FIELDS}

DECAYS = ("hadronic", "electron", "muon", "tau", "unknown")
REASONS = ("reconstructable", "leptonic", "quark without jet", "quarks share a jet", "decay not stored")


def match_tops(events: ak.Array, objects: Objects) -> ak.Array:
    """Find each event's true top quarks, how they decayed, and which of the selected jets they left.

    Args:
        events: Simulated events, with the collection `GenPart`.
        objects: The selected objects of these events.

    Returns:
        A list of four-vectors for each event, with these further fields.

        - `pdgId`, `charge` (+1 or -1) and `rapidity`.
        - `decay`, one of `DECAYS`, and the flag `hadronic`.
        - `reconstructable`: each of its three quarks has its own jet. `reason`, one of `REASONS`, says why not.
        - `jets`: the indices of the jets of the b, the down-type and the up-type quark, or None. Like a model's, they
            point into `events.Jet`, or into your own list of jets if that has no field `index`.
        - `w`, `neutrino` and `analyser` (the charged lepton or the down-type quark): four-vectors, or None.

    Examples:
        >>> truth = hepreco.match_tops(events, hepreco.Selection()(events))
        >>> sorted(truth[0].charge.tolist())
        [-1, 1]
        >>> b_jets = events.Jet[truth.jets[:, :, 0]]
    """
    jets = objects.table("jets")
    tops = label_tops(events, jets)
    columns = {name: column for name, column in tops.columns.items() if not name.startswith("product_")} | {
        "decay": _named(tops["decay"], DECAYS),
        "reason": _named(tops["reason"], REASONS),
        "jets": np.append(jets["index"], -1)[tops["jets"]],
    }
    return as_awkward(Table(tops.offsets, columns))


def label_tops(events: ak.Array, jets: Table, *, with_w: bool = True) -> Table:
    """`match_tops` on flat columns. `jets` holds rows of `jets`, or -1; `decay` and `reason` are numbers.

    The W and its neutrino take as long as all the rest, and are left out without `with_w`.
    """
    gen = Table.from_awkward(require(events, "GenPart", GEN_FIELDS), GEN_FIELDS)
    gen.within(MAX_GENERATED, "an event has {} rows of GenPart")
    event, rows, products = _find_tops(
        gen.offsets, *(as_kernel_input(gen[name], np.int32) for name in ("pdgId", "genPartIdxMother"))
    )
    tops = Table.from_rows(event, gen.n_events, {name: gen[name][rows] for name in (*FOUR_VECTOR, "pdgId")})
    directions = {f"product_{name}": np.where(products >= 0, gen[name][products], np.nan) for name in ("eta", "phi")}
    tops = tops.with_columns(**directions)

    stored = products.min(axis=1) >= 0
    _, down_type, up_type = products.T
    flavour = np.where(stored, np.abs(gen["pdgId"][down_type]), 0)
    hadronic = np.isin(flavour, (1, 3, 5))
    decays = {"hadronic": hadronic, "electron": flavour == 11, "muon": flavour == 13, "tau": flavour == 15}

    matched = match_products(tops, jets)
    matched[~hadronic, 1:] = -1
    b, first, second = matched.T
    obstacles = {
        "decay not stored": ~stored,
        "leptonic": ~hadronic,
        "quark without jet": (matched < 0).any(axis=1),
        "quarks share a jet": (b == first) | (b == second) | (first == second),
    }
    with np.errstate(invalid="ignore", over="ignore"):
        y, of_the_w = rapidity(tops["pt"], tops["eta"], tops["mass"]), {}
        if with_w:
            neutrino = {name: gen[name][up_type] for name in FOUR_VECTOR}
            of_the_w = vector_columns("w", summed(gen, products[:, 1:]), stored)
            of_the_w |= vector_columns("neutrino", neutrino, stored & ~hadronic)
    return tops.with_columns(
        rapidity=y,
        charge=np.sign(tops["pdgId"]).astype(np.int8),
        hadronic=hadronic,
        decay=_first_that_holds(decays, "unknown", DECAYS),
        reconstructable=~np.any(list(obstacles.values()), axis=0),
        reason=_first_that_holds(obstacles, "reconstructable", REASONS),
        jets=matched,
        **of_the_w,
        **vector_columns("analyser", {name: gen[name][down_type] for name in FOUR_VECTOR}, stored),
    )


def _first_that_holds(cases: dict[str, Array], otherwise: str, names: Sequence[str]) -> Array:
    """For each row, the place in `names` of the first case that is true of it."""
    return np.select(list(cases.values()), [names.index(name) for name in cases], names.index(otherwise))


def match_products(tops: Table, objects: Table) -> Array:
    """The rows of `objects` at each top's b, its W's charged lepton or down-type quark, and the last product; or -1."""
    row, distance = nearest(Table(3 * tops.offsets, {k: tops[f"product_{k}"].ravel() for k in ("eta", "phi")}), objects)
    return np.where(distance < MATCH_DR, row, -1).reshape(-1, 3)


def pair_tops(predicted: Table, true: Table) -> tuple[Array, Array]:
    """Rows of both, paired by the least summed dR in (rapidity, phi). Where one side has more, some stay alone."""
    pairs = [np.zeros((2, 0), np.int64)]
    most = int(max(predicted.counts.max(initial=0), true.counts.max(initial=0)))
    if most > 8:
        raise HeprecoError(f"an event has {most} tops; at most 8 can be paired")
    for n_predicted, n_true in itertools.product(range(1, most + 1), repeat=2):
        events = np.flatnonzero((predicted.counts == n_predicted) & (true.counts == n_true))
        if len(events) == 0:
            continue
        a, b = (side.offsets[events, None] + np.arange(side.counts[events[0]]) for side in (predicted, true))
        distance = np.hypot(
            predicted["rapidity"][a][:, :, None] - true["rapidity"][b][:, None],
            wrap(predicted["phi"][a][:, :, None] - true["phi"][b][:, None]),
        )
        n = min(a.shape[1], b.shape[1])
        options = itertools.product(
            itertools.combinations(range(a.shape[1]), n), itertools.permutations(range(b.shape[1]), n)
        )
        left, right = np.array(list(options)).transpose(1, 0, 2)
        best = distance[:, left, right].sum(axis=2).argmin(axis=1)
        pairs.append(np.stack([(a[:, :1] + left[best]).ravel(), (b[:, :1] + right[best]).ravel()]))
    predicted_rows, true_rows = np.concatenate(pairs, axis=1)
    return predicted_rows, true_rows


def _named(codes: Array, names: Sequence[str]) -> ak.Array:
    return ak.Array(ak.contents.IndexedArray(ak.index.Index64(codes.astype(np.int64)), ak.to_layout(names)))


@kernel
def _child(parent: int, code: int, pdg: Array, mother: Array) -> int:
    """Searches the whole event, as a child can come before its mother."""
    for row in range(len(pdg)):
        if mother[row] == parent and pdg[row] == code and row != parent:
            return row
    return -1


@kernel
def _decay_products(top: int, pdg: Array, mother: Array) -> tuple[int, int, int]:
    sign = np.sign(pdg[top])
    b = -1
    for code in (5, 3, 1):
        if b < 0:
            b = _child(top, sign * code, pdg, mother)
    # Generators leave a far off-shell W out, and hang its fermions on the top.
    w = top
    for _ in range(len(pdg)):
        copy = _child(w, sign * 24, pdg, mother)
        if copy < 0:
            break
        w = copy
    down, up = -1, -1
    for row in range(len(pdg)):
        if mother[row] == w:
            if down < 0 and -sign * pdg[row] in (1, 3, 5, 11, 13, 15):
                down = row
            if up < 0 and sign * pdg[row] in (2, 4, 12, 14, 16):
                up = row
    return b, down, up


@kernel
def _find_tops(offsets: Array, all_pdg: Array, all_mothers: Array) -> tuple[Array, Array, Array]:
    """The event and row of each top without a top among its children, and the rows of its three decay products."""
    most = np.count_nonzero(np.abs(all_pdg) == 6)
    events, rows, products = np.empty(most, np.int64), np.empty(most, np.int64), np.empty((most, 3), np.int64)
    n = 0
    for event in range(len(offsets) - 1):
        start, stop = offsets[event], offsets[event + 1]
        pdg, mother = all_pdg[start:stop], all_mothers[start:stop]
        for row in range(stop - start):
            if abs(pdg[row]) == 6 and _child(row, pdg[row], pdg, mother) < 0:
                events[n], rows[n] = event, start + row
                for k, product in enumerate(_decay_products(row, pdg, mother)):
                    products[n, k] = start + product if product >= 0 else -1
                n += 1
    return events[:n], rows[:n], products[:n]
