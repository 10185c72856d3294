"""Joining a generator's records to what a later stage made of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, naming
from hepreco.io.event_file import EventFile, Layout
from hepreco.io.hepmc.records import Records, read_records
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import branch

Missing = Literal["refuse", "fail", "skip"]
Targets = dict[str, Array]
_CHUNK_SIZE = 40_000
_X1 = ("Event_X1", "Generator_x1")  # the first parton's momentum fraction, in Delphes and in NanoAOD


def paired(records: Sequence[str], labels: Sequence[str]) -> list[tuple[Sequence[str], Sequence[str]]]:
    """File by file if there are as many of each, since every job numbers its events anew. Otherwise all together."""
    if len(records) == len(labels):
        return [([one], [other]) for one, other in zip(records, labels, strict=True)]
    return [(records, labels)]


class Labels:
    """The targets of each event in the later stage's files, and the records that they belong to."""

    def __init__(
        self, paths: Sequence[str], layout: Layout, branches: Iterable[str], targets_of: Callable[[ak.Array], Targets]
    ) -> None:
        self._name = paths[0] if len(paths) == 1 else f"{paths[0]} and the other labels"
        parts = [part for path in paths for part in _read(path, layout, {*branches, "event", *_X1}, targets_of)]
        if not parts:
            raise HeprecoError(f"{self._name}: has no events to take labels from")
        self._targets = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self._numbers, self._x1 = self._targets.pop("number"), self._targets.pop("x1")
        self._order = np.argsort(self._numbers, kind="stable")
        self._sorted = self._numbers[self._order]
        self._repeat = bool(np.any(np.diff(self._sorted) == 0))
        self._is_used = np.zeros(len(self._numbers), bool)
        self._n_records = 0

    def joined(self, paths: Sequence[str], missing: Missing) -> Iterator[tuple[str, Records, Array, Targets]]:
        """Each batch of records, which of its events to learn from, and their targets."""
        for path in paths:
            with naming(path):
                for records in filter(len, read_records(path)):
                    rows = self._rows_for(records, missing)
                    self._check_same_events(records, rows)
                    targets = {name: column[rows] for name, column in self._targets.items()}
                    for name, column in targets.items():
                        column[rows < 0] = name == "weight"
                    used = np.flatnonzero((rows >= 0) | (missing == "fail"))
                    yield path, records, used, {name: column[used] for name, column in targets.items()}
        if not self._is_used.all():
            raise HeprecoError(
                f"{self._name}: {np.sum(~self._is_used)} of its {len(self._is_used)} events, such as number "
                f"{self._numbers[~self._is_used][0]}, are not in {', '.join(paths)}; give the records it was made of"
            )

    def _rows_for(self, records: Records, missing: Missing) -> Array:
        """Each event's row, or -1."""
        numbers, start = records.numbers, self._n_records
        self._n_records += len(records)
        if self._repeat:  # as in joined files: the numbers then tell events apart only by their order
            rows = np.arange(start, self._n_records)
            is_clear = np.array_equal(numbers, self._numbers[start : self._n_records])
        else:
            place = np.searchsorted(self._sorted, numbers).clip(max=len(self._sorted) - 1)
            rows = np.where(self._sorted[place] == numbers, self._order[place], -1)
            found = rows[rows >= 0]
            is_clear = not self._is_used[found].any() and len(np.unique(found)) == len(found)
        if not is_clear:
            raise HeprecoError(
                f"event numbers repeat, and {self._name} does not hold the same ones in the same order; "
                "give each job's records and labels as files of their own, in the same order"
            )
        if missing == "refuse" and np.any(rows < 0):
            raise HeprecoError(
                f"event {numbers[rows < 0][0]} is not in {self._name}; set 'missing: fail' if that file holds only "
                "what passed a skim, or 'missing: skip' if some events were not simulated"
            )
        self._is_used[rows[rows >= 0]] = True
        return rows

    def _check_same_events(self, records: Records, rows: Array) -> None:
        """Another job's file has the same event numbers, and would teach nothing but noise."""
        ours, theirs = records.events["x1"], self._x1[rows]
        differs = (rows >= 0) & (ours > 0) & (theirs > 0) & ~np.isclose(ours, theirs, rtol=1e-2, atol=0)
        for event in np.flatnonzero(differs):
            raise HeprecoError(
                f"event {records.numbers[event]} has the parton momentum fraction x1 = {ours[event]:.4g}, but "
                f"{theirs[event]:.4g} in {self._name}, which is therefore made of other records"
            )


def _read(
    path: str, layout: Layout, branches: set[str], targets_of: Callable[[ak.Array], Targets]
) -> Iterator[Targets]:
    with EventFile.open(path, layout) as file:
        if "event" not in file.branches:
            raise HeprecoError("has no event numbers to match records by; name their branch in layout.branches.event")
        for start in range(0, len(file), _CHUNK_SIZE):
            events = file.events(branches, start, start + _CHUNK_SIZE)
            x1 = next((flat(found) for name in _X1 if (found := branch(events, name)) is not None), 0)
            yield targets_of(events) | {
                "number": flat(events["event"]).astype(np.int64),
                "x1": x1 + np.zeros(len(events)),
            }
