"""Draws from the joint posterior of two tops.

The posterior is a mixture of Gaussians over six residuals: for each top, along its predicted pT, across it, and in
rapidity. A component's parameters are its logit, its mean, and the lower triangular matrix T for which
T (residual - mean) is a standard normal vector.
"""

import numpy as np
import scipy

from hepreco.physics import keyed_random
from hepreco.physics.arrays import Array
from hepreco.physics.kinematics import pseudorapidity

DIMENSIONS = 6
ROWS, COLUMNS = np.tril_indices(DIMENSIONS, -1)
N_PARAMETERS = 1 + 2 * DIMENSIONS + len(ROWS)
LOGIT, MEAN, LOG_DIAGONAL, BELOW_DIAGONAL = 0, slice(1, 7), slice(7, 13), slice(13, N_PARAMETERS)


def draw(outputs: dict[str, Array], keys: list[Array], count: int, seed: int) -> dict[str, Array]:
    """Four-vectors as (events, tops, draws), from the network's outputs, and a uniform number to choose the analyser.

    Each depends only on the seed, its own number, and its event's outputs and `keys`.
    """
    mixture, number = outputs["posterior"].astype(float), np.arange(count)
    keys = [key[:, None] for key in keys]
    edges = np.cumsum(scipy.special.softmax(mixture[..., LOGIT], axis=1), axis=1)[:, None, :-1]
    component = (keyed_random.uniform(seed, *keys, number, DIMENSIONS)[..., None] > edges).sum(axis=-1)
    chosen = np.moveaxis(mixture[np.arange(len(mixture))[:, None], component], -1, 0)

    steps = np.stack([keyed_random.normal(seed, *keys, number, axis) for axis in range(DIMENSIONS)])
    for axis in range(DIMENSIONS):  # forward substitution
        steps[axis] -= (chosen[BELOW_DIAGONAL][axis == ROWS] * steps[:axis]).sum(axis=0)
        steps[axis] *= np.exp(-chosen[LOG_DIAGONAL][axis])
    residuals = (chosen[MEAN] + steps).reshape(2, 3, len(mixture), count)
    dx, dy, rapidity = np.einsum("taed,etac->cetd", residuals, outputs["posterior_axes"])

    pt, _, phi, mass, top_rapidity = np.moveaxis(outputs["tops"].astype(float), -1, 0)[..., None]
    px, py, rapidity = pt * np.cos(phi) + dx, pt * np.sin(phi) + dy, top_rapidity + rapidity
    pt, mass = np.hypot(px, py), np.broadcast_to(mass, px.shape)
    eta = pseudorapidity(pt, rapidity, mass)
    chance = np.stack([keyed_random.uniform(seed, *keys, number, DIMENSIONS + 1 + top) for top in range(2)], axis=1)
    return {"pt": pt, "eta": eta, "phi": np.arctan2(py, px), "mass": mass, "rapidity": rapidity, "chance": chance}
