"""What a generator-level filter gains, and whether it leaves a bias."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import hist
import numpy as np

from hepreco.physics.arrays import Array
from hepreco.report.distribution import Histogram, sums_of
from hepreco.systems.mc_filter.sampling import Costs

METHODS = ("true", "cut", "sampled", "reweighted")
TALLIES = ("events", "passing", "q", "passing / q", "above the threshold")
SCORE_AXIS = hist.axis.Regular(480, -16, 8, name="logit_score")
FINE_BINS = 400
RESAMPLES = 2000


def ks_test(true: Array, found: Array, noise: Array, rng: np.random.Generator) -> tuple[float, float]:
    """The Kolmogorov-Smirnov distance between a sample and a weighted part of it, and its p-value.

    The arrays are sums over fine bins; `noise` is the variance that filtering adds to each. The textbook p-value
    holds neither for weights nor for samples that share events, so the distance is resampled from that noise.
    """
    if not noise.any():
        return 0.0, 1.0
    expected = np.cumsum(true) / true.sum()
    distance = np.abs(np.cumsum(found) / found.sum() - expected).max()
    drift = np.cumsum(np.sqrt(noise) * rng.normal(size=(RESAMPLES, len(noise))), axis=1) / true.sum()
    resampled = np.abs((drift - expected * drift[:, -1:]) / (1 + drift[:, -1:])).max(axis=1)
    return float(distance), float((1 + np.sum(resampled >= distance)) / (1 + RESAMPLES))


@dataclass(frozen=True)
class Filtering:
    """One filter on one process."""

    histograms: dict[str, Histogram]
    card: dict[str, Any]

    @classmethod
    def each(cls, histograms: dict[str, Histogram], models: dict[str, Any]) -> dict[str, "Filtering"]:
        """Those with events on both sides of the skim."""
        found: dict[str, dict[str, Histogram]] = {}
        for key, histogram in histograms.items():
            found.setdefault(key.partition("/")[0], {})[key.partition("/")[2]] = histogram
        return {
            name: cls(own, models[name])
            for name, own in found.items()
            if np.all(sums_of(own["score"])[0].sum(axis=1) > 0)
        }

    @property
    def costs(self) -> Costs:
        return Costs(**self.card["costs"])

    @property
    def methods(self) -> list[str]:
        """Beside the truth, those that left any event."""
        left = dict(zip(METHODS, sums_of(self.histograms["yield"])[0] > 0, strict=True))
        return [method for method in (METHODS[1:] if self.card["reweighting"] else ["sampled"]) if left[method]]

    def cut_scan(self) -> tuple[Array, Array, Array]:
        """For each threshold: the shares of all events, and of those that pass the skim, that lie above it."""
        above = np.cumsum(sums_of(self.histograms["score"])[0][:, ::-1], axis=1)[:, ::-1]
        return (
            1 / (1 + np.exp(-SCORE_AXIS.edges)),
            above.sum(axis=0)[1:] / above[:, 0].sum(),
            above[1, 1:] / above[1, 0],
        )

    def spectra(self, variable: str, method: str) -> tuple[Array, Array]:
        """A method's fine bins, with the variance that it adds to each. The cut's are scaled up to the true yield."""
        sumw, sumw2 = sums_of(self.histograms[f"variable/{variable}"])
        found = sumw[METHODS.index(method)]
        if method == "cut":
            share = found.sum() / sumw[0].sum()
            return found / share, sumw2[0] * max(1 / share - 1, 0)
        return found, sums_of(self.histograms[f"noise/{variable}"])[1][METHODS.index(method)]

    @cached_property
    def summary(self) -> dict[str, Any]:
        events, passing, keep, inverse, above = map(float, sums_of(self.histograms["tallies"])[0])
        failing, passed = sums_of(self.histograms["score"])[0]
        sumw, sumw2 = sums_of(self.histograms["yield"])
        effective = dict(zip(METHODS, sumw**2 / np.where(sumw2 > 0, sumw2, 1), strict=True))
        methods = {}
        for method in self.methods:
            # For sampling, the expectation: it does not depend on this run's draws.
            precision = passing / inverse if method == "sampled" else effective[method] / effective["true"]
            simulated = (keep if method == "sampled" else above) / events
            methods[method] = {
                "simulated": simulated,
                "effective_events": float(precision * effective["true"]),
                "speedup": float(self.costs.speedup(simulated, precision)),
                "yield_ratio": float(sumw[METHODS.index(method)] / sumw[0]),
            }
        return {
            "retention": passing / events,
            "auc": float(passed @ (np.cumsum(failing) - failing / 2) / passed.sum() / failing.sum()),
            "effective_events": float(effective["true"]),
            "methods": methods,
            "variables": {
                name: self._compared(name) | {"seen": v["reweighted"]} for name, v in self.card["variables"].items()
            },
        }

    def _compared(self, variable: str) -> dict[str, Any]:
        true, rng = self.spectra(variable, "true")[0], np.random.default_rng(0)
        tests = {method: ks_test(true, *self.spectra(variable, method), rng) for method in self.methods}
        return {method: {"distance": distance, "p_value": p} for method, (distance, p) in tests.items()}
