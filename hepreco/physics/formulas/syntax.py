"""Formulas as text. They are written like Python, but only the few forms listed here are accepted."""

import ast
import copy
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator

from hepreco.errors import HeprecoError

MAX_LENGTH = 2000
MAX_DEPTH = 100
MAX_PARTS = 20_000  # of a formula with its definitions written out

_ALLOWED = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Subscript, ast.Load),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Mod, ast.Pow, ast.USub, ast.UAdd, ast.Not, ast.And, ast.Or),
    *(ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_INSTEAD: dict[type, str] = {
    **dict.fromkeys((ast.BitAnd, ast.BitOr, ast.Invert), "write and, or, not in place of &, |, ~"),
    ast.BitXor: "write ** in place of ^",
    ast.IfExp: "write where(condition, a, b) in place of if and else",
    ast.Slice: "a range of positions is not allowed; pick each one, as in jets[0] + jets[1]",
    ast.Tuple: "one position or condition goes between [ and ], as in jets[0]",
}


@lru_cache(maxsize=1024)
def parse(text: str) -> ast.expr:
    """The formula's tree, which callers share and must not change."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a formula may have at most {MAX_LENGTH} characters")
    if "#" in text:  # Python would take all that follows for a comment, the further lines too
        raise ValueError(f"in '{' '.join(text.split())}', # is not allowed; put comments outside the formula")
    try:
        tree = ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        hint = "; write and, or, not in place of &&, ||, !" if "&&" in text or "||" in text or "!" in text else ""
        raise ValueError(f"'{text}' is not a formula{hint}") from None
    _check(tree, text)
    return tree


def _check(node: ast.AST, text: str, depth: int = 0) -> None:
    children = list(ast.iter_child_nodes(node))
    match node:
        case _ if depth > MAX_DEPTH:
            raise ValueError(f"a formula may nest at most {MAX_DEPTH} deep")
        case ast.Call(func=ast.Name(id=name), keywords=[]) if not name.startswith("_"):
            children = [child for child in children if not _is_text(child)]
        case ast.Compare():
            children = [child for child in children if not _is_text(child)]
        case ast.Name(id=name) | ast.Attribute(attr=name) if not name.startswith("_"):
            pass
        case ast.Constant(value=int() | float()):
            pass
        case _ if type(node) in _INSTEAD:
            raise ValueError(f"in '{text}', {_INSTEAD[type(node)]}")
        case _ if not isinstance(node, _ALLOWED):
            raise ValueError(f"in '{text}', '{ast.unparse(node) or type(node).__name__}' is not allowed")
    for child in children:
        _check(child, text, depth + 1)


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def checked(text: str) -> str:
    """The text itself, if it is a formula."""
    parse(text)
    return text


Formula = Annotated[str, AfterValidator(checked)]


def written_out(text: str, definitions: Mapping[str, Any]) -> ast.expr:
    """The formula's tree, with each name that is defined by another formula replaced by that one's tree.

    Callers share it, and must not change it.
    """
    return _written_out(text, tuple((name, given) for name, given in definitions.items() if isinstance(given, str)))


@lru_cache(maxsize=1024)
def _written_out(text: str, formulas: tuple[tuple[str, str], ...]) -> ast.expr:
    definitions, parts = dict(formulas), 0

    def replaced(node: Any, inside: tuple[str, ...], depth: int) -> Any:
        nonlocal parts
        parts += 1
        if parts > MAX_PARTS or depth > 2 * MAX_DEPTH:
            raise HeprecoError(f"'{text}' is too long once its definitions are written out")
        if isinstance(node, ast.Name) and node.id in definitions:
            if node.id in inside:
                raise HeprecoError(f"the definition of '{node.id}' uses itself: {' > '.join((*inside, node.id))}")
            return replaced(parse(definitions[node.id]), (*inside, node.id), depth + 1)
        node = copy.copy(node)
        for field, child in ast.iter_fields(node):
            if isinstance(child, list):
                setattr(node, field, [replaced(item, inside, depth + 1) for item in child])
            elif isinstance(child, ast.expr) and field != "func":
                setattr(node, field, replaced(child, inside, depth + 1))
        return node

    tree: ast.expr = replaced(parse(text), (), 0) if definitions else parse(text)
    return tree


def spelled_out(text: str, definitions: Mapping[str, Any]) -> str:
    """The same as text. A formula that uses no definition stays as it was typed."""
    plain = ast.unparse(written_out(text, definitions))
    return text if plain == ast.unparse(parse(text)) else plain


def conjuncts(text: str) -> list[str]:
    """The conditions that a cut joins with `and`, in order and as they were typed."""
    line = " ".join(text.split())

    def parts(node: ast.expr) -> list[ast.expr]:
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            return [part for value in node.values for part in parts(value)]
        return [node]

    return [ast.get_source_segment(line, part) or ast.unparse(part) for part in parts(parse(text))]
