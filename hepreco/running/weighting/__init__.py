"""Event weights: their settings, their variations, and the sums that normalise them."""

from hepreco.running.weighting.settings import Weight
from hepreco.running.weighting.weights import Weights

__all__ = ["Weight", "Weights"]
