"""Opening a file of any format, and reading its branches under NanoAOD's names and units."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, naming
from hepreco.io import faults, formats, grouping, momenta, typos, units
from hepreco.io.columns import Column, Entries
from hepreco.io.layout import Layout
from hepreco.io.renaming import Renaming
from hepreco.physics.arrays import flat

__all__ = ["EventFile", "Layout", "read"]

_Result = TypeVar("_Result")


class EventFile:
    """An open file of events. In a `with EventFile.open(...)` block, errors gain the file's name."""

    unmatched: dict[str, str]
    """The layout's entries for truth that the file lacks, as collision data does: our name to the missing branch."""
    remarks: list[str]
    """Sentences about the conventions that were applied in reading."""

    def __init__(self, path: str | Path, layout: Layout | None = None) -> None:
        self.path, self.layout = str(path), layout or Layout()
        self.close = weakref.finalize(self, faults.guarded(self.path, self._open).close)

    def _open(self) -> ExitStack:
        with ExitStack() as resources:
            self._stamp = self._on_disk()
            self._store, self.uuid = formats.open_store(self.path, self.layout.tree, resources)
            self._format = formats.format_of(self._store)
            renaming = Renaming(self.layout, self._store, self._format.columns())
            self._format.check(renaming.columns)
            self.unmatched, self.remarks = renaming.unmatched, list(self._format.remarks)
            if definition := self.layout.branches.get("Jet_btag"):
                self.remarks = [remark for remark in self.remarks if "b-tagged" not in remark]
                self.remarks.append(f"By the layout, a jet is b-tagged by {definition}.")
            lacks_truth = bool(self.unmatched) or not _is_simulation(renaming.columns)
            columns = units.in_gev(renaming.columns, self.layout, lacks_truth)
            self._columns = self._unshadowed(momenta.completed(columns, self._store))
            units.check_unit(self._columns, self.layout, self._head)
            return resources.pop_all()

    @classmethod
    @contextmanager
    def open(cls, path: str | Path, layout: Layout | None = None) -> Iterator["EventFile"]:
        with naming(path), closing(cls(path, layout)) as file:
            yield file

    def __len__(self) -> int:
        return self._store.n_events

    @property
    def branches(self) -> set[str]:
        return set(self._columns)

    @property
    def format(self) -> str:
        return self._format.name

    @property
    def identified(self) -> bool:
        """Whether objects are identified although NanoAOD's fields for that are missing."""
        return self._format.identified or self.layout.base is not None

    @property
    def btag_definition(self) -> str | None:
        """What `Jet_btag` stands for, where a format or layout makes it. Files that are compared should agree."""
        return self.layout.branches.get("Jet_btag", self._format.btag_definition)

    @property
    def filters(self) -> list[str]:
        """Flags of the experiment's standard event cleaning, which an event must pass."""
        return [name for name in self._format.filters if name in self._columns]

    @property
    def simulated(self) -> bool:
        return _is_simulation(self._columns)

    def runs(self) -> dict[str, float]:
        """The sums `genEventCount` and `genEventSumw` over all generated events, where the file has them."""
        if self._format.is_whole and "genWeight" in self._columns:
            weights = flat(self.events(["genWeight"]).genWeight).astype(float)
            return {"genEventCount": float(len(self)), "genEventSumw": float(weights[np.isfinite(weights)].sum())}
        return self._guarded(self._sums_of_histograms if self.layout.sums_histogram else self._format.runs)

    def _sums_of_histograms(self) -> dict[str, float]:
        histograms = self._store.objects(str(self.layout.sums_histogram)).values()
        if not self.simulated:
            return {}
        if not histograms:
            raise HeprecoError(
                f"has no histogram {self.layout.sums_histogram}; mend layout.sums_histogram, or set it to null"
            )
        count, weights = np.sum([histogram.values()[:2] for histogram in histograms], axis=0, dtype=float)
        return {"genEventCount": float(count), "genEventSumw": float(weights)}

    def origin(self) -> dict[str, Any] | None:
        """How `hepreco generate` made the file, if it did."""
        return self._guarded(self._format.origin)

    def events(
        self, branches: Iterable[str], start: int = 0, stop: int | None = None, *, lazy: bool = False
    ) -> ak.Array:
        """Those of `branches` that the file has, grouped into collections as in NanoEvents.

        With `lazy`, all other branches are there too, and are read on first touch, while the file is open.
        """
        return self._events(branches, start, stop, self._read if lazy else None)

    def _events(
        self, branches: Iterable[str], start: int, stop: int | None, read_later: Callable[..., ak.Array] | None
    ) -> ak.Array:
        start, stop, _ = slice(start, stop).indices(len(self))
        entries = Entries(self._store, start, max(start, stop))
        ready = {name: self._read(entries, name) for name in sorted(self._columns.keys() & set(branches))}
        later = {name: kind for name, kind in self._types.items() if name not in ready} if read_later else {}
        return grouping.grouped(ready, later, partial(read_later or self._read, entries), len(entries))

    def _read(self, entries: Entries, name: str) -> ak.Array:
        return self._guarded(partial(self._columns[name].read, entries), name)

    def _head(self, name: str) -> ak.Array:
        entries = Entries(self._store, 0, min(units.HEAD, len(self)))
        return faults.guarded(self.path, partial(self._columns[name].read, entries), name)

    def _guarded(self, read: Callable[[], _Result], branch: str | None = None) -> _Result:
        if not self.close.alive:
            raise HeprecoError("the file has been closed")
        if self._on_disk() not in (self._stamp, None):
            raise HeprecoError("the file has changed since it was opened")
        return faults.guarded(self.path, read, branch)

    def _on_disk(self) -> tuple[int, int] | None:
        """What changes when a local file is written again. One that has been deleted stays readable."""
        with suppress(OSError):
            status = Path(self.path).stat()
            return status.st_size, status.st_mtime_ns
        return None

    @cached_property
    def _types(self) -> dict[str, ak.types.Type]:
        """Of the columns that can be read, except for uproot's counters."""
        types = {}
        for name, column in self._columns.items():
            if not _is_counter(name, self._columns):
                with suppress(HeprecoError):
                    types[name] = self._guarded(partial(column.form, self._store)).type
        return {name: kind for name, kind in types.items() if grouping.is_supported(kind)}

    def _unshadowed(self, columns: dict[str, Column]) -> dict[str, Column]:
        """A branch with the name of a collection, such as `MET` beside `MET_pt`, gets an underscore at its end."""
        named_alike = [name for name in columns if "_" not in name and f"{name}_pt" in columns]
        for name in (name for name in named_alike if not _is_counter(f"{name}_pt", columns)):
            columns.setdefault(f"{name}_", columns.pop(name))
            if name not in self.layout.branches.values():
                self.remarks.append(f"The branch {name} has the name of a collection, and is read as {name}_.")
        return columns


