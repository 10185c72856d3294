"""Taking a value as what its place in a formula needs, or saying what to write in its place."""

import ast
from dataclasses import replace

from hepreco.errors import HeprecoError
from hepreco.physics.formulas.objects import Things
from hepreco.physics.formulas.values import Column, Kind, Rows, Value


def as_column(value: Value, node: ast.expr) -> Column:
    if isinstance(value, Things):
        raise HeprecoError(f"{ast.unparse(node)} is not a number; name a field, such as .pt")
    if not isinstance(value, Column):
        raise HeprecoError(f"{ast.unparse(node)} holds a list for each object; use a Python function for it")
    return value


def as_number(value: Value, node: ast.expr) -> Column:
    column = as_column(value, node)
    if column.kind is Kind.TEXT:
        raise HeprecoError(f"{ast.unparse(node)} is text, and not a number")
    return column


def as_condition(value: Value, node: ast.expr) -> Column:
    """A count or a stored whole number is true unless it is 0, as many files store their flags so."""
    column = as_number(value, node)
    if column.kind is Kind.NUMBER:
        text = ast.unparse(node)
        raise HeprecoError(f"{text} is a number, and not a condition; compare it, as in {text} > 0")
    return column if column.kind is Kind.FLAG else replace(column, data=column.data != 0, kind=Kind.FLAG)


def owner_of(value: Value, node: ast.expr) -> Rows:
    """What has the list that the value runs over: the events, or for a top's jets the tops."""
    if value.rows.owner is None:
        raise HeprecoError(f"{ast.unparse(node)} has one value an event, and not a list to pick from or sum over")
    return value.rows.owner
