"""The processes, and Pythia set up to make them."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np
import pythia8mc

from hepreco.errors import HeprecoError
from hepreco.generate.record import flatten_record
from hepreco.generate.spin import CorrelatedDecays
from hepreco.physics.arrays import Array, flat
from hepreco.physics.table import Table

COMMON = (
    "Print:quiet = on",
    "Beams:eCM = 13000",
    "6:m0 = 172.5",
    "PartonLevel:MPI = off",  # four times as fast, and jet calibrations subtract most of what it adds
    "Random:setSeed = on",
)
_TTBAR = ("Top:gg2ttbar = on", "Top:qqbar2ttbar = on")
_DILEPTON = ("24:onMode = off", "24:onIfAny = 11 13")
MEDIATOR, Z_PRIME = 35, 32
_Z_PRIME = ("NewGaugeBoson:ffbar2gmZZprime = on", "Zprime:gmZmode = 3", "32:doForceWidth = on", "32:onMode = off")
# With vector couplings alone, its tops have the angles and spins of the Standard Model's quark annihilation.
_Z_PRIME_TO_TOPS = (*_Z_PRIME, "32:onIfAny = 6", "Zprime:vd = 1", "Zprime:vu = 1", "Zprime:ad = 0", "Zprime:au = 0")
TOP_PAIRS = {
    "tt": _TTBAR,
    "tt-dilepton": (*_TTBAR, *_DILEPTON),
    # The low side of a wide, heavy resonance rises about as the parton luminosity falls.
    "tt-heavy": (
        *_Z_PRIME_TO_TOPS,
        "32:m0 = 4200",
        "32:mWidth = 1000",
        "PhaseSpace:mHatMin = 1500",
        "PhaseSpace:mHatMax = 4000",
    ),
    "tt-resonance": _Z_PRIME_TO_TOPS,
}
PROCESSES = TOP_PAIRS | {
    # A second Higgs scalar that couples to tops as the first does, made narrow, stable and invisible.
    "ttDM": (
        "Higgs:useBSM = on",
        "HiggsBSM:gg2H2ttbar = on",
        "HiggsBSM:qqbar2H2ttbar = on",
        *(f"{MEDIATOR}:{setting}" for setting in ("mMin = 0", "mWidth = 0", "doForceWidth = on", "mayDecay = off")),
        *_DILEPTON,
    ),
    "ttH": ("HiggsSM:gg2Httbar = on", "HiggsSM:qqbar2Httbar = on", "25:onMode = off", "25:onIfMatch = 22 22"),
    # Far wider than any real Z', to give b, c and light jets from 250 GeV to several TeV.
    "zprime": (*_Z_PRIME, "32:m0 = 4000", "32:mWidth = 2000", "32:onIfAny = 1 4 5", "PhaseSpace:mHatMin = 600"),
    "multijet": ("HardQCD:all = on", "PhaseSpace:pTHatMin = 50"),
}
MAX_SEED = 900_000_000
_MB_TO_PB = 1e9


@dataclass(frozen=True)
class Made:
    record: Table
    number: Array
    """Each event's place among those that were asked for."""
    weight: Array
    scale: Array
    """The factorisation scale, where a shower starts."""
    cross_section: float
    """In pb, with the branching fractions of forced decays."""


def start(commands: Sequence[str], seed: int, hook: pythia8mc.UserHooks | None = None) -> pythia8mc.Pythia:
    pythia = pythia8mc.Pythia("", False)
    if hook is not None:
        pythia.setUserHooksPtr(hook)
    for command in (*COMMON, *commands, f"Random:seed = {seed}"):
        if not pythia.readString(command, False):
            raise HeprecoError(f"Pythia does not know the setting '{command}'")
    if not pythia.init():
        raise HeprecoError("Pythia cannot start with these settings and this input")
    return pythia


def make(
    commands: Sequence[str],
    n_events: int,
    seed: int,
    lhe: bytes | None,
    *,
    vertices: bool = False,
    correlate_spins: bool = False,
) -> Made:
    """Pythia's rare failures are made up for, except from an LHE document, which has no events to spare."""
    with tempfile.TemporaryDirectory() as folder:
        if lhe is not None:
            Path(folder, "events.lhe").write_bytes(lhe)
            commands = ("Beams:frameType = 4", f"Beams:LHEF = {folder}/events.lhe", *commands)
        hook = CorrelatedDecays(seed) if correlate_spins else None
        pythia = start(commands, seed, hook)
        batch = pythia.nextBatch(n_events, 2.0 if lhe is None else "none")
    number = np.flatnonzero(~flat(ak.is_none(batch)))
    batch = ak.drop_none(batch, axis=0)
    if len(batch) < 0.9 * n_events:
        raise HeprecoError(f"Pythia could shower only {len(batch)} of {n_events} events")
    return Made(
        record=flatten_record(batch.prt, vertices=vertices),
        number=number,
        weight=flat(batch.info.weights[:, 0]),
        scale=np.sqrt(flat(batch.info.Q2Fac)),
        cross_section=pythia.infoPython().sigmaGen() * _MB_TO_PB,
    )
