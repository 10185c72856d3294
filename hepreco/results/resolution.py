"""The resolution of predicted tops, read off weighted histograms."""

from dataclasses import dataclass

import hist
import numpy as np

from hepreco.physics.table import Array
from hepreco.results.stored import Results

QUANTITIES = ("pt", "rapidity", "phi", "mass")
TRIPLETS = "truth_triplets"
TOP_KINDS = ("reconstructable", "other hadronic", "leptonic")
CATEGORIES = {"all": [0, 1, 2], "reconstructable": [0], "not reconstructable": [1, 2], "hadronic": [0, 1], "leptonic": [2]}
MIN_EFFECTIVE_TOPS = 10


@dataclass(frozen=True)
class Measured:
    value: float
    error: float


class Distribution:
    """Quantiles of a finely binned, weighted histogram, which has its flow bins at both ends."""

    def __init__(self, edges: Array, sumw: Array, sumw2: Array) -> None:
        self.total = float(sumw.sum())
        self.effective_entries = self.total**2 / sumw2.sum() if self.total > 0 else 0.0
        self._edges = edges
        self._below = np.cumsum(sumw)[:-1] / (self.total or 1)

    @classmethod
    def of(cls, histogram: hist.Hist, kinds: list[int], pt_bin: int | None = None) -> "Distribution":
        view = histogram.view(flow=True)
        sumw, sumw2 = (np.asarray(view[name])[kinds].sum(axis=0) for name in ("value", "variance"))
        if pt_bin is not None:
            sumw, sumw2 = sumw[pt_bin + 1], sumw2[pt_bin + 1]
        return cls(histogram.axes[-1].edges, sumw, sumw2)

    @property
    def is_measurable(self) -> bool:
        return self.effective_entries >= MIN_EFFECTIVE_TOPS

    def quantile(self, q: float) -> float:
        """Negative weights can make the sum cross `q` several times; this is midway between the first and the last."""
        rising, falling = np.maximum.accumulate(self._below), np.minimum.accumulate(self._below[::-1])[::-1]
        return float(np.interp(q - 1e-9, rising, self._edges) + np.interp(q + 1e-9, falling, self._edges)) / 2

    def quantile_error(self, q: float) -> float:
        """From the quantiles two binomial standard deviations to each side, which fluctuate less than those at one."""
        spread = min(2 * np.sqrt(q * (1 - q) / self.effective_entries), 0.9 * min(q, 1 - q))
        slope = (self.quantile(q + spread) - self.quantile(q - spread)) / (2 * spread)
        return float(slope * np.sqrt(q * (1 - q) / self.effective_entries))


def resolution(log10_errors: Distribution) -> Measured:
    """The median of |predicted - true| / |true|."""
    median = 10 ** log10_errors.quantile(0.5)
    return Measured(median, median * float(np.log(10)) * log10_errors.quantile_error(0.5))


def width(residuals: Distribution, quantity: str) -> Measured:
    """Half the central 68% of the residual; for pT and mass, of the ratio to the truth, over its median."""
    centre = 1 + residuals.quantile(0.5) if quantity in ("pt", "mass") else 1
    low, high = residuals.quantile_error(0.16), residuals.quantile_error(0.84)
    error = float(np.sqrt(low**2 + high**2 - 2 * low * high * 0.16 / 0.84))  # the two quantiles are correlated
    return Measured((residuals.quantile(0.84) - residuals.quantile(0.16)) / 2 / centre, error / 2 / centre)


def performance_by_group(results: Results) -> dict[str, dict[str, hist.Hist]]:
    """The truth comparisons of each process that has tops, summed over its datasets."""
    summed: dict[str, dict[str, hist.Hist]] = {}
    for group, names in results.groups.items():
        for name in names:
            for key, histogram in results.datasets[name].performance.items():
                histograms = summed.setdefault(group, {})
                histograms[key] = histograms[key] + histogram if key in histograms else histogram
    return summed


def methods_of(histograms: dict[str, hist.Hist]) -> list[str]:
    """The models, then the truth triplets."""
    return sorted({key.partition("/")[0] for key in histograms}, key=lambda name: (name == TRIPLETS, name))


@dataclass(frozen=True)
class Row:
    fraction: float | None
    """Of the method's tops; None for truth triplets, which exist for one category only."""
    effective_tops: float
    resolution: dict[str, Measured]
    width: dict[str, Measured]


def resolution_table(histograms: dict[str, hist.Hist]) -> dict[str, dict[str, Row]]:
    """For each method, the categories that have enough tops."""
    table: dict[str, dict[str, Row]] = {}
    for method in methods_of(histograms):
        every_top = Distribution.of(histograms[f"{method}/pt/error"], CATEGORIES["all"]).total
        for category in ["reconstructable"] if method == TRIPLETS else CATEGORIES:
            errors, residuals = (
                {q: Distribution.of(histograms[f"{method}/{q}/{name}"], CATEGORIES[category]) for q in QUANTITIES}
                for name in ("error", "residual")
            )
            if errors["pt"].is_measurable:
                table.setdefault(method, {})[category] = Row(
                    fraction=errors["pt"].total / every_top if method != TRIPLETS and every_top > 0 else None,
                    effective_tops=float(errors["pt"].effective_entries),
                    resolution={q: resolution(errors[q]) for q in QUANTITIES},
                    width={q: width(residuals[q], q) for q in QUANTITIES},
                )
    return table
