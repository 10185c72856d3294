"""What the names in a formula stand for: selected objects, the models' outputs, and the file's own branches."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, did_you_mean
from hepreco.physics.arrays import Array, flat, offsets_of
from hepreco.physics.collections import branch, has_none
from hepreco.physics.formulas.arrays import as_awkward
from hepreco.physics.formulas.combinations import MEMBERS, Combinations, members
from hepreco.physics.formulas.objects import Lists, Source, Things, as_things, joined, value_of, with_fields
from hepreco.physics.formulas.reading import COLLECTIONS, PRODUCTS
from hepreco.physics.formulas.values import ABSENT, Column, Rows, Value, ValueT, lacking
from hepreco.physics.objects import Objects
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.physics.top_pair import top_pair

_JETS_OF_A_TOP = 3


class Names:
    """The values for one chunk of events. Each is built when a formula first uses it."""

    def __init__(
        self,
        events: ak.Array,
        objects: Objects | None,
        outputs: Mapping[str, ak.Array],
        defined: Mapping[str, Callable[[], Value]],
    ) -> None:
        self.events, self.objects, self.outputs, self._defined = events, objects, outputs, defined
        self.rows = Rows.of_events(len(events))
        self._values: dict[str, Value] = {}
        self.computed: dict[tuple[str, bool], tuple[Value, Array]] = {}
        """What the evaluators remember of the parts of formulas."""

    def __getitem__(self, name: str) -> Value:
        if name not in self._values:
            self._values[name] = self._look_up(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        yield from (*self.selected, "met", "True", "False", *self.outputs, *self._defined)
        for name in self.events.fields:
            yield from (name, *(f"{name}_{field}" for field in self.events[name].fields))

    @property
    def selected(self) -> list[str]:
        return [*COLLECTIONS, *(self.objects.others if self.objects else ())]

    def field(self, things: Things, name: str, written: str) -> Value:
        """A field of some objects. A top's `jets` and `lepton`, and a combination's `members`, are objects too."""
        fields = things.source.fields
        if name == MEMBERS and isinstance(things.source, Combinations):
            return members(things, things.source, written)
        if name == "jets" and name in fields and isinstance(slots := things.field(name), Lists):
            return self._jets_of(things, slots, written)
        if name == "lepton" and name not in fields and {"electron", "muon"} <= set(fields):
            return self._lepton_of(things, written)
        return things.field(name)

    def pair_of(self, tops: Things, written: str) -> Value:
        return value_of(written, top_pair(self.events, as_awkward(tops, self.events)), self.rows)

    def linked(self, stored: ValueT, index: Column, written: str) -> ValueT:
        """The entries of a stored list that an index field points to; absent for -1, and past the list's end."""
        event, lists = index.rows.event, stored.rows.table
        exists = index.known & (index.data >= 0) & (index.data < lists.counts[event])
        found = stored.take(index.rows, np.where(exists, lists.offsets[event] + index.data.astype(np.int64), -1))
        return replace(found.missing_with(index), about=index.about | {written})

    def _look_up(self, name: str) -> Value:
        if name in self._defined:
            return self._defined[name]()
        if name in self.selected:
            return self._by_falling_pt(name)
        if name == "met":
            return self._met()
        if name in list(self.outputs):  # by its keys, as looking one up may run a network
            return self._output(name)
        collection, _, field = name.partition("_")
        if name in self.events.fields:
            return value_of(name, self.events[name], self.rows, name)
        if branch(self.events, name) is not None:
            # An ntuple's met_x or jets_pt belongs to a list of its own, and not to what those names mean here.
            label = (
                f"{collection}_*"
                if collection in (*self.selected, "met", *self.outputs, *self._defined)
                else collection
            )
            return as_things(value_of(label, self.events[collection], self.rows, collection)).field(field)
        if f"n{name}" in self.events.fields:  # a collection that is only counted
            rows = Rows(name, Table(offsets_of(flat(self.events[f"n{name}"]).astype(np.int64)), {}), self.rows)
            return Things.of(rows, Source(name, (), dict[str, Value]().__getitem__, name))
        if name[0] == "n" and name[1:] in self.events.fields and self.events[name[1:]].ndim > 1:
            return Column.of(self.rows, self[name[1:]].rows.table.counts)
        raise HeprecoError(f"there is no branch or collection '{name}'{did_you_mean(name, self)}")

    def _output(self, name: str) -> Value:
        output = self.outputs[name]
        value = value_of(name, output, self.rows)
        if output.ndim == 2 and has_none(output) and "Jet" in self.events.fields:
            # A tagger answers for each stored jet, with None for those outside its selection.
            stored = self["Jet"].rows
            if np.array_equal(stored.table.offsets, value.rows.table.offsets):
                return replace(value, rows=stored)
        return value

    def _objects(self, name: str) -> Objects:
        if self.objects is None:
            raise HeprecoError(f"'{name}' cannot be used here, as the objects are not selected yet")
        return self.objects

    def _met(self) -> Things:
        met = self._objects("met").met
        if met is None:
            raise HeprecoError("there is no met, as selection.met is none")
        things = as_things(value_of("met", met, self.rows))
        things = with_fields(things, "met", {name: partial(flat, getattr(met, name)) for name in ("pt", "phi")})
        things.source.fields = set(things.source.fields) - {"eta", "mass"}  # some formats fill them in
        return things

    def _as_selected(self, name: str) -> Things:
        """One collection, in the order of the selection."""
        objects = self._objects(name)
        things = as_things(value_of(name, objects.collection(name), self.rows, COLLECTIONS.get(name, ("",))[0]))
        table = objects.table(name)
        fields = {field: partial(table.__getitem__, field) for field in (*FOUR_VECTOR, "index")}
        return with_fields(things, name, fields | ({"btag": lambda: objects.btagged} if name == "jets" else {}))

    def _by_falling_pt(self, name: str) -> Things:
        if name == "bjets":
            jets = as_things(self["jets"])
            tagged = jets.column("btag").is_true
            return jets.take(jets.rows.where(name, tagged), np.flatnonzero(tagged))
        parts = self._leptons() if name == "leptons" else [self._as_selected(name)]
        starts = offsets_of(np.array([len(part.rows) for part in parts]))
        places = Table.joined(
            [
                part.rows.table.with_columns(pt=part.column("pt").floats, place=start + np.arange(len(part.rows)))
                for part, start in zip(parts, starts, strict=False)
            ]
        ).sorted_by_pt()
        rows = Rows(name, Table(places.offsets, {}), self.rows)
        source = joined(name, parts) if len(parts) > 1 else parts[0].source
        return replace(Things.of(rows, source), index=places["place"])

    def _leptons(self) -> list[Things]:
        """Without a flavour that the file does not store, which has none of the other's fields."""
        parts = {name: self._as_selected(name) for name in ("electrons", "muons")}
        stored = [part for name, part in parts.items() if len(part.rows) or COLLECTIONS[name][0] in self.events.fields]
        return stored or list(parts.values())

    def _stored(self, name: str) -> Things:
        """A stored collection, with the `index` that the selected objects have too."""
        things = as_things(self[name])
        fields: dict[str, Callable[[], Array | Value]] = {
            "index": lambda: things.rows.table.position,
            "mass": partial(_mass, things),
        }
        if name == "Jet":
            fields["btag"] = partial(Names._btag, weakref.proxy(self), things)  # weak, as `_values` may come to hold it
        return with_fields(things, name, fields)

    def _btag(self, stored: Things) -> Value:
        """The selection's decision for each stored jet; absent for one that it did not select."""
        jets = self._as_selected("jets")
        place = np.full(len(stored.rows), -1)
        place[stored.rows.table.offsets[jets.rows.event] + jets.column("index").data] = np.arange(len(jets.rows))
        return jets.column("btag").take(stored.rows, place)

    def _jets_of(self, tops: Things, slots: Lists, written: str) -> Value:
        rows = Rows(written, Table(_JETS_OF_A_TOP * np.arange(len(tops.rows) + 1), {}), tops.rows)
        index = replace(Column.of(rows, slots.padded(_JETS_OF_A_TOP).ravel()), about=tops.about)
        return self.linked(self._stored("Jet"), replace(index, state=lacking(tops.state)[rows.table.event]), written)

    def _lepton_of(self, tops: Things, written: str) -> Things:
        parts: list[Things] = []
        place = np.full(len(tops.rows), -1)
        for name in PRODUCTS["lepton"]:
            if name in self.events.fields:
                found = self.linked(self._stored(name), tops.column(name.lower()), written)
                place[found.known] = len(parts) * len(tops.rows) + np.flatnonzero(found.known)
                parts.append(found)
        if not parts:
            raise HeprecoError("a top has no lepton, as the branches Electron_pt and Muon_pt are missing")
        state = np.maximum((place < 0) * np.int8(ABSENT), tops.state)
        return Things(tops.rows, state, joined(written, parts), place, about=tops.about | {written})


def _mass(things: Things) -> Array:
    return np.maximum(things.column("mass").data, 0) if "mass" in things.source.fields else np.zeros(len(things.rows))
