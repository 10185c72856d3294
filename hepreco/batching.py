"""Batches of events with equal numbers of objects, so that networks need neither padding nor masks."""

from collections.abc import Callable, Iterator

import numpy as np

from hepreco.physics.table import Array, Table


def equal_length_batches(table: Table, events: Array, size: Callable[[int], int]) -> Iterator[Array]:
    """Split `events`, keeping their order within each length. `size` gives the largest batch for a length."""
    events = events[np.argsort(table.counts[events], kind="stable")]
    lengths, starts = np.unique(table.counts[events], return_index=True)
    for length, group in zip(lengths, np.split(events, starts[1:]), strict=False):
        step = size(int(length))
        yield from (group[start : start + step] for start in range(0, len(group), step))


def gather(table: Table, batch: Array) -> dict[str, Array]:
    """Each column as (events, objects, ...)."""
    rows = table.offsets[batch, None] + np.arange(table.counts[batch[0]])
    return {name: column.take(rows, axis=0) for name, column in table.columns.items()}
