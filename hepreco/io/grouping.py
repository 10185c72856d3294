"""Grouping flat columns into collections as NanoEvents has them, each column read at once or on first touch."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, partial
from itertools import count
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents.methods import vector

from hepreco.errors import HeprecoError
from hepreco.io.momenta import OTHER_COORDINATES
from hepreco.physics.arrays import Array
from hepreco.physics.table import FOUR_VECTOR

_Buffers = Callable[[], list[Array]]


def is_supported(kind: ak.types.Type) -> bool:
    """Numbers and strings, in any depth of lists and records."""
    if isinstance(kind, ak.types.RecordType):
        return all(map(is_supported, kind.contents))
    return is_supported(kind.content) if _has_items(kind) else isinstance(kind, ak.types.NumpyType)


def grouped(
    ready: Mapping[str, ak.Array],
    later: Mapping[str, ak.types.Type],
    read: Callable[[str], ak.Array],
    n_events: int,
) -> ak.Array:
    """Events of the columns that are `ready`, and of those to `read` later, whose types are given."""
    return _Assembly(ready, later, read).events(n_events)


class _Assembly:
    """Describes the events to `ak.from_buffers`, which takes a function in place of a buffer that is not read yet."""

    def __init__(
        self, ready: Mapping[str, ak.Array], later: Mapping[str, ak.types.Type], read: Callable[[str], ak.Array]
    ) -> None:
        self._ready = ready
        self._types = {name: column.layout.form.type for name, column in ready.items()}
        for name, kind in self._types.items():
            if not is_supported(kind):
                raise HeprecoError(f"the branch {name} has the type {kind}, which hepreco cannot use")
        self._types |= later
        self._buffers: dict[str, Any] = {}
        self._read_once = cache(
            lambda name: list(_buffers_of(ready[name].layout if name in ready else read(name).layout))
        )

    def events(self, n_events: int) -> ak.Array:
        fields: dict[str, ak.forms.Form] = {}
        collections: dict[str, list[str]] = {}
        for name in self._types:
            collection, _, field = name.partition("_")
            if collection and field and collection not in self._types:
                collections.setdefault(collection, []).append(name)
            else:
                fields[name] = self._column(name)
        for collection, members in collections.items():
            lists = [name for name in members if _is_list(self._types[name])]
            if self._are_objects(collection, members, lists):
                fields[collection] = self._objects(collection, lists)
                fields |= {name: self._column(name) for name in members if name not in lists}
            else:
                fields[collection] = _record({_field(name): self._column(name) for name in members})
        buffers, self._buffers = self._buffers, {}  # a reference cycle would keep each chunk in memory
        return ak.from_buffers(_record(fields), n_events, buffers, behavior=vector.behavior)

    def _are_objects(self, collection: str, members: Collection[str], lists: Collection[str]) -> bool:
        """Whether the lists describe the same objects, and are not merely named alike, as two lists of weights are."""
        if f"{collection}_pt" in members:
            return f"{collection}_pt" in lists
        if len(lists) < len(members):
            return False
        if all(name in self._ready for name in lists):
            first, *others = (self._offsets(name) for name in lists)
            return all(np.array_equal(first, offsets) for offsets in others)
        return len(lists) == 1 or f"n{collection}" in self._types or any(name.endswith("Idx") for name in lists)

    def _objects(self, collection: str, members: list[str]) -> ak.forms.Form:
        leader = min(members, key=lambda name: (name not in self._ready, name != f"{collection}_pt"))
        offsets = self._add("offsets", partial(self._offsets, leader), leader in self._ready)
        fields = {
            _field(name): self._form(self._types[name].content, partial(self._items, name, leader), name, count())
            for name in members
        }
        is_vector = set(FOUR_VECTOR) <= fields.keys() and OTHER_COORDINATES.isdisjoint(fields)
        records = _record(fields, {"__record__": "PtEtaPhiMLorentzVector"} if is_vector else None)
        return ak.forms.ListOffsetForm("i64", records, form_key=offsets)

    def _offsets(self, name: str) -> Array:
        return self._read_once(name)[0]

    def _items(self, name: str, leader: str) -> list[Array]:
        offsets, *items = self._read_once(name)
        if name != leader and not np.array_equal(offsets, self._offsets(leader)):
            raise HeprecoError(f"the branches {leader} and {name} differ in length; see layout.branches")
        return items

    def _column(self, name: str) -> ak.forms.Form:
        return self._form(self._types[name], partial(self._read_once, name), name, count())

    def _form(self, kind: ak.types.Type, buffers: _Buffers, name: str, places: Iterator[int]) -> ak.forms.Form:
        """Takes the buffers in the order in which `_buffers_of` gives them."""
        if isinstance(kind, ak.types.RecordType):
            return ak.forms.RecordForm([self._form(part, buffers, name, places) for part in kind.contents], kind.fields)
        place, is_ready, parameters = next(places), name in self._ready, kind.parameters or None
        if _has_items(kind):
            key = self._add("offsets", lambda: buffers()[place], is_ready)
            items = self._form(kind.content, buffers, name, places)
            return ak.forms.ListOffsetForm("i64", items, parameters=parameters, form_key=key)
        key = self._add("data", lambda: buffers()[place].astype(kind.primitive, copy=False), is_ready)
        return ak.forms.NumpyForm(kind.primitive, parameters=parameters, form_key=key)

    def _add(self, role: str, buffer: Callable[[], Array], is_ready: bool) -> str:
        key = f"node{len(self._buffers)}"
        self._buffers[f"{key}-{role}"] = buffer() if is_ready else buffer
        return key


def _buffers_of(layout: ak.contents.Content) -> Iterator[Array]:
    """Offsets that start at 0, and values, from the outside in."""
    if layout.is_indexed:
        layout = layout.project()
    if layout.is_record:
        for field in layout.fields:
            yield from _buffers_of(layout.content(field))
    elif layout.is_numpy and not layout.inner_shape:
        yield np.ascontiguousarray(layout.data)
    else:
        lists = (layout.to_RegularArray() if layout.is_numpy else layout).to_ListOffsetArray64(True)
        offsets = np.asarray(lists.offsets.data)
        yield offsets
        yield from _buffers_of(lists.content[: offsets[-1]])


def _has_items(kind: ak.types.Type) -> bool:
    return isinstance(kind, ak.types.ListType | ak.types.RegularType)


def _is_list(kind: ak.types.Type) -> bool:
    return _has_items(kind) and kind.parameter("__array__") not in ("string", "bytestring")


def _field(name: str) -> str:
    return name.partition("_")[2]


def _record(fields: Mapping[str, ak.forms.Form], parameters: dict[str, str] | None = None) -> ak.forms.Form:
    return ak.forms.RecordForm(list(fields.values()), list(fields), parameters=parameters)
