"""ONNX files that others exported: ATLAS's salt, CMS's weaver, and any other. The user supplies their variables."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np

from hepreco.batching import Network, equal_length_batches, gather, inference_size
from hepreco.errors import HeprecoError, did_you_mean, one_line
from hepreco.physics.arrays import Array, flat, offsets_of
from hepreco.physics.table import Table

Columns = Mapping[str, Any]


@dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]


@dataclass(frozen=True)
class External:
    """Any ONNX file whose first axes count examples. Its variables are its inputs."""

    name: str
    inputs: list[Input]
    outputs: list[str]

    @property
    def variables(self) -> list[str]:
        return [entry.name for entry in self.inputs]

    def apply(self, network: Network, columns: Columns) -> ak.Array:
        """The result keeps the lists around the examples, such as events of jets."""
        for variable in self.variables:
            if variable not in columns:
                raise HeprecoError(f"{self.name}: needs the variable '{variable}'{did_you_mean(variable, columns)}")
        examples, lists = {}, {}
        for variable, depth in self._depths().items():
            array = ak.Array(columns[variable])
            if array.ndim <= depth:
                raise HeprecoError(f"{self.name}: '{variable}' needs {depth} level(s) of lists in each example")
            lists[variable] = [np.array([len(array)])]
            while array.ndim > depth + 1:
                lists[variable].append(flat(ak.num(array, axis=1)))
                array = ak.flatten(array, axis=1)
            examples[variable] = array
        first = lists[self.variables[0]]
        for variable, counts in lists.items():
            if len(counts) != len(first) or not all(map(np.array_equal, counts, first)):
                raise HeprecoError(f"{self.name}: '{variable}' is not of the same events and objects as the others")
        result = ak.zip(self._evaluate(network, examples, int(first[-1].sum())), depth_limit=1)
        for lengths in reversed(first[1:]):
            result = ak.unflatten(result, lengths)
        return result

    def _depths(self) -> dict[str, int]:
        """How many levels of lists each variable has within one example."""
        return {entry.name: len(entry.shape) - 1 for entry in self.inputs}

    def _evaluate(self, network: Network, examples: dict[str, ak.Array], n: int) -> dict[str, ak.Array]:
        lengths = [flat(ak.num(array, axis=1)) for array in examples.values() if array.ndim > 1]
        batches = list(self._batches(lengths, n))
        results = [
            network({i.name: np.asarray(examples[i.name][batch], i.dtype) for i in self.inputs}) for batch in batches
        ]
        return _in_order(self.outputs, batches, results)

    def _batches(self, lengths: Sequence[Array], n: int) -> Iterator[Array]:
        """Examples in which every one of the `lengths` is the same."""
        kinds, kind = np.unique(np.stack([np.ones(n, int), *lengths], axis=1), axis=0, return_inverse=True)
        one_at_a_time = self.inputs[0].shape[0] == 1
        return equal_length_batches(
            kind, np.arange(n), lambda k: 1 if one_at_a_time else inference_size(kinds[k].sum())
        )


def _in_order(names: list[str], batches: list[Array], results: list[dict[str, Array]]) -> dict[str, ak.Array]:
    if not batches:
        return {name: ak.Array(np.zeros(0, np.float32)) for name in names}
    order = np.argsort(np.concatenate(batches))
    return {name: ak.concatenate([result[name] for result in results])[order] for name in names}


def _sequences(owner: str, examples: dict[str, ak.Array], variables: Sequence[str]) -> Table:
    counts = flat(ak.num(examples[variables[0]], axis=1))
    for variable in variables:
        if not np.array_equal(flat(ak.num(examples[variable], axis=1)), counts):
            raise HeprecoError(f"{owner}: '{variable}' and '{variables[0]}' differ in length")
    return Table(offsets_of(counts), {variable: flat(examples[variable]).astype(np.float32) for variable in variables})


@dataclass(frozen=True)
class Salt(External):
    """One jet a call. Tracks go in as given: select and sort them as the model was trained."""

    groups: list[list[dict[str, Any]]]
    """The jet's variables, then those of each sequence, each with its offset and scale."""

    @property
    def variables(self) -> list[str]:
        return list(self._depths())

    def _depths(self) -> dict[str, int]:
        return {
            self._key(variable, group): min(group, 1)
            for group, entries in enumerate(self.groups)
            for variable in entries
        }

    def _key(self, variable: dict[str, Any], group: int) -> str:
        """A name that two inputs share, such as `pt`, is given as `input.name` for the later one."""
        taken = any(variable["name"] == other["name"] for entries in self.groups[:group] for other in entries)
        return f"{self.inputs[group].name}.{variable['name']}" if taken else str(variable["name"])

    def _evaluate(self, network: Network, examples: dict[str, ak.Array], n: int) -> dict[str, ak.Array]:
        tables = {}
        for group, (entry, variables) in enumerate(zip(self.inputs, self.groups, strict=True)):
            keys = [self._key(variable, group) for variable in variables]
            table = _sequences(self.name, examples if group else {key: examples[key][:, None] for key in keys}, keys)
            values = [
                (table[key] + v.get("offset", 0)) * v.get("scale", 1) for key, v in zip(keys, variables, strict=True)
            ]
            tables[entry.name] = table.offsets, np.stack(values, axis=1).astype(entry.dtype)
        results = [
            network({name: rows[at[jet] : at[jet + 1]] for name, (at, rows) in tables.items()}) for jet in range(n)
        ]
        fields = {}
        for name in self.outputs:
            parts = [result[name] for result in results]
            joined = np.concatenate([part.ravel() for part in parts]) if parts else np.zeros(0, np.float32)
            is_scalar = all(part.ndim == 0 for part in parts)
            fields[name] = ak.Array(joined) if is_scalar else ak.unflatten(joined, [part.size for part in parts])
        return fields


