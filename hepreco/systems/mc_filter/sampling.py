"""Importance sampling of generated events: what it gains, and the keep probabilities that gain most."""

import math
import zlib
from typing import Any

import numpy as np
import scipy
from pydantic import NonNegativeFloat, PositiveFloat

from hepreco.physics import keyed_random
from hepreco.physics.arrays import Array
from hepreco.settings import Settings

_STRATA_IN_AN_OCTAVE = 2


class Costs(Settings):
    """The time of each stage for one event, in any one unit. The defaults are Belle II's."""

    generation: NonNegativeFloat = 0.08
    network: NonNegativeFloat = 0.63
    simulation: PositiveFloat = 97.04

    def speedup(self, kept: Any, precision: Any) -> Any:
        """How much sooner the same effective sample size is reached.

        `kept` is the fraction of events that are simulated, and `precision` the effective size of the sample that
        passes the skim, over its size without a filter. For sampling, those are E[q] and 1 / E[1/q | passes].
        """
        return (
            precision * (self.generation + self.simulation) / (self.generation + self.network + self.simulation * kept)
        )

    def sampling_speedup(self, keep: Array, weight: Array, passing_weight: Array) -> float:
        """The speedup if events of these weights are kept with the probabilities `keep`."""
        return float(self.speedup(weight @ keep / weight.sum(), passing_weight.sum() / (passing_weight / keep).sum()))


def calibration(logits: Array, target: Array, weight: Array) -> tuple[float, float]:
    """The slope and offset that make logits fit events that the training has not seen.

    A network that has learned from few events is too sure, and each passing event that it rules out gets a large
    weight. Being too unsure costs far less, so the slope is at most 1.
    """

    def cross_entropy(line: Array) -> float:
        moved = line[0] * logits + line[1]
        return float(weight @ (np.logaddexp(0, moved) - target * moved))

    slope, offset = scipy.optimize.minimize(cross_entropy, (1, 0), bounds=((0.3, 1), (-3, 3))).x
    return float(slope), float(offset)


def keep_probability(score: Array, scale: float, floor: float) -> Array:
    """The square root gives the largest speedup if the score is calibrated. No weight can exceed 1 / `floor`."""
    return np.clip(scale * np.sqrt(score), floor, 1)


def best_scale(score: Array, weight: Array, passing_weight: Array, costs: Costs, floor: float) -> float:
    """The `scale` of `keep_probability` that gives these events the largest speedup."""
    scales = np.geomspace(0.3, 100, 120)
    speedups = [
        costs.sampling_speedup(keep_probability(score, scale, floor), weight, passing_weight) for scale in scales
    ]
    return float(scales[np.argmax(speedups)])


class SystematicDraws:
    """Keeps each event of a stream with its own probability, and keeps the sum of weights nearly as it was.

    Among events that would get about the same weight, the probabilities add up from a random start, and an event is
    kept whenever the sum passes a whole number. Independent draws would leave the sum of weights, which normalises
    the sample, to the luck of a few events with large weights.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._sums: dict[tuple[bool, int], float] = {}

    def keeps(self, probability: float, weight: float, content: bytes | memoryview) -> bool:
        """`content` sets the random start, so that jobs with the same seed do not share theirs."""
        if probability >= 1:
            return True
        stratum = weight < 0, round(_STRATA_IN_AN_OCTAVE * math.log2(abs(weight) / probability or 1))
        if stratum not in self._sums:
            self._sums[stratum] = float(keyed_random.uniform(self._seed, zlib.crc32(content))[0])
        is_kept, self._sums[stratum] = divmod(self._sums[stratum] + probability, 1)
        return bool(is_kept)
