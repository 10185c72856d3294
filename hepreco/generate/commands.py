"""The user's Pythia commands. Pythia accepts many that then do nothing, and changes values without a word."""

import math
import re
from collections.abc import Sequence

import pythia8mc

from hepreco.errors import HeprecoError

_COMMAND = re.compile(r"\s*(\w[\w*]*(?::[^\s=]+)+)(?:\s*=\s*|\s+)([^!#;\n]*?)\s*(?:[!#].*)?")
_SWITCHES = dict.fromkeys(("on", "true", "yes", "ok", "1"), True) | dict.fromkeys(("off", "false", "no", "0"), False)
_CHOOSES_DECAYS = re.compile(r"(\d+):(?:\d+:)?(?:on|off|bratio|addchannel|rescalebr)")

# By how their names begin, in lower case.
_NEVER = {
    ("powheg:",): "Pythia's Python package lacks the vetoed shower",
    ("merging:", "alpgen:"): "only MadGraph's MLM and FxFx matching are done",
    ("uncertaintybands:", "variationfrag:", "enhance", "weights:"): "the shower's own weights are not stored",
    ("resonancedecayfilter:", "setlhedecayproduct:"): "choose decays with onMode and onIfAny",
    ("main:", "parallelism:", "lhahdf5:"): "it is for Pythia's own main programs; see -n and --workers",
    ("random:",): "each block's seed comes from --seed",
    ("init:plugins",): "settings load no code",
    ("beams:lhef", "beams:newlhef", "beams:nskiplhef"): "give the LHE file in place of the process",
}
_FIXED_BY_AN_LHE_FILE = ("phasespace:", "sigmaprocess:", "beams:e", "beams:id", "beams:p", "beams:frametype")
_ONLY_FOR_AN_LHE_FILE = ("leshouches:", "beams:setproduction", "beams:setdipole", "beams:strictlhef")
_NEEDS = {
    ("multipartoninteractions:",): ("PartonLevel:MPI", "on"),
    ("spaceshower:",): ("PartonLevel:ISR", "on"),
    ("vincia:",): ("PartonShowers:model", "2"),
    ("rescattering:",): ("HadronLevel:Rescatter", "on"),
    ("boseeinstein:",): ("HadronLevel:BoseEinstein", "on"),
    ("ropewalk:",): ("Ropewalk:RopeHadronization", "on"),
    ("beams:ecm",): ("Beams:frameType", "1"),
    ("beams:ea", "beams:eb"): ("Beams:frameType", "2"),
    ("beams:p",): ("Beams:frameType", "3"),
    ("jetmatching:",): ("JetMatching:merge", "on"),
    ("jetmatching:scheme",): ("JetMatching:scheme", "1"),
    ("jetmatching:qcut",): ("JetMatching:setMad", "off"),
}


def parsed(commands: Sequence[str]) -> dict[str, str]:
    """The last value of each name, with the names in lower case."""
    return {name.lower(): value for name, value in map(_parts, commands)}


def refuse_unused(commands: Sequence[str], *, has_lhe: bool, matches_jets: bool) -> None:
    """Refuse the commands that cannot act on this input."""
    reasons: dict[tuple[str, ...], str] = dict(_NEVER)
    if has_lhe:
        reasons[_FIXED_BY_AN_LHE_FILE] = "the LHE file has fixed the beams and the hard process"
    else:
        reasons[_ONLY_FOR_AN_LHE_FILE] = "it is for LHE files"
    if not matches_jets:
        reasons["jetmatching:",] = "it is for LHE files whose header asks for matching, with ickkw = 1 or 3"
    for name, _ in map(_parts, commands):
        for beginnings, reason in reasons.items():
            if name.lower().startswith(beginnings):
                raise HeprecoError(f"pythia: '{name}' cannot be used: {reason}")


def refuse_changed(commands: Sequence[str], settings: pythia8mc.Settings) -> None:
    """Refuse the commands whose value Pythia, having read them all, does not hold."""
    for name, value in {name.lower(): (name, value) for name, value in map(_parts, commands)}.values():
        if not _holds(settings, name, value):
            raise HeprecoError(
                f"pythia: '{name} = {value}' does not hold: Pythia does not allow the value, or a later tune resets it"
            )


def refuse_switched_off(commands: Sequence[str], settings: pythia8mc.Settings) -> None:
    """Refuse the commands for a part of Pythia that will not run."""
    for name, _ in map(_parts, commands):
        for beginnings, needed in _NEEDS.items():
            if name.lower().startswith(beginnings) and not _holds(settings, *needed):
                raise HeprecoError(f"pythia: '{name}' does nothing without '{' = '.join(needed)}'")


def with_chosen_decays(commands: Sequence[str]) -> set[int]:
    """The particles whose decay channels the commands change."""
    return {int(found[1]) for name in parsed(commands) if (found := _CHOOSES_DECAYS.match(name))}


def _parts(command: str) -> tuple[str, str]:
    if not (found := _COMMAND.fullmatch(command)):
        raise HeprecoError(f"pythia: '{command}' is not one command of the form 'Group:name = value'")
    return found[1], found[2]


def _holds(settings: pythia8mc.Settings, name: str, value: str) -> bool:
    try:
        if settings.isFlag(name):
            return bool(settings.flag(name) == _SWITCHES.get(value.lower()))
        if settings.isMode(name):
            return bool(settings.mode(name) == float(value))
        return not settings.isParm(name) or math.isclose(settings.parm(name), float(value))
    except ValueError:
        return False
