"""From a process and its settings to what Pythia is told. Whatever would not act as asked is refused here."""

import math
from dataclasses import dataclass
from pathlib import Path

import pythia8mc

from hepreco.errors import HeprecoError, did_you_mean
from hepreco.generate import commands, pythia, upsilon
from hepreco.generate.block import Generation, Setup
from hepreco.generate.lhe import LheFile
from hepreco.generate.matching import Matching, matching_for

_ONLY_FOR = {"mediator_mass": "ttDM", "resonance_mass": "tt-resonance", "skim": upsilon.PROCESS}
_NOT_FOR_UPSILON = ("detector", "vary_detector", "tracks", "tracker", "vary_tracker")
_PAIR_SWITCHES = ("Top:gg2ttbar", "Top:qqbar2ttbar")
_RESONANCE_SWITCH = "NewGaugeBoson:ffbar2gmZZprime"


@dataclass(frozen=True)
class Plan:
    setup: Setup
    n_events: int
    lhe: LheFile | None
    knows_cross_section: bool
    """Not if decays are chosen whose branching fractions it would lack."""


def plan(process: str, n_events: int | None, settings: Generation, *, filtered: bool) -> Plan:
    """Its settings are those that will really hold, such as the energy of an LHE file."""
    names = [*pythia.PROCESSES, upsilon.PROCESS]
    if process not in names and not Path(process).is_file():
        raise HeprecoError(f"neither an LHE file nor a process ({', '.join(names)}){did_you_mean(process, names)}")
    lhe = None if process in names else LheFile(Path(process), n_events)
    n_events = lhe.n_events if lhe else n_events
    if n_events is None:
        raise HeprecoError("say how many events to make, with -n")
    _refuse_unused_settings(process, settings)
    # Commands that never act come first: they are the likelier cause of whatever else is wrong.
    commands.refuse_unused(settings.pythia, has_lhe=bool(lhe), matches_jets=True)
    generator = pythia.configured(settings.pythia)
    commands.refuse_changed(settings.pythia, generator.settings)
    matching = matching_for(lhe, commands.parsed(settings.pythia)) if lhe else Matching()
    commands.refuse_unused(settings.pythia, has_lhe=bool(lhe), matches_jets=matching.vetoes_jets)
    in_two_steps = (filtered or settings.hard_process) and process != upsilon.PROCESS
    if in_two_steps and matching.vetoes_jets:
        raise HeprecoError("jet matching cannot be combined with hard_process or a filter")
    if generator.settings.hasHardProc() and (lhe or in_two_steps or process == upsilon.PROCESS):
        raise HeprecoError(
            "pythia: a process cannot be switched on beside an LHE file, upsilon4s, hard_process or a filter"
        )

    production, shower = pythia.PROCESSES.get(process, ()), (*_own_commands(process, settings), *matching.commands)
    generator = pythia.configured((*production, *shower, *settings.pythia))
    commands.refuse_switched_off(settings.pythia, generator.settings)
    energy = lhe.energy if lhe else upsilon.MASS if process == upsilon.PROCESS else _energy(generator)
    knows_cross_section = _decays_are_counted(settings, generator, lhe)
    spins = settings.spin_correlations and _can_correlate(process, generator)
    settings = _as_they_hold(settings, energy=energy, spin_correlations=spins)
    setup = Setup(process, settings, production, (*shower, *settings.pythia), matching.vetoes_jets)
    return Plan(setup, n_events, lhe, knows_cross_section)


def _own_commands(process: str, settings: Generation) -> tuple[str, ...]:
    mass = settings.resonance_mass
    particles = {
        "ttDM": (f"{pythia.MEDIATOR}:m0 = {settings.mediator_mass}",),
        "tt-resonance": (f"32:m0 = {mass}", f"32:mWidth = {mass / 100}", f"PhaseSpace:mHatMin = {0.9 * mass}"),
    }
    return (f"Beams:eCM = {settings.energy}", *particles.get(process, ())) if process in pythia.PROCESSES else ()


def _refuse_unused_settings(process: str, settings: Generation) -> None:
    unused = [name for name, user in _ONLY_FOR.items() if user != process]
    if process == upsilon.PROCESS:
        unused += _NOT_FOR_UPSILON
    for name in unused:
        if getattr(settings, name) != Generation.model_fields[name].default:
            raise HeprecoError(f"the setting '{name}' does nothing for this process")
    for name in ("tracker", "vary_tracker"):
        if getattr(settings, name) != Generation.model_fields[name].default and not settings.tracks:
            raise HeprecoError(f"the setting '{name}' does nothing without 'tracks'")


def _as_they_hold(settings: Generation, *, energy: float, spin_correlations: bool) -> Generation:
    if "energy" in settings.model_fields_set and not math.isclose(settings.energy, energy, rel_tol=1e-4):
        raise HeprecoError(f"the setting 'energy' is {settings.energy:g}, but the beams have {energy:g} GeV")
    if "spin_correlations" in settings.model_fields_set and settings.spin_correlations != spin_correlations:
        raise HeprecoError(f"'spin_correlations' can be added only to {', '.join(pythia.TOP_PAIRS)}")
    return settings.model_copy(update={"energy": energy, "spin_correlations": spin_correlations})


def _energy(generator: pythia8mc.Pythia) -> float:
    """In the centre of mass, for beams that are far faster than they are heavy."""
    frame, value = generator.settings.mode("Beams:frameType"), generator.settings.parm
    if frame == 1:
        return float(value("Beams:eCM"))
    if frame == 2:
        return 2 * math.sqrt(value("Beams:eA") * value("Beams:eB"))
    raise HeprecoError("pythia: 'Beams:frameType' must be 1 or 2, with the beams along z")


def _decays_are_counted(settings: Generation, generator: pythia8mc.Pythia, lhe: LheFile | None) -> bool:
    """Pythia puts branching fractions into the cross-section only for the resonances of its own processes."""
    chosen, is_resonance = commands.with_chosen_decays(settings.pythia), generator.particleData.isResonance
    if lhe is None:
        return all(map(is_resonance, chosen))
    if any(map(is_resonance, chosen)) and not any(map(is_resonance, lhe.undecayed)):
        raise HeprecoError("pythia: decays cannot be chosen, since the file's resonances have decayed already")
    return not chosen


def _can_correlate(process: str, generator: pythia8mc.Pythia) -> bool:
    """Whether the tops are made in a way whose spins are known. This switches the generator's processes off."""
    if process not in pythia.TOP_PAIRS:
        return False
    settings = generator.settings
    is_resonance = f"{_RESONANCE_SWITCH} = on" in pythia.TOP_PAIRS[process]
    switches = (_RESONANCE_SWITCH,) if is_resonance else _PAIR_SWITCHES
    if not any(map(settings.flag, switches)):  # the commands have put another process in its place
        return False
    for switch in switches:
        generator.readString(f"{switch} = off")
    is_vector = settings.parm("Zprime:au") == 0 and settings.flag("Zprime:universality")
    if settings.hasHardProc() or (is_resonance and not (is_vector and settings.mode("Zprime:gmZmode") == 3)):
        raise HeprecoError(
            "pythia: adds processes or couplings whose top spins are not known; set 'spin_correlations: false'"
        )
    return True
