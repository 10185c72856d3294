"""One seeded block of events, from the generator through a filter and the detector to branches."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Self

import awkward as ak
import numpy as np
import pythia8mc
from pydantic import Field, PositiveFloat, model_validator

from hepreco.generate import hard_process, pythia, upsilon
from hepreco.generate.colour import with_colour_flow
from hepreco.generate.detector import Detector, simulate, varied, without_detector
from hepreco.generate.lhe import Portion
from hepreco.generate.particle_level import particle_level
from hepreco.generate.record import particles_at
from hepreco.generate.spin import CorrelatedDecays
from hepreco.generate.tag_skim import Skim, apply_skim
from hepreco.generate.tracker import simulate_tracks
from hepreco.generate.tracker_settings import Tracker, varied_tracker
from hepreco.model import Model
from hepreco.physics.arrays import Array, flat
from hepreco.physics.table import Table
from hepreco.settings import Settings
from hepreco.systems.mc_filter.sampling import Costs

Branches = dict[str, Array | Table]


class Generation(Settings):
    """The settings of `hepreco generate`."""

    energy: PositiveFloat = 13000
    """Centre-of-mass energy in GeV. An LHE file brings its own."""
    mediator_mass: PositiveFloat = 100
    """Of ttDM's invisible scalar, in GeV."""
    resonance_mass: float = Field(2500, ge=400)
    """Of tt-resonance, in GeV. Its width is 1% of that."""
    spin_correlations: bool = True
    """Between the two tops of tt, tt-dilepton, tt-heavy and tt-resonance."""
    pythia: tuple[str, ...] = ()
    """Further Pythia commands, applied last."""
    detector: Detector | None = Detector()
    vary_detector: bool = False
    """Draw each block's detector anew around `detector`, to train a model that suits many."""
    tracks: bool = False
    tracker: Tracker = Tracker()
    vary_tracker: bool = False
    """Draw each block's tracker anew around `tracker`, to train a tagger that suits many."""
    hard_process: bool = False
    """Store `HardPart`, the event before the shower, which a filter is trained on."""
    costs: Costs | None = None
    """To tune a filter to, in place of those it was trained with."""
    skim: Skim = Skim()

    @model_validator(mode="after")
    def _need_a_detector(self) -> Self:
        if (self.tracks or self.vary_detector) and self.detector is None:
            raise ValueError("tracks and vary_detector need the detector")
        return self


@dataclass(frozen=True)
class Setup:
    """What all blocks of a sample share."""

    process: str
    settings: Generation
    production: tuple[str, ...]
    """The Pythia commands that choose the hard process."""
    shower: tuple[str, ...]
    """All the others."""
    matches_jets: bool


@dataclass(frozen=True)
class Order:
    """One block's work: `n_events`, numbered from `start`."""

    setup: Setup
    seed: int
    filter: Model | None
    block: int
    start: int
    n_events: int
    lhe: Portion | None


@dataclass(frozen=True)
class Block:
    branches: dict[str, ak.Array]
    """Empty if a filter, or jet matching, kept nothing."""
    generated: Array
    """The weights of all events, also of those that a filter dropped."""
    lhe_weights: dict[str, Array]
    """The alternative weights of the same events."""
    cross_section: float


def make_block(order: Order) -> Block:
    rng = np.random.default_rng([order.seed, order.block])
    return _upsilon_block(order, rng) if order.setup.process == upsilon.PROCESS else _collider_block(order, rng)


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1, pythia.MAX_SEED))


def _upsilon_block(order: Order, rng: np.random.Generator) -> Block:
    settings = order.setup.settings
    trees = upsilon.decay_trees(settings.pythia, order.n_events, _seed(rng))
    particles = particles_at(trees, np.arange(trees.n_rows)).with_columns(
        genPartIdxMother=trees["mother1"], **{f"v{axis}": trees[axis] for axis in "xyzt"}
    )
    kept, boost = _filtered(order, "GenPart", particles, rng)
    branches: Branches = {"GenPart": particles.of_events(kept), **apply_skim(trees.of_events(kept), settings.skim, rng)}
    ones = np.ones(order.n_events)
    return _block(order, branches, pythia.Made(trees, np.arange(order.n_events), ones, ones, 0), kept, boost)


