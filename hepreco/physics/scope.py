"""The names that formulas can use, for one chunk of events."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics import expression
from hepreco.physics.arrays import Array, events_of, flat, is_plain, unpacked
from hepreco.physics.collections import VECTOR_OPTIONS, branch, without_none
from hepreco.physics.formulas.reading import COLLECTIONS, branches_in
from hepreco.physics.selection import Objects
from hepreco.physics.table import FOUR_VECTOR, Table

__all__ = ["COLLECTIONS", "Scope", "branches_in"]


class Scope(Mapping[str, Any]):
    """Selected objects in order of falling pT, the models' outputs, and the file's own branches."""

    def __init__(
        self,
        events: ak.Array,
        objects: Objects | None,
        outputs: dict[str, ak.Array],
        corrections: dict[str, Any],
        fields: set[str],
    ) -> None:
        """`fields` are those of the objects that the formulas mention: no others are read."""
        self._events, self._objects, self._fields = events, objects, fields | {"btag"}
        self._known: dict[str, Any] = {"met": objects and objects.met, **outputs}
        self._functions = expression.FUNCTIONS | {name: partial(_correct, c) for name, c in corrections.items()}

    def __getitem__(self, name: str) -> Any:
        if name not in self._known:
            found = self._collection(name) if name in COLLECTIONS else branch(self._events, name)
            if found is None:
                raise KeyError(name)
            self._known[name] = found
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter({*self._known, *COLLECTIONS, *self._events.fields})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @property
    def n_events(self) -> int:
        return len(self._events)

    def number(self, formula: str) -> Array:
        """One for each event; NaN where it lacks the object."""
        values = self._evaluate(formula)
        if values.ndim != 1:
            raise HeprecoError(f"'{formula}' has one value an object, but one an event is needed")
        return flat(ak.fill_none(values, np.nan)).astype(float)

    def per_event(self, formula: str) -> Array:
        """A cut. It fails where it speaks of an object that the event lacks."""
        values = self._evaluate(formula)
        if values.ndim != 1:
            raise HeprecoError(f"'{formula}' has one value an object; use any(), all() or count() to cut on events")
        return flat(expression.is_true(values))

    def factor(self, formula: str) -> Array:
        """A weight: the product over an event's objects, and 1 where it has none."""
        values, event = self.entries(formula)
        product = np.ones(self.n_events)
        with np.errstate(invalid="ignore", over="ignore"):
            np.multiply.at(product, event, values)
        return product

    def entries(self, formula: str) -> tuple[Array, Array]:
        """An observable's values, and the event of each."""
        values = self._evaluate(formula)
        if is_plain(values.layout):
            return flat(values).astype(float), np.arange(len(values))
        lists = ak.singletons(values) if values.ndim == 1 else without_none(values)
        return flat(lists).astype(float), events_of(unpacked(lists)[0])

    def _evaluate(self, formula: str) -> ak.Array:
        values = expression.evaluate(formula, self, self._functions)
        if not isinstance(values, ak.Array):
            return ak.Array(np.full(len(self._events), values))
        if values.fields or values.ndim > 2:
            raise HeprecoError(f"'{formula}' is not a number for each event or object; name a field, such as .pt")
        return values

    def _collection(self, name: str) -> ak.Array:
        assert self._objects
        parts = {"leptons": ("electrons", "muons"), "bjets": ("jets",)}.get(name, (name,))
        shared = set.intersection(*(set(getattr(self._objects, part).fields) for part in parts)) - set(FOUR_VECTOR)
        wanted = sorted(shared & self._fields)
        tables = [
            self._objects.table(part).with_columns(**Table.from_awkward(getattr(self._objects, part), wanted).columns)
            for part in parts
        ]
        table = Table.joined(tables) if len(tables) > 1 else tables[0]
        return (
            (table.where(self._objects.btagged) if name == "bjets" else table)
            .sorted_by_pt()
            .to_awkward(**VECTOR_OPTIONS)
        )


def _correct(correction: Any, *inputs: Any) -> Any:
    """correctionlib takes whole arrays, but no missing values, so it is applied to their innermost numbers."""
    arrays = [value for value in inputs if isinstance(value, ak.Array)]

    def on_numbers(layouts: Any, **_: Any) -> Any:
        layouts = layouts if isinstance(layouts, list) else [layouts]
        if not all(layout.is_numpy for layout in layouts):
            return None
        columns = iter(np.asarray(layout.data) for layout in layouts)
        given = [next(columns) if isinstance(value, ak.Array) else value for value in inputs]
        typed: list[Any] = [
            float(v) if isinstance(v, int) and i.type == "real" else v
            for v, i in zip(given, correction.inputs, strict=True)
        ]
        return ak.contents.NumpyArray(correction.evaluate(*typed))

    if len(inputs) != len(correction.inputs):
        raise HeprecoError(f"{correction.name} takes ({', '.join(i.name for i in correction.inputs)})")
    return ak.transform(on_numbers, *map(ak.to_packed, arrays)) if arrays else correction.evaluate(*inputs)
