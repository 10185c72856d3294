"""The particles that a filter is shown of a generator's record."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from hepreco.errors import HeprecoError
from hepreco.io.hepmc.records import Records
from hepreco.physics.arrays import Array, kernel
from hepreco.physics.collections import finite_events
from hepreco.physics.kinematics import cylindrical, nearest, wrap
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.settings import Settings

REDUCED = "Reduced"
FROM_RECORDS = (REDUCED, "GenPart", "HardPart")
_MOMENTUM = ("px", "py", "pz", "e")
_FINAL, _DECAYED, _BEAM = 1, 2, 4  # the status codes that all generators share
_MISSING, _LIGHT_JET = 12, 21  # the PDG codes that stand for these
_NEUTRINOS = (12, 14, 16)
_SEED = 0.1  # of `min_pt`
_MOST_OBJECTS = 64


class Reduction(Settings):
    """The rule by which a record of thousands of particles becomes about a dozen objects."""

    min_pt: PositiveFloat = 10
    """Of a jet or photon, in GeV. Leptons, and hadrons that give a jet its flavour, need half of it."""
    max_eta: PositiveFloat = 5
    radius: Annotated[float, Field(gt=0, le=3)] = 0.4


def particles_of(records: Records, collection: str, reduction: Reduction) -> Table:
    """One of the collections `FROM_RECORDS`, with the fields of `GenPart`."""
    if collection not in FROM_RECORDS:
        raise HeprecoError(f"a generator's record has no {collection}, only {', '.join(FROM_RECORDS)}")
    if collection == REDUCED:
        return reduced(records.particles, reduction)
    status = records.particles["status"]
    return _tree(records, status != _BEAM if collection == "GenPart" else (status >= 21) & (status <= 29))


def _tree(records: Records, chosen: Array) -> Table:
    """Each one's mother is its nearest ancestor among them."""
    everything, mother = records.particles, np.append(records.nearest_among(chosen), -1)[records.mothers]
    vertex = {f"v{axis}": column for axis, column in zip("xyzt", records.positions.T, strict=True)}
    kept = everything.with_columns(mother=mother, **vertex).where(chosen)
    place = np.full(everything.n_rows + 1, -1)
    place[:-1][chosen] = kept.position
    return kept.only(*vertex).with_columns(
        **cylindrical(*(kept[name] for name in _MOMENTUM)) | {"mass": kept["m"]},
        pdgId=kept["id"].astype(np.int64),
        genPartIdxMother=place[kept["mother"]],
    )


def reduced(particles: Table, rule: Reduction) -> Table:
    """The missing momentum, and as its daughters the leptons, photons, new stable particles and jets.

    Each event is turned about the beam until its missing momentum has phi = 0. An event without a final state, or
    with a NaN in it, has no rows.
    """
    final = particles.only("id", *_MOMENTUM).where(particles["status"] == _FINAL)
    final = _with_directions(final.where(finite_events(final, _MOMENTUM)[final.event]))
    code = np.abs(final["id"])
    # A detector may or may not see these, which the network can learn.
    is_new = np.isin(code, (17, 18)) | ((code > 22) & (code <= 100)) | ((code >= 10**6) & (code < 10**9))
    seen = final.where(~is_new & ~np.isin(code, _NEUTRINOS) & (np.abs(final["eta"]) < rule.max_eta))

    code, pt = np.abs(seen["id"]), seen["pt"]
    is_hard = (np.isin(code, (11, 13)) & (pt >= rule.min_pt / 2)) | ((code == 22) & (pt >= rule.min_pt))
    isolation = _isolation(seen.offsets, is_hard, pt, seen["eta"], seen["phi"], rule.radius)
    isolated = seen.with_columns(isolation=isolation).where(isolation < 1)
    jets = _with_flavours(_jets(seen.where(isolation >= 1), rule), particles, rule)
    objects = Table.joined([_as_objects(part) for part in (final.where(is_new), isolated, jets)]).sorted_by_pt()

    zeros = np.zeros(seen.n_events)
    vector = cylindrical(-seen.sum(seen["px"]), -seen.sum(seen["py"]), zeros, zeros)
    missing = Table(np.arange(seen.n_events + 1), vector | {"id": zeros + _MISSING}).where(final.counts > 0)
    rows = Table.joined([_as_objects(missing), objects.where(objects.position < _MOST_OBJECTS)])
    return rows.with_columns(
        phi=wrap(rows["phi"] - vector["phi"][rows.event]), genPartIdxMother=np.where(rows.position == 0, -1, 0)
    )


