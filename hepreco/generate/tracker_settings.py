"""The settings of the tracker, and how they are varied to train a tagger that suits many trackers."""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from hepreco.generate.detector import Probability
from hepreco.settings import Settings

# What `varied_tracker` multiplies each setting by: a number whose logarithm is uniform in this range.
FACTORS = {
    "field": (0.9, 2),
    "radius_scale": (0.85, 1.15),
    "conversion_rate": (0.5, 2.5),
    "interaction_rate": (0.5, 3),
    "efficiency": (0.85, 1.05),
    "d0_resolution": (0.6, 1.5),
    "z0_resolution": (0.25, 1.5),
    "pull_width": (0.9, 1.3),
    "tail_fractions": (0.4, 3),
    "vertex_resolution": (0.6, 2),
    "fake_rate": (0.4, 3),
    "tracks_per_collision": (0.3, 2),
    "underlying_tracks": (0.5, 5),
}
# The flaws that the default tracker lacks. Two varied trackers in three have each, uniformly up to this much more.
FLAWS = {
    "resolution_spread": 0.4,
    "wrong_hit_rate": 0.6,
    "shower_tracks": 1.5,
    "wrong_vertex_rate": 0.03,
    "nearby_collision_rate": 0.08,
}
_MOST_HOLES = 3  # times as many as the given tracker has


class Tracker(Settings):
    """The `tracker` of `hepreco generate`. Where a setting is a pair of factors, they are for 0.7 and for 50 GeV."""

    max_eta: PositiveFloat = Field(2.5, le=4.5)
    field: PositiveFloat = 2.0
    """In tesla."""
    radius_scale: PositiveFloat = 1.0
    """Multiplies the radii of the beam pipe and the pixel layers."""
    hit_efficiency: Probability = 0.98
    efficiency: tuple[NonNegativeFloat, NonNegativeFloat] = (1, 1)
    """Factors on the probability that a track is found."""
    conversion_rate: Probability = 0.015
    """For a photon crossing one pixel layer at right angles. The beam pipe counts as a fifth of a layer."""
    interaction_rate: Probability = 0.007
    """The same for a charged hadron."""
    shower_tracks: NonNegativeFloat = Field(0, le=10)
    """A struck nucleus gives three pions, and on average this many more for each unit of ln(1 + pT / GeV)."""
    d0_resolution: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    z0_resolution: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    """Factors on the impact parameters' resolutions, and on their stated uncertainties."""
    resolution_spread: NonNegativeFloat = Field(0, le=2)
    """The standard deviation of the logarithm of those resolutions, from one track to the next."""
    pull_width: PositiveFloat = 1.0
    """The real resolutions over the stated uncertainties, as with a misalignment."""
    tail_fractions: tuple[Probability, Probability] = (0.04, 0.005)
    """Of tracks whose errors are really 2.5 and 8 times those stated."""
    wrong_hit_rate: Probability = 0
    """That a track is pulled by the hit of a neighbour that touches it, as happens in the core of a TeV jet."""
    vertex_resolution: NonNegativeFloat = 1.0
    """A factor on the primary vertex's resolution, which is 7 micrometres across the beam and 20 along it."""
    wrong_vertex_rate: Probability = 0
    """That the primary vertex is merged with another collision, which moves it about 0.2 mm along the beam."""
    fake_rate: Probability = 0.007
    """For each track; four times this where hits are shared."""
    tracks_per_collision: NonNegativeFloat = 2.5
    """In one unit of eta, for each pile-up collision."""
    nearby_collision_rate: Probability = 0
    """That a jet holds a spray of tracks from one collision about 1 mm from the primary vertex, at 30 collisions."""
    underlying_tracks: NonNegativeFloat = 0.5
    """In each jet, for the underlying event that is not generated."""


def varied_tracker(tracker: Tracker, rng: np.random.Generator) -> Tracker:
    """Another tracker near this one.

    Args:
        tracker: the one to vary.
        rng: draws a number for each of `FACTORS` and `FLAWS`.

    Returns:
        A tracker whose probabilities are still at most 1.

    >>> 0.9 <= varied_tracker(Tracker(), np.random.default_rng(1)).pull_width <= 1.3
    True
    """
    drawn = {}
    for name, (low, high) in FACTORS.items():
        given = np.array(getattr(tracker, name), float)
        drawn[name] = given * np.exp(rng.uniform(np.log(low), np.log(high), given.shape))
    for name, most in FLAWS.items():
        drawn[name] = np.array(getattr(tracker, name) + max(rng.uniform(-most / 2, most), 0))
    drawn["hit_efficiency"] = np.array(max(1 - (1 - tracker.hit_efficiency) * rng.uniform(0.3, _MOST_HOLES), 0))
    drawn |= {name: np.minimum(value, 1) for name, value in drawn.items() if name.endswith(("rate", "fractions"))}
    return tracker.model_copy(
        update={name: tuple(value.tolist()) if value.ndim else float(value) for name, value in drawn.items()}
    )
