"""A fast simulation of a general-purpose LHC detector, with round numbers of the size that CMS reaches."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from hepreco.generate.particle_level import JET_RADIUS, STORED_MIN_PT, Collisions
from hepreco.physics.arrays import Array, offsets_of
from hepreco.physics.kinematics import nearest, transverse_sum, wrap
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.settings import Settings

Probability = Annotated[float, Field(ge=0, le=1)]
TRACKER_ETA = 2.5
TAGGED, UNTAGGED = 0.99, 0.01
WORKING_POINTS = (0.71, 0.2783, 0.049)  # DeepJet's tight, medium and loose cuts of 2018
# The odds of passing the tight and the loose cut, over those of passing the medium one: for b, c and other jets.
TIGHT_ODDS, LOOSE_ODDS = (0.42, 0.16, 0.1), (2.9, 4.3, 9.0)
# What `varied` multiplies each setting by: a number that is uniform in this range.
VARIATIONS = {
    "pileup_jets": (0.3, 1.7),
    "jet_scale": (0.96, 1.04),
    "jet_offset": (-1, 4),
    "b_jet_scale": (0.96, 1.03),
    "jet_noise": (0.7, 1.3),
    "jet_stochastic": (0.7, 1.3),
    "jet_constant": (0.6, 1.4),
    "jet_direction": (0.7, 1.8),
    "jet_mass_scale": (0.85, 1.2),
    "jet_mass_resolution": (0.7, 1.7),
    "jet_soft_mass": (0.3, 3),
    "unclustered_resolution": (0.6, 1.35),
    "electron_efficiency": (0.85, 1.1),
    "muon_efficiency": (0.88, 1.03),
    "fake_rate": (0, 2),
    "b_efficiency": (0.8, 1.1),
    "c_mistag": (0.4, 1.4),
    "light_mistag": (0.1, 1.8),
}


class Detector(Settings):
    """Resolutions that grow with pile-up are quoted at 30 collisions a crossing."""

    pileup: tuple[NonNegativeFloat, NonNegativeFloat] = (10, 60)
    """Each event's number of collisions is uniform in this range."""
    pileup_jets: NonNegativeFloat = 1.0
    """Mean number above 15 GeV."""
    jet_scale: float = Field(1.0, gt=0)
    jet_offset: float = 1.0
    """GeV in each jet, for the underlying event that is not generated."""
    b_jet_scale: float = Field(1.0, gt=0)
    """On top of `jet_scale`."""
    jet_noise: NonNegativeFloat = 3.0
    jet_stochastic: NonNegativeFloat = 0.95
    jet_constant: NonNegativeFloat = 0.05
    jet_direction: NonNegativeFloat = 0.9
    """The resolution of eta and phi is this many GeV over pT, and no better than 0.008."""
    jet_mass_scale: float = Field(1.0, gt=0)
    jet_mass_resolution: NonNegativeFloat = 0.15
    jet_soft_mass: NonNegativeFloat = 0.3
    """Soft particles spread over a jet's area add this many GeV times its pT to its squared mass, on average."""
    unclustered_resolution: NonNegativeFloat = 19.0
    """GeV in each component of MET, on top of what the jets add."""
    electron_efficiency: Probability = 0.85
    muon_efficiency: Probability = 0.97
    photon_efficiency: Probability = 0.88
    fake_rate: Probability = 0.003
    """That a jet gives an isolated electron, muon or photon, each."""
    b_efficiency: Probability = 0.80
    c_mistag: Probability = 0.16
    light_mistag: Probability = 0.015
    """These three are at the medium working point."""
    continuous_btag: bool = True
    """Otherwise the tag is a yes or a no, stored as 0.99 or 0.01."""


def varied(detector: Detector, rng: np.random.Generator) -> Detector:
    """Another detector near this one. One in six has no pile-up, and one in three only a yes-or-no b-tag."""
    drawn = {name: getattr(detector, name) * rng.uniform(*factors) for name, factors in VARIATIONS.items()}
    drawn |= {name: min(value, 1) for name, value in drawn.items() if name.endswith(("efficiency", "mistag", "rate"))}
    pileup = 0 if rng.random() < 1 / 6 else rng.uniform(0.6, 1.6)
    drawn["pileup"] = tuple(pileup * collisions for collisions in detector.pileup)
    drawn["continuous_btag"] = detector.continuous_btag and rng.random() >= 1 / 3
    return detector.model_copy(update=drawn)


