"""ROOT files, with their events in a TTree or an RNTuple."""

import gc
import queue
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from hepreco.errors import HeprecoError, UnreadableFileError, did_you_mean, one_line
from hepreco.io.columns import Store, member, without_nulls
from hepreco.physics.arrays import Array, offsets_of

_TREES = ["TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple"]
# Older uproot has a list's items, `_0`, and a class's base, `:_0`, in the paths of an RNTuple's fields.
_UNNAMED_LEVEL = re.compile(r"\.(_0|:_\d+)(?=\.|$)")
_NUMBER_LEAVES = {f"TLeaf{code}" for code in "OBSILFD"}
_SMALLEST_FILE = 512  # bytes


class _RemoteSource(uproot.source.fsspec.FSSpecSource):
    """fsspec returns a failed request's error in place of its bytes, which older uproot then takes for data."""

    def chunks(self, ranges: list[tuple[int, int]], notifications: queue.Queue[Any], **_: Any) -> list[Any]:
        starts, stops = [int(start) for start, _ in ranges], [int(stop) for _, stop in ranges]
        answers = self._fs.cat_ranges([self._file_path] * len(ranges), starts, stops)
        chunks = []
        for start, stop, answer in zip(starts, stops, answers, strict=True):
            if isinstance(answer, BaseException):
                raise answer
            chunks.append(uproot.source.chunk.Chunk(self, start, stop, uproot.source.futures.TrivialFuture(answer)))
            notifications.put(chunks[-1])
        return chunks


class RootFile:
    def __init__(self, path: str, resources: ExitStack) -> None:
        local = "://" not in path
        size = Path(path).stat().st_size if local else _SMALLEST_FILE
        if size < _SMALLEST_FILE:
            raise UnreadableFileError(f"truncated: only {size} bytes")
        # Not a memory map, which would count all that has been read towards a batch job's memory.
        options = (
            {"handler": uproot.MultithreadedFileSource, "use_threads": False} if local else {"handler": _RemoteSource}
        )
        self.directory = resources.enter_context(uproot.open({path: None}, array_cache=None, **options))
        if local and self.directory.file.fEND > size:
            raise UnreadableFileError(f"truncated: {size} of {self.directory.file.fEND} bytes")
        self.uuid = str(self.directory.file.uuid)
        self._cycles: dict[str, list[str]] = {}
        for key in self.directory.keys(filter_classname=_TREES):
            self._cycles.setdefault(key.rpartition(";")[0], []).append(key)

    @property
    def trees(self) -> list[str]:
        return list(self._cycles)

    def first_of(self, wanted: Sequence[str]) -> Store:
        """The first of these trees that the file has. A name may end in a cycle, as `Events;2` does."""
        for name in wanted:
            if name in self._cycles or name in self._cycles.get(name.rpartition(";")[0], ()):
                return self.tree(name)
        hint = did_you_mean(wanted[0], self.trees) if len(self.trees) > 1 else ""
        mend = f"; name one with layout.tree, or let `hepreco inspect` propose a layout{hint}" if self.trees else ""
        raise UnreadableFileError(f"has no tree '{wanted[0]}' (its trees: {', '.join(self.trees) or 'none'}){mend}")

    def tree(self, name: str, *, newest_cycle: bool = False) -> Store:
        """The newest cycle. Older ones must be ROOT's own backups of it, or their events would be lost."""
        with _without_garbage_collection():
            keys = sorted(self._cycles.get(name, [name]), key=lambda key: int(key.rpartition(";")[2]))
            *older, newest = (self.directory[key] for key in (keys[-1:] if newest_cycle else keys))
            if not all(_is_backup(tree, newest) for tree in older):
                raise HeprecoError(
                    f"holds different trees under one name ({', '.join(keys)}); "
                    f"write them as one, or choose one with layout.tree: '{keys[-1]}'"
                )
            return _TTree(self, newest) if isinstance(newest, uproot.TTree) else _RNTuple(self, newest)


def _is_backup(older: Any, newest: Any) -> bool:
    if not (isinstance(older, uproot.TTree) and isinstance(newest, uproot.TTree)):
        return bool(older.num_entries == 0)
    first_baskets = [
        {branch.member("fBasketSeek")[0] for branch in tree.itervalues() if branch.member("fWriteBasket")}
        for tree in (older, newest)
    ]
    return bool(older.num_entries <= newest.num_entries and first_baskets[0] <= first_baskets[1])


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


