"""Cuts on how an event was recorded: certified luminosity, triggers and MET filters."""

import json
from collections.abc import Callable, Iterable

import awkward as ak
import fsspec
import numpy as np

from hepreco.errors import HeprecoError, one_line
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import branch, missing_branch
from hepreco.running.analysis import Analysis
from hepreco.running.contents import block_numbers
from hepreco.running.plan import Plan


def triggers_of(analysis: Analysis, dataset: str) -> set[str]:
    """The paths of which one must fire: a primary dataset's own, and for any other those of its whole era."""
    own = analysis.datasets[dataset]
    if own.data and own.triggers:
        return set(own.triggers)
    return era_triggers(analysis, dataset)


def era_triggers(analysis: Analysis, dataset: str) -> set[str]:
    same_era = [d for name, d in analysis.datasets.items() if analysis.era_of(name) == analysis.era_of(dataset)]
    return set(analysis.of_dataset(dataset).triggers).union(*(other.triggers for other in same_era))


class DataQuality:
    """For one dataset. An event that several primary datasets recorded belongs to the first whose triggers fired."""

    def __init__(self, plan: Plan, dataset: str) -> None:
        analysis = plan.analysis.of_dataset(dataset)
        self._filters, self._triggers = plan.filters(dataset), triggers_of(analysis, dataset)
        self._has_golden_json = analysis.golden_json is not None
        is_real = plan.kind(dataset) == "data"  # pseudo-data has no real runs
        self._certified = _lumi_mask(analysis.golden_json) if analysis.golden_json and is_real else None

        same_era = [name for name in plan.data if analysis.era_of(name) == analysis.era_of(dataset)]
        paths = {name: frozenset(analysis.datasets[name].triggers) for name in same_era}
        streams = list(dict.fromkeys(paths.values()))
        self._has_streams = len(streams) > 1
        earlier = streams[: streams.index(paths[dataset])] if dataset in paths else []
        # Each holds an event only if it has that event's luminosity block: it may be of another period.
        self._earlier = [(own, plan.blocks_of(name)) for name, own in paths.items() if own in earlier]

    def cuts(self, events: ak.Array) -> dict[str, Array]:
        """The same names for every dataset, so that cutflows line up."""
        cuts = {}
        if self._certified:
            ids = (_required(events, name).astype(np.uint32) for name in ("run", "luminosityBlock"))
            cuts["certified luminosity"] = self._certified(*ids)
        elif self._has_golden_json:
            cuts["certified luminosity"] = np.ones(len(events), bool)
        if self._triggers:
            cuts["trigger"] = _any_fired(events, self._triggers)
        if self._has_streams:
            cuts["not in an earlier dataset"] = ~self._in_an_earlier_dataset(events)
        if self._filters:
            cuts["MET filters"] = np.all([_required(events, name) for name in self._filters], axis=0)
        return cuts

    def _in_an_earlier_dataset(self, events: ak.Array) -> Array:
        taken, own_blocks = np.zeros(len(events), bool), block_numbers(events)
        for triggers, blocks in self._earlier:
            is_covered = True if blocks is None or own_blocks is None else np.isin(own_blocks, blocks)
            taken |= _any_fired(events, triggers) & is_covered
        return taken


def certified_runs(path: str) -> set[int]:
    try:
        with fsspec.open(path) as file:
            certified = json.load(file)
        for run, ranges in certified.items():
            # coffea's mask searches the ranges, and would give wrong answers without a word.
            ends = [end for first, last in ranges for end in (first - 1, last)]
            if ends != sorted(ends) or min(ends, default=0) < 0:
                raise ValueError(f"the ranges of run {run} must ascend from 1 and not overlap")
        return set(map(int, certified))
    except (OSError, AttributeError, TypeError, ValueError) as error:
        raise HeprecoError(f"{path}: cannot be read as a golden JSON ({one_line(error)})") from None


def _lumi_mask(path: str) -> Callable[[Array, Array], Array]:
    from coffea.lumi_tools import LumiMask  # compiles for seconds, in every worker

    mask: Callable[[Array, Array], Array] = LumiMask(path)
    return mask


def _required(events: ak.Array, name: str) -> Array:
    values = branch(events, name)
    if values is None:
        raise HeprecoError(missing_branch(name))
    return flat(values)


def _any_fired(events: ak.Array, triggers: Iterable[str]) -> Array:
    """Menus change between runs, so a path that a file lacks did not fire."""
    stored = [flat(fired) for name in triggers if (fired := branch(events, name)) is not None]
    return np.asarray(np.any([np.zeros(len(events), bool), *stored], axis=0))
