"""Batches of events with equal numbers of objects, so that networks need neither padding nor masks."""

from collections.abc import Callable, Iterator

import numpy as np

from hepreco.physics.arrays import Array
from hepreco.physics.table import Table

Network = Callable[[dict[str, Array]], dict[str, Array]]
"""A function from a network's inputs to its outputs, both by name."""

_ROWS_IN_A_BATCH = 2048  # keeps a layer's activations in the processor's cache
# Vectorised kernels round the last few values of a tensor differently. With whole multiples of this many events
# there are no such last few, so an event's result is the same to the bit whatever else is in its batch.
_BATCH_MULTIPLE = 16


def equal_length_batches(lengths: Array, events: Array, size: Callable[[int], int]) -> Iterator[Array]:
    """Split `events`, keeping their order within each length. `size` gives the largest batch for a length."""
    events = events[np.argsort(lengths[events], kind="stable")]
    found, starts = np.unique(lengths[events], return_index=True)
    for length, group in zip(found, np.split(events, starts[1:]), strict=False):
        step = size(int(length))
        yield from (group[start : start + step] for start in range(0, len(group), step))


def rows_of(table: Table, batch: Array) -> Array:
    """As (events, objects)."""
    rows: Array = table.offsets[batch, None] + np.arange(table.counts[batch[0]])
    return rows


def gather(table: Table, batch: Array) -> dict[str, Array]:
    """Each column as (events, objects, ...)."""
    rows = rows_of(table, batch)
    return {name: column.take(rows, axis=0) for name, column in table.columns.items()}


def inference_size(length: int) -> int:
    return max(_ROWS_IN_A_BATCH // max(length, 1) // _BATCH_MULTIPLE, 1) * _BATCH_MULTIPLE


def run_batches(network: Network, table: Table) -> Iterator[tuple[Array, dict[str, Array]]]:
    """Each batch of the events that have rows, with the network's outputs for the column `objects`."""
    for batch in equal_length_batches(table.counts, np.flatnonzero(table.counts), inference_size):
        filled = np.pad(batch, (0, -len(batch) % _BATCH_MULTIPLE), mode="edge")
        outputs = network({"objects": table["objects"].take(rows_of(table, filled), axis=0)})
        yield batch, {name: output[: len(batch)] for name, output in outputs.items()}
