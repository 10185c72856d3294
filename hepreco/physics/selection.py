"""The selection of objects and events."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import awkward as ak
import numpy as np
from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, field_validator, model_validator

from hepreco.physics import choices, cms
from hepreco.physics.arrays import Array, flat
from hepreco.physics.choices import NONE
from hepreco.physics.cms import Year
from hepreco.physics.collections import finite_events, four_vectors, has_branch, no_objects, require, subset
from hepreco.physics.formulas import COLLECTIONS, Function, branches_in, object_cut, spelled_out
from hepreco.physics.kinematics import nearest
from hepreco.physics.object_cuts import Cuts, ElectronCuts, JetCuts, MuonCuts, OtherCuts, PhotonCuts
from hepreco.physics.objects import Objects
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.settings import Identifier, Settings, SettingsT

__all__ = ["Accepted", "Objects", "Selection"]

MAX_STORED = 2000  # rows of one collection in an event
NAMES = {"Jet": "jets", "Electron": "electrons", "Muon": "muons", "Photon": "photons"}
FINITE = "finite kinematics"
_PARTICLES = ("Electron", "Muon", "Photon")
_EXTRA_JETS = JetCuts(min_pt=20, max_eta=4.7)
_EVENT_CUTS = ("min_btags", "min_jets", "min_leptons", "jets_or_leptons")


class Accepted(NamedTuple):
    """The outcome of the object cuts, by the collections' names in the file."""

    stored: dict[str, ak.Array]
    tables: dict[str, Table]
    """The same as flat columns."""
    keep: dict[str, Array]
    """For each stored object, whether it passes."""
    finite: Array
    """For each event, whether all its kinematics are finite. If not, it keeps no object."""
    is_particle: Array
    """For each stored jet, whether it is really one of the `particles`."""
    is_extra: Array
    """For each stored jet, whether it is a good one that is only too soft or too forward."""
    particles: dict[str, Table]
    """The leptons and photons that pass, with their `index`."""
    year: Year | None