def _is_counter(name: str, columns: dict[str, Column]) -> bool:
    """uproot writes one such as `nJet_pt` beside each list that is not part of a collection."""
    return name.startswith("n") and "_" in name and name[1:] in columns


def _is_simulation(columns: dict[str, Column]) -> bool:
    return "genWeight" in columns or "GenPart_pdgId" in columns


def read(path: str | Path, layout: Layout | None = None, *, start: int = 0, stop: int | None = None) -> ak.Array:
    """Open a NanoAOD, Delphes or PHYSLITE file, or any other with a layout, as events under NanoAOD's names.

    A branch is read when it is first used, so the file stays open for as long as the events exist.

    Args:
        path: A ROOT or parquet file, or its URL.
        layout: How the file differs from NanoAOD, if its format is not recognised.
        start: The first entry.
        stop: The entry after the last; by default the end of the file.

    Returns:
        An awkward array with one record an event, in GeV. Collections such as `Jet` hold four-vectors.

    Examples:
        >>> events = hepreco.read(sample, stop=100)
        >>> len(events)
        100
        >>> bool(ak.all(events.Jet.energy >= events.Jet.pt))
        True
    """
    with naming(path):
        file = EventFile(path, layout)
    if file.simulated:
        typos.check_matched_somewhere({file.path: file.unmatched})

    def read_later(entries: Entries, name: str) -> ak.Array:
        with naming(path):
            return file._read(entries, name)

    return file._events((), start, stop, read_later)
