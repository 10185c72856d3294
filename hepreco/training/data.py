"""Training examples as flat columns on disk, split by event."""

import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepreco.atomic import saving
from hepreco.batching import equal_length_batches, gather
from hepreco.errors import HeprecoError
from hepreco.physics import keyed_random
from hepreco.physics.arrays import Array, offsets_of
from hepreco.physics.table import Table

_WINDOW_BYTES = 2**30  # of examples that are shuffled together, and so should fit in memory
_PIECES_IN_A_WINDOW = 1000


@dataclass(frozen=True)
class Examples:
    """What a network learns from: events, or for a tagger jets, each with a list of objects."""

    objects: Table
    """Columns with a row for each object."""
    targets: dict[str, Array]
    """Columns with a row for each example."""
    event: Array
    """The event that each example comes from: its place in a chunk, or its number once the chunks are joined."""

    def __len__(self) -> int:
        return self.objects.n_events

    def batches(self, examples: Array, size: int, rng: np.random.Generator) -> list[Array]:
        """The given examples in batches of equal length and in random order.

        A set that is too large for memory is shuffled one window at a time, so that the disk is not read at random.
        """
        shuffled: list[Array] = []
        for window in self._windows(examples, rng):
            batches = list(equal_length_batches(self.objects.counts, rng.permutation(window), lambda _: size))
            shuffled += [batches[index] for index in rng.permutation(len(batches))]
        return shuffled

    def batch(self, examples: Array) -> dict[str, Array]:
        return gather(self.objects, examples) | {name: column[examples] for name, column in self.targets.items()}

    def sample(self, examples: Array, most: int) -> Table:
        """The objects of at most `most` of the given examples, evenly spread."""
        return self.objects.of_events(examples[:: 1 + len(examples) // most])

    def _windows(self, examples: Array, rng: np.random.Generator) -> Iterator[Array]:
        size = sum(column.nbytes for column in (*self.objects.columns.values(), *self.targets.values()))
        if (n_windows := 1 + size // _WINDOW_BYTES) == 1:
            yield examples
            return
        pieces = np.array_split(examples, n_windows * _PIECES_IN_A_WINDOW)
        for chosen in np.split(rng.permutation(len(pieces)), n_windows):
            yield np.concatenate([pieces[index] for index in chosen])


@dataclass(frozen=True)
class Dataset:
    """The examples, and the indices of those that are for training and for validation."""

    examples: Examples
    training: Array
    validation: Array


class Spool:
    """Collects examples in nameless files in the folder `scratch`, which vanish with the process, however it ends."""

    def __init__(self, scratch: Path | None) -> None:
        self._scratch = scratch or Path(tempfile.gettempdir())
        self._counts, self._events = [np.zeros(0, np.int64)], [np.zeros(0, np.uint64)]
        self._objects: dict[str, _Column] = {}
        self._targets: dict[str, _Column] = {}

    def add(self, part: Examples) -> None:
        if not len(part):
            return
        self._counts.append(part.objects.counts)
        self._events.append(part.event)
        with saving(f"{self._scratch}: the training's scratch files"):
            for spooled, columns in ((self._objects, part.objects.columns), (self._targets, part.targets)):
                for name, column in columns.items():
                    if name not in spooled:
                        spooled[name] = _Column(column, self._scratch)
                    spooled[name].extend(column)

    def split(self, validation_fraction: float) -> Dataset:
        """By the event number, so that all examples and copies of an event, in any file, fall on the same side."""
        objects, targets = ({name: c.mapped() for name, c in side.items()} for side in (self._objects, self._targets))
        rows = Table(offsets_of(np.concatenate(self._counts)), objects)
        examples = Examples(rows, targets, np.concatenate(self._events))
        draws = keyed_random.uniform(examples.event)
        held_out = (draws < validation_fraction) | (draws == draws.min(initial=1))  # even a tiny sample gives one event
        if held_out.all():
            raise HeprecoError(
                f"only {len(held_out)} examples, of {len(np.unique(examples.event))} events, pass the selection and "
                "have the truth to learn from, which is too few to train and validate"
            )
        return Dataset(examples, np.flatnonzero(~held_out), np.flatnonzero(held_out))


class _Column:
    """An array that grows on disk, with the type and the shape of rows that `like` has."""

    def __init__(self, like: Array, folder: Path) -> None:
        self._dtype, self._row_shape, self._n_rows = like.dtype, like.shape[1:], 0
        # Unbuffered, so that a full disk shows while writing, and not again while closing.
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def extend(self, rows: Array) -> None:
        unwritten = np.ascontiguousarray(rows, self._dtype).reshape(-1).view(np.uint8)
        while len(unwritten):
            unwritten = unwritten[self._file.write(unwritten.data) :]
        self._n_rows += len(rows)

    def mapped(self) -> Array:
        shape = (self._n_rows, *self._row_shape)
        if not self._file.tell():  # an empty file cannot be mapped
            return np.empty(shape, self._dtype)
        return np.asarray(np.memmap(self._file, self._dtype, "r", shape=shape))
