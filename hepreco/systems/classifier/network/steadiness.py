"""A penalty on how far the background's scores, and its yield above a cut, move between replicas."""

from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, model_validator
from torch import Tensor

from hepreco.physics.arrays import Array, offsets_of
from hepreco.physics.table import Table
from hepreco.settings import Settings
from hepreco.training.data import Examples

_CUT_WIDTH = 0.5  # in standard deviations of the background's margin; a sharp cut has no gradient


class Steadiness(Settings):
    """The weights of the penalty's two terms, and the cut that they look at."""

    scores: NonNegativeFloat = 0
    """Of each event's squared change, for the background near and above the cut."""
    yields: NonNegativeFloat = 0
    """Of the squared relative change of the background above the cut, for one standard deviation of each variation."""
    background_efficiency: Annotated[float, Field(gt=0, lt=1)] = 0.01

    @model_validator(mode="after")
    def _acts(self) -> Self:
        if not (self.scores or self.yields):
            raise ValueError("scores and yields are both 0; give one a weight, such as yields: 0.03")
        return self


def paired(varied: Examples, nominal: Examples, sigmas: Array) -> Examples:
    """Each event that is selected in either form, with its `nominal` features and `nominal_weight` as targets.

    The form that is not selected has weight 0, so events that cross the selection's thresholds count in the yield.
    """
    events = np.union1d(varied.event, nominal.event)
    values = np.empty((2, len(events), varied.objects["objects"].shape[1]), np.float32)
    weights, is_signal = np.zeros((2, len(events))), np.empty(len(events), np.float32)
    for side, part in enumerate((varied, nominal)):
        rows = np.searchsorted(events, part.event)
        values[side, rows], weights[side, rows] = part.objects["objects"], part.targets["weight"]
        is_signal[rows] = part.targets["is_signal"]
        alone = np.delete(np.arange(len(events)), np.searchsorted(events, (nominal, varied)[side].event))
        values[1 - side, alone] = values[side, alone]
    targets = {
        "is_signal": is_signal,
        "weight": weights[0],
        "nominal": values[1, :, None],
        "nominal_weight": weights[1],
        "sigmas": sigmas[events].astype(np.float32),
    }
    return Examples(Table(offsets_of(np.ones(len(events), int)), {"objects": values[0]}), targets, events)


def penalty(settings: Steadiness, margins: Tensor, weights: Tensor, sigmas: Tensor) -> Tensor:
    """The penalty of one batch.

    Margins are taken from the cut and in units of their spread, so squeezing all scores together gains nothing.

    Args:
        settings: The terms' weights, and the cut.
        margins: The scores before the sigmoid, as (2, events): varied, and then nominal.
        weights: The same shape, with 0 for the signal and for what is not selected.
        sigmas: Each event's drawn shifts in standard deviations, as (events, variations).
    """
    if weights[1].count_nonzero() < 2:
        return margins.new_zeros(())
    weights = weights / weights[1].sum()
    margins = _from_cut(margins, weights[1], settings.background_efficiency)
    passing = weights * (margins / _CUT_WIDTH).sigmoid()
    passing = passing / passing[1].sum()

    in_tail = (passing.mean(0) * (weights > 0).all(0)).detach()
    scores = in_tail @ (margins[0] - margins[1]).square()

    # The drawn shifts are independent and of unit variance, so each sum is the yield's slope along one of them.
    # Leaving out each event's product with itself makes the square free of the batch's own statistical noise.
    moves = (passing[0] - passing[1])[:, None] * sigmas
    yields = (moves.sum(0).square() - moves.square().sum(0)).sum()
    return settings.scores * scores + settings.yields * yields


def _from_cut(margins: Tensor, weights: Tensor, efficiency: float) -> Tensor:
    """`weights` are those of the nominal background, and add up to 1."""
    nominal = margins[1]
    order = nominal.argsort(descending=True)
    cut = nominal[order[torch.searchsorted(weights[order].cumsum(0), efficiency).clamp(max=len(order) - 1)]]
    spread = (weights @ (nominal - weights @ nominal).square() + 1e-12).sqrt()
    return (margins - cut) / spread
