"""Vertices from pairs of tracks, and how they compare with the true ones."""

import numpy as np

from hepreco.physics.arrays import Array, kernel
from hepreco.physics.table import Table
from hepreco.systems.flavour.tracks import HEAVY_FLAVOUR

# A predicted vertex matches a true one if it has this fraction of its tracks, and they are this fraction of its own.
MIN_COMPLETENESS = 0.65
MIN_PURITY = 0.5
TALLIES = ("true", "found", "predicted", "genuine")  # "found" are matched true ones, "genuine" matched predicted ones


def likeliest_origins(probabilities: Array) -> Array:
    """Each track's origin, from its probabilities along the last axis.

    Whether it is from heavy flavour is decided first. That has three origins, none of which need win by itself.

    >>> likeliest_origins(np.array([[0, 0, 0.4, 0.25, 0.35, 0, 0, 0], [0.3, 0, 0.3, 0.4, 0, 0, 0, 0]])).tolist()
    [4, 0]
    """
    is_heavy = np.isin(np.arange(probabilities.shape[-1]), HEAVY_FLAVOUR)
    from_heavy = probabilities[..., is_heavy].sum(axis=-1, keepdims=True) > 0.5
    origins: Array = np.where(is_heavy == from_heavy, probabilities, -1).argmax(axis=-1)
    return origins


@kernel
def connected_components(linked: Array) -> Array:
    """Each track's vertex, numbered from 0 within its jet. `linked` flags pairs, as (jets, tracks, tracks)."""
    n_jets, n_tracks, _ = linked.shape
    vertex = np.full((n_jets, n_tracks), -1)
    waiting = np.empty(n_tracks, np.int64)
    for jet in range(n_jets):
        n_vertices = 0
        for first in range(n_tracks):
            if vertex[jet, first] >= 0:
                continue
            vertex[jet, first], waiting[0], n_waiting = n_vertices, first, 1
            while n_waiting:
                n_waiting -= 1
                track = waiting[n_waiting]
                for other in range(n_tracks):
                    if vertex[jet, other] < 0 and linked[jet, track, other]:
                        vertex[jet, other], waiting[n_waiting] = n_vertices, other
                        n_waiting += 1
            n_vertices += 1
    return vertex


def tally_vertices(true: Table, predicted: Table, *, inclusive: bool) -> Array:
    """For each jet, the `TALLIES` of its heavy-flavour vertices. Both tables have `origin` and `vertex`.

    A vertex has two tracks or more, most of them from heavy flavour. Inclusively, all of a jet's heavy-flavour
    groups of tracks, single tracks too, are first merged into one.
    """
    labels = [_heavy_flavour_vertices(tracks, inclusive) for tracks in (true, predicted)]
    return _tally(true.offsets, *labels)


def _heavy_flavour_vertices(tracks: Table, inclusive: bool) -> Array:
    """A number for each track's vertex, or -1 if it is in none of heavy flavour."""
    vertex = tracks["vertex"].astype(np.int64)
    _, group = np.unique((tracks.event << 32) + vertex, return_inverse=True)
    is_mostly_heavy = np.bincount(group, np.isin(tracks["origin"], HEAVY_FLAVOUR)) > np.bincount(group) / 2
    heavy = is_mostly_heavy[group] & (vertex >= 0)
    group = tracks.event if inclusive else group
    return np.where(heavy & (np.bincount(group, heavy)[group] >= 2), group, -1)


@kernel
def _tally(offsets: Array, all_true: Array, all_predicted: Array) -> Array:
    tallies = np.zeros((len(offsets) - 1, 4))
    for jet in range(len(offsets) - 1):
        true, predicted = all_true[offsets[jet] : offsets[jet + 1]], all_predicted[offsets[jet] : offsets[jet + 1]]
        real, made = np.unique(true[true >= 0]), np.unique(predicted[predicted >= 0])
        matches = np.zeros((len(real), len(made)))
        for i, a in enumerate(real):
            for j, b in enumerate(made):
                shared = np.sum((true == a) & (predicted == b))
                complete = shared >= MIN_COMPLETENESS * np.sum(true == a)
                matches[i, j] = complete and shared >= MIN_PURITY * np.sum(predicted == b)
        tallies[jet] = len(real), np.sum(matches.sum(axis=1) > 0), len(made), np.sum(matches.sum(axis=0) > 0)
    return tallies
