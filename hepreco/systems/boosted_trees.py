"""A gradient-boosted classifier as plain lists, which are stored as JSON and need no library to apply."""

from typing import Self

import numpy as np
from pydantic import model_validator
from scipy.special import expit

from hepreco.physics.arrays import Array
from hepreco.settings import Settings


class BoostedTrees(Settings):
    """The nodes of all trees in one row. A leaf has -1 for its children."""

    base: float
    roots: list[int]
    variable: list[int]
    threshold: list[float]
    left: list[int]
    right: list[int]
    value: list[float]

    @model_validator(mode="after")
    def _walks_end(self) -> Self:
        if any(0 <= child <= node for children in (self.left, self.right) for node, child in enumerate(children)):
            raise ValueError("a node must come before its children")
        return self

    def probability(self, values: Array) -> Array:
        """`values` is (events, variables)."""
        variable, threshold, left, right, value = map(
            np.array, (self.variable, self.threshold, self.left, self.right, self.value)
        )
        values, logit = values.astype(np.float32), np.full(len(values), self.base)  # as the trees were grown
        for root in self.roots:
            node = np.full(len(values), root)
            while len(inner := np.flatnonzero(left[node] >= 0)):
                at = node[inner]
                node[inner] = np.where(values[inner, variable[at]] <= threshold[at], left[at], right[at])
            logit += value[node]
        return np.asarray(expit(logit))
