"""What a formula reads, found from its text alone."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from hepreco.physics.formulas.syntax import written_out
from hepreco.physics.table import FOUR_VECTOR

COLLECTIONS = {
    "jets": ("Jet",),
    "bjets": ("Jet",),
    "electrons": ("Electron",),
    "muons": ("Muon",),
    "photons": ("Photon",),
    "leptons": ("Electron", "Muon"),
}
"""The selected objects, and the stored collections that they are taken from."""
DERIVED = ("rapidity", "energy", "px", "py", "pz")
"""The fields that are computed from `FOUR_VECTOR`."""
PRODUCTS = {"jets": ("Jet",), "lepton": ("Electron", "Muon")}
"""The fields of a top that are objects themselves, and where those are stored."""


@dataclass(frozen=True)
class Reads:
    """What one formula takes from the events."""

    fields: Mapping[str, frozenset[str]]
    """For each name that it uses as a value, such as jets, cpt, FatJet or HLT_IsoMu24, the fields taken from it."""
    functions: frozenset[str]
    """The functions and corrections that it calls."""

    @property
    def names(self) -> set[str]:
        return set(self.fields)

    @property
    def uses_btags(self) -> bool:
        """Whether it depends on which jets the selection calls b-tagged."""
        return "bjets" in self.fields or any("btag" in fields for fields in self.fields.values())

    def branches(self, met: Iterable[str] = (), selected: Mapping[str, Iterable[str]] = COLLECTIONS) -> set[str]:
        """The branches whose values it takes, of which a file has only some.

        `met` names the collections that can stand for `met`. Any other name may itself be a branch, and so is given.
        """
        sources = {**selected, "met": met}
        return (self.names - sources.keys()) | {
            f"{source}_{field}"
            for name, fields in self.fields.items()
            for source in sources.get(name, (name,))
            for field in fields
        }


def reads(formula: str, definitions: Mapping[str, Any] | None = None) -> Reads:
    """What a formula reads, also through the definitions that it uses."""
    return _reads(written_out(formula, definitions or {}))


@lru_cache(maxsize=1024)
def _reads(tree: ast.expr) -> Reads:
    fields: dict[str, frozenset[str]] = {}
    for name, taken in _taken(tree, frozenset()):
        fields[name] = fields.get(name, frozenset()) | taken
    return Reads(fields, frozenset(ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)))


def branches_in(
    formulas: Iterable[Any],
    met: Iterable[str],
    definitions: Mapping[str, Any] | None = None,
    selected: Mapping[str, Iterable[str]] = COLLECTIONS,
) -> set[str]:
    """Every branch to read for the formulas, if the file has it. Python functions among them are passed over."""
    met = tuple(met)
    taken = {name for f in formulas if isinstance(f, str) for name in reads(f, definitions).branches(met, selected)}
    # Its pT tells a list of objects from a vector of weights, and its counter gives the length of one that has neither.
    collections = {name.partition("_")[0] for name in taken}
    return taken | {f"{name}_pt" for name in collections} | {f"n{name}" for name in taken & collections}


def _taken(node: ast.AST, wanted: frozenset[str]) -> Iterator[tuple[str, frozenset[str]]]:
    """The names below `node` with their fields, if the fields `wanted` are taken from its value."""
    nothing: frozenset[str] = frozenset()
    parts: list[tuple[ast.AST, Iterable[str]]]
    match node:
        case ast.Name(id=name):
            yield name, wanted
            parts = []
        case ast.Attribute(value=owner, attr="members"):
            parts = [(owner, ("members", *wanted))]
        case ast.Attribute(value=owner, attr=field):
            yield from ((stored, wanted) for stored in PRODUCTS.get(field, ()))
            parts = [(owner, (field, *FOUR_VECTOR) if field in DERIVED else (field,))]
        case ast.Subscript(value=owner, slice=index):
            parts = [(owner, wanted), (index, nothing)]
        case ast.Call(func=ast.Name(id="top_pair"), args=arguments):
            if not any(isinstance(part, ast.Name) and part.id == "truth" for part in ast.walk(node)):
                yield from ((stored, frozenset(["charge"])) for stored in PRODUCTS["lepton"])
            parts = [(argument, FOUR_VECTOR) for argument in arguments]
        case ast.Call(func=ast.Name(id="combinations"), args=arguments):
            parts = [(argument, {*wanted, *FOUR_VECTOR} - {"members"}) for argument in arguments]
        case ast.Call(func=ast.Name(id=name), args=arguments):
            summed = FOUR_VECTOR if wanted else ()
            taken = {"delta_phi": ("phi",), "delta_r": ("eta", "phi"), "where": summed, "sum": summed}.get(name, ())
            parts = [(argument, taken) for argument in arguments]
        case ast.BinOp() | ast.UnaryOp():
            parts = [(child, FOUR_VECTOR if wanted else ()) for child in ast.iter_child_nodes(node)]
        case _:
            parts = [(child, nothing) for child in ast.iter_child_nodes(node)]
    for part, fields in parts:
        yield from _taken(part, frozenset(fields))
