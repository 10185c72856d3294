"""A layout's formulas: arithmetic on a file's own branches, value by value."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, did_you_mean, one_line
from hepreco.physics.formulas import syntax

_Values = Mapping[str, ak.Array]
_Step = Callable[[_Values], Any]

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.true_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
}
_LOGIC: dict[type, Callable[..., Any]] = {ast.And: np.logical_and, ast.Or: np.logical_or, ast.Not: np.logical_not}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in ("abs", "sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh")},
    **{name: (getattr(np, name), 2) for name in ("hypot", "arctan2")},
    "arcsinh": (np.arcsinh, 1),
    "bit": (lambda bits, place: (bits >> place) & 1 == 1, 2),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "where": (lambda condition, yes, no: ak.where(condition != 0, yes, no), 3),
}


class BranchFormula:
    """Written as an analysis's formulas are. `branch('a name')` stands for a branch with an odd name."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.branches: list[str] = []
        try:
            self._evaluate = self._step(syntax.parse(text))
        except ValueError as error:
            raise HeprecoError(f"neither a branch of the file nor a formula ({one_line(error)})") from None
        if not self.branches:
            raise HeprecoError(f"the formula '{text}' needs a branch; for a constant, add it to 0 times a branch")

    def __call__(self, values: _Values) -> ak.Array:
        try:
            with np.errstate(all="ignore"):  # a run counts the values that are not finite
                return self._evaluate(values)
        except (ValueError, TypeError, OverflowError) as error:
            cause = "its lists differ in length" if "broadcast" in str(error) else one_line(error)
            raise HeprecoError(f"the layout's formula '{self.text}' cannot be computed: {cause}") from None

    def _step(self, node: ast.expr) -> _Step:
        if (name := _name(node)) is not None:
            self.branches.append(name)
            return lambda values: values[name]
        match node:
            case ast.Constant(value=int() | float() as number):
                return lambda _: number
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return self._call(_ARITHMETIC[type(op)], left, right)
            case ast.UnaryOp(op, operand) if type(op) in _ARITHMETIC | _LOGIC:
                return self._call((_ARITHMETIC | _LOGIC)[type(op)], operand)
            case ast.BoolOp(op, operands):
                return self._call(lambda *flags: reduce(_LOGIC[type(op)], flags), *operands)
            case ast.Compare(left, ops, others) if all(type(op) in _COMPARISONS for op in ops):
                tests = [_COMPARISONS[type(op)] for op in ops]
                return self._call(lambda *sides: _chained(tests, sides), left, *others)
            case ast.Subscript(lists, ast.Constant(value=int() as place)):
                return self._call(lambda values: _item(values, place), lists)
            case ast.Call(ast.Name(function), arguments, []):
                if function not in _FUNCTIONS:
                    raise ValueError(f"there is no function {function}{did_you_mean(function, _FUNCTIONS)}")
                if len(arguments) != _FUNCTIONS[function][1]:
                    raise ValueError(f"{function} takes {_FUNCTIONS[function][1]} argument(s)")
                return self._call(_FUNCTIONS[function][0], *arguments)
        raise ValueError(f"'{ast.unparse(node)}' is not allowed")

    def _call(self, function: Callable[..., Any], *arguments: ast.expr) -> _Step:
        steps = [self._step(argument) for argument in arguments]
        return lambda values: function(*(_widened(step(values)) for step in steps))


def _name(node: ast.expr) -> str | None:
    match node:
        case ast.Name(name) | ast.Call(ast.Name("branch"), [ast.Constant(value=str() as name)]):
            return name
        case ast.Attribute(outer, field) if (start := _name(outer)) is not None:
            return f"{start}.{field}"
    return None


def _widened(values: Any) -> Any:
    """Flags and small or unsigned integers as int64, in which sums and differences do not wrap around."""
    is_whole = isinstance(values, ak.Array) and values.layout.form.column_types()[0].kind in "biu"
    return ak.values_astype(values, np.int64) if is_whole else values


def _chained(tests: list[Callable[..., Any]], sides: tuple[Any, ...]) -> Any:
    return reduce(np.logical_and, (test(*pair) for test, pair in zip(tests, pairwise(sides), strict=True)))


def _item(lists: Any, place: int) -> ak.Array:
    if getattr(lists, "ndim", 0) < 2:
        raise ValueError(f"[{place}] needs a list")
    if ak.any(ak.num(lists, axis=-1) <= place):
        raise ValueError(f"a list has no item [{place}]")
    return lists[..., place]
