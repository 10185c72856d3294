"""Calling a tagger that ATLAS's salt exported."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import awkward as ak
import numpy as np

from hepreco.batching import Network
from hepreco.external.plain import Examples, External, Input


class Variable(NamedTuple):
    key: str
    """The name that the user gives it under."""
    offset: float
    scale: float


class Group(NamedTuple):
    """The columns of one input: the jet's own variables, or those of a sequence such as its tracks."""

    entry: Input
    is_sequence: bool
    variables: list[Variable]


@dataclass(frozen=True)
class Salt(External):
    """One jet a call. Tracks go in as given: select and sort them as the model was trained."""

    groups: list[Group]

    @classmethod
    def from_config(cls, name: str, inputs: list[Input], outputs: list[str], config: dict[str, Any]) -> Self:
        """A name that two inputs share, such as `pt`, is given as `input.name` for the later one in the config."""
        listed = [(False, part) for part in config["inputs"]] + [(True, part) for part in config["input_sequences"]]
        if len(listed) != len(inputs):
            raise ValueError(f"it lists {len(listed)} inputs, and the network has {len(inputs)}")
        groups: list[Group] = []
        taken: set[str] = set()
        for (is_sequence, part), entry in zip(listed, _paired(listed, inputs), strict=True):
            variables = [
                Variable(
                    f"{entry.name}.{v['name']}" if v["name"] in taken else v["name"],
                    v.get("offset", 0),
                    v.get("scale", 1),
                )
                for v in part["variables"]
            ]
            groups.append(Group(entry, is_sequence, variables))
            taken |= {variable.key for variable in variables}
        return cls(name, inputs, outputs, groups)

    def depths(self, given: Mapping[str, Any]) -> dict[str, int]:
        return {variable.key: int(group.is_sequence) for group in self.groups for variable in group.variables}

    def _evaluate(self, network: Network, examples: Examples, n: int) -> dict[str, ak.Array]:
        rows = {}
        for entry, is_sequence, variables in self.groups:
            lists = {key: examples[key] if is_sequence else examples[key][:, None] for key, _, _ in variables}
            table = self._sequences(lists, list(lists))
            values = np.stack([(table[key] + offset) * scale for key, offset, scale in variables], axis=1)
            rows[entry.name] = np.split(values.astype(entry.dtype), table.offsets[1:-1])
        results = [network({name: of_jets[jet] for name, of_jets in rows.items()}) for jet in range(n)]
        fields = {}
        for name in self.outputs:
            parts = [result[name] for result in results]
            joined = np.concatenate([part.ravel() for part in parts]) if parts else np.zeros(0, np.float32)
            is_scalar = all(part.ndim == 0 for part in parts)
            fields[name] = ak.Array(joined) if is_scalar else ak.unflatten(joined, [part.size for part in parts])
        return fields


def _paired(listed: list[tuple[bool, dict[str, Any]]], inputs: list[Input]) -> list[Input]:
    """The network's input for each part of the config.

    It is the one of the right shape whose name starts alike, as `track_features` and `tracks_r22default_sd0sort` do.
    Parts that no name decides take the remaining inputs of their shape in order, as salt writes them.
    """

    def fitting(is_sequence: bool, part: dict[str, Any], among: list[Input]) -> list[Input]:
        return [entry for entry in among if _has_shape(entry, is_sequence, len(part["variables"]))]

    found: dict[int, Input] = {}
    for place, (is_sequence, part) in enumerate(listed):
        free = [entry for entry in inputs if entry not in found.values()]
        if named := [e for e in fitting(is_sequence, part, free) if _stem(e.name) == _stem(part.get("name", ""))]:
            found[place] = next((entry for entry in named if entry.name == part["name"]), named[0])
    for place, (is_sequence, part) in enumerate(listed):
        if place not in found:
            if not (free := fitting(is_sequence, part, [entry for entry in inputs if entry not in found.values()])):
                raise ValueError(
                    f"no input of the network takes the {len(part['variables'])} variables of '{part.get('name')}'"
                )
            found[place] = free[0]
    return [found[place] for place in range(len(listed))]


def _has_shape(entry: Input, is_sequence: bool, n_variables: int) -> bool:
    rows, columns = entry.shape[0], entry.shape[-1]
    return not (is_sequence and rows == 1) and (columns == n_variables or not isinstance(columns, int))


def _stem(name: str) -> str:
    return name.partition("_")[0].removesuffix("s")
