"""Calling a network that CMS's weaver exported, with the preprocess.json that comes with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import awkward as ak
import numpy as np

from hepreco.batching import Network, gather
from hepreco.errors import HeprecoError
from hepreco.external.plain import Examples, External, Input
from hepreco.physics.arrays import Array, offsets_of
from hepreco.physics.table import Table


class Scaling(NamedTuple):
    """How one variable is prepared. The names and defaults are CMSSW's."""

    median: float
    norm_factor: float
    replace_inf_value: float = 0
    lower_bound: float = -5
    upper_bound: float = 5
    pad: float = 0

    def __call__(self, raw: Array) -> Array:
        scaled = (np.where(np.isfinite(raw), raw, self.replace_inf_value) - self.median) * self.norm_factor
        return np.clip(scaled, self.lower_bound, self.upper_bound)


class Group(NamedTuple):
    """One input of the network: some variables of one kind of object, cut or padded to a length."""

    entry: Input
    scalings: list[tuple[str, Scaling]]
    min_length: int
    max_length: int

    @property
    def measured(self) -> list[str]:
        """The variables that are not masks."""
        return [variable for variable, _ in self.scalings if not variable.endswith("_mask")]


@dataclass(frozen=True)
class Weaver(External):
    """Inputs are scaled, clipped, cut and padded as preprocess.json says. Masks that are not given are made here."""

    groups: list[Group]
    scores: list[str]
    """The names of the output's columns."""

    @classmethod
    def from_config(cls, name: str, inputs: list[Input], outputs: list[str], config: dict[str, Any]) -> Self:
        groups = []
        for entry in inputs:
            own = config[entry.name]
            scalings = [
                (
                    variable,
                    Scaling(
                        **{key: float(x) for key, x in own["var_infos"][variable].items() if key in Scaling._fields}
                    ),
                )
                for variable in own["var_names"]
            ]
            longest = own.get("max_length") or own["var_length"]
            groups.append(Group(entry, scalings, own.get("min_length", longest), longest))
        return cls(name, inputs, outputs, groups, list(config["output_names"]))

    @property
    def fields(self) -> list[str]:
        return self.scores

    def depths(self, given: Mapping[str, Any]) -> dict[str, int]:
        return {
            variable: 1
            for group in self.groups
            for variable, _ in group.scalings
            if variable in group.measured or variable in given
        }

    def _evaluate(self, network: Network, examples: Examples, n: int) -> dict[str, ak.Array]:
        tables = {group.entry.name: self._prepared(group, examples) for group in self.groups}
        scores = np.empty((n, len(self.scores)), np.float32)
        for batch in self._batches([table.counts for table in tables.values()], n):
            outputs = network(
                {name: gather(table, batch)["values"].transpose(0, 2, 1) for name, table in tables.items()}
            )
            found = outputs[self.outputs[0]].reshape(len(batch), -1)
            if found.shape[1] != len(self.scores):
                raise HeprecoError(
                    f"{self.name}: gives {found.shape[1]} scores, but preprocess.json names {len(self.scores)}"
                )
            scores[batch] = found
        return {name: ak.Array(scores[:, index].copy()) for index, name in enumerate(self.scores)}

    def _prepared(self, group: Group, examples: Examples) -> Table:
        given = [variable for variable, _ in group.scalings if variable in examples]
        table = self._sequences(examples, given or self._masked_by(group, examples))
        table = table.where(table.position < group.max_length)
        offsets = offsets_of(np.maximum(table.counts, group.min_length))
        values = np.empty((offsets[-1], len(group.scalings)), np.float32)
        for index, (variable, scaling) in enumerate(group.scalings):
            values[:, index] = scaling.pad
            raw = table[variable] if variable in given else np.ones(table.n_rows)
            values[offsets[table.event] + table.position, index] = scaling(raw)
        return Table(offsets, {"values": values})

    def _masked_by(self, mask: Group, examples: Examples) -> list[str]:
        """A variable of the objects that a mask stands for.

        Variables' names do not tell, as `pfcand_mask` may go with `jet_pfcand_pt`. The inputs do: by the lengths that
        they are cut to, then by the name of their axis of objects, then by the start of their own names.
        """
        others = [group for group in self.groups if group.measured]
        for clue in (
            lambda group: (group.min_length, group.max_length),
            lambda group: group.entry.shape[-1],
            lambda group: group.entry.name.rpartition("_")[0],
        ):
            others = [group for group in others if clue(group) == clue(mask)] or others
        first, *rest = (ak.num(examples[group.measured[0]], axis=1) for group in others)
        if not all(ak.all(counts == first) for counts in rest):
            raise HeprecoError(f"{self.name}: cannot tell which objects '{mask.scalings[0][0]}' is for; give it too")
        return others[0].measured[:1]
