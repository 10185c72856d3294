"""Objects and four-vectors as values, and the sources that their fields are read from."""

import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, did_you_mean
from hepreco.physics import kinematics
from hepreco.physics.arrays import Array, unpacked
from hepreco.physics.collections import has_none
from hepreco.physics.formulas.reading import DERIVED
from hepreco.physics.formulas.values import ABSENT, Column, Kind, Rows, Value, all_known, result, taken
from hepreco.physics.table import FOUR_VECTOR, Table

_ALONG_THE_BEAM = ("eta", "mass", "rapidity", "energy", "pz")
_CARTESIAN = ("px", "py", "pz", "energy")
_ROUNDING = 1e-10  # of a squared mass, relative to the squared energy


class Source:
    """The fields of some objects, each read when it is first asked for."""

    def __init__(
        self,
        name: str,
        fields: Collection[str],
        read: Callable[[str], Value],
        branches: str = "",
        origin: "ak.contents.RecordArray | Sequence[Things]" = (),
    ) -> None:
        """`branches` names their stored collection, and `origin` is the records or objects that they are made of."""
        self.name, self.fields, self.branches, self.origin = name, fields, branches, origin
        self._read, self._values = read, dict[str, Value]()

    def __getitem__(self, field: str) -> Value:
        if field not in self.fields:
            raise self.lacks(field)
        if field not in self._values:
            self._values[field] = self._read(field)
        return self._values[field]

    def lacks(self, field: str) -> HeprecoError:
        branch = f" (the branch {self.branches}_{field} is missing)" if self.branches else ""
        hint = did_you_mean(field, [*self.fields, *FOUR_VECTOR, *DERIVED] if field not in FOUR_VECTOR else ())
        return HeprecoError(f"{self.name} has no field '{field}'{branch}{hint}")


@dataclass(frozen=True, eq=False)
class Things(Value):
    """One object or four-vector for each row."""

    source: Source
    index: Array | None = None
    """Each row's place in the source, or -1; None if the rows are the source's own."""

    @classmethod
    def of(cls, rows: Rows, source: Source) -> "Things":
        return cls(rows, all_known(len(rows)), source)

    @property
    def is_transverse(self) -> bool:
        return "eta" not in self.source.fields

    def field(self, name: str) -> Value:
        if name not in self.source.fields and {"pt", "phi"} <= set(self.source.fields):
            if name in _ALONG_THE_BEAM and self.is_transverse:
                raise HeprecoError(
                    f"{self.source.name} has no {name}, as it is known only across the beam; use pt, phi, px, py or "
                    "delta_phi, as in the transverse mass sqrt(2 * a.pt * met.pt * (1 - cos(delta_phi(a, met))))"
                )
            if name in DERIVED:
                return vector(self.cartesian(), self).field(name)
        value = self.source[name]
        if value.rows.owner is not None and self.rows.owner is None and self.index is None:
            return value  # a list among branches that only share a prefix
        value = replace(value, rows=self.rows) if self.index is None else value.take(self.rows, self.index)
        return value.missing_with(self)

    def column(self, name: str) -> Column:
        value = self.field(name)
        if not isinstance(value, Column):
            raise HeprecoError(f"the field {name} of {self.source.name} is not a number")
        return value

    def cartesian(self) -> Array:
        """(rows, 4): px, py, pz and energy; only the first two of a transverse vector. 0 where it is missing."""
        if isinstance(self.source, Vectors):
            parts = self.source.parts if self.index is None else taken(self.source.parts, self.index, 0)
        elif self.is_transverse:
            pt, phi = (self.column(name).floats for name in ("pt", "phi"))
            parts = np.transpose([pt * np.cos(phi), pt * np.sin(phi)])
        else:
            pt, eta, phi = (self.column(name).floats for name in FOUR_VECTOR[:3])
            mass = np.maximum(self.column("mass").floats, 0) if "mass" in self.source.fields else np.zeros_like(pt)
            parts = np.transpose(kinematics.cartesian(pt, eta, phi, mass))
        return np.where(self.known[:, None], parts, 0) if self.state.any() else parts

    def _take(self, index: Array) -> dict[str, Any]:
        return {"index": index if self.index is None else taken(self.index, index, -1)}


class Vectors(Source):
    """Computed four-vectors, or transverse ones."""

    def __init__(self, parts: Array, rows: Rows) -> None:
        fields = (*FOUR_VECTOR, *DERIVED) if parts.shape[1] == 4 else ("pt", "phi", "px", "py")
        read = partial(Vectors._computed, weakref.proxy(self))  # a cycle would keep the arrays in memory
        super().__init__("a four-vector" if parts.shape[1] == 4 else "a sum with MET", fields, read)
        self.parts, self._rows = parts, rows

    @cached_property
    def _cylindrical(self) -> dict[str, Array]:
        px, py, pz, energy = np.pad(self.parts, ((0, 0), (0, 4 - self.parts.shape[1]))).T
        found = kinematics.cylindrical(px, py, pz, energy)
        squared = energy**2 - found["pt"] ** 2 - pz**2
        # A difference of four-vectors can be spacelike, and then has a negative mass, as in ROOT.
        found["mass"] = np.where(squared < -_ROUNDING * energy**2, -np.sqrt(np.abs(squared)), found["mass"])
        return found | {"rapidity": np.arctanh(pz / energy)}

    def _computed(self, field: str) -> Column:
        column = Column.of(
            self._rows, self.parts[:, _CARTESIAN.index(field)] if field in _CARTESIAN else self._cylindrical[field]
        )
        if field in ("eta", "phi", "rapidity"):  # a sum over no objects has no direction
            return replace(column, state=np.where(self.parts.any(axis=1), column.state, ABSENT))
        return column


