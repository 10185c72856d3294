"""A layer model of a silicon tracker. Lengths are in mm; the tracks are written as PFNano's, in cm."""

import numpy as np

from hepreco.generate.charged import final_particles
from hepreco.generate.particle_level import JET_RADIUS
from hepreco.generate.tracker_settings import Tracker
from hepreco.physics.arrays import Array, offsets_of
from hepreco.physics.kinematics import nearest, wrap
from hepreco.physics.table import Table
from hepreco.systems.flavour.tracks import FAKE, OTHER_SECONDARY, PILE_UP, PRIMARY

BEAM_PIPE = 24.0
PIXEL_LAYERS = np.array([33.0, 50.0, 88.0, 122.0])
N_STRIP_HITS = 8
BEAM_SPOT_LENGTH = 35.0
MIN_PT = 0.45
MAX_Z0_SIN_THETA = 6.0
_MERGING_DISTANCE = 0.1  # two tracks nearer than this in a pixel layer give one cluster
_CONFUSION_DISTANCE = 0.3  # within about this, in the innermost layer, a track can take the wrong hit
_PT_POINTS = np.log([0.7, 1.4, 2.8, 4.9, 7.7, 17, 50])
_D0_RESOLUTION = 1e-3 * np.array([80, 45, 28, 20, 16, 14, 11.5])
_Z0_RESOLUTION = 1e-3 * np.array([140, 96, 75, 58, 55, 52, 47])


def simulate_tracks(
    record: Table, jets: Table, pileup: Array, tracker: Tracker, rng: np.random.Generator
) -> dict[str, Table]:
    """`PFCands` and `JetPFCands` for `jets`, which must be in their final order. `pileup` counts collisions."""
    particles = final_particles(record, MIN_PT, tracker.max_eta)
    particles = particles.where(nearest(particles, jets)[1] < 2 * JET_RADIUS)
    # The flaws have their own random numbers, so that a tracker without them gives the same tracks for a seed.
    flaws = rng.spawn(1)[0]
    charged = _through_material(particles, tracker, rng, flaws)
    area = np.pi * JET_RADIUS**2 / (2 * np.pi)
    in_window = np.minimum(2 * MAX_Z0_SIN_THETA * np.cosh(jets["eta"]) / (np.sqrt(2 * np.pi) * BEAM_SPOT_LENGTH), 1)
    soft = [
        _soft_particles(jets, pileup[jets.event] * tracker.tracks_per_collision * area * in_window, PILE_UP, rng),
        _soft_particles(jets, np.full(jets.n_rows, tracker.underlying_tracks), PRIMARY, rng),
        _nearby_collisions(jets, tracker.nearby_collision_rate * pileup[jets.event] / 30, flaws),
    ]
    charged = Table.joined([charged, *soft])
    inside = np.hypot(charged["x"], charged["y"]) < tracker.radius_scale * PIXEL_LAYERS[-1]
    seen = charged.where(inside & (charged["pt"] > MIN_PT) & (np.abs(charged["eta"]) < tracker.max_eta))
    tracks = _with_wrong_hits(_with_hits(_perigee(seen, tracker.field), tracker, rng), tracker, flaws)
    tracks = _measured(_with_fakes(tracks, tracker, rng), tracker, rng, flaws)

    jet, distance = nearest(tracks, jets)
    tracks = tracks.with_columns(jetIdx=jet - jets.offsets[tracks.event]).where(distance < JET_RADIUS).sorted_by_pt()
    in_cm = {name: tracks[name] / 10 for name in ("d0", "dz", "d0Err", "dzErr")}
    internal = ("radius", "neighbour", "jetIdx")
    stored = {name: column for name, column in (tracks.columns | in_cm).items() if name not in internal}
    links = {"jetIdx": tracks["jetIdx"], "pFCandsIdx": tracks.position}
    return {"PFCands": Table(tracks.offsets, stored), "JetPFCands": Table(tracks.offsets, links)}


