"""Cuts, observables and weights for one chunk of events, from formulas or from Python functions."""

import ast
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, naming
from hepreco.physics.arrays import Array, flat
from hepreco.physics.formulas.arrays import as_awkward
from hepreco.physics.formulas.corrections import Correction
from hepreco.physics.formulas.evaluation import FUNCTIONS, Evaluator
from hepreco.physics.formulas.expecting import as_condition, as_number
from hepreco.physics.formulas.factors import Product, factor_of
from hepreco.physics.formulas.functions import Context, Function
from hepreco.physics.formulas.names import Names
from hepreco.physics.formulas.objects import value_of
from hepreco.physics.formulas.reading import COLLECTIONS, Reads, reads
from hepreco.physics.formulas.syntax import written_out
from hepreco.physics.formulas.values import UNDEFINED, Column, Kind, Value, aligned
from hepreco.physics.objects import Objects
from hepreco.physics.table import FOUR_VECTOR

Given = str | Function


class Scope:
    """Selected objects in order of falling pT, the models' outputs, and the file's own branches."""

    def __init__(
        self,
        events: ak.Array,
        objects: Objects | None,
        outputs: Mapping[str, ak.Array],
        corrections: Mapping[str, Correction],
        *,
        definitions: Mapping[str, Given] | None = None,
    ) -> None:
        """An output is looked up only when it is used, so `outputs` may compute it then."""
        for name in corrections.keys() & FUNCTIONS.keys():
            raise HeprecoError(f"formulas already have a function '{name}'; give the correction another name")
        self._corrections, self._definitions = corrections, definitions or {}
        # Without a cycle, so that a chunk's arrays are freed with the scope.
        self._defined: dict[str, Callable[[], Value]] = {
            name: partial(Scope._definition, weakref.proxy(self), name) for name in self._definitions
        }
        self._names = Names(events, objects, outputs, self._defined)
        self._results: dict[Function, ak.Array] = {}
        self._asked_for: dict[Function, set[str]] = {}
        self._factors: dict[Given, tuple[Array, Array]] = {}
        self._running: list[Function] = []

    @property
    def n_events(self) -> int:
        return len(self._names.rows)

    def number(self, formula: Given) -> Array:
        """One for each event; NaN where it lacks the object."""
        column = self._numbers(formula)
        if column.rows.owner is not None:
            raise HeprecoError(f"{_quoted(formula)} has one value an object, but one an event is needed")
        return np.array(column.floats)

    def per_event(self, formula: Given) -> Array:
        """A cut. It fails where it is unknown, as it speaks of an object that the event lacks or of a NaN."""
        flags = self._flags(formula)
        if flags.rows.owner is not None:
            raise HeprecoError(
                f"{_quoted(formula)} has one value an object; use any(), all() or count() to cut on events"
            )
        return flags.is_true

    def entries(self, formula: Given) -> tuple[Array, Array]:
        """An observable's values, and the event of each."""
        values, event = _existing(self._numbers(formula))
        return values, event

    def pairs(self, x: Given, y: Given) -> tuple[Array, Array, Array]:
        """Two observables' values where both exist, and the event of each pair."""
        first, second = self._numbers(x), self._numbers(y)
        has_no_name = not (isinstance(x, str) and isinstance(y, str))
        is_list = first.rows.owner is second.rows.owner is self._names.rows
        if has_no_name and is_list and np.array_equal(first.rows.table.offsets, second.rows.table.offsets):
            second = replace(second, rows=first.rows)  # a function's lists pair up by awkward's rule
        with naming(f"cannot pair {_quoted(x)} with {_quoted(y)}"):
            xs, ys, event = _existing(*aligned(first, second))
        return xs, ys, event

    def factor(self, formula: Given, wanted: Array | None = None) -> Array:
        """A weight for each event.

        It must be finite for the `wanted` events, by default those that pass the selection, unless it reads a stored
        number that is not. The caller leaves those events out, and counts them.
        """
        if formula not in self._factors:
            self._factors[formula] = self._factor(formula)
        weights, has_failed = self._factors[formula]
        if wanted is None:
            wanted = np.ones(self.n_events, bool) if self._names.objects is None else flat(self._names.objects.passed)
        for value in weights[wanted & has_failed][:1]:
            raise HeprecoError(
                f"the weight {_quoted(formula)} is {value} for an event that counts; "
                "say with where() what such an event gets"
            )
        return weights

    def vector(self, name: str) -> tuple[Array, Array]:
        """The offsets and the entries of a stored vector of weights."""
        column = self._numbers(name)
        if not column.rows.is_bare:
            raise HeprecoError(f"{name} is not a stored vector of weights")
        return column.rows.table.offsets, column.data

    def reads(self, formula: str) -> Reads:
        return reads(formula, self._definitions)

    def names_used(self, formula: Given) -> set[str]:
        """The objects, outputs and branches behind a formula. A function is called to see, and may use `events`."""
        if isinstance(formula, str):
            names = self.reads(formula).names
        else:
            self._result(formula)
            names = self._asked_for[formula] - self._corrections.keys()
        behind = (self.names_used(self._definitions[name]) for name in names & self._definitions.keys())
        return (names - self._definitions.keys()).union(*behind)

    def value(self, formula: Given) -> Value:
        if not isinstance(formula, str):
            return self._returned(formula, str(formula))
        with self._computing(formula) as tree:
            return Evaluator(self._names, self._corrections).value(tree)

    def keeps(self, cut: Given, name: str, stored: ak.Array, source: str) -> Array:
        """One flag for each of the `stored` objects, which the cut calls `name` or `source`."""
        self._defined[name] = partial(value_of, source, stored, self._names.rows, source)
        rows, flags = self._names[name].rows, self._flags(cut)
        if flags.rows.owner is None:
            return flags.spread(rows).is_true
        is_same = np.array_equal(flags.rows.table.offsets, rows.table.offsets)
        if not is_same or (isinstance(cut, str) and flags.rows.name != rows.name):
            raise HeprecoError(f"{_quoted(cut)} must give one flag for each of the stored {name}")
        if not (isinstance(cut, str) or flags.known.all()):  # as nearest() gives in an event without the others
            raise HeprecoError(f"{cut} returned None for some {name}; say with ak.fill_none whether those pass")
        return flags.is_true

    @contextmanager
    def _computing(self, formula: str) -> Iterator[ast.expr]:
        try:
            with np.errstate(all="ignore"):  # values that are not finite are dealt with afterwards
                yield written_out(formula, self._definitions)
        except HeprecoError as error:
            raise type(error)(f"cannot compute {_quoted(formula)}: {error}") from error.__cause__

    def _factor(self, formula: Given) -> tuple[Array, Array]:
        """The weights, and which of them are not finite although their inputs are."""
        evaluator = Evaluator(self._names, self._corrections, is_weight=True)
        if isinstance(formula, str):
            with self._computing(formula) as tree:
                weights = Product(evaluator)(tree).values
        else:
            with np.errstate(all="ignore"):
                weights = factor_of(self._not_a_vector(formula)).values
        return weights, ~np.isfinite(weights) & ~evaluator.has_bad_input

    def _not_a_vector(self, function: Function) -> Column:
        """A function's result has no name, so a whole vector of weights is known by its entries."""
        column, events = self._numbers(function), self._names.events
        is_regular = column.rows.owner and len(column.rows) > self.n_events and not np.ptp(column.rows.table.counts)
        for name in events.fields if is_regular else ():
            if "Weight" in name and events[name].ndim == 2 and np.array_equal(flat(events[name]), column.data):
                raise HeprecoError(f"{function} returned all of {name}; pick one entry, or use envelope or hessian")
        return column

    def _numbers(self, formula: Given) -> Column:
        value = self.value(formula)
        if isinstance(formula, str):
            with self._computing(formula) as tree:
                return as_number(value, tree)
        if not isinstance(value, Column) or value.kind is Kind.TEXT:
            raise HeprecoError(f"{formula} returned {self._result(formula).type.content}, not numbers")
        return value

    def _flags(self, formula: Given) -> Column:
        value = self.value("True" if formula == "1" else formula)
        if isinstance(formula, str):
            with self._computing(formula) as tree:
                return as_condition(value, tree)
        if not isinstance(value, Column) or (value.kind is not Kind.FLAG and len(value.rows)):
            raise HeprecoError(f"{formula} returned {self._result(formula).type.content}, not True or False")
        return value

    def _definition(self, name: str) -> Value:
        given = self._definitions[name]
        return self.value(given) if isinstance(given, str) else self._returned(given, name)

    def _returned(self, function: Function, name: str) -> Value:
        found = given = self._result(function)
        for field in FOUR_VECTOR:  # a sum of four-vectors has other coordinates
            if found.fields and field not in found.fields and hasattr(given, field):
                found = ak.with_field(ak.with_name(found, None), getattr(given, field), field)
        if found.ndim > 2:
            raise HeprecoError(f"{function} returned {found.type.content}; flatten it to one list an event")
        return value_of(name, found, self._names.rows)

    def _result(self, function: Function) -> ak.Array:
        if function in self._running:
            raise HeprecoError(f"{function} uses its own result")
        if function not in self._results:
            names = {"events", "met", *self._names.selected, *self._names.outputs, *self._defined, *self._corrections}
            asked_for = self._asked_for[function] = set()

            def look_up(name: str) -> Any:
                asked_for.add(name)
                return self._attribute(name)

            self._running.append(function)
            try:
                self._results[function] = function(Context(names, look_up), self.n_events)
            finally:
                self._running.pop()
        return self._results[function]

    def _attribute(self, name: str) -> Any:
        """Of `e`. Each array is a new handle, so that a function can assign to it without changing what others see."""
        if name == "events":
            return ak.Array(self._names.events)
        if isinstance(function := self._definitions.get(name), Function):
            return ak.Array(self._result(function))
        if name in list(self._names.outputs):
            return ak.Array(self._names.outputs[name])
        if name in self._corrections and name not in (*self._names.selected, "met", *self._defined):
            return self._corrections[name]
        return as_awkward(self._names[name], self._names.events)


def object_cut(
    cut: Given,
    name: str,
    stored: ak.Array,
    events: ak.Array,
    source: str | None = None,
    corrections: Mapping[str, Correction] | None = None,
) -> Array:
    """One flag for each of the `stored` objects of the collection `source`, which the cut calls `name`."""
    return Scope(events, None, {}, corrections or {}).keeps(cut, name, stored, source or COLLECTIONS[name][0])


def _existing(*columns: Column) -> list[Array]:
    """The columns' values in the rows where none is about a missing object, and then each row's event."""
    parts = [*(np.ascontiguousarray(column.floats) for column in columns), columns[0].rows.event]
    if not any(column.state.any() for column in columns):
        return parts
    exists = np.all([column.known | (column.state == UNDEFINED) for column in columns], axis=0)
    return [part[exists] for part in parts]


def _quoted(formula: Given) -> str:
    return f"'{' '.join(formula.split())}'" if isinstance(formula, str) else str(formula)
