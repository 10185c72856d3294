"""Calling an ONNX file that says nothing about its inputs but their names, types and shapes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np

from hepreco.batching import Network, equal_length_batches, inference_size
from hepreco.errors import HeprecoError, did_you_mean, one_line
from hepreco.physics.arrays import Array, flat, offsets_of
from hepreco.physics.table import Table

Examples = dict[str, ak.Array]
"""Each variable, with one entry for each example."""


@dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]
    """An axis of free length has a name, or None, in place of a number."""

    @property
    def lists_edges(self) -> bool:
        """Whether it holds a graph's edges as indices, with a row for each of their ends."""
        if self.dtype.kind != "i" or len(self.shape) != 2:
            return False
        ends, edges = self.shape
        return isinstance(ends, int) and ends >= 2 and not isinstance(edges, int)


@dataclass(frozen=True)
class External:
    """Any ONNX file whose first axes count examples. Its variables are its inputs."""

    name: str
    inputs: list[Input]
    outputs: list[str]

    @property
    def variables(self) -> list[str]:
        """The names that the user must give arrays for."""
        return list(self.depths({}))

    @property
    def fields(self) -> list[str]:
        """The names in the result."""
        return self.outputs

    def apply(self, network: Network, columns: Mapping[str, Any]) -> ak.Array:
        """The outputs for each example. The result keeps the lists around the examples, such as events of jets."""
        examples, lists = {}, {}
        for variable, depth in self.depths(columns).items():
            if variable not in columns:
                raise HeprecoError(f"{self.name}: needs the variable '{variable}'{did_you_mean(variable, columns)}")
            examples[variable], lists[variable] = self._unnested(variable, ak.Array(columns[variable]), depth)
        first = lists[self.variables[0]]
        for variable, counts in lists.items():
            if len(counts) != len(first) or not all(map(np.array_equal, counts, first)):
                raise HeprecoError(f"{self.name}: '{variable}' is not of the same events and objects as the others")
        result = ak.zip(self._evaluate(network, examples, int(first[-1].sum())), depth_limit=1)
        for lengths in reversed(first[1:]):
            result = ak.unflatten(result, lengths)
        return result

    def depths(self, given: Mapping[str, Any]) -> dict[str, int]:
        """The variables to read, and how many levels of lists each has within one example."""
        return {entry.name: len(entry.shape) - 1 for entry in self.inputs}

    def _unnested(self, variable: str, array: ak.Array, depth: int) -> tuple[ak.Array, list[Array]]:
        """The array as one list of examples, and the lengths of the lists that were around them, outermost first."""
        if array.ndim <= depth:
            raise HeprecoError(f"{self.name}: '{variable}' needs {depth} level(s) of lists in each example")
        if any(ak.any(ak.is_none(array, axis=axis)) for axis in range(array.ndim)):
            raise HeprecoError(f"{self.name}: '{variable}' holds None; fill or drop those entries first")
        array, lengths = ak.drop_none(array), [np.array([len(array)])]
        while array.ndim > depth + 1:
            lengths.append(flat(ak.num(array, axis=1)))
            array = ak.flatten(array, axis=1)
        return array, lengths

    def _evaluate(self, network: Network, examples: Examples, n: int) -> dict[str, ak.Array]:
        lengths = [flat(ak.num(array, axis=1)) for array in examples.values() if array.ndim > 1]
        batches = list(self._batches(lengths, n))
        results = [network({i.name: self._block(i, examples[i.name][batch]) for i in self.inputs}) for batch in batches]
        return self._in_order(batches, results)

    def _batches(self, lengths: Sequence[Array], n: int) -> Iterator[Array]:
        """Groups of examples within which every one of the `lengths` is the same."""
        kinds, kind = np.unique(np.stack([np.ones(n, int), *lengths], axis=1), axis=0, return_inverse=True)
        one_at_a_time = self.inputs[0].shape[0] == 1
        return equal_length_batches(
            kind, np.arange(n), lambda k: 1 if one_at_a_time else inference_size(kinds[k].sum())
        )

    def _block(self, entry: Input, array: ak.Array) -> Array:
        """The array as numpy, for that input. An empty list has no shape of its own, and takes the input's."""
        try:
            block = np.asarray(array, entry.dtype)
        except ValueError as error:
            raise HeprecoError(
                f"{self.name}: the rows of '{entry.name}' differ in length ({one_line(error)})"
            ) from None
        if block.size:
            return block
        sizes = zip(entry.shape, block.shape, strict=True)
        return np.empty([wanted if isinstance(wanted, int) else found for wanted, found in sizes], entry.dtype)

    def _in_order(self, batches: list[Array], results: list[dict[str, Array]]) -> dict[str, ak.Array]:
        if not batches:
            return {name: ak.Array(np.zeros(0, np.float32)) for name in self.outputs}
        for name in self.outputs:
            if any(result[name].shape[:1] != batch.shape for batch, result in zip(batches, results, strict=True)):
                raise HeprecoError(f"{self.name}: its output '{name}' does not have one row for each example")
        order = np.argsort(np.concatenate(batches))
        return {name: ak.concatenate([result[name] for result in results])[order] for name in self.outputs}

    def _sequences(self, examples: Examples, variables: Sequence[str]) -> Table:
        """Variables of one kind of object, such as tracks, as flat columns."""
        counts = flat(ak.num(examples[variables[0]], axis=1))
        for variable in variables:
            if not np.array_equal(flat(ak.num(examples[variable], axis=1)), counts):
                raise HeprecoError(f"{self.name}: '{variable}' and '{variables[0]}' differ in length")
        return Table(offsets_of(counts), {name: flat(examples[name]).astype(np.float32) for name in variables})


@dataclass(frozen=True)
class Graph(External):
    """A graph network, whose inputs list nodes and edges and have no axis of examples. Each graph is one call."""

    def depths(self, given: Mapping[str, Any]) -> dict[str, int]:
        return {entry.name: len(entry.shape) for entry in self.inputs}

    def _evaluate(self, network: Network, examples: Examples, n: int) -> dict[str, ak.Array]:
        results = [network({i.name: self._block(i, examples[i.name][k]) for i in self.inputs}) for k in range(n)]
        batches_of_one = [{name: output[None] for name, output in result.items()} for result in results]
        return self._in_order(list(np.arange(n)[:, None]), batches_of_one)
