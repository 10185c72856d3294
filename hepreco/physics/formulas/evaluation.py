"""Computing a formula's tree, and refusing what has no clear meaning."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import pairwise

import numpy as np

from hepreco.errors import HeprecoError, did_you_mean
from hepreco.physics.arrays import Array
from hepreco.physics.formulas import operations
from hepreco.physics.formulas.combinations import SIZES, combinations
from hepreco.physics.formulas.corrections import Correction
from hepreco.physics.formulas.expecting import as_column, as_condition, as_number, owner_of
from hepreco.physics.formulas.names import Names
from hepreco.physics.formulas.objects import Things, as_things, delta_phi, delta_r
from hepreco.physics.formulas.values import UNDEFINED, Column, Kind, Rows, Value, aligned, different_lists

_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.remainder,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
MATHS = {"abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "log": np.log, "cos": np.cos, "sin": np.sin}
MATHS |= {"cosh": np.cosh, "sinh": np.sinh}
_REDUCTIONS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
_ANGLES = {"delta_phi": delta_phi, "delta_r": delta_r}
# NanoAOD's vectors of these lengths do not mean what the usual ones do, from some position on.
_MISLEADING = {
    ("PSWeight", 1): (0, "entry, a placeholder; give the weight only the datasets that have shower weights"),
    ("LHEScaleWeight", 8): (
        4,
        "entries, without the nominal one, so the later ones have moved; "
        "write where(count(LHEScaleWeight) == 9, LHEScaleWeight[8], LHEScaleWeight[7]), or use envelope",
    ),
}
FUNCTIONS = {
    **dict.fromkeys((*MATHS, "count", "sum", "prod"), "x"),
    **dict.fromkeys(("any", "all"), "condition"),
    **dict.fromkeys(("min", "max"), "x, ..."),
    **dict.fromkeys(_ANGLES, "a, b"),
    "where": "condition, a, b",
    "clip": "x, low, high",
    "top_pair": "tops",
    "combinations": "objects, size",
}
"""The functions of the language, with their arguments."""
_WORTH_REMEMBERING = ("count", "any", "all", "combinations", "top_pair", *_REDUCTIONS)
_written = lru_cache(maxsize=4096)(ast.unparse)


class Evaluator:
    """Whether it accepts a formula depends on the types of the branches, and not on the events.

    The exceptions are a correction's range and a stored vector's length. Those are checked only for the rows whose
    value is needed, so `where()`, `and` and `or` can guard them.
    """

    def __init__(self, names: Names, corrections: Mapping[str, Correction], *, is_weight: bool = False) -> None:
        self.names, self._corrections, self._is_weight = names, corrections, is_weight
        self._guards: list[tuple[Rows, Array]] = []
        self._guards_asked = 0
        self.has_bad_input = np.zeros(len(names.rows), bool)
        """In a weight, for each event: a number that was read is NaN or infinite."""

    def value(self, node: ast.expr) -> Value:
        """Sums and picks recur between an analysis's formulas, and are computed once unless a guard had a say."""
        is_sum = isinstance(node, ast.Call) and _written(node.func) in _WORTH_REMEMBERING
        if not (is_sum or isinstance(node, ast.Subscript)):
            return self._computed(node)
        key = _written(node), self._is_weight
        if (known := self.names.computed.get(key)) is None:
            asked, outer, self.has_bad_input = self._guards_asked, self.has_bad_input, np.zeros_like(self.has_bad_input)
            known = self._computed(node), self.has_bad_input
            self.has_bad_input = outer
            if asked == self._guards_asked:
                self.names.computed[key] = known
        self.has_bad_input |= known[1]
        return known[0]

    def _computed(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as constant):
                return Column.repeating(self.names.rows, constant)
            case ast.Name(id=name):
                return self._noting_bad_input(self.names[name])
            case ast.Attribute(value=owner, attr=field):
                things = as_things(self.value(owner), _written(owner))
                return self._noting_bad_input(self.names.field(things, field, _written(node)))
            case ast.Subscript(value=owner, slice=index):
                return self._picked(owner, index)
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return self._called(name, arguments)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return operations.negated(self.condition(operand))
            case ast.UnaryOp(op=op, operand=operand):
                return self._arithmetic(_ARITHMETIC[type(op)], [operand])
            case ast.BinOp(left=left, op=op, right=right):
                return self._arithmetic(_ARITHMETIC[type(op)], [left, right])
            case ast.BoolOp(op=op, values=operands):
                return self._joined(operands, is_and=isinstance(op, ast.And))
            case ast.Compare(left=left, ops=ops, comparators=others):
                sides = pairwise([self.column(side) for side in (left, *others)])
                steps = [
                    operations.compared(_COMPARISONS[type(op)], *pair) for op, pair in zip(ops, sides, strict=True)
                ]
                return reduce(operations.both, steps)
        raise AssertionError(node)

    def column(self, node: ast.expr) -> Column:
        return as_column(self.value(node), node)

    def number(self, node: ast.expr) -> Column:
        return as_number(self.value(node), node)

    def condition(self, node: ast.expr) -> Column:
        return as_condition(self.value(node), node)

    def needed(self, rows: Rows) -> Array:
        """One flag a row: its value can reach the result."""
        self._guards_asked += 1
        needed, owners = np.ones(len(rows), bool), [owner.name for owner in rows.owners()]
        for guarded, flags in self._guards:
            if guarded.name in owners:
                needed &= flags[rows.rows_in(guarded)]
        return needed

    @contextmanager
    def only_where(self, rows: Rows, flags: Array) -> Iterator[None]:
        with self._guarded_by([*self._guards, (rows, flags)]):
            yield

    @contextmanager
    def _guarded_by(self, guards: list[tuple[Rows, Array]]) -> Iterator[None]:
        before, self._guards = self._guards, guards
        try:
            yield
        finally:
            self._guards = before

    def _whole_list(self, node: ast.expr) -> Value:
        """For a sum or a pick, which need the entries that a condition on each entry leaves out."""
        with self._guarded_by([(rows, flags) for rows, flags in self._guards if rows.owner is None]):
            return self.value(node)

    def _noting_bad_input(self, value: Value) -> Value:
        if self._is_weight and isinstance(value, Column) and value.field_name and value.data.dtype.kind == "f":
            self.has_bad_input[value.rows.event[~np.isfinite(value.data)]] = True
        return value

    def _arithmetic(self, function: np.ufunc, nodes: Sequence[ast.expr]) -> Value:
        operands = [self.value(node) for node in nodes]
        match operands:
            case [Things() as a, Things() as b] if function in (np.add, np.subtract):
                return operations.added(function, a, b)
            case [Things() as vectors] if function is np.negative:
                return operations.scaled(vectors, Column.repeating(self.names.rows, -1))
            case [Things() as vectors, Column() as factor] if function is np.divide:
                return operations.scaled(vectors, operations.computed(np.reciprocal, as_number(factor, nodes[1])))
            case [Things() as vectors, Column() as factor] | [Column() as factor, Things() as vectors] if (
                function is np.multiply
            ):
                return operations.scaled(vectors, factor)
        return operations.computed(function, *map(as_number, operands, nodes))

    def _joined(self, nodes: Sequence[ast.expr], *, is_and: bool) -> Column:
        flags = self.condition(nodes[0])
        for node in nodes[1:]:
            with self.only_where(flags.rows, ~(flags.is_false if is_and else flags.is_true)):
                flags = (operations.both if is_and else operations.either)(flags, self.condition(node))
        return flags

    def _picked(self, node: ast.expr, index_node: ast.expr) -> Value:
        value = self._whole_list(node)
        owner = owner_of(value, node)
        with self._guarded_by([]):  # a subset must be the same wherever it is written
            index = self.column(index_node)
        if index.constant is None and index.kind is Kind.FLAG:
            return _subset(value, index, _written(index_node))
        if type(index.constant) is int:
            return self._at(value, owner, index.constant)
        if index.kind is Kind.COUNT and index.field_name.lower().partition("idx")[0] == value.rows.name.lower():
            return self.names.linked(value, index, f"{value.rows.name}[{_written(index_node)}]")
        raise HeprecoError(
            f"between [ and ] goes a position such as 0, a condition on each entry of {value.rows.name}, or an index "
            "field for the stored collection that it points into, as in GenJet[jets.genJetIdx]"
        )

    def _at(self, value: Value, owner: Rows, position: int) -> Value:
        lists, position = value.rows.table, max(-(2**62), min(position, 2**62))
        exists = lists.counts > max(position, -position - 1)
        self._require_entries(value.rows, owner, exists, f"no entry {position}")
        for (name, length), (least, reason) in _MISLEADING.items():
            is_misled = value.rows.name == name and position >= least and not self._guards
            if is_misled and (lists.counts == length).any():
                raise HeprecoError(f"{name} has {length} {reason}")
        index = np.where(exists, (lists.offsets[:-1] if position >= 0 else lists.offsets[1:]) + position, -1)
        about = value.about if value.rows.is_bare else value.about | {f"{value.rows.name}[{position}]"}
        return replace(value.take(owner, index), about=about)

    def _require_entries(self, rows: Rows, owner: Rows, enough: Array, lack: str) -> None:
        """A vector of weights that is too short is a fault, where a list of objects may well be."""
        if rows.is_bare and (self._is_weight or "weight" in rows.name.lower()):
            lengths = rows.table.counts[self.needed(owner) & ~enough]
            if len(lengths):
                raise HeprecoError(
                    f"{rows.name} has {lengths[0]} entries, counted from 0, and so {lack}; "
                    "give the weight only the datasets that have it"
                )

    def _called(self, name: str, arguments: Sequence[ast.expr]) -> Value:
        if name in self._corrections:
            columns, written = list(map(self.column, arguments)), list(map(_written, arguments))
            return self._corrections[name].on_columns(columns, written, self.needed)
        match name, arguments:
            case _, [x] if name in MATHS:
                return operations.computed(MATHS[name], self.number(x))
            case _, [a, b] if name in _ANGLES:
                return _ANGLES[name](*aligned(*(as_things(self.value(n), _written(n)) for n in (a, b))))
            case "min" | "max", [_, _, *_]:
                return reduce(lambda a, b: operations.computed(_REDUCTIONS[name], a, b), map(self.number, arguments))
            case "clip", [_, _, _]:
                number, low, high = map(self.number, arguments)
                if None not in (low.constant, high.constant) and low.constant > high.constant:
                    raise HeprecoError("clip takes (x, low, high), but low is above high")
                return operations.computed(np.clip, number, low, high)
            case "where", [condition, a, b]:
                return self._where(condition, a, b)
            case "top_pair", [x]:
                with self._guarded_by([]):
                    tops = as_things(self.value(x), _written(x))
                if tops.rows.owner is not self.names.rows:
                    raise HeprecoError("top_pair takes each event's list of tops, as in top_pair(cpt)")
                return self.names.pair_of(tops, f"top_pair({_written(x)})")
            case "combinations", [x, size]:
                return self._combinations(x, size)
            case "count" | "sum" | "prod" | "min" | "max" | "any" | "all", [x]:
                return self._over_list(name, x)
        if name in FUNCTIONS:
            raise HeprecoError(f"{name} takes ({FUNCTIONS[name]}), but is given {len(arguments)}")
        raise HeprecoError(f"there is no function '{name}'{did_you_mean(name, [*FUNCTIONS, *self._corrections])}")

    def _combinations(self, node: ast.expr, size_node: ast.expr) -> Things:
        objects, size = as_things(self._whole_list(node), _written(node)), self.column(size_node).constant
        if objects.rows.owner is not self.names.rows or type(size) is not int or size not in SIZES:
            raise HeprecoError(
                "combinations takes each event's list of objects and 2, 3 or 4, as in combinations(jets, 3)"
            )
        return combinations(objects, size, f"combinations({_written(node)}, {size})")

    def _where(self, condition_node: ast.expr, *nodes: ast.expr) -> Value:
        condition, choices = self.condition(condition_node), []
        for node, is_ruled_out in zip(nodes, (condition.is_false, condition.is_true), strict=True):
            with self.only_where(condition.rows, ~is_ruled_out):
                choices.append(self.value(node))
        value = operations.chosen(condition, *choices)
        return replace(value, about=frozenset()) if counts_objects(condition_node) else value

    def _over_list(self, name: str, node: ast.expr) -> Value:
        value = self._whole_list(node)
        if value.rows.owner is None and value.about:  # an object that may be absent is like a list of one or none
            if name == "count" and isinstance(value, Things):
                return Column.of(value.rows, value.known.astype(np.int64))
            if name == "prod":
                factor = as_number(value, node)
                return Column.of(value.rows, np.where(factor.known | (factor.state == UNDEFINED), factor.floats, 1))
        owner = owner_of(value, node)
        if name == "count":
            is_computed = isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call)
            may_be_a_flag = isinstance(value, Column) and value.kind is Kind.COUNT and value.rows.subset_of is None
            if may_be_a_flag or (is_computed and isinstance(value, Column) and value.kind is not Kind.FLAG):
                text = _written(node)
                raise HeprecoError(f"count() takes objects or a condition; write count({text} != 0), or use sum()")
            return operations.count(value, owner)
        self._require_entries(value.rows, owner, value.rows.table.counts > 0, f"no {name}")
        if name == "any":
            return operations.any_of(as_condition(value, node), owner)
        if name == "all":
            return operations.negated(operations.any_of(operations.negated(as_condition(value, node)), owner))
        if name == "sum" and isinstance(value, Things):
            return operations.total(value, owner)
        return operations.reduced(_REDUCTIONS[name], as_number(value, node), owner)


def counts_objects(condition: ast.expr) -> bool:
    """Whether a condition looks at which objects exist, so that its author has provided for those that do not."""
    return any(isinstance(node, ast.Call) and _written(node.func) == "count" for node in ast.walk(condition))


def _subset(value: Value, condition: Column, written: str) -> Value:
    """The condition may be on a list that the value's list was cut from, as in bjets[jets.pt > 50]."""
    rows, places = value.rows, np.arange(len(value.rows))
    while condition.rows.name not in [owner.name for owner in rows.owners()]:
        if rows.subset_of is None:
            raise different_lists(value.rows, condition.rows)
        rows, kept = rows.subset_of
        places = kept[places]
    keep = condition.spread(rows).is_true[places]
    return value.take(value.rows.where(f"{value.rows.name}[{written}]", keep), np.flatnonzero(keep))