class Selection(Settings):
    """The cuts on objects and on events. Call it on events to get their `Objects`.

    Every event cut that you give must hold. If you give none, an event needs a b-tag, and three jets or one lepton.

    Args:
        jets: Cuts on jets: `min_pt`, `max_eta`, `id_bits`, `identify`, and a `cut` of your own.
        electrons: The same, with `min_id` for the identification.
        muons: The same, with `max_isolation`.
        photons: The same, with `min_id`.
        others: Further collections by the name that you give them, each with its `source` in the file.
        overlap_dr: A jet this near to a selected lepton or photon is removed.
        year: CMS's year of data taking, which sets the working points and the jet identification.
            By default it is recognised from the run numbers or the trigger menu.
        btag: A field of the jets, or "none". By default the best discriminant that is stored and filled.
        btag_threshold: By default the discriminant's medium working point.
        met: A collection, or "none". By default the one that goes with the file's jets.
        min_btags: The fewest b-tagged jets that an event may have.
        min_jets: The fewest jets.
        min_leptons: The fewest electrons and muons together.
        jets_or_leptons: Whether it is enough that one of `min_jets` and `min_leptons` holds.

    Examples:
        >>> objects = hepreco.Selection(min_jets=4, min_leptons=1)(events)
        >>> int(ak.min(ak.num(objects.jets[objects.passed])))
        4
    """

    jets: JetCuts = JetCuts()
    electrons: ElectronCuts = ElectronCuts()
    muons: MuonCuts = MuonCuts()
    photons: PhotonCuts = PhotonCuts()
    others: dict[Identifier, OtherCuts] = Field({})
    overlap_dr: NonNegativeFloat = 0.4
    year: Year | None = None
    btag: str | None = None
    btag_threshold: float | None = None
    met: str | None = None
    min_btags: NonNegativeInt | None = None
    min_jets: NonNegativeInt | None = None
    min_leptons: NonNegativeInt | None = None
    jets_or_leptons: bool = False

    @field_validator("year", mode="before")
    @classmethod
    def _year_as_text(cls, year: Any) -> Any:
        return str(year) if isinstance(year, int) else year

    @model_validator(mode="after")
    def _cuts_can_be_applied(self) -> Self:
        if self.btag == NONE and (self.min_btags or self.btag_threshold is not None):
            raise ValueError("min_btags and btag_threshold need b-tags, but btag is none")
        if self.jets_or_leptons and None in (self.min_jets, self.min_leptons):
            raise ValueError("jets_or_leptons needs both min_jets and min_leptons")
        if taken := self.others.keys() & {*NAMES.values(), "bjets", "leptons", "met", "extra_jets", "truth", "events"}:
            raise ValueError(f"others: the name '{min(taken)}' is taken")
        return self

    @property
    def btag_field(self) -> str | None:
        return self.btag and self.btag.removeprefix("Jet_")

    @property
    def has_event_cuts(self) -> bool:
        """Whether any was given, so that the default ones do not apply."""
        return (self.min_btags, self.min_jets, self.min_leptons) != (None, None, None)

    @property
    def needs_jets(self) -> bool:
        return self.btag != NONE or bool(self.min_jets) or not self.has_event_cuts

    @property
    def collections(self) -> dict[str, Cuts]:
        return {source: getattr(self, name) for source, name in NAMES.items()}

    @property
    def sources(self) -> dict[str, tuple[str, ...]]:
        """For each name of selected objects in a formula, the stored collections that they come from."""
        return COLLECTIONS | {name: (cuts.source,) for name, cuts in self.others.items()}

    @property
    def object_cuts(self) -> list[str | Function]:
        """The analyst's own formulas and functions."""
        return [cuts.cut for cuts in (*self.collections.values(), *self.others.values()) if cuts.cut is not None]

    def with_definitions(self, definitions: Mapping[str, str | Function]) -> "Selection":
        """With the definitions written into the cuts on objects, so that it stands alone."""

        def written_in(kinds: Mapping[str, Cuts]) -> dict[str, Cuts]:
            return {
                name: cuts.model_copy(update={"cut": spelled_out(cuts.cut, definitions)})
                for name, cuts in kinds.items()
                if isinstance(cuts.cut, str)
            }

        changes: dict[str, Any] = written_in({name: getattr(self, name) for name in NAMES.values()})
        if others := written_in(self.others):
            changes["others"] = self.others | others
        return self.model_copy(update=changes)

    def changed_by(self, other: "Selection") -> "Selection":
        """This selection, except for the keys that were given to `other`. Its event cuts replace all of these."""
        changes: dict[str, Any] = {}
        if other.has_event_cuts:
            changes = {key: getattr(other, key) for key in _EVENT_CUTS}
        if other.btag is not None and other.btag_field != self.btag_field:
            changes["btag_threshold"] = None  # it was for another discriminant
        return _changed(self, other).model_copy(update=changes | _given(other, "btag_threshold"))

    def for_model(self, trained: "Selection") -> "Selection":
        """What a model sees in an analysis: these objects, but in the pT and eta ranges that it was trained on."""
        changed = trained.changed_by(self)
        ranges = {
            name: getattr(changed, name).model_copy(
                update=getattr(trained, name).model_dump(include={"min_pt", "max_eta"})
            )
            for name in NAMES.values()
        }
        return changed.model_copy(update=ranges | {key: getattr(trained, key) for key in _EVENT_CUTS})

    def selects_the_objects_of(self, other: "Selection") -> bool:
        return all(value == getattr(other, key) for key, value in self if key not in _EVENT_CUTS)

    def branches(self) -> set[str]:
        """Every branch that the selection may read, if the file has it."""
        fields = {name: {*FOUR_VECTOR, "charge", *cuts.ID_FIELDS} for name, cuts in self.collections.items()}
        fields["Jet"] |= {self.btag_field} if self.btag_field else set(choices.DISCRIMINANTS)
        fields |= {name: {"pt", "phi"} for name in choices.met_names(self.met)}
        branches = {f"{name}_{field}" for name, names in fields.items() for field in names}
        branches |= {f"{cuts.source}_{field}" for cuts in self.others.values() for field in FOUR_VECTOR}
        branches |= branches_in(self.object_cuts, (), selected=self.sources)
        return branches if self.year else branches | cms.YEAR_MARKS

    def accept(self, events: ak.Array) -> Accepted:
        """Apply the object cuts alone, which need neither b-tags nor MET."""
        if self.needs_jets or "Jet" in events.fields:
            require(events, "Jet", FOUR_VECTOR)
        year = self.year or choices.year_of(events)
        stored = {name: _stored(events, name) for name in NAMES}
        tables = {name: _columns(events, name, stored[name], cuts, year) for name, cuts in self.collections.items()}
        finite = np.all([finite_events(table) for table in tables.values()], axis=0)
        good = {name: cuts.identified(tables[name], year) for name, cuts in self.collections.items()}
        for name, cuts in self.collections.items():
            if cuts.cut is not None and name in events.fields:
                good[name] &= object_cut(cuts.cut, NAMES[name], stored[name], events)
        if not finite.all():
            good = {name: passes & finite[tables[name].event] for name, passes in good.items()}
        keep = {name: good[name] & cuts.in_acceptance(tables[name]) for name, cuts in self.collections.items()}
        particles = {name: _chosen(tables[name], keep[name]) for name in _PARTICLES}
        is_particle = (_distance_to(particles, tables["Jet"]) <= self.overlap_dr) & (self.overlap_dr > 0)
        is_extra = good["Jet"] & ~keep["Jet"] & ~is_particle & _EXTRA_JETS.in_acceptance(tables["Jet"])
        keep["Jet"] &= ~is_particle
        return Accepted(stored, tables, keep, finite, is_particle, is_extra, particles, year)

    def __call__(self, events: ak.Array) -> Objects:
        """Select the objects of each event, and say which events pass.

        Args:
            events: NanoEvents, or what `hepreco.read` returns.

        Returns:
            The objects of every event, whether it passes or not.
        """
        accepted = self.accept(events)
        stored, finite = accepted.stored, accepted.finite
        met = None if self.met == NONE else events[choices.met_name(events, self.met, accepted.year)]
        if met is not None:
            finite = finite & np.isfinite(flat(met["pt"])) & np.isfinite(flat(met["phi"]))
        tags: dict[str, Array] = {}
        if self.btag != NONE:
            btag = choices.btag_of(stored["Jet"], accepted.year, self.btag_field, self.btag_threshold)
            tags = btag.columns(stored["Jet"])

        tables = {NAMES[name]: table for name, table in accepted.particles.items()}
        lists = {NAMES[n]: subset(stored[n], accepted.keep[n], index=tables[NAMES[n]]["index"]) for n in _PARTICLES}
        for name, keep in (("jets", accepted.keep["Jet"]), ("extra_jets", accepted.is_extra)):
            tables[name] = _chosen(accepted.tables["Jet"], keep)
            own_tags = {field: column[keep] for field, column in tags.items()}
            lists[name] = subset(stored["Jet"], keep, index=tables[name]["index"], **own_tags)

        n_btags = accepted.tables["Jet"].count(tags["btag"] & accepted.keep["Jet"]) if tags else None
        n_leptons = tables["electrons"].counts + tables["muons"].counts
        cuts = {FINITE: finite} | self._event_cuts(n_btags, tables["jets"].counts, n_leptons)
        others = {name: _other_objects(events, name, own, accepted) for name, own in self.others.items()}
        passed = ak.Array(np.all(list(cuts.values()), axis=0))
        objects = Objects(**lists, met=met, passed=passed, others=others, cuts=cuts)
        objects._tables.update(tables)
        return objects

    def event_cut_names(self) -> list[str]:
        """The event cuts that apply, as they stand in a cutflow."""
        nothing = np.zeros(0)
        return list(self._event_cuts(None if self.btag == NONE else nothing, nothing, nothing))

    def _event_cuts(self, n_btags: Array | None, n_jets: Array, n_leptons: Array) -> dict[str, Array]:
        btags, jets, leptons, either = (getattr(self, key) for key in _EVENT_CUTS)
        if not self.has_event_cuts:
            btags, jets, leptons, either = 1, 3, 1, True
        cuts = {f"at least {btags} b-tag": n_btags >= btags} if btags and n_btags is not None else {}
        if either:
            return cuts | {f"at least {jets} jets or {leptons} lepton": (n_jets >= jets) | (n_leptons >= leptons)}
        if jets:
            cuts[f"at least {jets} jets"] = n_jets >= jets
        if leptons:
            cuts[f"at least {leptons} lepton"] = n_leptons >= leptons
        return cuts