def _with_directions(particles: Table) -> Table:
    return particles.with_columns(**cylindrical(*(particles[name] for name in _MOMENTUM)))


def _as_objects(part: Table) -> Table:
    isolation = part.columns.get("isolation", np.zeros(part.n_rows))
    return part.only(*FOUR_VECTOR).with_columns(pdgId=part["id"].astype(np.int64), isolation=isolation)


def _jets(particles: Table, rule: Reduction) -> Table:
    pt, eta, phi, px, py, pz = (particles[name] for name in ("pt", "eta", "phi", "px", "py", "pz"))
    seed = _cones(particles.offsets, pt, eta, phi, px, py, pz, _SEED * rule.min_pt, rule.radius)
    sums = {name: np.bincount(seed, particles[name], particles.n_rows + 1)[:-1] for name in _MOMENTUM}
    return _with_directions(Table(particles.offsets, sums).where(sums["px"] ** 2 + sums["py"] ** 2 >= rule.min_pt**2))


def _with_flavours(jets: Table, particles: Table, rule: Reduction) -> Table:
    """A b hadron in a jet outranks a c hadron, and that a tau."""
    decayed = _with_directions(particles.only("id", *_MOMENTUM).where(particles["status"] == _DECAYED))
    decayed = decayed.where(decayed["pt"] >= rule.min_pt / 2)
    code = np.abs(decayed["id"])
    quark = np.maximum(code // 100 % 10, code // 1000 % 10) * (code < 10**6)
    jet, distance = nearest(decayed, jets)
    flavour = np.full(jets.n_rows, _LIGHT_JET)
    for name, is_such in ((15, code == 15), (4, quark == 4), (5, quark == 5)):
        flavour[jet[is_such & (distance < rule.radius)]] = name
    return jets.with_columns(id=flavour)


@kernel
def _is_within(radius: float, delta_eta: float, delta_phi: float) -> bool:
    delta_phi = np.pi - abs(np.pi - abs(delta_phi))
    return delta_eta * delta_eta + delta_phi * delta_phi < radius * radius


@kernel
def _isolation(offsets: Array, is_wanted: Array, pt: Array, eta: Array, phi: Array, radius: float) -> Array:
    """The pT of the others around a particle, over its own; 1 for those that are not wanted."""
    isolation = np.empty(len(pt))
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            isolation[i] = not is_wanted[i]
            for j in range(offsets[event], offsets[event + 1] * is_wanted[i]):
                if j != i and _is_within(radius, eta[i] - eta[j], phi[i] - phi[j]):
                    isolation[i] += pt[j] / pt[i]
    return isolation


@kernel
def _cones(
    offsets: Array, pt: Array, eta: Array, phi: Array, px: Array, py: Array, pz: Array, min_seed: float, radius: float
) -> Array:
    """For each particle, the row that started its cone, or else the number of rows.

    The hardest particle that is left starts a cone, which moves once to the direction of what it holds, and then
    takes its particles away. For hard jets this is close to anti-kt, in a fraction of its time.
    """
    free = len(pt)
    cone = np.full(len(pt), free)
    for event in range(len(offsets) - 1):
        rows = range(offsets[event], offsets[event + 1])
        while True:
            seed, hardest = free, min_seed
            for i in rows:
                if pt[i] > hardest and cone[i] == free:
                    seed, hardest = i, pt[i]
            if seed == free:
                break
            x = y = z = 0.0
            for i in rows:
                if _is_within(radius, eta[i] - eta[seed], phi[i] - phi[seed]) and cone[i] == free:
                    x, y, z = x + px[i], y + py[i], z + pz[i]
            axis_eta, axis_phi = np.arcsinh(z / np.hypot(x, y)), np.arctan2(y, x)
            cone[seed] = seed
            for i in rows:
                if _is_within(radius, eta[i] - axis_eta, phi[i] - axis_phi) and cone[i] == free:
                    cone[i] = seed
    return cone
