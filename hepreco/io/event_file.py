"""Opening TTree, RNTuple and parquet files, and reading their branches under NanoAOD's names and units."""

import gc
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Literal

import awkward as ak
import fsspec
import numpy as np
import pyarrow.parquet
import uproot
from coffea.nanoevents.methods import vector
from pydantic import field_validator

from hepreco.errors import HeprecoError, UnreadableFileError, did_you_mean, naming, one_line
from hepreco.physics.arrays import flat, is_plain, unpacked
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.settings import Settings

# Fields that `vector` would take for a second set of coordinates, as the position of an SV is.
_OTHER_COORDINATES = frozenset(
    ["x", "y", "z", "t", "px", "py", "pz", "e", "E", "energy", "m", "M", "tau", "rho", "theta"]
)
_IN_ENERGY_UNITS = ("_pt", "_mass", "_energy", "_sumEt")


class Layout(Settings):
    """How a file differs from NanoAOD."""

    tree: str = "Events"
    branches: dict[str, str] = {}  # noqa: RUF012
    """NanoAOD's name to the file's. A trailing `*` on both sides renames a whole collection."""
    unit: Literal["GeV", "MeV"] = "GeV"
    scale: dict[str, float] = {}  # noqa: RUF012
    """Factors on single branches, by NanoAOD's name: 0.1 turns mm into its cm."""

    @field_validator("branches")
    @classmethod
    def _wildcards_pair_up(cls, branches: dict[str, str]) -> dict[str, str]:
        for ours, theirs in branches.items():
            if ours.endswith("*") != theirs.endswith("*"):
                raise ValueError(f"'{ours}: {theirs}' needs a trailing * on both sides, or on neither")
        return branches

    def rename(self, stored: Iterable[str]) -> dict[str, str]:
        """Our name for each stored branch."""
        names = list(stored)
        single = {theirs for theirs in self.branches.values() if not theirs.endswith("*")}
        renamed: dict[str, str] = {}
        for ours, theirs in sorted(self.branches.items(), key=lambda pair: not pair[0].endswith("*")):
            if ours.endswith("*"):
                found = {
                    ours[:-1] + name[len(theirs) - 1 :]: name
                    for name in names
                    if name.startswith(theirs[:-1]) and name not in single
                }
            else:
                found = {ours: theirs} if theirs in names else {}
            if not found and not ours.startswith(("Gen", "gen")):  # collision data has no truth to rename
                raise HeprecoError(f"the branch {theirs}, given for {ours}, is missing{did_you_mean(theirs, names)}")
            renamed |= found
        replaced = tuple(ours[:-1] for ours in self.branches if ours.endswith("*"))
        return {name: name for name in names if not name.startswith(replaced)} | renamed


class EventFile:
    """An open file of events. In a `with EventFile.open(...)` block, errors gain the file's name."""

    def __init__(self, path: str | Path, layout: Layout | None = None) -> None:
        self.path, self.layout = str(path), layout or Layout()
        with ExitStack() as resources:
            with self._reading():
                opener = _Parquet if self.path.endswith(".parquet") else _Root
                self._source = opener(self.path, self.layout.tree, resources)
            self._stored = self.layout.rename(self._source.names)
            self.close = resources.pop_all().close

    @classmethod
    @contextmanager
    def open(cls, path: str | Path, layout: Layout | None = None) -> Iterator["EventFile"]:
        with naming(path), closing(cls(path, layout)) as file:
            yield file

    def __len__(self) -> int:
        return self._source.n_events

    @property
    def branches(self) -> set[str]:
        return set(self._stored)

    @property
    def uuid(self) -> str | None:
        """The same for every copy of a ROOT file."""
        return self._source.uuid

    def runs(self) -> dict[str, float]:
        """The sums `genEventCount` and `genEventSumw` of the Runs tree, where it has them."""
        with self._reading():
            return self._source.runs()

    def origin(self) -> dict[str, Any] | None:
        """How `hepreco generate` made the file, if it did."""
        with self._reading():
            return self._source.origin()

    def events(self, branches: Iterable[str], start: int = 0, stop: int | None = None) -> ak.Array:
        """Those of `branches` that the file has, grouped into collections as in NanoEvents."""
        wanted = set(branches)
        wanted |= {name.removesuffix("mass") + "energy" for name in wanted - self.branches if name.endswith("_mass")}
        names = sorted(wanted & self.branches)
        stop = len(self) if stop is None else min(stop, len(self))
        with self._reading():
            stored = self._source.read({self._stored[name] for name in names}, start, stop)
        columns = {name: self._in_our_units(name, stored[self._stored[name]]) for name in names}
        return _grouped(columns, stop - start)

    def _in_our_units(self, name: str, column: ak.Array) -> ak.Array:
        column = column * self.layout.scale[name] if name in self.layout.scale else column
        return column / 1000 if self.layout.unit == "MeV" and name.endswith(_IN_ENERGY_UNITS) else column

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (HeprecoError, MemoryError):
            raise
        except FileNotFoundError:
            raise UnreadableFileError("no such file") from None
        except Exception as error:  # each codec and protocol has its own
            raise UnreadableFileError(f"cannot be read, and may be damaged ({one_line(error)})") from None


def read(path: str | Path, layout: Layout | None = None, *, start: int = 0, stop: int | None = None) -> ak.Array:
    """All branches of a file as events, under NanoAOD's names and in GeV."""
    with EventFile.open(path, layout) as file:
        collections = {name.partition("_")[0] for name in file.branches if "_" in name}
        counters = {name for name in file.branches if name[0] == "n" and name[1:].partition("_")[0] in collections}
        return file.events(file.branches - counters, start, stop)


