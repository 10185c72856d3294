"""A formula as a weight: a product of factors, of which only one about an absent object is 1."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array
from hepreco.physics.formulas.evaluation import FUNCTIONS, MATHS, Evaluator, counts_objects
from hepreco.physics.formulas.syntax import parse
from hepreco.physics.formulas.values import UNDEFINED, Column

_MOMENTA = ("pt", "mass", "energy", "px", "py", "pz")


class Factor(NamedTuple):
    values: Array
    """One for each event."""
    subject: str
    """The list or the object that it is about; empty for a factor of the event."""
    is_lacking: Array
    """For each event: its subject is a list, or is absent."""


class Product:
    """The weight that a formula stands for."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._events = evaluator, evaluator.names.rows
        self._is_guarded = False

    def __call__(self, node: ast.expr) -> Factor:
        terms = list(_terms(node))
        factors = [self._factor(term) for term, _ in terms]
        values = np.ones(len(self._events))
        for (_, divides), factor in zip(terms, factors, strict=True):
            values = values / factor.values if divides else values * factor.values
        subject = next((factor.subject for factor in factors if factor.subject), "")
        product = Factor(values, subject, np.any([factor.is_lacking for factor in factors], axis=0))
        for (term, _), factor in zip(terms, factors, strict=True):
            is_number = _is_constant(term) and np.any(self._evaluator.number(term).constant != 1)
            is_bare_momentum = factor.subject and _is_momentum(term) and not isinstance(term, ast.BinOp)
            if subject and len(terms) > 1 and (is_number or is_bare_momentum):
                self._refuse_doubt(
                    product.is_lacking,
                    f"it is unclear whether {ast.unparse(term)} multiplies each event once, or only with each of "
                    f"{subject}; put what belongs to {subject} inside prod(), as in 2 * prod(x) or prod(2 * x)",
                )
        return product

    def _factor(self, node: ast.expr) -> Factor:
        match node:
            case ast.Call(func=ast.Name(id="sqrt" | "abs") as function, args=[inner]) if _is_product(inner):
                product = self(inner)
                return product._replace(values=MATHS[function.id](product.values))
            case ast.BinOp(left=inner, op=ast.Pow(), right=power) if _is_product(inner) and _is_constant(power):
                product = self(inner)
                return product._replace(values=product.values ** self._evaluator.number(power).floats)
            case ast.Call(func=ast.Name(id="where"), args=[condition_node, a, b]):
                condition = self._evaluator.condition(condition_node)
                if condition.rows.owner is None:
                    return self._chosen(condition, a, b, counts_objects(condition_node))
        column = self._evaluator.number(node)
        if column.rows.is_bare:
            name = column.rows.name
            raise HeprecoError(
                f"{name} is a vector of numbers, and not a list of objects; pick one, as in {name}[0], give it to "
                f"envelope, hessian or replicas, or write prod({name}) if all are to be multiplied"
            )
        factor = factor_of(column)
        self._check_parts(node, factor)
        return factor

    def _chosen(self, condition: Column, a: ast.expr, b: ast.expr, is_provided_for: bool) -> Factor:
        """Each choice is a weight in its own right."""
        was_guarded, self._is_guarded = self._is_guarded, True
        with self._evaluator.only_where(self._events, condition.is_true):
            first = self(a)
        with self._evaluator.only_where(self._events, ~condition.is_true):
            second = self(b)
        self._is_guarded = was_guarded
        # Without the condition's object there is no factor, unless the second choice turns to another object.
        unknown = np.where(condition.state == UNDEFINED, np.nan, second.values if second.subject else 1)
        values = np.select([condition.is_true, condition.is_false], [first.values, second.values], unknown)
        return Factor(values, "" if is_provided_for else min(condition.about, default=""), ~condition.known)

    def _check_parts(self, node: ast.expr, factor: Factor) -> None:
        """Within one factor, an absent object would take with it the parts that are about something else."""
        match node:
            case ast.BinOp(left=left, right=right):
                parts = [left, right]
            case ast.UnaryOp(operand=operand):
                parts = [operand]
            case ast.Call(func=ast.Name(id=name), args=parts) if name in (*MATHS, "clip", "min", "max"):
                pass
            case _:
                return
        parts = [part for part in parts if not _is_constant(part)]
        if len(parts) > 1 and all(map(_is_momentum, parts)):
            return  # one kinematic quantity
        abouts = [self._evaluator.value(part).about for part in parts] if len(parts) > 1 else []
        if len(set(abouts)) > 1:
            lacking = min(frozenset.union(*abouts) - frozenset.intersection(*abouts))
            self._refuse_doubt(
                factor.is_lacking,
                f"an event without {lacking} would lose all of {ast.unparse(node)}; write a product of factors, say "
                "what such an event gets with where(count(...) > 0, ...), or put the factor inside prod() to give it 1",
            )
        for part in parts:
            self._check_parts(part, factor)

    def _refuse_doubt(self, is_lacking: Array, message: str) -> None:
        """Inside where(), only if the condition lets through an event that the doubt applies to."""
        if not self._is_guarded or (is_lacking & self._evaluator.needed(self._events)).any():
            raise HeprecoError(message)


def factor_of(column: Column) -> Factor:
    """The product over each event's rows, to which one about an absent object adds nothing."""
    counted = column.known | (column.state == UNDEFINED)
    if column.rows.owner is None:
        return Factor(np.where(counted, column.floats, 1), min(column.about, default=""), ~counted)
    product = np.ones(len(list(column.rows.owners())[-1]))
    np.multiply.at(product, column.rows.event, np.where(counted, column.floats, 1))
    return Factor(product, column.rows.name, np.ones(len(product), bool))


def multiplies_by(formula: str, name: str) -> bool:
    """Whether that name is itself one of a weight's factors."""
    return any(ast.unparse(term) == name and not divides for term, divides in _terms(parse(formula)))


def _terms(node: ast.expr, divides: bool = False) -> Iterator[tuple[ast.expr, bool]]:
    """The factors, and whether each divides. A momentum with its unit is one, and so is a factor over a number."""
    match node:
        case ast.BinOp(left=left, op=ast.Mult(), right=right) if not _is_momentum(node):
            yield from (*_terms(left, divides), *_terms(right, divides))
        case ast.BinOp(left=left, op=ast.Div(), right=right):
            above = list(_terms(left, divides))
            if len(above) == 1 and (_is_constant(right) or (_is_momentum(left) and _is_momentum(right))):
                yield node, divides
            else:
                yield from (*above, *_terms(right, not divides))
        case _:
            yield node, divides


def _is_product(node: ast.expr) -> bool:
    return len(list(_terms(node))) > 1


def _is_constant(node: ast.expr) -> bool:
    return all(part.id in FUNCTIONS for part in ast.walk(node) if isinstance(part, ast.Name))


def _is_momentum(node: ast.expr) -> bool:
    """Whether it is a momentum, a mass or an energy, or a multiple of one."""
    match node:
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name.rpartition("_")[2] in _MOMENTA
        case ast.Subscript(value=inner) | ast.UnaryOp(operand=inner):
            return _is_momentum(inner)
        case ast.Call(func=ast.Name(id="sum" | "min" | "max" | "abs" | "clip"), args=[inner, *_]):
            return _is_momentum(inner)
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):
            return _is_momentum(left) and _is_momentum(right)
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as op, right=right):
            is_scaled = isinstance(op, ast.Mult) and _is_constant(left) and _is_momentum(right)
            return is_scaled or (_is_constant(right) and _is_momentum(left))
    return False
