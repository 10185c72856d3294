"""The corrections of correctionlib's files, as functions that formulas can call."""

import gzip
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import awkward as ak
import correctionlib
import numpy as np

from hepreco.errors import HeprecoError, did_you_mean, one_line
from hepreco.physics.formulas.values import LACKING, Column, Kind, aligned, result

_FILES_KEPT = 64
_ARGUMENT = re.compile(r"input argument (\d+) val(?:ue)?: (\S+)")  # in correctionlib's messages


@dataclass(frozen=True)
class Correction:
    """A plain or compound correction. It pickles with its file, which each process then parses once."""

    name: str
    content: bytes = field(repr=False)

    @classmethod
    def load(cls, file: str | Path, name: str) -> "Correction":
        try:
            status = Path(file).stat()
            content = _read(Path(file).resolve(), status.st_mtime_ns, status.st_size)
            corrections = _parsed(content)
        except (OSError, EOFError, RuntimeError, ValueError) as error:
            raise HeprecoError(f"{file}: cannot be read by correctionlib ({one_line(error)})") from None
        if name not in corrections:
            raise HeprecoError(f"{file}: has no '{name}'{did_you_mean(name, corrections)}")
        return cls(name, content)

    @property
    def inputs(self) -> list[Any]:
        """correctionlib's variables, each with a `name`, and a `type` of real, int or string."""
        return list(_parsed(self.content)[self.name].inputs)

    def __call__(self, *inputs: Any, written: Sequence[str] = ()) -> Any:
        """On numbers, texts, and NumPy or awkward arrays. `written` is how a formula gave each input."""
        self._check_count(len(inputs))
        typed = [self._typed(given, variable) for given, variable in zip(inputs, self.inputs, strict=True)]
        try:
            return _parsed(self.content)[self.name].evaluate(*typed)
        except (IndexError, RuntimeError, ValueError) as error:
            raise HeprecoError(self._explained(one_line(error), written)) from None

    def on_columns(self, columns: Sequence[Column], written: Sequence[str], needed: Any) -> Column:
        """Only for the rows that `needed(rows)` flags, as the others may lie outside the correction's range."""
        self._check_count(len(columns))
        for column, text, variable in zip(columns, written, self.inputs, strict=True):
            if (column.kind is Kind.TEXT) != (variable.type == "string"):
                wanted = "text in quotes" if variable.type == "string" else "a number"
                raise HeprecoError(f"{self._signature}, and {variable.name} must be {wanted}, not {text}")
            if column.constant is not None:
                self._typed(column.constant, variable)
        columns = aligned(*columns)
        found = result(np.full(len(columns[0].rows), np.nan), Kind.NUMBER, *columns)
        wanted_rows = needed(found.rows)
        left = wanted_rows & found.known
        for column in columns:
            left &= ~np.isnan(column.data) if column.data.dtype.kind == "f" else True
        while left.any():  # correctionlib takes one text a call
            rows, first = left.copy(), left.argmax()
            for column in columns:
                rows &= column.data == column.data[first] if column.kind is Kind.TEXT and not column.constant else True
            given = [str(c.data[first]) if c.kind is Kind.TEXT else c.data[rows] for c in columns]
            found.data[rows] = self(*given, written=written)
            left &= ~rows
        return Column(
            found.rows, np.where(wanted_rows, found.state, LACKING), found.data, found.kind, about=found.about
        )

    @property
    def _signature(self) -> str:
        return f"{self.name} takes ({', '.join(variable.name for variable in self.inputs)})"

    def _check_count(self, n_inputs: int) -> None:
        if n_inputs != len(self.inputs):
            raise HeprecoError(f"{self._signature}, but is given {n_inputs}")

    def _typed(self, given: Any, variable: Any) -> Any:
        if isinstance(given, str):
            self._check_key(given, variable.name)
            return given
        if variable.type == "int" and not np.all(given % 1 == 0):
            raise HeprecoError(f"{self._signature}, and {variable.name} must be a whole number")
        number = int if variable.type == "int" else float
        if isinstance(given, ak.Array):
            return ak.to_packed(ak.values_astype(given, number))
        return given.astype(number) if isinstance(given, np.ndarray) else number(given)

    def _check_key(self, key: str, variable: str) -> None:
        """Also where the file has a default, if the key looks mistyped: it would give that default in silence."""
        nodes = [node for node in _nodes(self.content, self.name) if node.get("input") == variable]
        keys = list(dict.fromkeys(item["key"] for node in nodes for item in node["content"]))
        if nodes and key not in keys:
            hint = did_you_mean(key.lower(), keys) or did_you_mean(key, keys)
            if hint or all(node.get("default") is None for node in nodes):
                raise HeprecoError(f"{self.name} has no {variable} '{key}'{hint or '; it has ' + ', '.join(keys)}")

    def _explained(self, message: str, written: Sequence[str]) -> str:
        match = _ARGUMENT.search(message)
        if not match:
            return f"{self._signature}: {message}"
        variables = [variable.name for variable in self.inputs]
        # In a compound correction the number is that of the failing step's own input, and the step is not named.
        if self.name not in _descriptions(self.content):
            return f"{self._signature}, and one of its steps has no value for {match[2]}; limit that input with clip()"
        variable, value = variables[int(match[1])], match[2]
        given = written[int(match[1])] if written else variable
        if "bounds" not in message:
            return f"{self.name} has no value for {variable} {value}; leave those out with where(..., 1)"
        nodes = _nodes(self.content, self.name)
        edges = list(_edges(nodes, variable))
        low, high = max(low for low, _ in edges), min(high for _, high in edges)
        is_transformed = any(node["nodetype"] == "transform" and node["input"] == variable for node in nodes)
        inside = high - 1e-4 * (high - low) if np.isfinite(high - low) else 1e9  # the upper edge is outside
        limits = "low, high" if is_transformed else f"{low:g}, {inside:g}"
        return (
            f"{self.name} covers {variable} from {low:g} to below {high:g}, but meets {float(value):g}; "
            f"tighten the selection, or write clip({given}, {limits})"
        )


