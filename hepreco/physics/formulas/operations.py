"""Arithmetic, logic and sums on values. A condition is true, false, or unknown where its object is missing."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hepreco.errors import HeprecoError, did_you_mean
from hepreco.physics.arrays import Array
from hepreco.physics.formulas.objects import Things, vector
from hepreco.physics.formulas.values import (
    ABSENT,
    KNOWN,
    UNDEFINED,
    Column,
    Kind,
    Rows,
    Value,
    aligned,
    all_known,
    result,
    shared,
)

_KEEP_PRECISION = (np.abs, np.negative, np.positive)


def computed(function: Callable[..., Any], *operands: Column) -> Column:
    """A function of numbers, in double precision, in which NanoAOD's 8-bit counts cannot wrap around."""
    if all(operand.constant is not None for operand in operands):
        given = [operand.constant for operand in operands]
        is_exact = function in _KEEP_PRECISION and not isinstance(given[0], bool) and abs(given[0]) < 2**63
        return Column.repeating(operands[0].rows, function(*(given if is_exact else map(float, given))).item())
    operands = tuple(aligned(*operands))
    types = {operand.data.dtype.kind for operand in operands}
    if function is np.multiply and types == {"b"}:
        return result(operands[0].data & operands[1].data, Kind.FLAG, *operands)
    if function is np.remainder and types <= {"i", "u"} and (operands[1].constant or 0) > 0:
        # Exactly, as an event number can have more digits than a float holds.
        whole = operands[0].data if operands[0].data.dtype == np.uint64 else operands[0].data.astype(np.int64)
        return result(whole % operands[1].constant, Kind.NUMBER, *operands)
    if function in _KEEP_PRECISION and types == {"f"}:
        return result(function(operands[0].data), Kind.NUMBER, *operands)
    return result(function(*(operand.data.astype(float, copy=False) for operand in operands)), Kind.NUMBER, *operands)


def added(function: np.ufunc, a: Things, b: Things) -> Things:
    """The sum or difference of vectors. With a transverse one among them, it is transverse too."""
    a, b = aligned(a, b)
    first, second = a.cartesian(), b.cartesian()
    width = min(first.shape[1], second.shape[1])
    return vector(function(first[:, :width], second[:, :width]), a, b)


def scaled(vectors: Things, factor: Column) -> Things:
    both: list[Any] = aligned(vectors, factor)
    return vector(both[0].cartesian() * both[1].floats[:, None], *both)


def compared(function: np.ufunc, a: Column, b: Column) -> Column:
    """A number that the formula spells out takes the other side's precision, so a stored 0.7 is not below 0.7."""
    if (a.kind is Kind.TEXT) != (b.kind is Kind.TEXT):
        raise HeprecoError("text cannot be compared with a number")
    for text, word in ((a, b.constant), (b, a.constant)):
        if text.choices and word is not None and word not in text.choices:
            hint = did_you_mean(word, text.choices) or f"; it is one of {', '.join(text.choices)}"
            raise HeprecoError(f"{text.field_name} is never '{word}'{hint}")
    a, b = aligned(a, b)
    sides = [side.data if side.constant is None else side.constant for side in (a, b)]
    flags = result(np.broadcast_to(function(*sides), len(a.rows)), Kind.FLAG, a, b)
    for side in (a, b):
        if side.data.dtype.kind == "f" and (is_nan := np.isnan(side.data)).any():
            flags = replace(flags, state=np.where(is_nan & flags.known, UNDEFINED, flags.state))
    return flags


def negated(flags: Column) -> Column:
    return result(~flags.data, Kind.FLAG, flags)


def both(a: Column, b: Column) -> Column:
    """False if one is false, even where the other is unknown."""
    a, b = aligned(a, b)
    flags = result(a.data & b.data, Kind.FLAG, a, b)
    return replace(flags, state=np.where(a.is_false | b.is_false, KNOWN, flags.state))


def either(a: Column, b: Column) -> Column:
    return negated(both(negated(a), negated(b)))


def chosen(condition: Column, a: Value, b: Value) -> Value:
    """Missing where the condition is unknown; but `b` if `a` is missing too, as the condition then guards it."""
    parts: list[Any] = aligned(condition, a, b)
    condition, a, b = parts
    guards = ~condition.known & (condition.state != UNDEFINED) & ~a.known
    state = np.where(condition.is_true, a.state, np.where(condition.known | guards, b.state, condition.state))
    value: Value
    if isinstance(a, Things) and isinstance(b, Things):
        first, second = a.cartesian(), b.cartesian()
        width = min(first.shape[1], second.shape[1])
        value = vector(np.where(condition.is_true[:, None], first[:, :width], second[:, :width]), condition)
    elif isinstance(a, Column) and isinstance(b, Column) and (a.kind is Kind.TEXT) == (b.kind is Kind.TEXT):
        kind = a.kind if a.kind is b.kind else Kind.NUMBER
        value = result(np.where(condition.is_true, a.data, b.data), kind, condition)
    else:
        raise HeprecoError("where() chooses between two numbers, two texts or two four-vectors")
    return replace(value, state=state, about=shared(*parts)[1])


def count(value: Value, owner: Rows) -> Column:
    """How many of a list's conditions are true, or how many entries it has."""
    counted = value.is_true if isinstance(value, Column) and value.kind is Kind.FLAG else value.known
    return Column.of(owner, value.rows.table.counts if counted.all() else value.rows.table.count(counted))


def total(vectors: Things, owner: Rows) -> Things:
    parts = np.stack([vectors.rows.table.sum(part) for part in vectors.cartesian().T], axis=1)
    return vector(parts.astype(float), _over_list(vectors, owner, np.zeros(len(owner)), Kind.NUMBER))


def reduced(function: np.ufunc, column: Column, owner: Rows) -> Column:
    """The sum, product, least or greatest of each list. An empty one has no least or greatest."""
    is_extreme = function.identity is None
    precision = column.data.dtype if is_extreme and column.data.dtype.kind == "f" else float
    start = (np.inf if function is np.minimum else -np.inf) if is_extreme else function.identity
    data, known = np.full(len(owner), start, precision), column.known
    function.at(data, column.rows.table.event[known], column.data[known].astype(precision))
    is_count = function is np.add and column.kind is Kind.FLAG
    found = _over_list(column, owner, data.astype(int) if is_count else data, Kind.COUNT if is_count else Kind.NUMBER)
    if not is_extreme:
        return found
    state = np.maximum(found.state, (column.rows.table.count(known) == 0) * np.int8(ABSENT))
    return replace(found, state=state, about=found.about | {f"{column.rows.name}[0]"})


def any_of(flags: Column, owner: Rows) -> Column:
    """True if one is true, even where others are unknown."""
    found = _over_list(flags, owner, flags.rows.table.count(flags.is_true) > 0, Kind.FLAG)
    return replace(found, state=np.where(found.data, KNOWN, found.state))


def _over_list(value: Value, owner: Rows, data: Array, kind: Kind) -> Column:
    """A result for each list, which is missing if an entry depends on something that is."""
    state, spoilt = all_known(len(owner)), value.state > ABSENT
    if spoilt.any():
        undefined = value.rows.table.count(value.state == UNDEFINED) > 0
        state[value.rows.table.count(spoilt) > 0] = ABSENT
        state[undefined] = UNDEFINED
    return Column(owner, state, data, kind, about=value.about)
