"""One seeded block of events, from the generator through a filter and the detector to branches."""

from dataclasses import dataclass, replace
from typing import Self

import awkward as ak
import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from hepreco.errors import naming
from hepreco.generate import hard_process, pythia, upsilon
from hepreco.generate.colour import with_colour_flow
from hepreco.generate.detector import Detector, simulate, varied, without_detector
from hepreco.generate.particle_level import particle_level
from hepreco.generate.record import particles_at
from hepreco.generate.tag_skim import Skim, apply_skim
from hepreco.generate.tracker import Tracker, simulate_tracks
from hepreco.model import Model
from hepreco.physics.arrays import Array, flat
from hepreco.physics.table import Table
from hepreco.settings import Settings
from hepreco.systems.mc_filter.sampling import Costs

Branches = dict[str, Array | Table]


class Generation(Settings):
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
    hard_process: bool = False
    """Store `HardPart`, the event before the shower, which a filter is trained on."""
    costs: Costs | None = None
    """To tune a filter to, in place of those it was trained with."""
    skim: Skim = Skim()

    @model_validator(mode="after")
    def _tracks_need_a_detector(self) -> Self:
        if self.tracks and self.detector is None:
            raise ValueError("tracks need the detector")
        return self


@dataclass(frozen=True)
class Order:
    process: str
    settings: Generation
    seed: int
    filter: Model | None
    block: int
    start: int
    n_events: int
    lhe: bytes | None


@dataclass(frozen=True)
class Block:
    branches: dict[str, ak.Array]
    """Empty if a filter kept nothing."""
    generated: Array
    """The weights of all events, also of those that a filter dropped."""
    cross_section: float


def make_block(order: Order) -> Block:
    rng = np.random.default_rng([order.seed, order.block])
    with naming(order.process):
        return _upsilon_block(order, rng) if order.process == upsilon.PROCESS else _collider_block(order, rng)


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1, pythia.MAX_SEED))


def _upsilon_block(order: Order, rng: np.random.Generator) -> Block:
    trees = upsilon.decay_trees(order.settings.pythia, order.n_events, _seed(rng))
    particles = particles_at(trees, np.arange(trees.n_rows)).with_columns(
        genPartIdxMother=trees["mother1"], **{f"v{axis}": trees[axis] for axis in "xyzt"}
    )
    kept, boost = _filtered(order, "GenPart", particles, rng)
    branches: Branches = {
        "GenPart": particles.of_events(kept),
        **apply_skim(trees.of_events(kept), order.settings.skim, rng),
    }
    ones = np.ones(order.n_events)
    return _block(order, branches, pythia.Made(trees, np.arange(order.n_events), ones, ones, 0), kept, boost)


def _collider_block(order: Order, rng: np.random.Generator) -> Block:
    settings = order.settings
    process, extra = pythia.PROCESSES.get(order.process, ()), (f"Beams:eCM = {settings.energy}", *settings.pythia)
    if order.process == "ttDM":
        extra = (f"{pythia.MEDIATOR}:m0 = {settings.mediator_mass}", *extra)
    if order.process == "tt-resonance":
        mass = settings.resonance_mass
        extra = (f"32:m0 = {mass}", f"32:mWidth = {mass / 100}", f"PhaseSpace:mHatMin = {0.9 * mass}", *extra)
    spins = settings.spin_correlations and order.process in pythia.TOP_PAIRS
    lhe = order.lhe and with_colour_flow(order.lhe, np.random.default_rng([order.seed, order.block, 1]))
    if not (settings.hard_process or order.filter):
        made = pythia.make(
            (*process, *extra), order.n_events, _seed(rng), lhe, vertices=settings.tracks, correlate_spins=spins
        )
        return _block(order, _detected(made.record, settings, rng), made, np.arange(len(made.weight)), None)

    made = pythia.make(
        (*process, *extra, *hard_process.STOP_EARLY), order.n_events, _seed(rng), lhe, correlate_spins=spins
    )
    hard = hard_process.hard_rows(made.record)
    particles = hard_process.as_particles(hard)
    kept, boost = _filtered(order, "HardPart", particles, rng)
    if not len(kept):
        return Block({}, made.weight, made.cross_section)
    document = hard_process.as_lhe(hard, kept, made.scale, made.record.where(made.record["status"] == -12))
    showered = pythia.make(extra, len(kept), _seed(rng), document, vertices=settings.tracks)
    kept = np.rint(showered.weight).astype(int) - 1
    branches = _detected(showered.record, settings, rng) | {"HardPart": particles.of_events(kept)}
    return _block(order, branches, made, kept, boost)


def _filtered(order: Order, name: str, particles: Table, rng: np.random.Generator) -> tuple[Array, Array | None]:
    """The events to go on with, and every event's 1 / q."""
    if order.filter is None:
        return np.arange(particles.n_events), None
    events = ak.zip({name: _narrowed(particles)}, depth_limit=1)
    keep = flat(order.filter(events, costs=order.settings.costs)["keep"])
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
        collections |= simulate_tracks(record, collections["Jet"], pileup, settings.tracker, rng)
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
    weight = made.weight.astype(np.float32).astype(float)  # as stored, so that the Runs tree has exactly their sum
    weights = (
        {"genWeight": weight[kept]}
        if boost is None
        else {"genWeight": (weight * boost)[kept], "filterWeight": boost[kept]}
    )
    columns = {name: ak.Array(column) for name, column in ids.items()}
    return Block(
        columns | {name: _narrowed(value) for name, value in (weights | branches).items()}, weight, made.cross_section
    )


def _narrowed(value: Array | Table) -> ak.Array:
    """To NanoAOD's 32 bits."""
    if isinstance(value, Table):
        return replace(value, columns={name: _narrowed(column) for name, column in value.columns.items()}).to_awkward()
    return ak.Array(value.astype(np.float32 if value.dtype.kind == "f" else np.int32))
