"""The values of formulas. Each knows the list that it runs over, what it is, and where it is missing."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array
from hepreco.physics.table import Table

# The states of a row. An operation gives the highest state of its inputs.
KNOWN = 0
ABSENT = 1  # the row's own object does not exist, like the lepton of a hadronic top; a sum passes over it
LACKING = 2  # the row depends on an object that its event lacks, like a jet's distance from a missing lepton
UNDEFINED = 3  # a condition on NaN


@dataclass(frozen=True, eq=False)
class Rows:
    """What a value runs over: the events, or a list that each row of `owner` has.

    Two lists are the same if they have the same name, and never because their lengths happen to agree.
    """

    name: str
    table: Table
    owner: "Rows | None" = None
    subset_of: "tuple[Rows, Array] | None" = None
    """The list that this one was cut from, and the rows that were kept."""
    is_bare: bool = False
    """A stored list of numbers that belong to no objects, such as a vector of weights."""

    @classmethod
    def of_events(cls, n_events: int) -> "Rows":
        return cls("", Table(np.array([0, n_events]), {}))

    def __len__(self) -> int:
        return self.table.n_rows

    def owners(self) -> Iterator["Rows"]:
        """Itself, its owner, and so on up to the events."""
        yield self
        if self.owner is not None:
            yield from self.owner.owners()

    def rows_in(self, owner: "Rows") -> Array:
        """For each row, the row of one of its owners."""
        if self.owner is None or self.name == owner.name:
            return np.arange(len(self))
        return self.table.event if self.owner.name == owner.name else self.owner.rows_in(owner)[self.table.event]

    @cached_property
    def event(self) -> Array:
        return self.rows_in(list(self.owners())[-1])

    def where(self, name: str, keep: Array) -> "Rows":
        return Rows(name, self.table.where(keep), self.owner, (self, np.flatnonzero(keep)))


@dataclass(frozen=True, eq=False)
class Value:
    rows: Rows
    state: Array
    about: frozenset[str] = field(default=frozenset(), kw_only=True)
    """The objects whose absence leaves it missing, such as muons[0]."""

    @property
    def known(self) -> Array:
        return np.equal(self.state, KNOWN)

    def take(self, rows: Rows, index: Array) -> Self:
        """Other rows, each with the value at `index`, or absent where that is negative."""
        return replace(self, rows=rows, state=taken(self.state, index, ABSENT), **self._take(index))

    def spread(self, rows: Rows) -> Self:
        """Repeated for each row of a list that its own rows hold."""
        if rows.name == self.rows.name:
            return self
        spread = self.take(rows, rows.rows_in(self.rows))
        return replace(spread, state=lacking(spread.state))

    def missing_with(self, *others: "Value") -> Self:
        """Also missing where one of the others is."""
        state, about = shared(self, *others)
        return replace(self, state=state, about=about)

    def _take(self, index: Array) -> dict[str, Any]:
        raise NotImplementedError


class Kind(Enum):
    FLAG = "a condition"
    COUNT = "a whole number"  # as stored or counted; such a one is often a flag in all but its type
    NUMBER = "a number"
    TEXT = "text"


@dataclass(frozen=True, eq=False)
class Column(Value):
    """One flag, number or text for each row."""

    data: Array
    kind: Kind
    constant: Any = None
    """The value of all rows, if the formula spells it out."""
    field_name: str = ""
    """Of a column that is as it was stored."""
    choices: tuple[str, ...] = ()
    """The values that a text can have, where they are known."""

    @classmethod
    def of(cls, rows: Rows, data: Array, **details: Any) -> "Column":
        kinds = {"b": Kind.FLAG, "i": Kind.COUNT, "u": Kind.COUNT, "U": Kind.TEXT}
        return cls(rows, all_known(len(data)), data, kinds.get(data.dtype.kind, Kind.NUMBER), **details)

    @classmethod
    def repeating(cls, rows: Rows, constant: bool | float | str) -> "Column":
        if isinstance(constant, int) and not -(2**63) <= constant < 2**64:
            constant = float(str(constant))  # by way of text, so that one too large for a float is infinite
        column = cls.of(rows, np.broadcast_to(constant, len(rows)), constant=constant)
        return replace(column, kind=Kind.NUMBER) if column.kind is Kind.COUNT else column

    @property
    def floats(self) -> Array:
        """NaN where the value is not known."""
        values = self.data.astype(float, copy=False)
        return np.where(self.state, np.nan, values) if self.state.any() else values

    @property
    def is_true(self) -> Array:
        return np.logical_and(self.data, self.known)

    @property
    def is_false(self) -> Array:
        return np.logical_not(self.data) & self.known

    def _take(self, index: Array) -> dict[str, Any]:
        is_constant = self.constant is not None
        return {"data": np.broadcast_to(self.constant, len(index)) if is_constant else taken(self.data, index, 0)}


ValueT = TypeVar("ValueT", bound=Value)


def all_known(n_rows: int) -> Array:
    return np.zeros(n_rows, np.int8)


def taken(values: Array, index: Array, fill: int) -> Array:
    """`values[index]`, with `fill` for a negative index."""
    if index.min(initial=0) >= 0:
        return values.take(index, axis=0)
    result = np.full((len(index), *values.shape[1:]), fill, values.dtype)
    result[index >= 0] = values[index[index >= 0]]
    return result


def lacking(state: Array) -> Array:
    """The state of a row whose owner has this state."""
    return np.where(state == ABSENT, np.int8(LACKING), state)


def shared(*values: Value) -> tuple[Array, frozenset[str]]:
    """The `state` and `about` of a result that needs all these values, which have the same rows."""
    state, about = values[0].state, values[0].about
    for value in values[1:]:
        state, about = np.maximum(state, value.state), about | value.about
    return state, about


def result(data: Array, kind: Kind, *inputs: Value) -> Column:
    state, about = shared(*inputs)
    return Column(inputs[0].rows, state, data, kind, about=about)


def aligned(*values: ValueT) -> list[ValueT]:
    """The values over one list: that of the one with the most rows in an event, which the others are repeated for."""
    rows = max((value.rows for value in values), key=lambda rows: len(list(rows.owners())))
    for value in values:
        if value.rows.name not in [owner.name for owner in rows.owners()]:
            raise different_lists(rows, value.rows)
    return [value.spread(rows) for value in values]


def different_lists(a: Rows, b: Rows) -> HeprecoError:
    return HeprecoError(
        f"{a.name} and {b.name} are different lists, so their entries do not pair up; take every field from one of "
        f"them, pick one entry, as in {b.name}[0], or use a Python function for all pairs"
    )