def _through_material(
    particles: Table, tracker: Tracker, rng: np.random.Generator, flaws: np.random.Generator
) -> Table:
    """The charged particles, after some photons have converted and some hadrons have hit a nucleus."""
    layers = tracker.radius_scale * np.append(BEAM_PIPE, PIXEL_LAYERS)
    thickness = np.append(0.2, np.ones(len(PIXEL_LAYERS)))
    is_photon = particles["pdgId"] == 22
    rate = np.select([is_photon, np.abs(particles["pdgId"]) > 100], [tracker.conversion_rate, tracker.interaction_rate])
    start = np.hypot(particles["x"], particles["y"])
    chance = (rate * np.minimum(np.cosh(particles["eta"]), 4))[:, None] * thickness * (layers > start[:, None])
    struck = rng.random(chance.shape) < chance
    path = layers[struck.argmax(axis=1)] - start
    parents = particles.with_columns(
        x=particles["x"] + path * np.cos(particles["phi"]),
        y=particles["y"] + path * np.sin(particles["phi"]),
        z=particles["z"] + path * np.sinh(particles["eta"]),
        vertex=100_000 + particles.position,  # past any row of the record
        origin=np.full(particles.n_rows, OTHER_SECONDARY),
    ).where(struck.any(axis=1))

    n, converted = parents.n_rows, parents["pdgId"] == 22
    # A conversion gives two electrons; a nucleus three pions, and neutral particles that are not seen.
    shares = np.where(converted[:, None], np.pad(rng.dirichlet([1, 1], n), ((0, 0), (0, 2))), rng.dirichlet([1] * 4, n))
    n_more = flaws.poisson(~converted * tracker.shower_tracks * np.log1p(parents["pt"]))
    parents = parents.with_columns(pt=parents["pt"] * 4 / (4 + n_more))
    products = [
        _products(parents, share, charge, rng)
        for share, charge in zip(shares.T, (np.ones(n, int), -np.ones(n, int), parents["charge"]), strict=False)
    ]
    for already in range(n_more.max(initial=0)):
        showering = parents.where(n_more > already)
        share, charge = flaws.beta(1, 3, showering.n_rows), flaws.choice([-1, 1], showering.n_rows)
        products.append(_products(showering, share, charge, flaws))
    return Table.joined([particles.where(~is_photon & ~struck.any(axis=1)), *products])


def _products(parents: Table, share: Array, charge: Array, rng: np.random.Generator) -> Table:
    """One electron of each photon, and one pion of each hadron, with that `share` of its pT."""
    pt, converted = parents["pt"] * share, parents["pdgId"] == 22
    kick = np.where(converted, 0.001, 0.3) / np.maximum(pt, MIN_PT)
    return parents.with_columns(
        pt=pt,
        eta=parents["eta"] + kick * rng.normal(size=len(pt)),
        phi=parents["phi"] + kick * rng.normal(size=len(pt)),
        mass=np.where(converted, 0.000511, 0.1396),
        charge=charge,
        pdgId=np.where(converted, -11, 211) * charge,
    )


def _soft_particles(jets: Table, mean: Array, origin: int, rng: np.random.Generator) -> Table:
    """Spread evenly over each jet's area. Those from pile-up start anywhere along the beam that a tagger looks."""
    jet = np.repeat(np.arange(jets.n_rows), rng.poisson(mean))
    n = len(jet)
    offset = JET_RADIUS * np.sqrt(rng.random(n)) * np.exp(2j * np.pi * rng.random(n))
    eta, charge = jets["eta"][jet] + offset.real, rng.choice([-1, 1], n)
    is_pileup = origin == PILE_UP
    columns = {
        "pt": MIN_PT + rng.exponential(0.55 if is_pileup else 0.8, n),
        "eta": eta,
        "phi": jets["phi"][jet] + offset.imag,
        "mass": np.full(n, 0.1396),
        "x": np.zeros(n),
        "y": np.zeros(n),
        "z": is_pileup * rng.uniform(-1, 1, n) * MAX_Z0_SIN_THETA * np.cosh(eta),
        "pdgId": 211 * charge,
        "charge": charge,
        "origin": np.full(n, origin),
        "vertex": np.full(n, -1 if is_pileup else 0),
    }
    return Table(offsets_of(np.bincount(jets.event[jet], minlength=jets.n_events)), columns)


def _nearby_collisions(jets: Table, chance: Array, rng: np.random.Generator) -> Table:
    """Sprays of pile-up tracks that share a point on the beam, and so look like a displaced vertex."""
    sprayed = jets.where(rng.random(jets.n_rows) < chance)
    tracks = _soft_particles(sprayed, np.full(sprayed.n_rows, 4), PILE_UP, rng)
    jet = nearest(tracks, sprayed)[0]
    narrowing = rng.random(tracks.n_rows)
    return tracks.with_columns(
        pt=MIN_PT + rng.exponential(2, tracks.n_rows),
        eta=sprayed["eta"][jet] + narrowing * (tracks["eta"] - sprayed["eta"][jet]),
        phi=sprayed["phi"][jet] + narrowing * wrap(tracks["phi"] - sprayed["phi"][jet]),
        z=rng.laplace(0, 1, sprayed.n_rows)[jet],
    )


