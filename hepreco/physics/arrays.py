"""From awkward's layouts to flat NumPy arrays, and the arithmetic of offsets."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import awkward as ak
import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile a loop over flat columns, and keep the machine code on disk."""
    return cast(_Function, numba.njit(cache=True, error_model="numpy")(function))


def as_kernel_input(values: Array, dtype: type) -> Array:
    """Of one type and layout, however the file stored it, as each other one would be compiled anew."""
    return np.require(values, dtype, ("C", "W"))


def offsets_of(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def flat(values: ak.Array | ak.contents.Content) -> Array:
    """All values of a column, in event order."""
    layout = getattr(values, "layout", values)
    if layout.is_numpy:
        return np.asarray(layout.data).reshape(-1)
    if layout.is_indexed and is_plain(layout):
        return cast(Array, flat(layout.content)[np.asarray(layout.index.data)])
    if layout.is_list and is_plain(layout.content):
        _, rows, content = unpacked(values)
        return flat(content)[rows]
    return np.asarray(ak.to_numpy(ak.ravel(values), allow_missing=False))


def unpacked(lists: ak.Array | ak.contents.Content) -> tuple[Array, Array | slice, ak.contents.Content]:
    """The lists' offsets, and their items as rows of a layout.

    Done on layouts, because each of awkward's own operations costs as much as a thousand events do.
    """
    layout = getattr(lists, "layout", lists)
    while not layout.is_list:
        layout = (
            layout.to_RegularArray() if layout.is_numpy and layout.inner_shape else _without_missing(layout).project()
        )
    starts, stops = np.asarray(layout.starts.data), np.asarray(layout.stops.data)[: layout.length]
    offsets, content = offsets_of(stops - starts), layout.content
    rows: Array | slice = slice(starts[0], stops[-1]) if len(starts) else slice(0, 0)
    if not np.array_equal(starts[1:], stops[:-1]):
        rows = ranges(starts.astype(np.int64), offsets)
    while content.is_indexed or content.is_option:
        content = content.to_IndexedOptionArray64() if content.is_option else content
        rows, content = np.asarray(content.index.data)[rows], content.content
        if (rows < 0).any():
            raise ValueError("a collection has None in place of an object")
    return offsets, rows, content


def _without_missing(layout: ak.contents.Content) -> ak.contents.Content:
    if not (layout.is_option or layout.is_indexed) or (layout.is_option and not layout.mask_as_bool(True).all()):
        raise ValueError("a list of objects is needed for each event")
    return layout


def is_plain(layout: ak.contents.Content) -> bool:
    """One number a row."""
    if layout.is_indexed and not layout.is_option:
        return is_plain(layout.content)
    return bool(layout.is_numpy and not layout.inner_shape)


@kernel
def events_of(offsets: Array) -> Array:
    """A running count of the events that have ended, as a loop over each one's few rows would mispredict its end."""
    ended = np.zeros(offsets[-1] + 1, np.int64)
    for stop in offsets[1:]:
        ended[stop] += 1
    return np.cumsum(ended[:-1])


@kernel
def ranges(starts: Array, offsets: Array) -> Array:
    """For each event, as many consecutive numbers from its start as it has rows."""
    rows = events_of(offsets)
    for row, event in enumerate(rows):
        rows[row] = starts[event] + row - offsets[event]
    return rows
