"""Quantiles and shares of finely binned, weighted histograms, with their statistical errors."""

from dataclasses import asdict, dataclass
from typing import Any

import hist
import numpy as np

from hepreco.physics.arrays import Array

Histogram = hist.Hist[Any]
MIN_EFFECTIVE_ENTRIES = 10


@dataclass(frozen=True)
class Measured:
    value: float
    error: float


def plain(measured: Measured | None) -> dict[str, float] | None:
    """For JSON."""
    return None if measured is None else asdict(measured)


def sums_of(histogram: Histogram, *, flow: bool = True) -> tuple[Array, Array]:
    """Writable views of the sums of weights and of their squares."""
    view: Any = histogram.view(flow=flow)
    return view["value"], view["variance"]


def proportion(part: float, part_variance: float, whole: float, whole_variance: float) -> Measured:
    """A share of weighted entries, with its binomial error."""
    share = part / whole
    variance = (1 - share) ** 2 * part_variance + share**2 * max(whole_variance - part_variance, 0)
    return Measured(float(share), float(np.sqrt(variance) / whole))


class Distribution:
    """`sumw` and `sumw2` have the flow bins at both ends. Entries count as spread evenly within a bin."""

    def __init__(self, edges: Array, sumw: Array, sumw2: Array) -> None:
        self.total, self._variance = float(sumw.sum()), float(sumw2.sum())
        self.effective_entries = self.total**2 / self._variance if self.total > 0 else 0.0
        self._edges, self._below, self._variance_below = edges, np.cumsum(sumw)[:-1], np.cumsum(sumw2)[:-1]

    @property
    def is_measurable(self) -> bool:
        return self.effective_entries >= MIN_EFFECTIVE_ENTRIES

    def quantile(self, q: float) -> float:
        """Negative weights can make the sum cross `q` several times; this is midway between the first and the last."""
        below = self._below / self.total
        rising, falling = np.maximum.accumulate(below), np.minimum.accumulate(below[::-1])[::-1]
        return float(np.interp(q - 1e-9, rising, self._edges) + np.interp(q + 1e-9, falling, self._edges)) / 2

    def quantile_error(self, q: float) -> float:
        """From the quantiles two binomial standard deviations to each side, which fluctuate less than those at one."""
        deviation = np.sqrt(q * (1 - q) / self.effective_entries)
        spread = min(2 * deviation, 0.9 * min(q, 1 - q))
        return float((self.quantile(q + spread) - self.quantile(q - spread)) / (2 * spread) * deviation)

    def median(self) -> Measured:
        return Measured(self.quantile(0.5), self.quantile_error(0.5))

    def share_above(self, threshold: float) -> Measured:
        sumw, sumw2 = self._below_each(np.array(threshold))
        return proportion(self.total - float(sumw), max(self._variance - float(sumw2), 0), self.total, self._variance)

    def shares(self, edges: Array) -> tuple[Array, Array]:
        """In coarser bins, with their errors."""
        sumw, sumw2 = map(np.diff, self._below_each(edges))
        return sumw / self.total, np.sqrt(np.abs(sumw2)) / self.total

    def _below_each(self, places: Array) -> tuple[Array, Array]:
        return np.interp(places, self._edges, self._below), np.interp(places, self._edges, self._variance_below)