@lru_cache(maxsize=_FILES_KEPT)
def _read(path: Path, modified: int, size: int) -> bytes:
    """The same bytes for all corrections of a file, so that they are pickled once."""
    return path.read_bytes()


def _text(content: bytes) -> str:
    return (gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content).decode()


@lru_cache(maxsize=_FILES_KEPT)
def _parsed(content: bytes) -> dict[str, Any]:
    corrections = correctionlib.CorrectionSet.from_string(_text(content))
    return {**corrections.compound, **corrections}


@lru_cache(maxsize=_FILES_KEPT)
def _descriptions(content: bytes) -> dict[str, list[dict[str, Any]]]:
    """For each plain correction, its categories, binnings and transforms, without what lies below them."""

    def outlines(part: Any) -> Iterator[dict[str, Any]]:
        if isinstance(part, dict) and ("input" in part or "edges" in part):
            keys = [{"key": item["key"]} for item in part["content"]] if part["nodetype"] == "category" else []
            yield part | {"content": keys, "default": None if part.get("default") is None else True}
        for child in part.values() if isinstance(part, dict) else part:
            if isinstance(child, dict | list):
                yield from outlines(child)

    return {entry["name"]: list(outlines(entry)) for entry in json.loads(_text(content))["corrections"]}


def _nodes(content: bytes, name: str) -> list[dict[str, Any]]:
    return _descriptions(content).get(name, [])


def _edges(nodes: list[dict[str, Any]], variable: str) -> Iterator[tuple[float, float]]:
    """The range of each binning in `variable` that refuses values outside it."""
    for node in nodes:
        if node.get("flow") == "error":
            axes = (
                zip(node["inputs"], node["edges"], strict=True)
                if "inputs" in node
                else [(node["input"], node["edges"])]
            )
            for name, edges in axes:
                if name == variable:
                    yield (
                        (edges["low"], edges["high"])
                        if isinstance(edges, dict)
                        else (float(edges[0]), float(edges[-1]))
                    )
