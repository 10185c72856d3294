"""Guessing a layout from the names of an unknown file's branches, for a user to start from."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import yaml

from hepreco.errors import HeprecoError, naming
from hepreco.io import faults, formats, units
from hepreco.io.columns import Store, is_list
from hepreco.io.event_file import EventFile
from hepreco.io.layout import Layout, shipped_layouts
from hepreco.io.root import RootFile
from hepreco.physics.arrays import flat

# Names are compared in lower case, without `_`, `.` and ATLAS's NOSYS. In each tuple, the likelier comes first.
_COLLECTIONS = {
    "Jet": ("jet", "jets", "recojet", "recojets", "goodjet", "goodjets", "ak4jet", "ak4jets", "smalljet", "j"),
    "Electron": ("electron", "electrons", "el", "ele", "elec", "e"),
    "Muon": ("muon", "muons", "mu"),
    "Photon": ("photon", "photons", "ph", "pho", "gamma"),
    "GenPart": ("genpart", "genparticle", "genparticles", "gen", "truth", "mc", "particle", "part"),
}
_LEPTONS = ("lep", "lepton", "leptons", "l")
_MOMENTA = (
    {"pt": ("pt",), "eta": ("eta",), "phi": ("phi",)},
    {"px": ("px",), "py": ("py",), "pz": ("pz",)},
)
_MASSES = ({"mass": ("mass", "m")}, {"energy": ("energy", "e")})
_CHARGE = {"charge": ("charge", "q")}
_TRUTH = {
    "pdgId": ("pdgid", "pid", "pdg", "id"),
    "genPartIdxMother": ("genpartidxmother", "motheridx", "motherindex", "mother", "m1", "parent"),
}
_LEPTON_TYPES = ("type", "pdgid", "pid", "id", "flavour", "flavor")
_METS = (
    {
        "MET_pt": ("metpt", "met", "metmet", "metet", "missinget", "etmiss"),
        "MET_phi": ("metphi", "missingetphi", "etmissphi"),
    },
    {"MET_px": ("metpx", "metx", "metmpx"), "MET_py": ("metpy", "mety", "metmpy")},
)
_SINGLES = {
    "genWeight": ("genweight", "weightmc", "mcweight", "mceventweight", "eventweight", "evtweight", "weight"),
    "run": ("run", "runnumber"),
    "luminosityBlock": ("luminosityblock", "lumiblock", "lumi"),
    "event": ("event", "eventnumber", "evt"),
}
_TAGGER = re.compile("btag|tagged|isb$|dl1|gn[12]|mv2|csv|deep|pnet")


def proposal(path: str) -> str | None:
    """An analysis file, with comments on what is left to decide; or None for a file that needs no layout."""
    with naming(path), ExitStack() as resources:
        tree, store = faults.guarded(path, lambda: _largest_tree(path, resources))
        names = formats.format_of(store).columns()
        is_usual = tree is None or any(tree in kind.trees for kind in formats.FORMATS)
        if is_usual and any(name.startswith(("Jet", "GenPart_")) and name.endswith("_pt") for name in names):
            return None
        layout, advice = faults.guarded(path, lambda: _guessed(store))
    shipped = next((name for name in shipped_layouts() if _fits(path, name)), None)
    settings = {"datasets": {"sample": {"files": path}}, "layout": shipped or ({"tree": tree} if tree else {}) | layout}
    lines = [
        f"# {path} is in no format that hepreco recognises. "
        + ("A shipped layout fits it." if shipped else "This layout is guessed from its branches' names: check it."),
        yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).rstrip(),
    ]
    return "\n".join(lines if shipped else [*lines, *(f"# {line}" for line in advice)])


def _largest_tree(path: str, resources: ExitStack) -> tuple[str | None, Store]:
    if formats.container_of(path) != "root":
        return None, formats.open_store(path, None, resources)[0]
    file = RootFile(path, resources)
    usual = [name for name in formats.usual_trees() if name in file.trees]
    stores = {name: file.first_of([name]) for name in usual[:1] or file.trees or formats.usual_trees()}
    # A tree of truth may have more entries than that of the reconstructed events, but has no jets.
    return max(stores.items(), key=lambda pair: (bool(_Names(pair[1]).prefix(_COLLECTIONS["Jet"])), pair[1].n_events))


def _fits(path: str, base: str) -> bool:
    with suppress(HeprecoError), EventFile.open(path, Layout(base=base)):
        return True
    return False


class _Names:
    def __init__(self, store: Store) -> None:
        self.plain = {re.sub(r"[_.]|nosys$", "", name.lower()): name for name in reversed(list(store.names))}

    def first(self, words: tuple[str, ...], prefix: str = "") -> str | None:
        return next((self.plain[prefix + word] for word in words if prefix + word in self.plain), None)

    def one_of(self, options: tuple[Mapping[str, tuple[str, ...]], ...], prefix: str = "") -> dict[str, str]:
        """The first of the sets of fields that the file has in full."""
        for fields in options:
            found = {ours: name for ours, words in fields.items() if (name := self.first(words, prefix))}
            if len(found) == len(fields):
                return found
        return {}

    def prefix(self, words: tuple[str, ...]) -> str | None:
        return next((word for word in words if self.one_of(_MOMENTA, word)), None)


def _guessed(store: Store) -> tuple[dict[str, Any], list[str]]:
    names = _Names(store)
    branches: dict[str, str] = {}
    keep: dict[str, str] = {}
    leptons = names.prefix(_LEPTONS)
    for collection, words in _COLLECTIONS.items():
        prefix = names.prefix(words)
        code = {"Electron": 11, "Muon": 13}.get(collection)
        if not prefix and code and leptons and (kind := names.first(_LEPTON_TYPES, leptons)):
            prefix, keep[collection] = leptons, f"abs({kind}) == {code}"
        if prefix:
            further = names.one_of((_TRUTH if collection == "GenPart" else _CHARGE,), prefix)
            fields = names.one_of(_MOMENTA, prefix) | names.one_of(_MASSES, prefix) | further
            if further or collection != "GenPart":
                branches |= {f"{collection}_{field}": name for field, name in fields.items()}
    branches |= names.one_of(_METS) | {ours: name for ours, words in _SINGLES.items() if (name := names.first(words))}
    if "genWeight" in branches and is_list(store.form(branches["genWeight"])):
        branches["genWeight"] += "[0]"
    jets = names.prefix(_COLLECTIONS["Jet"])
    taggers = [name for plain, name in names.plain.items() if jets and plain.startswith(jets) and _TAGGER.search(plain)]
    flags = [name for name in taggers if _is_yes_or_no(store, name)]
    if len(flags) == 1:
        branches["Jet_btag"] = flags[0]
    layout: dict[str, Any] = {"unit": "MeV"} if _is_in_mev(store, branches) else {}
    layout["branches"] = {ours: theirs for ours, theirs in branches.items() if ours != theirs}
    return {key: value for key, value in (layout | {"keep": keep}).items() if value}, list(
        _advice(branches, taggers, store)
    )


def _head(store: Store, name: str) -> np.ndarray:
    return flat(store.read(name, 0, min(units.HEAD, store.n_events)))


def _is_yes_or_no(store: Store, name: str) -> bool:
    values = _head(store, name)
    return values.dtype.kind in "biu" and bool(np.isin(values, (0, 1)).all())


def _is_in_mev(store: Store, branches: Mapping[str, str]) -> bool:
    name = branches.get("Jet_pt") or branches.get("Jet_px")
    return bool(name and len(values := _head(store, name)) and np.median(np.abs(values)) > units.HIGHEST_MEDIAN)


def _advice(branches: Mapping[str, str], taggers: list[str], store: Store) -> Iterator[str]:
    collections = {name.partition("_")[0] for name in branches}
    if "Jet_btag" not in branches:
        candidates = f" Candidates: {', '.join(sorted(taggers))}." if taggers else ""
        yield f"Add the b-tags, as in `Jet_btag: SCORE > 0.5`, or set `selection: {{btag: none}}`.{candidates}"
    if absent := [name for name in (*_COLLECTIONS, "MET", "genWeight") if name not in collections]:
        yield f"Nothing was found for {', '.join(absent)}."
    unused = [name for name in store.names if name not in branches.values()]
    if unused:
        yield f"Other branches: {', '.join(unused[:60])}" + (
            f" and {len(unused) - 60} more" if len(unused) > 60 else ""
        )
