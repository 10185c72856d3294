"""Quantiles and fractions of finely binned, weighted histograms, with their statistical uncertainties."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import hist
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]  # not physics's, which would have each process that draws figures import numba and awkward
if TYPE_CHECKING:
    Histogram = hist.Hist[Any]
else:
    Histogram = hist.Hist  # older versions take no type parameter
MIN_EFFECTIVE_ENTRIES = 10


@dataclass(frozen=True)
class Measured:
    """A value with its statistical uncertainty, which summary.json calls `error`."""

    value: float
    error: float


def percent(fraction: Measured | None) -> Measured | None:
    return fraction and Measured(100 * fraction.value, 100 * fraction.error)


def sums_of(histogram: Histogram, *, flow: bool = True) -> tuple[Array, Array]:
    """Writable views of the sums of weights and of their squares."""
    view: Any = histogram.view(flow=flow)
    return view["value"], view["variance"]


def proportion(part: float, part_variance: float, whole: float, whole_variance: float) -> Measured:
    """A fraction of weighted entries, with its binomial uncertainty."""
    fraction = part / whole
    variance = (1 - fraction) ** 2 * part_variance + fraction**2 * max(whole_variance - part_variance, 0)
    return Measured(float(fraction), float(np.sqrt(variance) / whole))


class Distribution:
    """`sumw` and `sumw2` have the flow bins at both ends. Entries count as spread evenly within a bin."""

    def __init__(self, edges: Array, sumw: Array, sumw2: Array) -> None:
        self.total, self._variance = float(sumw.sum()), float(sumw2.sum())
        self.effective_entries = self.total**2 / self._variance if self.total > 0 else 0.0
        self._edges, self._below, self._variance_below = edges, np.cumsum(sumw)[:-1], np.cumsum(sumw2)[:-1]

    @classmethod
    def of(cls, histogram: Histogram) -> "Distribution":
        """Of a histogram with one axis."""
        return cls(histogram.axes[0].edges, *sums_of(histogram))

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

    def fraction_above(self, threshold: float) -> Measured:
        sumw, sumw2 = self._below_each(np.array(threshold))
        return proportion(self.total - float(sumw), max(self._variance - float(sumw2), 0), self.total, self._variance)

    def fractions(self, edges: Array) -> tuple[Array, Array]:
        """In coarser bins, with their uncertainties."""
        sumw, sumw2 = map(np.diff, self._below_each(edges))
        return sumw / self.total, np.sqrt(np.abs(sumw2)) / self.total

    def _below_each(self, places: Array) -> tuple[Array, Array]:
        return np.interp(places, self._edges, self._below), np.interp(places, self._edges, self._variance_below)
