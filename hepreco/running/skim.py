"""Skims: the events of some regions, with chosen columns, in files that a later run can read and normalise."""

import fnmatch
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import awkward as ak
import numpy as np
import uproot

from hepreco.errors import HeprecoError, naming
from hepreco.paths import slug
from hepreco.physics.arrays import Array
from hepreco.physics.formulas import Scope
from hepreco.physics.table import Table
from hepreco.report.stored import NOMINAL
from hepreco.running.analysis import Skim
from hepreco.running.parts import Parts, as_part
from hepreco.running.survey import Survey

_WEIGHT = "weight_"


class SkimmedChunk:
    """An event is kept if it enters one of the skim's regions under any variation."""

    def __init__(self, settings: Skim, regions: Sequence[str], stored: ak.Array, generator: Array | None) -> None:
        self._settings, self._stored, self._generator = settings, stored, generator
        self._regions = {name: regions.index(name) for name in settings.regions or regions}
        self._kept = np.zeros(len(stored), bool)
        self._columns: dict[str, Any] = {}

    def add(self, scope: Scope, regions: Array, variations: Sequence[str], weights: Array) -> None:
        """One view of the chunk, whose name is the first of the `variations`."""
        suffix = "" if variations[0] == NOMINAL else f"_{variations[0]}"
        for name, place in self._regions.items():
            self._kept |= regions[:, place]
            self._put(f"in_{slug(name)}{suffix}", regions[:, place])
        for variation, column in zip(variations, weights.T, strict=True):
            if variation.isidentifier():  # and so not one member of a set of theory weights
                self._put(_WEIGHT + variation, np.ascontiguousarray(column))
        for name, formula in self._settings.columns.items():
            with naming(f"skim column '{name}'"):
                if scope.value(formula).rows.owner is None:
                    self._put(name + suffix, scope.number(formula))
                else:
                    values, event = scope.entries(formula)
                    self._put(name + suffix, Table.from_rows(event, scope.n_events, {}).ragged(values))

    def part(self, needed: set[str]) -> ak.Array:
        """With the `needed` stored branches, as they were before any correction, and those that the skim asks for."""
        events, branches = self._stored, {}
        members = {name: [f"{name}_{field}" for field in events[name].fields] or [name] for name in events.fields}
        every = [branch for each in members.values() for branch in each]
        for pattern in self._settings.branches:
            if not (matches := fnmatch.filter(every, pattern)) and self._generator is not None:  # data lacks many
                raise HeprecoError(f"skim.branches: no branch matches '{pattern}'")
            needed = needed | set(matches)
        for name, own in members.items():
            fields = {branch: branch.removeprefix(f"{name}_") for branch in own if branch in needed}
            if name in fields:
                branches[name] = events[name]
            elif fields and events[name].ndim == 2:
                branches[name] = ak.zip({field: events[name][field] for field in fields.values()})
            else:
                branches |= {branch: events[name][field] for branch, field in fields.items()}
        if "genWeight" in branches and self._generator is not None:
            branches["genWeight"] = self._generator  # which may be only its sign
        for name in self._columns.keys() & (needed & set(every) | branches.keys()):
            raise HeprecoError(f"the skim would have two columns '{name}'; rename yours, or do not keep the stored one")
        return as_part({name: ak.Array(values)[self._kept] for name, values in (branches | self._columns).items()})

    def _put(self, name: str, values: Any) -> None:
        if self._columns.setdefault(name, values) is not values:
            raise HeprecoError(f"the skim would have two columns '{name}'; rename one")


def write(
    file: uproot.WritableDirectory,
    parts: Parts,
    chunks: Sequence[int],
    source: Survey,
    factors: Mapping[str, float],
    sums: Mapping[str, float],
) -> None:
    """`factors` normalise each variation's weights. `sums` are this file's part of those from before the skim."""

    def normalised(branches: dict[str, ak.Array]) -> dict[str, ak.Array]:
        return branches | {
            _WEIGHT + name: branches[_WEIGHT + name] * factors[name] for name in _weights_in(branches, factors)
        }

    parts.join(file, "Events", chunks, normalised)
    if sums:
        runs = {name: np.array([sums[name]], float) for name in ("genEventCount", "genEventSumw")}
        file.mktree("Runs", dict.fromkeys(runs, np.float64)).extend(runs)
    file["hepreco"] = json.dumps((source.origin or {}) | {"skim": {"of": source.path, "sums": dict(sums)}})


def _weights_in(branches: Iterable[str], factors: Iterable[str]) -> list[str]:
    return [name for name in factors if _WEIGHT + name in branches]
