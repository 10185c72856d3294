"""Efficiencies and rejections of flavour taggers, read off weighted histograms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hepreco.report.distribution import Distribution, Histogram, Measured, proportion, sums_of

FC_SCAN = (0.0, 0.018, 0.05, 0.1, 0.2, 0.35, 0.5, 0.8)
B_EFFICIENCY = 0.7  # where figures and scans need a single cut
VERTEXING = ("inclusive", "exclusive")
# The two ranges that ATLAS quotes, each with its b efficiencies in percent.
PT_RANGES = {"pT < 250 GeV": (0, 250, (60, 70, 77, 85)), "pT > 250 GeV": (250, np.inf, (30, 50, 70))}


@dataclass(frozen=True)
class Scores:
    """A discriminant's distribution for each flavour."""

    b: Distribution
    c: Distribution
    light: Distribution

    @classmethod
    def of(cls, histogram: Histogram, rows: Any = slice(None)) -> "Scores":
        """`rows` picks bins of a middle axis, counted with its underflow bin if it has one."""
        sumw, sumw2 = (sums if sums.ndim == 2 else sums[:, rows].sum(axis=1) for sums in sums_of(histogram))
        return cls(*(Distribution(histogram.axes[-1].edges, *flavour) for flavour in zip(sumw, sumw2, strict=True)))

    @classmethod
    def in_pt_range(cls, by_pt: Histogram, name: str) -> "Scores":
        low, high, _ = PT_RANGES[name]
        lower_edges = np.append(0, by_pt.axes["pt"].edges)
        return cls.of(by_pt, (lower_edges >= low) & (lower_edges < high))

    @property
    def is_measurable(self) -> bool:
        return self.b.is_measurable and self.light.is_measurable

    def threshold(self, b_efficiency: float) -> float:
        return self.b.quantile(1 - b_efficiency)

    def efficiency(self, flavour: str, threshold: float) -> Measured | None:
        distribution: Distribution = getattr(self, flavour)
        return distribution.fraction_above(threshold) if distribution.is_measurable else None

    def rejection(self, flavour: str, threshold: float) -> Measured | None:
        """None where so few jets pass that it is uncertain by half its size."""
        passing = self.efficiency(flavour, threshold)
        if passing is None or passing.value <= 2 * passing.error:
            return None
        return Measured(1 / passing.value, passing.error / passing.value**2)


def taggers_of(histograms: dict[str, Histogram]) -> list[str]:
    return list(dict.fromkeys(key.partition("/")[0] for key in histograms))


def vertexing(vertices: Histogram, rows: Any = slice(None)) -> dict[str, Measured | None]:
    true, found, predicted, genuine = zip(*(sums[:, rows].sum(axis=1) for sums in sums_of(vertices)), strict=True)
    pairs = {"efficiency": (found, true), "purity": (genuine, predicted)}
    return {name: proportion(*part, *whole) if whole[0] > 0 else None for name, (part, whole) in pairs.items()}