def _perigee(particles: Table, field: float) -> Table:
    """Each helix at its closest approach to the beam, where `d0` = y cos(phi) - x sin(phi), as in CMS."""
    x, y, phi = particles["x"], particles["y"], particles["phi"]
    bend = -particles["charge"] * particles["pt"] / (0.3e-3 * field)  # the radius, positive when turning left
    centre = (x - bend * np.sin(phi)) + 1j * (y + bend * np.cos(phi))
    phi0 = np.angle(centre * np.sign(bend) / 1j)
    arc = bend * wrap(phi - phi0)
    columns = {name: column for name, column in particles.columns.items() if name not in ("x", "y", "z")}
    return Table(particles.offsets, columns).with_columns(
        phi=phi0,
        d0=np.sign(bend) * np.abs(centre) - bend,
        dz=particles["z"] - arc * np.sinh(particles["eta"]),
        radius=np.hypot(x, y),
    )


def _with_hits(tracks: Table, tracker: Tracker, rng: np.random.Generator) -> Table:
    """The tracks that are found, with their hit counts."""
    n, layers = tracks.n_rows, tracker.radius_scale * PIXEL_LAYERS
    crossed = tracks["radius"][:, None] < layers
    hit = crossed & (rng.random(crossed.shape) < tracker.hit_efficiency)
    neighbour = nearest(tracks, tracks)[1][:, None]
    merged = hit & (neighbour * layers < _MERGING_DISTANCE)
    split = merged & (rng.random(merged.shape) < 0.7)  # recognised as two particles' cluster
    shared = merged & ~split
    # A track that starts late can pick up a neighbour's hit in the innermost layer.
    stolen = ~crossed[:, 0] & (rng.random(n) < 0.02 + 0.5 * (neighbour[:, 0] < 0.01))
    hit[:, 0] |= stolen
    shared[:, 0] |= stolen
    strips = rng.binomial(N_STRIP_HITS, tracker.hit_efficiency, n)

    forward, soft = np.abs(tracks["eta"]) > 1.5, tracks["pt"] < 1
    efficiency = np.where(soft, np.where(forward, 0.6, 0.7), np.where(forward, 0.85, 0.95))
    efficiency = efficiency * 0.8 ** (~crossed).sum(axis=1) * 0.9 ** shared.sum(axis=1)
    efficiency = efficiency * _along_pt(tracks["pt"], tracker.efficiency)
    return tracks.with_columns(
        neighbour=neighbour[:, 0],
        nPixelHits=hit.sum(axis=1),
        nStripHits=strips,
        nInnermostHits=hit[:, 0],
        nNextToInnermostHits=hit[:, 1],
        nInnermostSharedHits=shared[:, 0],
        nInnermostSplitHits=split[:, 0],
        nPixelSharedHits=shared.sum(axis=1),
        nPixelSplitHits=split.sum(axis=1),
        nStripSharedHits=rng.binomial(strips, np.where(neighbour[:, 0] < 0.002, 0.2, 0.005)),
        nPixelHoles=(~hit & (np.cumsum(hit, axis=1) > 0)).sum(axis=1),
        nStripHoles=N_STRIP_HITS - strips,
    ).where(hit.any(axis=1) & (rng.random(n) < efficiency))


def _along_pt(pt: Array, factors: tuple[float, float]) -> Array:
    return np.interp(np.log(pt), _PT_POINTS[[0, -1]], factors)


def _with_wrong_hits(tracks: Table, tracker: Tracker, rng: np.random.Generator) -> Table:
    """A neighbour's hit, or a merged cluster, moves the impact parameters, and the fit's uncertainties do not know."""
    gap = tracks["neighbour"] * tracker.radius_scale * PIXEL_LAYERS[0]
    confused = rng.random(tracks.n_rows) < tracker.wrong_hit_rate * np.exp(-gap / _CONFUSION_DISTANCE)
    # Half a cluster's size, or the gap; drawn out by the extrapolation to the beam.
    shift = np.where(confused, np.hypot(_MERGING_DISTANCE / 2, gap), 0) * rng.laplace(0, 0.7, (2, tracks.n_rows))
    return tracks.with_columns(d0=tracks["d0"] + shift[0], dz=tracks["dz"] + shift[1] * np.cosh(tracks["eta"]))


