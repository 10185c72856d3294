"""Cuts on how an event was recorded: certified luminosity, triggers and MET filters."""

import json
from collections.abc import Callable, Iterable

import awkward as ak
import fsspec
import numpy as np

from hepreco.errors import HeprecoError, one_line
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import branch
from hepreco.running.analysis import Analysis


class DataQuality:
    """For one dataset. An event that several primary datasets recorded belongs to the first whose triggers fired."""

    def __init__(self, analysis: Analysis, dataset: str) -> None:
        own = analysis.datasets[dataset]
        streams = list(dict.fromkeys(frozenset(d.triggers) for d in analysis.datasets.values() if d.triggers))
        self._filters = analysis.met_filters
        self._has_golden_json, self._has_streams = analysis.golden_json is not None, len(streams) > 1
        self._certified = _lumi_mask(analysis.golden_json) if analysis.golden_json and own.data else None
        self._triggers = analysis.all_triggers
        self._taken: set[str] = set()
        if own.data and own.triggers:
            self._triggers = set(own.triggers)
            self._taken = self._taken.union(*streams[: streams.index(frozenset(own.triggers))])

    def cuts(self, events: ak.Array) -> dict[str, Array]:
        """The same names for every dataset, so that cutflows line up."""
        cuts, everything = {}, np.ones(len(events), bool)
        if self._has_golden_json:
            cuts["certified luminosity"] = everything
            if self._certified and "genWeight" not in events.fields:  # pseudo-data has no real runs
                ids = (_required(events, name).astype(np.uint32) for name in ("run", "luminosityBlock"))
                cuts["certified luminosity"] = self._certified(*ids)
        if self._triggers:
            if all(branch(events, name) is None for name in self._triggers):
                raise HeprecoError(f"the branch {' or '.join(sorted(self._triggers))} is missing")
            cuts["trigger"] = _any_fired(events, self._triggers)
        if self._has_streams:
            cuts["not in an earlier dataset"] = ~_any_fired(events, self._taken)
        if self._filters:
            cuts["MET filters"] = np.all([_required(events, name) for name in self._filters], axis=0)
        return cuts


def _lumi_mask(path: str) -> Callable[[Array, Array], Array]:
    from coffea.lumi_tools import LumiMask  # compiles for seconds, in every worker

    try:
        with fsspec.open(path) as file:
            certified = json.load(file)
        for run, ranges in certified.items():
            # coffea's mask searches the ranges, and would give wrong answers without a word.
            ends = [end for first, last in ranges for end in (first - 1, last)]
            if ends != sorted(ends) or min(ends, default=0) < 0:
                raise ValueError(f"the ranges of run {run} must ascend from 1 and not overlap")
        mask: Callable[[Array, Array], Array] = LumiMask(path)
    except (OSError, AttributeError, TypeError, ValueError) as error:
        raise HeprecoError(f"{path}: cannot be read as a golden JSON ({one_line(error)})") from None
    return mask


def _required(events: ak.Array, name: str) -> Array:
    values = branch(events, name)
    if values is None:
        raise HeprecoError(f"the branch {name} is missing")
    return flat(values)


def _any_fired(events: ak.Array, triggers: Iterable[str]) -> Array:
    """Menus change between runs, so a path that a file lacks did not fire."""
    stored = [flat(fired) for name in triggers if (fired := branch(events, name)) is not None]
    return np.asarray(np.any([np.zeros(len(events), bool), *stored], axis=0))