def without_detector(truth: Collisions, rng: np.random.Generator) -> Collisions:
    """Particle level, with b-tags for 70% of b, 10% of c and 1% of other jets."""
    jets = truth.collections["Jet"]
    jets = _tag(jets, _by_flavour(jets, 0.7, 0.1, 0.01), rng)
    return Collisions(truth.collections | {"Jet": jets.where(jets["pt"] >= STORED_MIN_PT)}, truth.met)


def simulate(truth: Collisions, detector: Detector, rng: np.random.Generator) -> tuple[Collisions, Array]:
    """What is seen, and each event's number of pile-up collisions."""
    true_jets = truth.collections["Jet"]
    n_events = true_jets.n_events
    collisions = rng.uniform(*detector.pileup, n_events)
    pileup = collisions / 30

    measured = _measure_jets(true_jets, pileup, _prompt_fraction(truth), detector, rng)
    extra = _pileup_jets(detector.pileup_jets * pileup, rng)
    mismeasured = transverse_sum(measured, measured["pt"]) - transverse_sum(true_jets, true_jets["pt"])
    noise = rng.normal(size=n_events) + 1j * rng.normal(size=n_events)
    met = truth.met - mismeasured + noise * detector.unclustered_resolution * np.sqrt(0.3 + 0.7 * pileup)

    jets = Table.joined([measured, extra])
    jets = jets.where(jets["pt"] >= STORED_MIN_PT)
    turn_on = (1 - 0.6 * np.exp(-jets["pt"] / 20)) * (1 - 0.025 * jets["eta"] ** 2)
    rate = _by_flavour(jets, detector.b_efficiency * turn_on, detector.c_mistag, detector.light_mistag)
    tag = _score if detector.continuous_btag else _tag
    collections = {"Jet": tag(jets, rate * (np.abs(jets["eta"]) <= TRACKER_ETA), rng)}
    for name, mass, efficiency, resolution in (
        ("Electron", 0.000511, detector.electron_efficiency, 0.025),
        ("Muon", 0.10566, detector.muon_efficiency, 0.015),
        ("Photon", 0, detector.photon_efficiency, 0.02),
    ):
        found = _identify(truth.collections[name], true_jets, efficiency, resolution, rng)
        collections[name] = Table.joined([found, _fakes(measured, mass, detector.fake_rate, rng)])
    collections["GenJet"] = true_jets.where(true_jets["pt"] >= 10)
    return Collisions(truth.collections | collections, met), collisions


def _by_flavour(jets: Table, b: Array | float, c: float, light: float) -> Array:
    return np.select([jets["hadronFlavour"] == 5, jets["hadronFlavour"] == 4], [b, c], light)


def _tag(jets: Table, rate: Array, rng: np.random.Generator) -> Table:
    return jets.with_columns(btagDeepFlavB=np.where(rng.random(jets.n_rows) < rate, TAGGED, UNTAGGED))


def _score(jets: Table, rate: Array, rng: np.random.Generator) -> Table:
    """A score that passes the medium cut with probability `rate`, and is uniform between neighbouring cuts."""
    tight, loose = (
        odds * rate / (1 - rate + odds * rate)
        for odds in (_by_flavour(jets, *TIGHT_ODDS), _by_flavour(jets, *LOOSE_ODDS))
    )
    cuts = np.array([1, *WORKING_POINTS, 0])
    passing = np.stack([np.zeros_like(rate), tight, rate, loose, np.ones_like(rate)])
    rank = rng.random(jets.n_rows)
    interval, rows = (passing <= rank).sum(axis=0) - 1, np.arange(jets.n_rows)
    low, high = passing[interval, rows], passing[interval + 1, rows]
    return jets.with_columns(btagDeepFlavB=cuts[interval] + np.diff(cuts)[interval] * (rank - low) / (high - low))


