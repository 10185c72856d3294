"""The selected objects of some events."""

from dataclasses import dataclass, field

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics import choices, cms
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import four_vectors, has_none, no_objects, without_none
from hepreco.physics.table import Table

_ALWAYS_THERE = ("jets", "electrons", "muons", "photons")


@dataclass(frozen=True)
class Objects:
    """Selected objects, with one entry for each event.

    A `Selection` returns these. Build them yourself to give a model the objects of your own selection. Results
    point to an object by its field `index`, which a `Selection` adds, or else by its place in the list given here.

    Args:
        jets: Events x jets, with a boolean field `btag` or one of NanoAOD's b-tag discriminants.
        electrons: Events x electrons. Like the muons and photons, they count as empty if left out.
        muons: Events x muons.
        photons: Events x photons.
        met: The missing transverse momentum of each event, with `pt` and `phi`.
        passed: Whether each event passes the event cuts; by default all do.
        extra_jets: Good jets that are too soft or too forward for `jets`. A top model takes them as context.
        others: Further collections by name, such as large-radius jets.

    Examples:
        >>> jets = events.Jet[events.Jet.pt > 30]
        >>> objects = hepreco.Objects(jets=jets, met=events.MET)
        >>> len(objects.jets) == len(events), int(ak.sum(ak.num(objects.muons)))
        (True, 0)
    """

    jets: ak.Array
    electrons: ak.Array = None
    muons: ak.Array = None
    photons: ak.Array = None
    met: ak.Array = None
    passed: ak.Array = None
    extra_jets: ak.Array = None
    others: dict[str, ak.Array] = field(default_factory=dict)
    cuts: dict[str, Array] = field(default_factory=dict, repr=False)
    """The event cuts behind `passed`, in order."""
    _tables: dict[str, Table] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        n_events = len(self.jets)
        for name in (*_ALWAYS_THERE, "extra_jets"):
            given = getattr(self, name)
            if given is not None:
                object.__setattr__(self, name, _as_lists(name, given))
            elif name in _ALWAYS_THERE:
                object.__setattr__(self, name, no_objects(n_events))
        if self.passed is None:
            object.__setattr__(self, "passed", ak.Array(np.ones(n_events, bool)))
        for name in (*_ALWAYS_THERE, "extra_jets", "met", "passed"):
            if getattr(self, name) is not None and len(getattr(self, name)) != n_events:
                raise ValueError(f"{name} has {len(getattr(self, name))} events, but jets has {n_events}")

    def collection(self, name: str) -> ak.Array:
        """One collection by its name, also if it is among the `others`."""
        return self.others[name] if name in self.others else getattr(self, name)

    def table(self, name: str) -> Table:
        """The four-vectors and `index` of one collection, as flat columns."""
        if name not in self._tables:
            collection = self.collection(name)
            table = four_vectors(collection, *{"index"} & set(collection.fields))
            self._tables[name] = table if "index" in table.columns else table.with_columns(index=table.position)
        return self._tables[name]

    @property
    def btagged(self) -> Array:
        """Whether each jet is b-tagged, as a flat array."""
        return self._tags()["btag"]

    @property
    def btag_levels(self) -> Array:
        """For each jet, how many of the loose, medium and tight working points it passes; -1 for a yes-or-no tag."""
        tags = self._tags()
        levels = tags.get("btagLevel", np.full(len(tags["btag"]), choices.NO_LEVEL, np.int8))
        # The analyst may have replaced the tags of a selection's jets.
        return np.where((levels >= 2) == tags["btag"], levels, np.int8(choices.NO_LEVEL))

    def _tags(self) -> dict[str, Array]:
        if "btag" not in self.jets.fields:
            years = cms.possible_years({f"Jet_{name}" for name in self.jets.fields}.__contains__, ())
            return choices.btag_of(self.jets, years[0] if years else None).columns(self.jets)
        tags = {name: flat(self.jets[name]) for name in ("btag", "btagLevel") if name in self.jets.fields}
        if tags["btag"].dtype != bool:
            raise HeprecoError("the jets' field btag must be True or False, not a score")
        return tags


def _as_lists(name: str, given: ak.Array) -> ak.Array:
    if given.ndim != 2:
        raise ValueError(f"{name} must hold a list of objects for each event")
    if has_none(given) and "index" not in given.fields:
        given = ak.with_field(given, ak.local_index(given), "index")
    return without_none(given)