def _grouped(columns: dict[str, ak.Array], n_events: int) -> ak.Array:
    fields: dict[str, ak.Array] = {}
    collections: dict[str, dict[str, ak.Array]] = {}
    for name, column in columns.items():
        collection, _, field = name.partition("_")
        if field and collection not in columns:
            collections.setdefault(collection, {})[field] = column
        else:
            fields[name] = column
    fields |= {name: _zipped(name, members) for name, members in collections.items()}
    return _record(fields, n_events)


def _zipped(name: str, members: dict[str, ak.Array]) -> ak.Array:
    if name == "Jet":  # files for training taggers often hold one jet an entry
        members = {field: ak.from_regular(c[:, None]) if c.ndim == 1 else c for field, c in members.items()}
    lists = [unpacked(column) if column.ndim > 1 else None for column in members.values()]
    offsets = lists[0] and lists[0][0]
    if offsets is None or not all(other and np.array_equal(other[0], offsets) for other in lists):
        if "pt" in members and members["pt"].ndim > 1:
            raise HeprecoError(f"the branches of {name} ({', '.join(members)}) differ in length")
        return _record(members, len(next(iter(members.values()))))
    columns = {
        field: flat(content)[rows] if is_plain(content) else ak.Array(content)[rows]
        for field, (_, rows, content) in zip(members, filter(None, lists), strict=True)
    }
    if {"pt", "eta", "energy"} <= columns.keys():
        momentum = columns["pt"] * np.cosh(columns["eta"])
        columns.setdefault("mass", np.sqrt(np.maximum(columns.pop("energy") ** 2 - momentum**2, 0)))
    is_vector = set(FOUR_VECTOR) <= columns.keys() and _OTHER_COORDINATES.isdisjoint(columns)
    return Table(offsets, columns).to_awkward("PtEtaPhiMLorentzVector" if is_vector else None)


def _record(fields: dict[str, ak.Array], n_events: int) -> ak.Array:
    layout = ak.contents.RecordArray([field.layout for field in fields.values()], list(fields), n_events)
    return ak.Array(layout, behavior=vector.behavior)


class _Root:
    def __init__(self, path: str, tree: str, resources: ExitStack) -> None:
        local = "://" not in path
        if local:
            _check_root_header(path)
        # Not a memory map, which would count all that has been read towards a batch job's memory.
        options = {"handler": uproot.MultithreadedFileSource, "use_threads": False} if local else {}
        self._file = resources.enter_context(uproot.open({path: None}, array_cache=None, **options))
        if local and self._file.file.fEND > Path(path).stat().st_size:
            raise UnreadableFileError(f"truncated: {Path(path).stat().st_size} of {self._file.file.fEND} bytes")
        trees = self._file.keys(cycle=False, filter_classname=["TTree", "ROOT::RNTuple"])
        if tree not in trees:
            raise UnreadableFileError(f"has no tree '{tree}' (its trees: {', '.join(trees) or 'none'})")
        with _without_garbage_collection():
            self._tree = self._file[tree]
            self.names: list[str] = self._tree.keys()
        self.n_events: int = self._tree.num_entries
        self.uuid: str | None = str(self._file.file.uuid)

    def read(self, names: set[str], start: int, stop: int) -> dict[str, ak.Array]:
        return {name: self._tree[name].array(entry_start=start, entry_stop=stop) for name in names}

    def runs(self) -> dict[str, float]:
        stored = self._file["Runs"].keys() if "Runs" in self._file else []
        names = [name for name in stored if name.rstrip("_") in ("genEventCount", "genEventSumw")]
        return {name.rstrip("_"): float(ak.sum(self._file["Runs"][name].array())) for name in names}

    def origin(self) -> dict[str, Any] | None:
        return json.loads(self._file["hepreco"]) if "hepreco" in self._file else None


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Parsing real NanoAOD's thousands of branches makes so many objects that the collector slows it by a third."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _check_root_header(path: str) -> None:
    with Path(path).open("rb") as file:
        header = file.read(512)
    if not header:
        raise UnreadableFileError("the file is empty")
    if not header.startswith(b"root"):
        raise UnreadableFileError("not a ROOT file")
    if len(header) < 512:
        raise UnreadableFileError(f"truncated: only {len(header)} bytes")


class _Parquet:
    def __init__(self, path: str, tree: str, resources: ExitStack) -> None:
        filesystem, location = fsspec.url_to_fs(path)
        self._file = pyarrow.parquet.ParquetFile(resources.enter_context(filesystem.open(location)))
        self.names: list[str] = self._file.schema_arrow.names
        self.n_events: int = self._file.metadata.num_rows
        self.uuid: str | None = None

    def read(self, names: set[str], start: int, stop: int) -> dict[str, ak.Array]:
        sizes = [self._file.metadata.row_group(group).num_rows for group in range(self._file.num_row_groups)]
        edges = np.cumsum([0, *sizes])
        groups = np.flatnonzero((edges[1:] > start) & (edges[:-1] < stop))
        table = self._file.read_row_groups(groups.tolist(), columns=list(names), use_threads=False)
        table = table.slice(start - edges[groups[0]] if len(groups) else 0, stop - start)
        columns = {name: ak.drop_none(ak.from_arrow(table[name].combine_chunks())) for name in names}
        if any(len(column) != stop - start for column in columns.values()):
            raise UnreadableFileError("has events with null in place of a value")
        return columns

    def runs(self) -> dict[str, float]:
        return {}

    def origin(self) -> dict[str, Any] | None:
        return None
