"""What a generator-level filter gains, and whether it leaves a bias."""

from dataclasses import dataclass
from typing import Any, NamedTuple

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


class KsTest(NamedTuple):
    distance: float
    p_value: float


def ks_test(true: Array, found: Array, noise: Array, rng: np.random.Generator) -> KsTest:
    """The Kolmogorov-Smirnov distance between a sample and a weighted part of it, and its p-value.

    The arrays are sums over fine bins; `noise` is the variance that filtering adds to each. The textbook p-value
    holds neither for weights nor for samples that share events, so the distance is resampled from that noise.
    """
    if not noise.any():
        return KsTest(0.0, 1.0)
    expected = np.cumsum(true) / true.sum()
    distance = np.abs(np.cumsum(found) / found.sum() - expected).max()
    drift = np.cumsum(np.sqrt(noise) * rng.normal(size=(RESAMPLES, len(noise))), axis=1) / true.sum()
    resampled = np.abs((drift - expected * drift[:, -1:]) / (1 + drift[:, -1:])).max(axis=1)
    return KsTest(float(distance), float((1 + np.sum(resampled >= distance)) / (1 + RESAMPLES)))


@dataclass(frozen=True)
class Gain:
    """What one way of using a filter gives."""

    simulated: float
    """The fraction of the generated events."""
    effective_events: float
    speedup: float
    yield_ratio: float
    """Its weighted yield after the skim, over the true one."""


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
        """For each threshold: the fractions of all events, and of those that pass the skim, that lie above it."""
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
            fraction = found.sum() / sumw[0].sum()
            return found / fraction, sumw2[0] * max(1 / fraction - 1, 0)
        return found, sums_of(self.histograms[f"noise/{variable}"])[1][METHODS.index(method)]

    @property
    def retention(self) -> float:
        """The fraction of events that pass the skim."""
        events, passing, *_ = sums_of(self.histograms["tallies"])[0]
        return float(passing / events)

    @property
    def auc(self) -> float:
        failing, passed = sums_of(self.histograms["score"])[0]
        return float(passed @ (np.cumsum(failing) - failing / 2) / passed.sum() / failing.sum())

    def effective_events(self, method: str = "true") -> float:
        sumw, sumw2 = (sums[METHODS.index(method)] for sums in sums_of(self.histograms["yield"]))
        return float(sumw**2 / sumw2)

    def gain(self, method: str) -> Gain:
        events, passing, keep, inverse, above = map(float, sums_of(self.histograms["tallies"])[0])
        if method == "sampled":  # the expectation, which does not depend on this run's draws
            simulated, precision = keep / events, passing / inverse
        else:
            simulated, precision = above / events, self.effective_events(method) / self.effective_events()
        yields = sums_of(self.histograms["yield"])[0]
        speedup, ratio = self.costs.speedup(simulated, precision), yields[METHODS.index(method)] / yields[0]
        return Gain(simulated, precision * self.effective_events(), float(speedup), float(ratio))

    def ks_tests(self, variable: str) -> dict[str, KsTest]:
        """Each method against the full sample. The resampling makes this slow."""
        true, rng = self.spectra(variable, "true")[0], np.random.default_rng(0)
        return {method: ks_test(true, *self.spectra(variable, method), rng) for method in self.methods}