def _collider_block(order: Order, rng: np.random.Generator) -> Block:
    setup, settings = order.setup, order.setup.settings
    in_two_steps = bool(settings.hard_process or order.filter)
    commands = (*setup.production, *setup.shower, *(hard_process.STOP_EARLY if in_two_steps else ()))
    colour_rng = np.random.default_rng([order.seed, order.block, 1])
    lhe = with_colour_flow(order.lhe.document, colour_rng) if order.lhe else None
    seed, vertices = _seed(rng), settings.tracks and not in_two_steps
    with pythia.silenced() if setup.matches_jets else nullcontext():
        made = pythia.make(commands, order.n_events, seed, lhe, vertices=vertices, hook=_hook(setup, seed))
    if made is None:
        return Block({}, np.zeros(0), {}, 0)
    if not in_two_steps:
        return _block(order, _detected(made.record, settings, rng), made, np.arange(len(made.weight)), None)

    hard = hard_process.hard_rows(made.record)
    particles = hard_process.as_particles(hard)
    kept, boost = _filtered(order, "HardPart", particles, rng)
    document = hard_process.as_lhe(hard, kept, made.scale, made.record.where(made.record["status"] == -12))
    showered = (
        pythia.make(setup.shower, len(kept), _seed(rng), document, vertices=settings.tracks) if len(kept) else None
    )
    if showered is None:
        return replace(_block(order, {}, made, kept, boost), branches={})
    branches = _detected(showered.record, settings, rng) | {"HardPart": particles.of_events(showered.number)}
    return _block(order, branches, made, showered.number, boost)


def _hook(setup: Setup, seed: int) -> pythia8mc.UserHooks | None:
    if setup.matches_jets:
        return pythia8mc.JetMatchingMadgraph()
    return CorrelatedDecays(seed) if setup.settings.spin_correlations else None


def _filtered(order: Order, name: str, particles: Table, rng: np.random.Generator) -> tuple[Array, Array | None]:
    """The events to go on with, and every event's 1 / q."""
    if order.filter is None:
        return np.arange(particles.n_events), None
    events = ak.zip({name: _narrowed(particles)}, depth_limit=1)
    keep = flat(order.filter(events, costs=order.setup.settings.costs)["keep"])
    return np.flatnonzero(rng.random(len(keep)) < keep), 1 / keep


def _detected(record: Table, settings: Generation, rng: np.random.Generator) -> Branches:
    truth, detector = particle_level(record), settings.detector
    if detector is not None and settings.vary_detector:
        detector = varied(detector, rng)
    seen, pileup = (without_detector(truth, rng), np.zeros(0)) if detector is None else simulate(truth, detector, rng)
    collections = {
        name: table if name == "GenPart" else table.sorted_by_pt() for name, table in seen.collections.items()
    }
    if settings.tracks:
        tracker = varied_tracker(settings.tracker, rng) if settings.vary_tracker else settings.tracker
        collections |= simulate_tracks(record, collections["Jet"], pileup, tracker, rng)
    branches: Branches = {}
    for name, met in (("MET", seen.met), ("GenMET", truth.met)):
        branches |= {f"{name}_pt": np.abs(met), f"{name}_phi": np.angle(met)}
    return branches | collections


def _block(order: Order, branches: Branches, made: pythia.Made, kept: Array, boost: Array | None) -> Block:
    ids = {
        "run": np.ones(len(kept), np.uint32),
        "luminosityBlock": np.full(len(kept), order.seed, np.uint32),
        "event": (made.number[kept] + order.start + 1).astype(np.uint64),
    }
    weight = made.weight if order.lhe is None else order.lhe.weight[made.number]
    weight = weight.astype(np.float32).astype(float)  # as stored, so that the Runs tree has exactly their sum
    lhe_weights = {} if order.lhe is None else {name: w[made.number] for name, w in order.lhe.branches.items()}
    weights = {"genWeight": weight} if boost is None else {"genWeight": weight * boost, "filterWeight": boost}
    branches = {name: column[kept] for name, column in (weights | lhe_weights).items()} | branches
    columns = {name: ak.Array(column) for name, column in ids.items()}
    columns |= {name: _narrowed(value) for name, value in branches.items()}
    return Block(columns, weight, lhe_weights, made.cross_section)


def _narrowed(value: Array | Table) -> ak.Array:
    """To NanoAOD's 32 bits, and to its lists where an event has several numbers."""
    if isinstance(value, Table):
        return replace(value, columns={name: _narrowed(column) for name, column in value.columns.items()}).to_awkward()
    narrow = ak.Array(value.astype(np.float32 if value.dtype.kind == "f" else np.int32))
    return ak.from_regular(narrow) if value.ndim == 2 else narrow