def _prompt_fraction(truth: Collisions) -> Array:
    """The share of each jet's pT in prompt leptons and photons, which are measured far better than hadrons."""
    jets = truth.collections["Jet"]
    prompt_pt = np.zeros(jets.n_rows)
    for name in ("Electron", "Muon", "Photon"):
        particles = truth.collections[name]
        jet, distance = nearest(particles, jets)
        np.add.at(prompt_pt, jet[distance < JET_RADIUS], particles["pt"][distance < JET_RADIUS])
    return np.minimum(prompt_pt / jets["pt"], 1)


def _measure_jets(jets: Table, pileup: Array, prompt: Array, detector: Detector, rng: np.random.Generator) -> Table:
    pt, n = jets["pt"], jets.n_rows
    hadronic_pt = pt * (1 - prompt)
    variance = (
        detector.jet_noise**2 * pileup[jets.event]
        + detector.jet_stochastic**2 * hadronic_pt
        + (detector.jet_constant * hadronic_pt) ** 2
    )
    forward = 1 + 0.25 * np.clip(np.abs(jets["eta"]) - 1.3, 0, 1.5)
    tail = np.where(rng.random(n) < 0.03, 2.0, 1.0)
    response = np.maximum(1 + (detector.jet_offset + np.sqrt(variance) * forward * tail * rng.normal(size=n)) / pt, 0.1)
    response *= detector.jet_scale * _by_flavour(jets, detector.b_jet_scale, 1, 1)
    angular = np.hypot(0.008, detector.jet_direction / pt)
    mass = np.sqrt(jets["mass"] ** 2 + detector.jet_soft_mass * pt * rng.exponential(size=n)) * detector.jet_mass_scale
    return jets.with_columns(
        pt=pt * response,
        eta=jets["eta"] + angular * rng.normal(size=n),
        phi=wrap(jets["phi"] + angular * rng.normal(size=n)),
        mass=mass * response * rng.lognormal(0, detector.jet_mass_resolution, n),
    )


def _pileup_jets(mean: Array, rng: np.random.Generator) -> Table:
    offsets = offsets_of(rng.poisson(mean))
    n = offsets[-1]
    pt = STORED_MIN_PT * (1 + rng.pareto(4.0, n))
    columns = {
        "pt": pt,
        "eta": rng.uniform(-4.7, 4.7, n),
        "phi": rng.uniform(-np.pi, np.pi, n),
        "mass": pt * rng.uniform(0.1, 0.3, n),
        "hadronFlavour": np.zeros(n, np.int32),
    }
    return Table(offsets, columns)


def _identify(particles: Table, jets: Table, efficiency: float, resolution: float, rng: np.random.Generator) -> Table:
    """Those that are isolated and identified. The others are still there as jets."""
    pt, n = particles["pt"], particles.n_rows
    jet, distance = nearest(particles, jets)
    around = np.where(distance < JET_RADIUS, np.append(jets["pt"], 0)[jet] - pt, 0)
    turn_on = 1 - 0.7 * np.exp(-pt / 15)
    found = (around < 0.25 * pt) & (np.abs(particles["eta"]) <= TRACKER_ETA) & (rng.random(n) < efficiency * turn_on)
    return particles.with_columns(pt=pt * rng.lognormal(0, resolution, n)).where(found)


def _fakes(jets: Table, mass: float, rate: float, rng: np.random.Generator) -> Table:
    """Mostly soft jets, in which one particle more often carries nearly all the momentum.

    They have the true particle's mass, or a network would learn to tell them by it.
    """
    chance = rate * np.minimum(40 / jets["pt"], 1) * (np.abs(jets["eta"]) <= TRACKER_ETA)
    chosen = jets.where(rng.random(jets.n_rows) < chance)
    n = chosen.n_rows
    return Table(chosen.offsets, {name: chosen[name] for name in FOUR_VECTOR}).with_columns(
        pt=chosen["pt"] * rng.uniform(0.7, 1, n), mass=np.full(n, mass), charge=rng.choice([-1, 1], n)
    )
