"""Random numbers that belong to an event or an object, whatever chunk or worker it is read in."""

from typing import cast

import numpy as np
import scipy

from hepreco.physics.arrays import Array


def hashed(*keys: Array | int) -> Array:
    """A 64-bit SplitMix hash of integer keys, or of the bits of floating-point ones."""
    state = np.zeros(1, np.uint64)
    for key in map(np.atleast_1d, keys):
        bits = key.astype(np.float32).view(np.uint32) if key.dtype.kind == "f" else key
        state = (state ^ bits.astype(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return state


def uniform(*keys: Array | int) -> Array:
    """Between 0 and 1, exclusive."""
    return ((hashed(*keys) >> 12) + 0.5) / 2.0**52


def normal(*keys: Array | int) -> Array:
    return cast(Array, scipy.special.ndtri(uniform(*keys)))
