"""What a file stores, and the columns that are made of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeVar, cast

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array

_Result = TypeVar("_Result")


class Store(ABC):
    """The branches of one tree or table, under the file's own names."""

    names: Collection[str]
    n_events: int

    def __init__(self) -> None:
        self.long_names: dict[str, str] = {}
        """Other spellings of `names`, such as uproot's `Jet/Jet.PT` for `Jet.PT`."""
        self._held: dict[str, tuple[int, ak.Array]] = {}

    def read(self, name: str, start: int, stop: int) -> ak.Array:
        """Keeps the rest of the last compressed block, so that the next chunk need not unpack it again."""
        if start >= stop:
            return ak.Array(self.form(name).length_zero_array())
        first, held = self._held.get(name, (0, ()))
        if not first <= start < stop <= first + len(held):
            edges = self.block_edges(name)
            end = int(edges[min(int(np.searchsorted(edges, stop)), len(edges) - 1)])
            first, held = self._held[name] = start, self.unpack(name, start, max(stop, end))
        return ak.Array(cast(ak.Array, held).layout[start - first : stop - first])

    def whole(self, name: str) -> ak.Array:
        return self.read(name, 0, self.n_events)

    @abstractmethod
    def form(self, name: str) -> ak.forms.Form:
        """The branch's type, without reading it."""

    @abstractmethod
    def block_edges(self, name: str) -> Array:
        """The entries at which the branch's baskets, clusters or row groups begin and end."""

    @abstractmethod
    def unpack(self, name: str, start: int, stop: int) -> ak.Array:
        """Read from the file itself."""

    def beside(self, tree: str, *, newest_cycle: bool = False) -> "Store | None":
        """Another tree of the same file, if it is there. With `newest_cycle`, older ones are not looked at."""
        return None

    def objects(self, pattern: str) -> dict[str, Any]:
        """The file's histograms, strings and the like whose names match a pattern with `*`."""
        return {}


class Entries:
    """A range of a store's entries. Each branch is read once."""

    def __init__(self, store: Store, start: int, stop: int) -> None:
        self.store, self.start, self.stop = store, start, stop
        self._known: dict[Any, Any] = {}

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, name: str) -> ak.Array:
        if name not in self._known:
            self._known[name] = self.store.read(name, self.start, self.stop)
        return self._known[name]

    def once(self, compute: Callable[["Entries"], _Result]) -> _Result:
        """For work that several columns have in common."""
        if compute not in self._known:
            self._known[compute] = compute(self)
        return cast(_Result, self._known[compute])


class Column(NamedTuple):
    """A branch as hepreco offers it."""

    read: Callable[[Entries], ak.Array]
    same_type_as: str | None = None
    """A stored branch, if one has this column's type."""
    converted: bool = False
    """A format has already put it in GeV, if it is an energy."""

    @classmethod
    def stored(cls, name: str) -> "Column":
        return cls(lambda entries: entries[name], name)

    def then(self, change: Callable[[ak.Array], ak.Array]) -> "Column":
        return Column(lambda entries: change(self.read(entries)), converted=self.converted)

    def form(self, store: Store) -> ak.forms.Form:
        """Found without reading any event."""
        return store.form(self.same_type_as) if self.same_type_as else self.read(Entries(store, 0, 0)).layout.form


def is_list(form: ak.forms.Form) -> bool:
    """Whether an event has any number of values, not one. A string is one value."""
    return bool(form.minmax_depth[0] > 1)


def member(records: ak.Array, path: Sequence[str]) -> ak.Array:
    return reduce(lambda outer, field: outer[field], path, records)


def without_nulls(name: str, values: ak.Array) -> ak.Array:
    """The values under a type without None. To leave a null out would shift a collection's fields out of step."""

    def strict(layout: ak.contents.Content, continuation: Callable[[], Any], **_: Any) -> Any:
        if not layout.is_option:
            return None
        if not np.all(layout.mask_as_bool(True)):
            raise HeprecoError(f"the branch {name} has null in place of a value; fill the nulls when writing the file")
        return continuation().project()

    return ak.transform(strict, ak.to_packed(values)) if "?" in values.typestr or "option" in values.typestr else values
