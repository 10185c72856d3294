"""The formulas of a settings file. They are written like Python, but only these few operations are ever done."""

import ast
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial, reduce
from typing import Annotated, Any

import awkward as ak
import numpy as np
from pydantic import AfterValidator

from hepreco.errors import HeprecoError, did_you_mean, one_line
from hepreco.physics.collections import VECTOR_OPTIONS, four_vectors, without_none
from hepreco.physics.kinematics import cartesian, cylindrical
from hepreco.physics.table import FOUR_VECTOR

MAX_LENGTH = 2000
MAX_DEPTH = 100
VECTOR_PROPERTIES = ("pt", "eta", "phi", "mass", "rapidity", "energy", "px", "py", "pz")


def is_true(values: Any) -> Any:
    """A statement about an object that the event lacks is false."""
    return ak.fill_none(values != 0, False) if isinstance(values, ak.Array) else bool(values)


def _sum(values: ak.Array) -> ak.Array:
    if not values.fields:
        return ak.sum(values, axis=1)
    vectors = four_vectors(without_none(values))
    parts = cartesian(*(vectors[field].astype(float) for field in FOUR_VECTOR))
    return ak.zip(cylindrical(*map(vectors.sum, parts)), **VECTOR_OPTIONS)


def _delta_phi(a: ak.Array, b: ak.Array) -> ak.Array:
    return (a.phi - b.phi + np.pi) % (2 * np.pi) - np.pi


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "count": lambda values: ak.num(values, axis=1),
    "sum": _sum,
    **{name: partial(getattr(ak, name), axis=1) for name in ("min", "max", "any", "all", "prod")},
    **{
        name: partial(lambda name, x: getattr(np, name)(x), name)
        for name in ("abs", "sqrt", "exp", "log", "cos", "sin")
    },
    "where": lambda condition, a, b: ak.where(is_true(condition), a, b),
    "clip": lambda values, low, high: np.minimum(np.maximum(values, low), high),
    "delta_phi": _delta_phi,
    "delta_r": lambda a, b: np.hypot(a.eta - b.eta, _delta_phi(a, b)),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: np.true_divide,
    ast.Mod: np.remainder,
    ast.Pow: np.float_power,  # in floating point, where a huge power overflows at once
    ast.USub: operator.neg,
    ast.Not: lambda a: np.logical_not(is_true(a)),
    ast.And: lambda a, b: is_true(a) & is_true(b),
    ast.Or: lambda a, b: is_true(a) | is_true(b),
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Subscript, ast.Load)


@lru_cache(maxsize=1024)
def parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a formula may have at most {MAX_LENGTH} characters")
    try:
        tree = ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"'{text}' is not a formula") from None
    _check(tree, text)
    return tree


def _check(node: ast.AST, text: str, depth: int = 0) -> None:
    children = list(ast.iter_child_nodes(node))
    match node:
        case _ if depth > MAX_DEPTH:
            raise ValueError(f"a formula may nest at most {MAX_DEPTH} deep")
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if not name.startswith("_"):
            # Text is allowed only as an argument, for corrections.
            children = [a for a in arguments if not (isinstance(a, ast.Constant) and isinstance(a.value, str))]
        case ast.Name(id=name) | ast.Attribute(attr=name) if not name.startswith("_"):
            pass
        case ast.Constant(value=int() | float()):
            pass
        case ast.BitAnd() | ast.BitOr() | ast.Invert():
            raise ValueError(f"in '{text}', write and, or, not in place of &, |, ~")
        case _ if not isinstance(node, (*_STRUCTURE, *_OPERATORS)):
            raise ValueError(f"in '{text}', '{ast.unparse(node) or type(node).__name__}' is not allowed")
    for child in children:
        _check(child, text, depth + 1)


def _validated(text: str) -> str:
    parse(text)
    return text


Formula = Annotated[str, AfterValidator(_validated)]


def words(text: str) -> tuple[set[str], set[str]]:
    """The names and the fields that a formula mentions."""
    nodes = list(ast.walk(parse(text)))
    return {n.id for n in nodes if isinstance(n, ast.Name)}, {n.attr for n in nodes if isinstance(n, ast.Attribute)}


def fields_in(formulas: Iterable[str]) -> set[str]:
    return {field for formula in formulas for field in words(formula)[1]}


def evaluate(text: str, names: Mapping[str, Any], functions: Mapping[str, Callable[..., Any]] = FUNCTIONS) -> Any:
    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Name(id=name):
                return _look_up(name, names, "no branch or collection")
            case ast.Attribute(value=owner, attr=field):
                return _field(value(owner), field)
            case ast.Subscript(value=owner, slice=index):
                return _pick(value(owner), value(index))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return _look_up(name, functions, "no function")(*map(value, arguments))
            case ast.UnaryOp(op=op, operand=operand):
                return _OPERATORS[type(op)](_signed(value(operand)))
            case ast.BinOp(left=left, op=op, right=right):
                return _OPERATORS[type(op)](_signed(value(left)), _signed(value(right)))
            case ast.BoolOp(op=op, values=operands):
                return reduce(_OPERATORS[type(op)], map(value, operands))
            case ast.Compare(left=left, ops=ops, comparators=others):
                sides = [value(side) for side in (left, *others)]
                steps = (_OPERATORS[type(op)](a, b) for op, a, b in zip(ops, sides, sides[1:], strict=False))
                return reduce(_OPERATORS[ast.And], steps)
        raise AssertionError(node)

    try:
        with np.errstate(all="ignore"):  # values that are not finite are counted by the caller
            return value(parse(text))
    except (HeprecoError, AttributeError, IndexError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise HeprecoError(f"cannot compute '{text}': {one_line(error)}") from None


def _signed(values: Any) -> Any:
    """Flags and NanoAOD's 8-bit counts as ordinary integers, so that arithmetic on them cannot wrap around."""
    return ak.values_astype(values, np.int64) if _is_small_integer(values) else values


def _is_small_integer(values: Any) -> bool:
    return isinstance(values, ak.Array) and not values.fields and _kind(values) in "biu"


def _kind(values: ak.Array) -> str:
    """NumPy's letter for the type of the innermost numbers."""
    layout = values.layout
    while hasattr(layout, "content") and not layout.is_record:
        layout = layout.content
    return layout.dtype.kind if layout.is_numpy else "O"


def _look_up(name: str, known: Mapping[str, Any], kind: str) -> Any:
    if name not in known:
        raise HeprecoError(f"there is {kind} '{name}'{did_you_mean(name, known)}")
    return known[name]


def _field(records: ak.Array, field: str) -> ak.Array:
    if field in records.fields:
        return records[field]
    if field in VECTOR_PROPERTIES and hasattr(records, field):
        return getattr(records, field)
    raise HeprecoError(f"there is no field '{field}'{did_you_mean(field, [*records.fields, *VECTOR_PROPERTIES])}")


def _pick(objects: ak.Array, index: Any) -> ak.Array:
    """`jets[0]` is None in an event without jets; `jets[jets.pt > 50]` keeps some."""
    if isinstance(index, int) and index >= 0:
        return ak.firsts(objects[:, index : index + 1], axis=1)
    if not isinstance(index, ak.Array) or index.ndim != 2 or _kind(index) != "b":
        raise HeprecoError("between [ and ] goes a position from 0, or a condition on each object")
    return objects[ak.fill_none(is_true(index), [], axis=0)]