def _given(settings: BaseModel, *keys: str) -> dict[str, Any]:
    return {key: getattr(settings, key) for key in settings.model_fields_set if key in keys or not keys}


def _changed(base: SettingsT, changes: BaseModel) -> SettingsT:
    given = _given(changes)
    nested = {key: _changed(getattr(base, key), value) for key, value in given.items() if isinstance(value, Cuts)}
    return base.model_copy(update=given | nested)


def _stored(events: ak.Array, name: str) -> ak.Array:
    return require(events, name, ("pt", "eta", "phi")) if name in events.fields else no_objects(len(events))


def _columns(events: ak.Array, name: str, collection: ak.Array, cuts: Cuts, year: Year | None) -> Table:
    needed = cuts.id_fields(partial(has_branch, events), year) if cuts.identify else ()
    table = four_vectors(collection, *(field for field in needed if field in collection.fields))
    return table.within(MAX_STORED, f"an event has {{}} rows of {name}")


def _chosen(stored: Table, keep: Array) -> Table:
    return stored.only(*FOUR_VECTOR).with_columns(index=stored.position).where(keep)


def _distance_to(particles: dict[str, Table], objects: Table) -> Array:
    return nearest(objects, Table.joined([table.only("eta", "phi") for table in particles.values()]))[1]


def _other_objects(events: ak.Array, name: str, cuts: OtherCuts, accepted: Accepted) -> ak.Array:
    stored = require(events, cuts.source, ("pt", "eta", "phi"))
    table = _columns(events, cuts.source, stored, cuts, accepted.year)
    keep = cuts.in_acceptance(table)
    if cuts.cut is not None:
        keep &= object_cut(cuts.cut, name, stored, events, cuts.source)
    if cuts.overlap_dr:
        keep &= _distance_to(accepted.particles, table) > cuts.overlap_dr
    return subset(stored, keep, index=table.position[keep])
