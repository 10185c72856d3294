"""Training examples, read once into flat columns and split by event."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np

from hepreco.batching import equal_length_batches, gather
from hepreco.errors import HeprecoError
from hepreco.physics import keyed_random
from hepreco.physics.collections import flat
from hepreco.physics.table import Array, Table
from hepreco.progress import progress_bar
from hepreco.reading import EventFile, Layout

_CHUNK_SIZE = 40_000


@dataclass(frozen=True)
class Examples:
    objects: Table
    """Columns with a row for each object."""
    targets: dict[str, Array]
    """Columns with a row for each example."""
    event: Array
    """The event that each example comes from."""

    def __len__(self) -> int:
        return self.objects.n_events

    @classmethod
    def concatenated(cls, parts: Sequence["Examples"]) -> "Examples":
        targets = {name: np.concatenate([part.targets[name] for part in parts]) for name in parts[0].targets}
        return cls(
            Table.concatenated([part.objects for part in parts]), targets, np.concatenate([p.event for p in parts])
        )

    def batches(self, examples: Array, size: int, rng: np.random.Generator) -> list[Array]:
        batches = list(equal_length_batches(self.objects.counts, rng.permutation(examples), lambda _: size))
        return [batches[index] for index in rng.permutation(len(batches))]

    def batch(self, examples: Array) -> dict[str, Array]:
        return gather(self.objects, examples) | {name: column[examples] for name, column in self.targets.items()}


@dataclass(frozen=True)
class Dataset:
    examples: Examples
    training: Array
    validation: Array
    sources: list[dict[str, Any]]


def load_dataset(
    paths: Sequence[str],
    layout: Layout,
    branches: set[str],
    make: Callable[[ak.Array], Examples],
    validation_fraction: float,
) -> Dataset:
    """The split follows the event number, so that copies of an event, in any file, fall on the same side."""
    parts, draws, sources = [], [], []
    with progress_bar("Reading", len(paths)) as advance:
        for path in paths:
            with EventFile.open(path, layout) as file:
                for numbers, events in _chunks(file, branches):
                    parts.append(make(events))
                    draws.append(keyed_random.uniform(numbers[parts[-1].event]))
                sources.append({"file": path.rpartition("/")[2], "events": len(file), "generated": file.origin()})
            advance(1)
    held_out = np.concatenate([np.zeros(0), *draws]) < validation_fraction
    if held_out.all() or not held_out.any():
        raise HeprecoError(
            f"{', '.join(paths[:3])}: only {len(held_out)} examples pass the selection and have the truth to learn "
            "from, which is too few to train and validate"
        )
    return Dataset(Examples.concatenated(parts), np.flatnonzero(~held_out), np.flatnonzero(held_out), sources)


def _chunks(file: EventFile, branches: set[str]) -> Iterator[tuple[Array, ak.Array]]:
    for start in range(0, len(file), _CHUNK_SIZE):
        events = file.events(branches | {"run", "luminosityBlock", "event"}, start, start + _CHUNK_SIZE)
        yield flat(events["event"]) if "event" in events.fields else start + np.arange(len(events)), events
