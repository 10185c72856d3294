"""One observable in one region: the processes, their variations, and the data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import hist
import numpy as np

from hepreco.report.distribution import Array, Histogram, sums_of
from hepreco.report.stored import NOMINAL, DatasetResult, Results


@dataclass(frozen=True)
class Stack:
    """The first and last bins include what fell outside the axes."""

    axes: tuple[Any, ...]
    processes: list[str]
    variations: list[str]
    """The nominal, and then each variation that any process has. The other processes keep their nominal contents."""
    sumw: Array
    """Processes x variations x the bins of each axis, as is `sumw2`."""
    sumw2: Array
    data: Histogram | None
    """None if there is none, or the region is blinded."""
    has_underflow: bool
    has_overflow: bool

    def total(self) -> Histogram:
        """The nominal sum of all processes."""
        return _histogram(self.axes, self.sumw[:, 0].sum(axis=0), self.sumw2[:, 0].sum(axis=0))

    @property
    def sources(self) -> dict[str, dict[str, int]]:
        """For each source of systematic uncertainty, where its "up" and "down" are among the variations."""
        sources: dict[str, dict[str, int]] = {}
        for column, variation in enumerate(self.variations[1:], start=1):
            source, _, side = variation.rpartition("_")
            sources.setdefault(source, {})[side] = column
        return sources

    def systematic_errors(self) -> tuple[Array, Array]:
        """Down and up, with sources in quadrature. A source with one side only is mirrored."""
        totals = self.sumw.sum(axis=0)
        down, up = np.zeros((2, *totals[0].shape))
        for sides in self.sources.values():
            shifts = totals[list(sides.values())] - totals[0]
            if len(sides) == 1:
                shifts = np.concatenate([shifts, -shifts])
            down += shifts.min(axis=0, initial=0) ** 2
            up += shifts.max(axis=0, initial=0) ** 2
        return np.sqrt(down), np.sqrt(up)

    def scaled(self, factors: Array) -> "Stack":
        """With the simulation times one factor for each variation."""
        return replace(self, sumw=self.sumw * factors[:, None], sumw2=self.sumw2 * factors[:, None] ** 2)


def matrix_keys(results: Results) -> list[str]:
    """The two-dimensional observables, and the response, misses and fakes of those with a true value."""
    return list(dict.fromkeys(key for dataset in results.datasets.values() for key in dataset.matrices))


def stack_of(results: Results, region: str, observable: str | None = None) -> Stack:
    """Without an observable, the region's yield as a single bin."""
    return dict(stacks_of(results, observable))[region]


def stacks_of(results: Results, observable: str | None = None) -> Iterator[tuple[str, Stack]]:
    """Each region with its stack. `observable` may also be one of the `matrix_keys`."""

    def source(dataset: DatasetResult) -> Histogram | None:
        return dataset.yields if observable is None else (dataset.histograms | dataset.matrices).get(observable)

    def sums_in(dataset: DatasetResult) -> Array:
        """A dataset without truth has no response, which is the same as an empty one."""
        histogram = source(dataset)
        return np.zeros((2, *dataset.yields.shape[:2], *extents)) if histogram is None else np.array(sums_of(histogram))

    axes = next(tuple(found.axes[2:]) for found in map(source, results.datasets.values()) if found is not None)
    has_data = any(source(dataset) is not None for dataset in results.data)
    extents = [axis.extent for axis in axes]
    regions, groups = results.regions, results.groups
    stored = {name: list(dataset.yields.axes["variation"]) for name, dataset in results.datasets.items()}
    alternatives = [(d.alternative, d) for d in results.datasets.values() if d.alternative]
    names = [name for each in stored.values() for name in each] + [other.variation for other, _ in alternatives]
    variations = list(dict.fromkeys([NOMINAL, *names]))

    # The first axis is the sum of weights and that of their squares; the last ones have flow bins.
    simulation = np.zeros((2, len(regions), len(groups), len(variations), *extents))
    for place, members in enumerate(groups.values()):
        for name in members:
            columns = {variation: column for column, variation in enumerate(stored[name])}
            sums = sums_in(results.datasets[name])[:, :, [columns.get(v, 0) for v in variations]]
            for alternative, other in alternatives:
                if alternative.to == name:
                    sums[:, :, variations.index(alternative.variation)] = sums_in(other)[:, :, 0]
            simulation[:, :, place] += sums
    observed = np.zeros((2, len(regions), *extents))
    for dataset in results.data:
        observed += sums_in(dataset)[:, :, 0]

    for place, region in enumerate(regions):
        is_shown = has_data and region not in results.blinded
        data = _histogram(axes, *_folded(observed[:, place], len(axes))) if is_shown else None
        is_filled = simulation[1, place, :, 0].any(axis=0) | (observed[1, place] > 0)
        flows = (any(is_filled.take(end, axis).any() for axis in range(len(axes))) for end in (0, -1))
        sumw, sumw2 = _folded(simulation[:, place], len(axes))
        yield region, Stack(axes, list(groups), variations, sumw, sumw2, data, *flows)


def _folded(sums: Array, n_axes: int) -> Array:
    """With the flow bins of the last axes added to their neighbours."""
    for axis in range(-n_axes, 0):
        sums = np.add.reduceat(sums, [0, *range(2, sums.shape[axis] - 1)], axis=axis)
    return sums


def _histogram(axes: tuple[Any, ...], sumw: Array, sumw2: Array) -> Histogram:
    histogram = hist.Hist(*axes, storage=hist.storage.Weight())
    values, variances = sums_of(histogram, flow=False)
    values[:], variances[:] = sumw, sumw2
    return histogram
