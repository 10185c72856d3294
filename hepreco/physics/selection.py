"""The selection of objects and events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import awkward as ak
import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from hepreco.errors import HeprecoError
from hepreco.physics import choices
from hepreco.physics.arrays import Array, flat
from hepreco.physics.choices import NONE
from hepreco.physics.collections import finite_events, four_vectors, has_none, no_objects, require, subset, without_none
from hepreco.physics.kinematics import nearest
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.settings import Settings

MAX_STORED = 2000  # rows of one collection in an event
_PARTICLES = ("Electron", "Muon", "Photon")
_NAMES = {"Jet": "jets", "Electron": "electrons", "Muon": "muons", "Photon": "photons"}


class Cuts(Settings):
    """Acceptance, and identification through those of `ID_FIELDS` that the file stores."""

    ID_FIELDS: ClassVar[tuple[str, ...]]
    min_pt: NonNegativeFloat = 10
    max_eta: PositiveFloat = 2.5
    identify: bool = True

    def accepts(self, objects: Table) -> Array:
        keep: Array = (objects["pt"] >= self.min_pt) & (np.abs(objects["eta"]) <= self.max_eta)
        for passes in self._identification(objects.columns) if self.identify else ():
            keep &= passes
        return keep

    def _identification(self, stored: Mapping[str, Array]) -> list[Array]:
        raise NotImplementedError


class JetCuts(Cuts):
    ID_FIELDS = ("jetId",)
    min_pt: NonNegativeFloat = 25
    id_bits: NonNegativeInt = 2

    def _identification(self, stored: Mapping[str, Array]) -> list[Array]:
        return [stored["jetId"].astype(int) & self.id_bits == self.id_bits] if "jetId" in stored else []


class ElectronCuts(Cuts):
    ID_FIELDS = ("cutBased",)
    min_id: NonNegativeInt = 2

    def _identification(self, stored: Mapping[str, Array]) -> list[Array]:
        return [stored["cutBased"] >= self.min_id] if "cutBased" in stored else []


class MuonCuts(Cuts):
    ID_FIELDS = ("isPFcand", "isGlobal", "isTracker", "pfRelIso04_all")
    max_isolation: PositiveFloat = 0.25

    def _identification(self, stored: Mapping[str, Array]) -> list[Array]:
        cuts = [stored["isPFcand"] != 0] if "isPFcand" in stored else []
        if "isGlobal" in stored and "isTracker" in stored:
            cuts.append((stored["isGlobal"] != 0) | (stored["isTracker"] != 0))
        if "pfRelIso04_all" in stored:
            cuts.append(stored["pfRelIso04_all"] < self.max_isolation)
        return cuts


class PhotonCuts(Cuts):
    ID_FIELDS = ("electronVeto", "cutBased", "cutBasedBitmap")
    min_pt: NonNegativeFloat = 20
    min_id: NonNegativeInt = 2

    def _identification(self, stored: Mapping[str, Array]) -> list[Array]:
        cuts = [stored["electronVeto"] != 0] if "electronVeto" in stored else []
        if "cutBased" in stored:
            cuts.append(stored["cutBased"] >= self.min_id)
        elif "cutBasedBitmap" in stored and self.min_id:
            cuts.append(stored["cutBasedBitmap"].astype(int) & (1 << self.min_id - 1) != 0)
        return cuts


@dataclass(frozen=True)
class Objects:
    """Selected objects, with one entry for each event. Collections that are left out count as empty.

    `jets` need a boolean field `btag`, or one of NanoAOD's b-tag discriminants. Results point to an object by its
    field `index`, or else by its place in the list that is given here.
    """

    jets: ak.Array
    electrons: ak.Array = None
    muons: ak.Array = None
    photons: ak.Array = None
    met: ak.Array = None
    passed: ak.Array = None
    cuts: dict[str, Array] = field(default_factory=dict, repr=False)
    """The event cuts behind `passed`, in order."""
    _tables: dict[str, Table] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        n_events = len(self.jets)
        for name in ("jets", "electrons", "muons", "photons"):
            given = getattr(self, name)
            if given is not None and given.ndim != 2:
                raise ValueError(f"{name} must hold a list of objects for each event")
            if given is not None and has_none(given) and "index" not in given.fields:
                given = ak.with_field(given, ak.local_index(given), "index")
            object.__setattr__(self, name, no_objects(n_events) if given is None else without_none(given))
        if self.passed is None:
            object.__setattr__(self, "passed", ak.Array(np.ones(n_events, bool)))
        for name in ("electrons", "muons", "photons", "met", "passed"):
            if getattr(self, name) is not None and len(getattr(self, name)) != n_events:
                raise ValueError(f"{name} has {len(getattr(self, name))} events, but jets has {n_events}")

    def table(self, name: str) -> Table:
        """The four-vectors and `index` of one collection, as flat columns."""
        if name not in self._tables:
            collection = getattr(self, name)
            table = four_vectors(collection, *{"index"} & set(collection.fields))
            self._tables[name] = table if "index" in table.columns else table.with_columns(index=table.position)
        return self._tables[name]

    @property
    def btagged(self) -> Array:
        """One flag a jet."""
        tagged = flat(self.jets["btag"]) if "btag" in self.jets.fields else choices.btagged(self.jets)
        if tagged.dtype != bool:
            raise HeprecoError("the jets' field btag must be True or False, not a score")
        return tagged

    @property
    def btag_levels(self) -> Array:
        """For each jet, how many of the loose, medium and tight working points it passes; -1 for a yes-or-no tag."""
        if "btagDeepFlavB" not in self.jets.fields:
            return np.full(len(self.btagged), -1, np.int8)
        score = flat(self.jets["btagDeepFlavB"])
        levels = np.digitize(score, (0.049, 0.2783, 0.71))
        return np.where(np.isin(score, np.float32([0.01, 0.99])), -1, levels).astype(np.int8)


class Accepted(NamedTuple):
    """By collection: as stored, as flat columns, and which rows pass. An event that is not `finite` keeps none."""

    stored: dict[str, ak.Array]
    tables: dict[str, Table]
    keep: dict[str, Array]
    finite: Array
    is_particle: Array
    """For each stored jet: it is really one of the `particles`."""
    particles: dict[str, Table]
    """The leptons and photons that pass, with their `index`."""


class Selection(Settings):
    """Call it on events to get their `Objects`. An event passes with enough b-tags, and enough jets or leptons."""

    jets: JetCuts = JetCuts()
    electrons: ElectronCuts = ElectronCuts()
    muons: MuonCuts = MuonCuts()
    photons: PhotonCuts = PhotonCuts()
    overlap_dr: NonNegativeFloat = 0.4
    btag: str | None = None
    """A field of the jets; by default the best discriminant that is stored and filled; "none" for no b-tags."""
    btag_threshold: float | None = None
    """By default the discriminant's medium working point."""
    met: str | None = None
    """A collection; by default the first of MET, PFMET and PuppiMET; "none" for files without."""
    min_btags: NonNegativeInt = 1
    min_jets: NonNegativeInt = 3
    min_leptons: NonNegativeInt = 1

    @property
    def btag_field(self) -> str | None:
        return self.btag and self.btag.removeprefix("Jet_")

    @property
    def needs_jets(self) -> bool:
        return self.btag != NONE or self.min_jets > 0

    @property
    def collections(self) -> dict[str, Cuts]:
        return {"Jet": self.jets, "Electron": self.electrons, "Muon": self.muons, "Photon": self.photons}

    def branches(self) -> set[str]:
        """Every branch that the selection may read, if the file has it."""
        fields = {name: {*FOUR_VECTOR, *cuts.ID_FIELDS} for name, cuts in self.collections.items()}
        fields["Jet"] |= {self.btag_field} if self.btag_field else set(choices.MEDIUM_WORKING_POINTS)
        fields |= {name: {"pt", "phi"} for name in choices.met_names(self.met)}
        return {f"{name}_{field}" for name, names in fields.items() for field in names}

    def accept(self, events: ak.Array) -> Accepted:
        """The object cuts alone, which need neither b-tags nor MET."""
        if self.needs_jets or "Jet" in events.fields:
            require(events, "Jet", FOUR_VECTOR)
        stored = {name: _stored(events, name) for name in self.collections}
        tables = {
            name: _with_id(stored[name], cuts).within(MAX_STORED, f"an event has {{}} rows of {name}")
            for name, cuts in self.collections.items()
        }
        finite = np.all([finite_events(table) for table in tables.values()], axis=0)
        keep = {
            name: self.collections[name].accepts(table) & (finite.all() or finite[table.event])
            for name, table in tables.items()
        }
        chosen = {name: tables[name].with_columns(index=tables[name].position).where(keep[name]) for name in _PARTICLES}
        is_particle = (
            nearest(tables["Jet"], Table.joined([t.only("eta", "phi") for t in chosen.values()]))[1] <= self.overlap_dr
        )
        keep["Jet"] &= ~is_particle
        return Accepted(stored, tables, keep, finite, is_particle, chosen)

    def __call__(self, events: ak.Array) -> Objects:
        stored, tables, keep, finite, _, chosen = self.accept(events)
        chosen["Jet"] = tables["Jet"].with_columns(index=tables["Jet"].position).where(keep["Jet"])
        met = None if self.met == NONE else choices.met_of(events, self.met)
        if met is not None:
            finite = finite & np.isfinite(flat(met["pt"])) & np.isfinite(flat(met["phi"]))
        count = {name: table.counts for name, table in chosen.items()}
        cuts, tags = {"finite kinematics": finite}, {}
        if self.btag != NONE:
            tags["btag"] = choices.btagged(stored["Jet"], self.btag_field, self.btag_threshold)[keep["Jet"]]
            cuts[f"at least {self.min_btags} b-tag"] = chosen["Jet"].count(tags["btag"]) >= self.min_btags
        enough = (count["Jet"] >= self.min_jets) | (count["Electron"] + count["Muon"] >= self.min_leptons)
        cuts[f"at least {self.min_jets} jets or {self.min_leptons} lepton"] = enough
        collections = {
            _NAMES[name]: subset(stored[name], keep[name], index=table["index"], **(tags if name == "Jet" else {}))
            for name, table in chosen.items()
        }
        flat_columns = {_NAMES[name]: table.only(*FOUR_VECTOR, "index") for name, table in chosen.items()}
        passed = ak.Array(np.all(list(cuts.values()), axis=0))
        objects = Objects(**collections, met=met, passed=passed, cuts=cuts)
        objects._tables.update(flat_columns)
        return objects


def _stored(events: ak.Array, name: str) -> ak.Array:
    return require(events, name, ("pt", "eta", "phi")) if name in events.fields else no_objects(len(events))


def _with_id(collection: ak.Array, cuts: Cuts) -> Table:
    return four_vectors(collection, *(name for name in cuts.ID_FIELDS if name in collection.fields))
