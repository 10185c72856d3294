"""One observable in one region: the processes, their variations, and the data."""

from collections.abc import Iterable
from dataclasses import dataclass

import hist
import numpy as np

from hepreco.physics.arrays import Array
from hepreco.report.distribution import Histogram, sums_of
from hepreco.report.stored import NOMINAL, DatasetResult, Results


@dataclass(frozen=True)
class Stack:
    """The first and last bins include what fell outside."""

    processes: dict[str, dict[str, Histogram]]
    """Each group, under the nominal and each variation that any group has."""
    data: Histogram | None
    """None if there is none, or the region is blinded."""

    def total(self, variation: str = NOMINAL) -> Histogram:
        return _added(variations[variation] for variations in self.processes.values())

    def systematic_errors(self) -> tuple[Array, Array]:
        """Down and up, with sources in quadrature. A source with one side only is mirrored."""
        nominal = self.total().values()
        shifts: dict[str, list[Array]] = {}
        for variation in next(iter(self.processes.values())):
            if variation != NOMINAL:
                shifts.setdefault(variation.rpartition("_")[0], []).append(self.total(variation).values() - nominal)
        down, up = np.zeros((2, len(nominal)))
        for sides in shifts.values():
            both = [sides[0], -sides[0]] if len(sides) == 1 else sides
            down += np.min(both, axis=0, initial=0) ** 2
            up += np.max(both, axis=0, initial=0) ** 2
        return np.sqrt(down), np.sqrt(up)


def stack_of(results: Results, region: str, observable: str | None = None) -> Stack:
    """Without an observable, the region's yield as a single bin."""

    def source(dataset: DatasetResult) -> Histogram:
        return dataset.yields if observable is None else dataset.histograms[observable]

    alternatives = {(d.alternative.to, d.alternative.variation): d for d in results.datasets.values() if d.alternative}
    stored = [name for dataset in results.datasets.values() for name in dataset.yields.axes["variation"]]
    variations = dict.fromkeys([*stored, *(variation for _, variation in alternatives)])

    def varied(name: str, variation: str) -> Histogram:
        histogram = source(alternatives.get((name, variation), results.datasets[name]))
        return _folded(histogram, region, variation if variation in list(histogram.axes["variation"]) else NOMINAL)

    processes = {
        group: {variation: _added(varied(name, variation) for name in names) for variation in variations}
        for group, names in results.groups.items()
    }
    shown = results.data and region not in results.blinded
    return Stack(processes, _added(_folded(source(d), region, NOMINAL) for d in results.data) if shown else None)


def _added(histograms: Iterable[Histogram]) -> Histogram:
    first, *others = histograms
    return sum(others, first)


def _folded(histogram: Histogram, region: str, variation: str) -> Histogram:
    place = histogram.axes["region"].index(region), histogram.axes["variation"].index(variation)
    folded = hist.Hist(histogram.axes["x"], storage=hist.storage.Weight())
    for inside, sums in zip(sums_of(folded, flow=False), sums_of(histogram), strict=True):
        inside[:] = sums[place][1:-1]
        inside[0] += sums[place][0]
        inside[-1] += sums[place][-1]
    return folded
