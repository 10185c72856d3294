"""The processes, and Pythia set up to make them."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pythia8mc

from hepreco.errors import HeprecoError
from hepreco.generate.record import flatten_record
from hepreco.physics.arrays import Array, flat
from hepreco.physics.table import Table

COMMON = (
    "Print:quiet = on",
    "SLHA:verbose = 0",
    "Beams:eCM = 13000",
    "6:m0 = 172.5",
    "PartonLevel:MPI = off",  # four times as fast, and jet calibrations subtract most of what it adds
    "Random:setSeed = on",
)
_TTBAR = ("Top:gg2ttbar = on", "Top:qqbar2ttbar = on")
_DILEPTON = ("24:onMode = off", "24:onIfAny = 11 13")
MEDIATOR = 35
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
NEUTRINOS = (12, 14, 16)


@dataclass(frozen=True)
class Made:
    record: Table
    """With a column `invisible`."""
    number: Array
    """Each event's place among those that were asked for."""
    weight: Array
    scale: Array
    """The factorisation scale, where a shower starts."""
    cross_section: float
    """In pb, with the branching fractions of forced decays."""


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what C++ code prints. Jet matching prints the file's whole run card for each block, whatever it is told."""
    standard_output = os.dup(1)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
            yield
    finally:
        os.dup2(standard_output, 1)
        os.close(standard_output)


def configured(commands: Sequence[str]) -> pythia8mc.Pythia:
    # The experiments' environments point this at their own Pythia, whose data files do not fit this one.
    with mock.patch.dict(os.environ, PYTHIA8DATA=""):
        pythia = pythia8mc.Pythia("", False)
    for command in (*COMMON, *commands):
        if not pythia.readString(command, False):
            raise HeprecoError(f"Pythia does not know the setting '{command}', or does not allow its value")
    return pythia


def start(commands: Sequence[str], seed: int, hook: pythia8mc.UserHooks | None = None) -> pythia8mc.Pythia:
    pythia = configured((*commands, f"Random:seed = {seed}"))
    if hook is not None:
        pythia.setUserHooksPtr(hook)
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
    hook: pythia8mc.UserHooks | None = None,
) -> Made | None:
    """None if jet matching leaves no event.

    Pythia's rare failures are made up for, except from an LHE document, which has no events to spare. In a document,
    each event's weight must be its number, from 1.
    """
    with tempfile.TemporaryDirectory() as folder:
        if lhe is not None:
            Path(folder, "events.lhe").write_bytes(lhe)
            commands = (*commands, "Beams:frameType = 4", f"Beams:LHEF = {folder}/events.lhe")
        pythia = start(commands, seed, hook)
        batch = pythia.nextBatch(n_events, 2.0 if lhe is None else "skip")
    if pythia.flag("JetMatching:merge"):
        if not len(batch):
            return None
    elif len(batch) < max(0.99 * n_events - 2, 1):
        raise HeprecoError(f"Pythia could shower only {len(batch)} of {n_events} events")
    record, weight = flatten_record(batch.prt, vertices=vertices), flat(batch.info.weights[:, 0])
    return Made(
        record=record.with_columns(invisible=_invisible(record, pythia.particleData)),
        number=np.arange(len(batch)) if lhe is None else np.rint(weight).astype(int) - 1,
        weight=weight,
        scale=np.sqrt(flat(batch.info.Q2Fac)),
        cross_section=pythia.infoPython().sigmaGen() * _MB_TO_PB,
    )


def _invisible(record: Table, data: pythia8mc.ParticleData) -> Array:
    """Neutrinos, and whatever is stable, has neither charge nor colour, and is not a photon or a hadron."""
    code = np.where(record["status"] > 0, np.abs(record["id"]), 0)
    exotic = np.unique(code[((code > 22) & (code <= 100)) | (code >= 1_000_000) | (code == 18)]).tolist()
    return np.isin(code, [*NEUTRINOS, *(pdg for pdg in exotic if not data.chargeType(pdg) and not data.colType(pdg))])
