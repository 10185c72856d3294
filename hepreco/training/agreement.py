"""Checking that onnxruntime gives, for every example, the answer that torch gives."""

from collections.abc import Iterable

import numpy as np

from hepreco.batching import Network
from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array

TOLERANCE = 2e-3  # as a fraction of the output's largest value in the batch, or of 1 if that is larger
_NUDGE = 1e-6  # the relative change of the inputs that stands for rounding: about ten steps of a float32
_NUDGES = 16
_MARGIN = 4  # how much further than under those nudges an ill-conditioned example may move
_MOST_ILL_CONDITIONED = 0.01


def check_agreement(exported: Network, original: Network, batches: Iterable[dict[str, Array]]) -> list[str]:
    """Raise a `HeprecoError` unless every output of every example agrees within `TOLERANCE`.

    The one exception is an example on the edge between two answers, where rounding decides. It is recognised without
    the exported network: the original's own answer moves as far when its inputs change in their last digits.
    Such examples must be rare. A description of each is returned.
    """
    ill_conditioned: dict[tuple[int, int], str] = {}
    n_examples = 0
    for number, inputs in enumerate(batches):
        found, expected = exported(inputs), original(inputs)
        n_examples += len(inputs["objects"])
        nudged: list[dict[str, Array]] = []
        for name, answer in expected.items():
            distance = _distance(found[name], answer)
            for row in np.flatnonzero(distance > TOLERANCE).tolist():
                nudged = nudged or [original(_nudged(inputs, seed)) for seed in range(_NUDGES)]
                sensitivity = max(_distance(outputs[name], answer)[row] for outputs in nudged)
                place = f"'{name}' of example {row} with {inputs['objects'].shape[1]} objects"
                if np.isinf(distance[row]):
                    raise HeprecoError(f"{place} is not finite, or has another shape in onnxruntime than in torch")
                if distance[row] > TOLERANCE + _MARGIN * sensitivity:
                    raise HeprecoError(f"onnxruntime and torch differ by {distance[row]:.2g} in {place}")
                ill_conditioned[number, row] = (
                    f"{place} differs by {distance[row]:.2g}, and rounding alone moves it by {sensitivity:.2g}"
                )
    if len(ill_conditioned) > 1 + _MOST_ILL_CONDITIONED * n_examples:
        raise HeprecoError(f"rounding decides the network's answer for {len(ill_conditioned)} of {n_examples} examples")
    return list(ill_conditioned.values())


def _distance(found: Array, expected: Array) -> Array:
    """The largest difference in each example, on the scale of `TOLERANCE`. Two unequal integers are 1 apart."""
    if found.shape != expected.shape:
        return np.full(len(expected), np.inf)
    if expected.dtype.kind == "f":
        over_rows = tuple(range(max(expected.ndim - 1, 1)))
        size = np.abs(expected).max(axis=over_rows, initial=1, where=np.isfinite(expected))
        with np.errstate(invalid="ignore"):
            difference = np.nan_to_num(np.abs(found - expected) / size, nan=np.inf, posinf=np.inf)
    else:
        difference = (found != expected).astype(float)
    return np.asarray(difference.max(axis=tuple(range(1, difference.ndim)), initial=0))


def _nudged(inputs: dict[str, Array], seed: int) -> dict[str, Array]:
    """Whole numbers stay as they are, since they are codes and indices."""
    objects = inputs["objects"]
    moved = objects * (1 + _NUDGE * np.random.default_rng(seed).normal(size=objects.shape))
    return inputs | {"objects": np.where(objects == np.rint(objects), objects, moved.astype(objects.dtype))}