def _with_fakes(tracks: Table, tracker: Tracker, rng: np.random.Generator) -> Table:
    """Wrong combinations of hits: near a real track, and pointing nowhere in particular."""
    seeds = tracks.where(rng.random(tracks.n_rows) < tracker.fake_rate * np.where(tracks["nPixelSharedHits"], 4, 1))
    n = seeds.n_rows
    charge = rng.choice([-1, 1], n)
    fakes = seeds.with_columns(
        pt=seeds["pt"] * rng.lognormal(0, 0.6, n),
        eta=seeds["eta"] + rng.normal(0, 0.01, n),
        phi=seeds["phi"] + rng.normal(0, 0.01, n),
        d0=rng.laplace(0, 0.3, n),
        dz=rng.laplace(0, 0.6, n),
        charge=charge,
        pdgId=211 * charge,
        origin=np.full(n, FAKE),
        vertex=np.full(n, -1),
        nPixelSharedHits=np.minimum(seeds["nPixelSharedHits"] + rng.integers(0, 2, n), seeds["nPixelHits"]),
    )
    return Table.joined([tracks, fakes])


def _measured(tracks: Table, tracker: Tracker, rng: np.random.Generator, flaws: np.random.Generator) -> Table:
    n, pt, eta = tracks.n_rows, tracks["pt"], tracks["eta"]
    # More material lies in a forward track's way, which matters until the sensors' own resolution takes over.
    forward = 1 + (np.interp(np.abs(eta), [0.5, 1.5, 2.25, 4], [1, 1.3, 1.7, 4]) - 1) * (
        0.5 + 0.5 / (1 + (pt / 10) ** 2)
    )
    lever = np.select([tracks["nInnermostHits"] > 0, tracks["nNextToInnermostHits"] > 0], [1, 1.7], 3)
    d0_error, dz_error = (
        forward
        * lever
        * np.interp(np.log(pt), _PT_POINTS, table)
        * _along_pt(pt, factors)
        * flaws.lognormal(0, tracker.resolution_spread, n)
        for table, factors in ((_D0_RESOLUTION, tracker.d0_resolution), (_Z0_RESOLUTION, tracker.z0_resolution))
    )
    phi_error, theta_error = forward * np.hypot(1.7e-3 / pt, 1e-4), forward * np.hypot(1.7e-3 / pt, 4e-4) / np.cosh(eta)
    relative_error = np.minimum(forward * np.hypot(0.013, 4e-4 * pt), 0.5)

    wide, very_wide = tracker.tail_fractions
    draw = rng.random(n)
    tail = np.select([draw < very_wide, draw < very_wide + wide], [8, 2.5], 1) * (1 + tracks["nInnermostSharedHits"])
    tail = tail * tracker.pull_width
    vertex_shift = tracker.vertex_resolution * rng.normal(0, [0.007, 0.007, 0.02], (tracks.n_events, 3))
    merged = flaws.random(tracks.n_events) < tracker.wrong_vertex_rate
    vertex_shift[:, 2] += merged * flaws.laplace(0, 0.2, tracks.n_events)
    vertex_shift = vertex_shift[tracks.event].T
    measured_pt = pt * np.exp(relative_error * rng.normal(size=n))
    # Leptons are recognised only if they reach the outer detectors; all else is taken for a pion, as in PFNano.
    code = np.abs(tracks["pdgId"])
    recognised = np.select([code == 13, code == 11], [0.9 * (pt > 3), 0.6 * (pt > 2)], 0) > rng.random(n)
    code = np.where(recognised, code, np.where((pt > 3) & (rng.random(n) < 0.004), rng.choice([11, 13], n), 211))
    return tracks.with_columns(
        pt=measured_pt,
        eta=eta + tail * theta_error * np.cosh(eta) * rng.normal(size=n),
        phi=wrap(tracks["phi"] + tail * phi_error * rng.normal(size=n)),
        mass=np.select([code == 11, code == 13], [0.000511, 0.1057], 0.1396),
        pdgId=np.where(code == 211, 211, -code) * tracks["charge"],
        d0=tracks["d0"]
        + tail * d0_error * rng.normal(size=n)
        + vertex_shift[0] * np.sin(tracks["phi"])
        - vertex_shift[1] * np.cos(tracks["phi"]),
        dz=tracks["dz"] + tail * dz_error * rng.normal(size=n) - vertex_shift[2],
        d0Err=d0_error,
        dzErr=dz_error,
        phiErr=phi_error,
        thetaErr=theta_error,
        qOverPErr=relative_error / (measured_pt * np.cosh(eta)),
    )