@dataclass(frozen=True)
class Weaver(External):
    """Scaled, clipped, cut and padded as its preprocess.json says. Masks are made here."""

    preprocessing: dict[str, Any]

    @property
    def variables(self) -> list[str]:
        names = (name for entry in self.inputs for name in self.preprocessing[entry.name]["var_names"])
        return [name for name in dict.fromkeys(names) if not name.endswith("_mask")]

    def _depths(self) -> dict[str, int]:
        return dict.fromkeys(self.variables, 1)

    def _evaluate(self, network: Network, examples: dict[str, ak.Array], n: int) -> dict[str, ak.Array]:
        tables = {entry.name: self._prepared(entry.name, examples) for entry in self.inputs}
        batches = list(self._batches([table.counts for table in tables.values()], n))
        scores = np.empty((n, len(self.preprocessing["output_names"])), np.float32)
        for batch in batches:
            feeds = {name: gather(table, batch)["values"].transpose(0, 2, 1) for name, table in tables.items()}
            scores[batch] = network(feeds)[self.outputs[0]]
        return {
            name: ak.Array(scores[:, index].copy()) for index, name in enumerate(self.preprocessing["output_names"])
        }

    def _prepared(self, name: str, examples: dict[str, ak.Array]) -> Table:
        settings = self.preprocessing[name]
        given = [variable for variable in settings["var_names"] if variable in examples]
        family = settings["var_names"][0].partition("_")[0] + "_"  # a mask is as long as its own kind's variables
        table = _sequences(self.name, examples, given or [next(v for v in examples if v.startswith(family))])
        longest = settings.get("max_length") or settings["var_length"]
        table = table.where(table.position < longest)
        offsets = offsets_of(np.maximum(table.counts, settings.get("min_length", longest)))
        values = np.empty((offsets[-1], len(settings["var_names"])), np.float32)
        for index, variable in enumerate(settings["var_names"]):
            info = settings["var_infos"][variable]
            raw = table[variable] if variable in given else np.ones(table.n_rows)
            scaled = (np.where(np.isfinite(raw), raw, info.get("replace_inf_value", 0)) - info["median"]) * info[
                "norm_factor"
            ]
            values[:, index] = info.get("pad", 0)
            values[offsets[table.event] + table.position, index] = np.clip(
                scaled, info.get("lower_bound", -5), info.get("upper_bound", 5)
            )
        return Table(offsets, {"values": values})


def describe(
    name: str, inputs: list[Input], outputs: list[str], metadata: Mapping[str, str], preprocessing: bytes | None
) -> External:
    try:
        if "gnn_config" in metadata:
            config = json.loads(metadata["gnn_config"])
            groups = [entry["variables"] for entry in (*config["inputs"], *config["input_sequences"])]
            if len(groups) != len(inputs):
                raise ValueError(f"it lists {len(groups)} inputs, and the network has {len(inputs)}")
            return Salt(name, inputs, outputs, groups)
        settings = json.loads(preprocessing) if preprocessing else {}
        if set(settings.get("input_names", ())) == {entry.name for entry in inputs}:
            return Weaver(name, inputs, outputs, settings)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise HeprecoError(f"{name}: its gnn_config or preprocess.json is faulty ({one_line(error)})") from None
    return External(name, inputs, outputs)
