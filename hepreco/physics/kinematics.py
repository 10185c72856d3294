"""Angles, rapidities, four-vector sums and nearest neighbours on flat columns."""

from typing import cast

import numpy as np

from hepreco.physics.arrays import Array, as_kernel_input, kernel
from hepreco.physics.table import FOUR_VECTOR, Table


def wrap(angle: Array) -> Array:
    """Into the range from -pi to pi."""
    return angle - 2 * np.pi * np.rint(angle / (2 * np.pi))


def rapidity(pt: Array, eta: Array, mass: Array) -> Array:
    return cast(Array, np.arcsinh(pt * np.sinh(eta) / np.maximum(np.sqrt(pt * pt + mass * mass), 1e-9)))


def pseudorapidity(pt: Array, rapidity: Array, mass: Array) -> Array:
    return cast(Array, np.arcsinh(np.sqrt(pt * pt + mass * mass) * np.sinh(rapidity) / np.maximum(pt, 1e-9)))


def cartesian(pt: Array, eta: Array, phi: Array, mass: Array) -> tuple[Array, Array, Array, Array]:
    pz = pt * np.sinh(eta)
    return pt * np.cos(phi), pt * np.sin(phi), pz, np.sqrt(pt * pt + pz * pz + mass * mass)


def cylindrical(px: Array, py: Array, pz: Array, energy: Array) -> dict[str, Array]:
    pt = np.sqrt(px * px + py * py)
    return {
        "pt": pt,
        "eta": np.arcsinh(pz / np.maximum(pt, 1e-9)),
        "phi": np.arctan2(py, px),
        "mass": np.sqrt(np.maximum(energy * energy - pt * pt - pz * pz, 0)),
    }


def momenta(vectors: Table) -> Array:
    """One row of px, py, pz and energy for each of the table's, in double precision."""
    return np.stack(cartesian(*(vectors[field].astype(float) for field in FOUR_VECTOR)), axis=1)


@kernel
def invariant_mass(momentum: Array) -> float:
    """Of one row of `momenta`, or of a sum of rows, inside other kernels."""
    return float(np.sqrt(max(momentum[3] ** 2 - momentum[0] ** 2 - momentum[1] ** 2 - momentum[2] ** 2, 0)))


def summed(vectors: Table, rows: Array) -> dict[str, Array]:
    """The four-vector sum of each line of `rows`, with its rapidity."""
    parts = cartesian(*(vectors[field][rows.T].astype(float) for field in FOUR_VECTOR))
    total = cylindrical(*(component.sum(axis=0) for component in parts))
    return total | {"rapidity": rapidity(total["pt"], total["eta"], total["mass"])}


def transverse_sum(objects: Table, pt: Array) -> Array:
    """Each event's px + i py, for momenta of size `pt` in the objects' directions."""
    return objects.sum(pt * np.cos(objects["phi"])) + 1j * objects.sum(pt * np.sin(objects["phi"]))


def nearest(objects: Table, others: Table) -> tuple[Array, Array]:
    """For each object, the row of the nearest of its event's `others` and their dR; -1 and infinity if none.

    Given one table twice, each object's nearest other one.
    """
    eta, phi, other_eta, other_phi = (
        as_kernel_input(t[k], np.float32) for t in (objects, others) for k in ("eta", "phi")
    )
    return _nearest(objects.offsets, eta, phi, others.offsets, other_eta, other_phi, objects is others)


@kernel
def _nearest(
    offsets: Array, eta: Array, phi: Array, other_offsets: Array, other_eta: Array, other_phi: Array, same: bool
) -> tuple[Array, Array]:
    row = np.full(len(eta), -1)
    squared = np.full(len(eta), np.inf)
    for event in range(len(offsets) - 1):
        for j in range(other_offsets[event], other_offsets[event + 1]):
            for i in range(offsets[event], offsets[event + 1]):
                dphi = np.float64(phi[i]) - other_phi[j]
                dphi -= 2 * np.pi * np.rint(dphi * (0.5 / np.pi))
                candidate = (np.float64(eta[i]) - other_eta[j]) ** 2 + dphi**2
                is_nearer = (candidate < squared[i]) & ((i != j) | (not same))
                row[i], squared[i] = j if is_nearer else row[i], candidate if is_nearer else squared[i]
    return row, np.sqrt(squared)
