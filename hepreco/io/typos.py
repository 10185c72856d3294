"""Telling a layout's mistyped names from the truth that collision data lacks, and from a user's own names."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping

from hepreco.errors import HeprecoError, did_you_mean

_ONLY_IN_SIMULATION = re.compile(
    r"[Gg]en|LHE|PSWeight|Pileup_|\w+_(gen[A-Z]|hadronFlavour|partonFlavour)|PFCands_(origin|vertex)"
)
_MOMENTUM = ("pt", "eta", "phi", "mass", "energy", "px", "py", "pz")
_LEPTON = (*_MOMENTUM, "charge")
# The names that hepreco reads if they are there, and so would pass over in silence if they were mistyped.
_FIELDS = {
    "Jet": (*_MOMENTUM, "btag", "jetId", "hadronFlavour", "partonFlavour"),
    "Electron": (*_LEPTON, "cutBased"),
    "Muon": (*_LEPTON, "isPFcand", "isGlobal", "isTracker", "pfRelIso04_all", "pfRelIso03_all"),
    "Photon": (*_MOMENTUM, "cutBased", "cutBasedBitmap", "electronVeto"),
    "GenPart": (*_MOMENTUM, "pdgId", "genPartIdxMother"),
    **dict.fromkeys(("MET", "PFMET", "PuppiMET", "GenMET"), ("pt", "phi", "px", "py")),
    **dict.fromkeys(("PFCands", "PFCand", "JetPFCands", "genWeight", "run", "luminosityBlock", "event"), ()),
}


def only_in_simulation(name: str) -> bool:
    return bool(_ONLY_IN_SIMULATION.match(name))


def mistyped(word: str, known: Iterable[str]) -> str | None:
    """The known name from which `word` differs only by case, by the order of its letters, or by about one in seven."""
    letters = word.lower().replace("_", "")
    for name in known:
        other = name.lower().replace("_", "")
        if sorted(other) == sorted(letters) or difflib.SequenceMatcher(None, letters, other).ratio() >= 0.85:
            return name
    return None


def check_keys(keys: Iterable[str], names: Collection[str]) -> None:
    """Refuse a key of `branches` that nearly spells one of hepreco's names, which `names` then lacks."""
    collections = {name.partition("_")[0] for name in names}
    for key in keys:
        collection, joint, field = key.partition("_")
        meant = None
        if collection not in _FIELDS:
            absent = [name for name in _FIELDS if name not in collections]
            if near := mistyped(key, [name for name in absent if not _FIELDS[name]]):
                meant = near
            elif near := mistyped(
                collection.rstrip("*"), [name for name in absent if bool(_FIELDS[name]) == bool(field)]
            ):
                meant = near + joint + field
        elif field not in _FIELDS[collection]:
            near = mistyped(field, [name for name in _FIELDS[collection] if f"{collection}_{name}" not in names])
            meant = near and f"{collection}_{near}"
        if meant:
            raise HeprecoError(f"layout.branches: hepreco does not read '{key}'; did you mean '{meant}'?")


def check_absent_truth(unmatched: Mapping[str, str], names: Collection[str], unused: Collection[str]) -> None:
    """Refuse what cannot be collision data, or a sample without a truth record.

    `unmatched` has the source that the file lacks for each key, and `unused` the branches that the layout leaves alone.
    """
    truth = {name.partition("_")[0] for name in names if name.startswith(("Gen", "genWeight", "LHE"))}
    for key, source in unmatched.items():
        if source.endswith("*"):
            starts = {name[: len(source) + more] for name in unused for more in (-2, -1, 0)}
            near = mistyped(source[:-1], sorted(start for start in starts if start[-1:] == source[-2:-1]))
            near = near and f"{near}*"
        else:
            near = mistyped(source, unused)
        if near or key.partition("_")[0] in truth or (key == "genWeight" and truth):
            hint = f"; did you mean '{near}'?" if near else did_you_mean(source, unused)
            raise HeprecoError(missing(key, source) + hint)


def check_matched_somewhere(unmatched: Mapping[str, Mapping[str, str]]) -> None:
    """Refuse an entry of a layout that fits none of these simulated files, given each one's `EventFile.unmatched`."""
    for path, entries in unmatched.items():
        for key, source in entries.items():
            if all(key in others for others in unmatched.values()):
                others = " here and in all other files" if len(unmatched) > 1 else ""
                raise HeprecoError(f"{path}: {missing(key, source)}{others}")


def missing(key: str, source: str) -> str:
    return f"the branch {source}, given for {key} in the layout, is missing"
