"""Ragged collections as flat NumPy columns, the form that the numeric kernels work on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array, events_of, flat, is_plain, kernel, offsets_of, ranges, unpacked

FOUR_VECTOR = ("pt", "eta", "phi", "mass")


@dataclass(frozen=True)
class Table:
    """One row an object; event `i` owns the rows from `offsets[i]` to `offsets[i + 1]`."""

    offsets: Array
    columns: dict[str, Array]

    @classmethod
    def from_awkward(cls, collection: ak.Array, fields: Iterable[str] = FOUR_VECTOR) -> "Table":
        """Read only the named fields, which may also be properties of the collection's behaviour."""
        offsets, rows, content = unpacked(collection)
        stored = content.fields if content.is_record else ()
        columns = {
            f: flat(content.content(f))[rows]
            if f in stored and is_plain(content.content(f))
            else flat(getattr(collection, f))
            for f in fields
        }
        return cls(offsets, columns)

    @classmethod
    def from_rows(cls, event: Array, n_events: int, columns: dict[str, Array]) -> "Table":
        """From rows that are already in event order."""
        return cls(offsets_of(np.bincount(event, minlength=n_events)), columns)

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """For each event, the rows of the first table, then those of the next."""
        offsets = np.sum([table.offsets for table in tables], axis=0)
        first = tables[0].columns
        columns = {name: np.empty((offsets[-1], *column.shape[1:]), column.dtype) for name, column in first.items()}
        start = offsets[:-1]
        for table in tables:
            rows = ranges(start, table.offsets)
            for name, column in columns.items():
                column[rows] = table[name]
            start = start + table.counts
        return cls(offsets, columns)

    @classmethod
    def concatenated(cls, tables: Sequence["Table"]) -> "Table":
        """The events of the first table, then those of the next."""
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0].columns}
        return cls(offsets_of(np.concatenate([table.counts for table in tables])), columns)

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    @property
    def n_events(self) -> int:
        return len(self.offsets) - 1

    @property
    def n_rows(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def event(self) -> Array:
        """The event of each row."""
        return events_of(self.offsets)

    @cached_property
    def position(self) -> Array:
        """The index of each row within its event."""
        return ranges(np.zeros(self.n_events, np.int64), self.offsets)

    def where(self, keep: Array) -> "Table":
        return Table(offsets_of(keep)[self.offsets], self._take(np.flatnonzero(keep)))

    def of_events(self, events: Array) -> "Table":
        offsets = offsets_of(self.counts[events])
        return Table(offsets, self._take(ranges(self.offsets[events], offsets)))

    def sorted_by(self, key: Array) -> "Table":
        """Within each event."""
        return Table(self.offsets, self._take(self.order_by(key)))

    def order_by(self, key: Array) -> Array:
        """The rows that sort each event."""
        return _order_within(self.offsets, key.astype(float))

    def sorted_by_pt(self) -> "Table":
        return self.sorted_by(-self["pt"])

    def with_columns(self, **columns: Array) -> "Table":
        return Table(self.offsets, self.columns | columns)

    def within(self, limit: int, what: str) -> "Table":
        """Itself, unless an event has more rows than that. `what` describes such an event, with {} for its count."""
        if (most := self.counts.max(initial=0)) > limit:
            raise HeprecoError(f"{what.format(most)}; the limit is {limit}")
        return self

    def only(self, *names: str) -> "Table":
        return Table(self.offsets, {name: self[name] for name in names})

    def count(self, flags: Array) -> Array:
        """How many of each event's rows are flagged."""
        return np.diff(offsets_of(flags)[self.offsets])

    def sum(self, values: Array) -> Array:
        """Add one value a row into one value an event."""
        return np.bincount(self.event, weights=values, minlength=self.n_events)

    def ragged(self, values: Array | ak.Array) -> ak.Array:
        """Split one value a row into one list an event."""
        return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(self.offsets), ak.to_layout(values)))

    def to_awkward(self, with_name: str | None = None, behavior: dict[Any, Any] | None = None) -> ak.Array:
        contents = [ak.contents.NumpyArray(c) if isinstance(c, np.ndarray) else c.layout for c in self.columns.values()]
        records = ak.contents.RecordArray(
            contents, list(self.columns), self.n_rows, parameters={"__record__": with_name} if with_name else None
        )
        return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(self.offsets), records), behavior=behavior)

    def _take(self, rows: Array) -> dict[str, Array]:
        return {name: column.take(rows, axis=0) for name, column in self.columns.items()}


@kernel
def _order_within(offsets: Array, key: Array) -> Array:
    """An insertion sort: events are short, and usually in order already."""
    order = np.arange(len(key))
    for event in range(len(offsets) - 1):
        for row in range(offsets[event], offsets[event + 1]):
            place = row
            while place > offsets[event] and key[order[place - 1]] > key[row]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = row
    return order