class _Tree(Store):
    def __init__(self, file: RootFile, tree: Any, branches: Sequence[tuple[str, Any]]) -> None:
        super().__init__()
        self._file, self._tree = file, tree
        self._branches = dict(branches)
        self._repeated = {name for name, count in Counter(name for name, _ in branches).items() if count > 1}
        self.names, self.n_events = self._branches.keys(), int(tree.num_entries)

    def _branch(self, name: str) -> Any:
        if name in self._repeated:
            raise HeprecoError(f"two branches are named {name}")
        return self._branches[name]

    def beside(self, tree: str, *, newest_cycle: bool = False) -> Store | None:
        return self._file.tree(tree, newest_cycle=newest_cycle) if tree in self._file.trees else None

    def objects(self, pattern: str) -> dict[str, Any]:
        directory = self._file.directory
        return {key: directory[key] for key in directory.keys(filter_name=pattern, cycle=False, recursive=False)}


class _TTree(_Tree):
    def __init__(self, file: RootFile, tree: Any) -> None:
        leaves = [(path, branch) for path, branch in tree.iteritems() if not branch.branches]
        counts = Counter(branch.name for _, branch in leaves)
        short = {path: branch.name if counts[branch.name] == 1 else path for path, branch in leaves}
        super().__init__(file, tree, [(short[path], branch) for path, branch in leaves])
        self.long_names = {path: name for path, name in short.items() if path != name}
        self._forms: dict[object, ak.forms.Form] = {}

    def form(self, name: str) -> ak.forms.Form:
        """NanoAOD's thousands of branches are of a few kinds, and uproot is asked once for each kind."""
        branch = self._branch(name)
        kind = _kind_of_numbers(branch) or name
        try:
            if kind not in self._forms:
                self._forms[kind] = branch.interpretation.awkward_form(branch.file)
            return self._forms[kind]
        except (
            uproot.interpretation.objects.CannotBeAwkward,
            uproot.interpretation.identify.UnknownInterpretation,
        ) as error:
            raise HeprecoError(f"the branch {name} has a type that uproot cannot read ({one_line(error)})") from None

    def block_edges(self, name: str) -> Array:
        return np.asarray(self._branch(name).entry_offsets)

    def unpack(self, name: str, start: int, stop: int) -> ak.Array:
        self.form(name)  # an odd type is no damage
        branch = self._branch(name)
        if branch.num_entries != self.n_events:
            raise HeprecoError(f"the branch {name} has {branch.num_entries} entries, but the tree has {self.n_events}")
        return branch.array(entry_start=start, entry_stop=stop)


def _kind_of_numbers(branch: Any) -> tuple[Any, ...] | None:
    """All that decides the type of a branch of plain numbers; None for any other branch."""
    leaf, *others = list(branch.member("fLeaves")) or [None]
    if others or branch.classname != "TBranch" or leaf is None or leaf.classname not in _NUMBER_LEAVES:
        return None
    dimensions = str(leaf.member("fTitle")).partition("[")[2]
    return (
        leaf.classname,
        leaf.member("fIsUnsigned"),
        leaf.member("fLen"),
        leaf.member("fLeafCount") is None,
        dimensions,
    )


class _RNTuple(_Tree):
    """uproot's `keys` and `arrays` compare every field with every other, which takes seconds on NanoAOD."""

    def __init__(self, file: RootFile, tree: Any) -> None:
        # uproot 5.6.3 takes a projected field's column number for a field's, and so reads another branch's values.
        # Without this table it follows the field's source, as later versions do.
        tree._alias_columns_dict_ = {}
        self._by_path = {field.path: field for field in tree.all_fields if field.path}
        named: dict[str, Any] = {}
        for path, field in self._by_path.items():
            named.setdefault(_UNNAMED_LEVEL.sub("", path), field)
        records = {name.rpartition(".")[0] for name in named}
        super().__init__(file, tree, [(name, field) for name, field in named.items() if name not in records])
        for field in self._branches.values():
            field._fields = []  # or uproot searches all fields for this one's members, which costs more than reading it
        self._edges = offsets_of(np.array([cluster.num_entries for cluster in tree.cluster_summaries], np.int64))

    def form(self, name: str) -> ak.forms.Form:
        path = self._branch(name).path
        top, *inner = path.split(".")
        form = self._tree.field_form(self._by_path[top].field_id, [path])
        return _member(ak.Array(form.length_zero_array()), inner).layout.form if inner else form

    def block_edges(self, name: str) -> Array:
        return self._edges

    def unpack(self, name: str, start: int, stop: int) -> ak.Array:
        lists, _, inner = self._branch(name).path.partition("._0.")
        values = self._by_path[lists].array(entry_start=start, entry_stop=stop)
        return without_nulls(name, _member(values, inner.split(".")) if inner else values)


def _member(records: ak.Array, path: Sequence[str]) -> ak.Array:
    return member(records, [level for level in path if level != "_0"])
