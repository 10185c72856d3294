"""Ragged collections as flat NumPy columns, the form that the numeric kernels work on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, cast

import awkward as ak
import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FOUR_VECTOR = ("pt", "eta", "phi", "mass")

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile a loop over flat columns, and keep the machine code on disk."""
    return cast(_Function, numba.njit(cache=True, error_model="numpy")(function))


def offsets_of(counts: Array) -> Array:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


@dataclass(frozen=True)
class Table:
    """One row an object; event `i` owns the rows from `offsets[i]` to `offsets[i + 1]`."""

    offsets: Array
    columns: dict[str, Array]

    @classmethod
    def from_awkward(cls, collection: ak.Array, fields: Iterable[str] = FOUR_VECTOR) -> "Table":
        """Read only the named fields, which may also be properties of the collection's behaviour."""
        ragged = {field: getattr(collection, field) for field in fields}
        counts = ak.to_numpy(ak.num(next(iter(ragged.values())), axis=1), allow_missing=False)
        flat = {field: ak.to_numpy(ak.flatten(column), allow_missing=False) for field, column in ragged.items()}
        return cls(offsets_of(counts), flat)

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
            rows = start[table.event] + table.position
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
        return np.repeat(np.arange(self.n_events), self.counts)

    @cached_property
    def position(self) -> Array:
        """The index of each row within its event."""
        return cast(Array, np.arange(self.n_rows) - self.offsets[self.event])

    def where(self, keep: Array) -> "Table":
        rows = np.flatnonzero(keep)
        return Table.from_rows(self.event[rows], self.n_events, self._take(rows))

    def of_events(self, events: Array) -> "Table":
        chosen = Table(offsets_of(self.counts[events]), {})
        return Table(chosen.offsets, self._take(self.offsets[events][chosen.event] + chosen.position))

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

    def sum(self, values: Array) -> Array:
        """Add one value a row into one value an event."""
        return np.bincount(self.event, weights=values, minlength=self.n_events)

    def ragged(self, values: Array | ak.Array) -> ak.Array:
        """Split one value a row into one list an event."""
        return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(self.offsets), ak.to_layout(values)))

    def to_awkward(self, **options: Any) -> ak.Array:
        return ak.Array(self.ragged(ak.zip(self.columns, depth_limit=1)), **options)

    def _take(self, rows: Array) -> dict[str, Array]:
        return {name: column[rows] for name, column in self.columns.items()}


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
