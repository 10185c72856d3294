"""Training examples as flat columns on disk, split by event."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from hepreco.batching import equal_length_batches, gather
from hepreco.errors import HeprecoError
from hepreco.physics import keyed_random
from hepreco.physics.arrays import Array, offsets_of
from hepreco.physics.table import Table

_WINDOW_BYTES = 2**30  # of examples that are shuffled together, and so should fit in memory
_PIECES_IN_A_WINDOW = 1000


@dataclass(frozen=True)
class Examples:
    objects: Table
    """Columns with a row for each object."""
    targets: dict[str, Array]
    """Columns with a row for each example."""
    event: Array
    """The event that each example comes from: its place in a chunk, or its number once the chunks are joined."""

    def __len__(self) -> int:
        return self.objects.n_events

    def batches(self, examples: Array, size: int, rng: np.random.Generator) -> list[Array]:
        """In random order, but window by window, so that the disk is not read at random."""
        shuffled: list[Array] = []
        for window in self._windows(examples, rng):
            batches = list(equal_length_batches(self.objects.counts, rng.permutation(window), lambda _: size))
            shuffled += [batches[index] for index in rng.permutation(len(batches))]
        return shuffled

    def batch(self, examples: Array) -> dict[str, Array]:
        return gather(self.objects, examples) | {name: column[examples] for name, column in self.targets.items()}

    def sample(self, examples: Array, most: int) -> Table:
        """The objects of evenly spread examples."""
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
    examples: Examples
    training: Array
    validation: Array


def split(parts: Iterable[Examples], validation_fraction: float, scratch: Path | None) -> Dataset:
    """By the event number, so that copies of an event, in any file, fall on the same side.

    The examples go to nameless files in `scratch`, which vanish with the process, however it ends.
    """
    examples = _spooled(parts, scratch)
    held_out = keyed_random.uniform(examples.event) < validation_fraction
    if held_out.all() or not held_out.any():
        raise HeprecoError(
            f"only {len(held_out)} examples pass the selection and have the truth to learn "
            "from, which is too few to train and validate"
        )
    return Dataset(examples, np.flatnonzero(~held_out), np.flatnonzero(held_out))


def _spooled(parts: Iterable[Examples], scratch: Path | None) -> Examples:
    counts, events = [np.zeros(0, np.int64)], [np.zeros(0, np.uint64)]
    files: dict[tuple[bool, str], tuple[IO[bytes], Array]] = {}
    with ExitStack() as stack:
        for part in filter(len, parts):
            counts.append(part.objects.counts)
            events.append(part.event)
            for is_target, columns in ((False, part.objects.columns), (True, part.targets)):
                for name, column in columns.items():
                    if (is_target, name) not in files:
                        files[is_target, name] = stack.enter_context(tempfile.TemporaryFile(dir=scratch)), column[:0]
                    file, like = files[is_target, name]
                    file.write(np.ascontiguousarray(column, like.dtype).data)
        offsets = offsets_of(np.concatenate(counts))
        mapped: dict[bool, dict[str, Array]] = {False: {}, True: {}}
        for (is_target, name), (file, like) in files.items():
            shape = (len(offsets) - 1 if is_target else offsets[-1], *like.shape[1:])
            file.flush()
            mapped[is_target][name] = (
                np.asarray(np.memmap(file, like.dtype, "r", shape=shape))
                if file.tell()
                else np.empty(shape, like.dtype)
            )
    return Examples(Table(offsets, mapped[False]), mapped[True], np.concatenate(events))
