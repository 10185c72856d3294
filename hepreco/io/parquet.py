"""Parquet files, with one row an event."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

import awkward as ak
import fsspec
import numpy as np
import pyarrow
import pyarrow.parquet

from hepreco.errors import HeprecoError
from hepreco.io.columns import Store, member, without_nulls
from hepreco.physics.arrays import Array, offsets_of


class _Leaf(NamedTuple):
    """A column, or one field of its records: the names that lead to it, and the lists around its values."""

    path: tuple[str, ...]
    depth: int
    kind: pyarrow.DataType


class ParquetTable(Store):
    """A field `pt` of a column `Jet` of records is named `Jet.pt`."""

    def __init__(self, path: str, resources: ExitStack) -> None:
        super().__init__()
        filesystem, location = fsspec.url_to_fs(path)
        self._file = pyarrow.parquet.ParquetFile(resources.enter_context(filesystem.open(location, cache_type="none")))
        leaves = [leaf for field in self._file.schema_arrow for leaf in _leaves(field.type, (field.name,))]
        self._leaves = {".".join(leaf.path): leaf for leaf in leaves}
        self._counts = Counter(".".join(leaf.path) for leaf in leaves)
        self.names, self.n_events = self._leaves.keys(), self._file.metadata.num_rows
        sizes = [self._file.metadata.row_group(group).num_rows for group in range(self._file.num_row_groups)]
        self._edges = offsets_of(np.array(sizes, np.int64))
        self._last: tuple[tuple[str, int, int], ak.Array] | None = None

    def form(self, name: str) -> ak.forms.Form:
        leaf = self._leaf(name)
        if pyarrow.types.is_integer(leaf.kind) or pyarrow.types.is_floating(leaf.kind) or leaf.kind == pyarrow.bool_():
            form = ak.forms.from_dtype(np.dtype(leaf.kind.to_pandas_dtype()))
        elif leaf.kind in (pyarrow.string(), pyarrow.large_string()):
            form = ak.to_layout([""]).form
        else:
            raise HeprecoError(f"the branch {name} has the type {leaf.kind}, which hepreco cannot use")
        for _ in range(leaf.depth):
            form = ak.forms.ListOffsetForm("i64", form)
        return form

    def block_edges(self, name: str) -> Array:
        return self._edges

    def unpack(self, name: str, start: int, stop: int) -> ak.Array:
        column, *inner = self._leaf(name).path
        # A column of records is unpacked whole, and its fields are asked for one after the other.
        if self._last is None or self._last[0] != (column, start, stop):
            groups = np.flatnonzero((self._edges[1:] > start) & (self._edges[:-1] < stop))
            table = self._file.read_row_groups(groups.tolist(), columns=[column], use_threads=False)
            rows = table[column].slice(start - self._edges[groups[0]], stop - start)
            self._last = (column, start, stop), ak.from_arrow(rows.combine_chunks())
        return without_nulls(name, member(self._last[1], inner))

    def _leaf(self, name: str) -> _Leaf:
        if self._counts[name] > 1:
            raise HeprecoError(f"two columns are named {name}")
        return self._leaves[name]


def _leaves(kind: pyarrow.DataType, path: tuple[str, ...], depth: int = 0) -> Iterator[_Leaf]:
    kind = getattr(kind, "storage_type", kind)
    if pyarrow.types.is_struct(kind):
        for field in kind:
            yield from _leaves(field.type, (*path, field.name), depth)
    elif hasattr(kind, "value_field"):
        yield from _leaves(kind.value_type, path, depth + 1)
    else:
        yield _Leaf(path, depth, kind)