def as_things(value: Value, written: str = "it") -> Things:
    if not isinstance(value, Things):
        raise HeprecoError(f"{written} is not an object or a four-vector")
    return value


def vector(parts: Array, *inputs: Value) -> Things:
    """The vectors with these Cartesian parts, computed from values that have the same rows."""
    return Things.of(inputs[0].rows, Vectors(parts, inputs[0].rows)).missing_with(*inputs)


def joined(name: str, parts: Sequence[Things]) -> Source:
    """The objects of the first part, then those of the next, with the fields that all of them have."""
    rows = Rows.of_events(sum(len(part.rows) for part in parts))

    def read(field: str) -> Column:
        if any(field not in part.source.fields for part in parts):
            owners = " and ".join(part.source.name for part in parts if field in part.source.fields)
            raise HeprecoError(f"{name} has no field '{field}', as only {owners} have it; write {owners}.{field}")
        columns = [part.column(field) for part in parts]
        column = Column.of(rows, np.concatenate([column.data for column in columns]))
        return replace(column, state=np.concatenate([column.state for column in columns]))

    return Source(name, {field for part in parts for field in part.source.fields}, read, origin=parts)


def value_of(name: str, array: ak.Array, events: Rows, branches: str = "") -> Value:
    """An awkward array with a number, a record, or a list of either for each event."""
    if array.ndim == 1:
        return _items(name, array.layout, events, branches)
    if array.ndim > 2:
        raise HeprecoError(f"{name} holds lists within lists; use a Python function for it")
    array = ak.fill_none(array, [], axis=0) if array.layout.is_option else array
    index: Array | slice
    if has_none(array):
        packed = ak.to_packed(array).layout.to_ListOffsetArray64(True)
        offsets, index, content = np.asarray(packed.offsets.data), slice(0, None), packed.content
    else:
        offsets, index, content = unpacked(array)
    rows = Rows(name, Table(offsets, {}), events, is_bare=bool(branches) and "pt" not in array.fields)
    if isinstance(index, slice):
        return _items(name, content[index], rows, branches)
    return _items(name, content, rows, branches).take(rows, index)


def _items(name: str, layout: ak.contents.Content, rows: Rows, branches: str) -> Value:
    """The layout's items as a value, which has these rows if there are as many."""
    if layout.is_option or layout.is_indexed:
        indexed = layout.to_IndexedOptionArray64() if layout.is_option else layout
        value = _items(name, indexed.content, rows, branches).take(rows, np.asarray(indexed.index.data))
        return replace(value, about=frozenset([name])) if layout.is_option else value
    if layout.is_record:

        def read(field: str) -> Value:
            content, label = layout.content(field), f"{name}.{field}"
            if rows.owner is None and content.purelist_depth > 1:
                return value_of(f"{name}_{field}", ak.Array(content), rows, branches and f"{branches}_{field}")
            value = _items(label, content, rows, "")
            if isinstance(value, Column):  # numbers that may be missing count as being about their record
                return replace(value, field_name=field, about=frozenset([name] if value.about else []))
            return value

        return Things(rows, all_known(layout.length), Source(name, layout.fields, read, branches, layout))
    if layout.parameter("__array__") == "string":
        texts = layout.to_list()
        return Column.of(rows, np.array(texts, str), choices=tuple(texts))
    if layout.is_unknown:
        return Column.of(rows, np.zeros(0))
    if layout.is_numpy and not layout.inner_shape:
        return Column.of(rows, np.asarray(layout.data), field_name=branches and name)
    return Lists(rows, all_known(layout.length), ak.Array(layout), np.arange(layout.length))


@dataclass(frozen=True, eq=False)
class Lists(Value):
    """A list for each object. Formulas can use only a top's list of jets."""

    lists: ak.Array
    index: Array

    def padded(self, width: int) -> Array:
        """(rows, width) of whole numbers, with -1 for those that are missing."""
        filled = ak.fill_none(ak.pad_none(self.lists, width, clip=True), -1)
        return taken(ak.to_numpy(filled).astype(np.int64), self.index, -1)

    def _take(self, index: Array) -> dict[str, Any]:
        return {"index": taken(self.index, index, -1)}


def with_fields(things: Things, name: str, fields: Mapping[str, Callable[[], Array | Value]]) -> Things:
    """With further fields, or others in place of its own, each given as a function that computes it."""

    def read(field: str) -> Value:
        value = fields[field]() if field in fields else things.field(field)
        return value if isinstance(value, Value) else Column.of(things.rows, value)

    # What is stored beside a four-vector does not follow it through corrections and variations.
    names = (set(things.source.fields) - set(DERIVED)) | set(fields)
    return Things.of(things.rows, Source(name, names, read, things.source.branches, [things]))


def delta_phi(a: Things, b: Things) -> Column:
    first, second = a.column("phi"), b.column("phi")
    return result((first.floats - second.floats + np.pi) % (2 * np.pi) - np.pi, Kind.NUMBER, first, second)


def delta_r(a: Things, b: Things) -> Column:
    first, second, across = a.column("eta"), b.column("eta"), delta_phi(a, b)
    return result(np.hypot(first.floats - second.floats, across.data), Kind.NUMBER, first, second, across)
