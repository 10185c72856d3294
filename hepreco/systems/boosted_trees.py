"""A gradient-boosted classifier as plain lists, which a model's card or its ONNX graph can hold."""

import json
from typing import Any, Self

import numpy as np
from pydantic import model_validator
from scipy.special import expit

from hepreco.physics.arrays import Array
from hepreco.settings import Settings

_LEAF = -1


class BoostedTrees(Settings):
    """The nodes of all trees in one row. An event goes `left` if its `variable` is at most the `threshold`.

    A leaf has -1 for its children. The logit of an event is `base` plus the `value` of its leaf in each tree.
    """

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

    @classmethod
    def from_xgboost(cls, booster: Any, base: float = 0) -> Self:
        """`base` is the logit of the `base_score` that the booster was grown from."""
        trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
        left, right, variable, number = (
            np.concatenate([tree[key] for tree in trees])
            for key in ("left_children", "right_children", "split_indices", "split_conditions")
        )
        sizes = [len(tree["left_children"]) for tree in trees]
        roots, is_leaf = np.cumsum([0, *sizes[:-1]]), left == _LEAF
        return cls(
            base=base,
            roots=roots.tolist(),
            variable=variable.tolist(),
            # xgboost goes left below its number, which is to say at or below the float32 before it.
            threshold=np.where(is_leaf, 0, _next_float32(number, -np.inf)).tolist(),
            left=np.where(is_leaf, _LEAF, left + np.repeat(roots, sizes)).tolist(),
            right=np.where(is_leaf, _LEAF, right + np.repeat(roots, sizes)).tolist(),
            value=np.where(is_leaf, number, 0).tolist(),
        )

    def probability(self, values: Array) -> Array:
        """For each row of `values`, which is (events, variables)."""
        variable, threshold, left, right, value = map(
            np.array, (self.variable, self.threshold, self.left, self.right, self.value)
        )
        values, logit = values.astype(np.float32), np.full(len(values), self.base)  # as the trees were grown
        for root in self.roots:
            node = np.full(len(values), root)
            while len(inner := np.flatnonzero(left[node] != _LEAF)):
                at = node[inner]
                node[inner] = np.where(values[inner, variable[at]] <= threshold[at], left[at], right[at])
            logit += value[node]
        return np.asarray(expit(logit))

    def onnx_attributes(self) -> dict[str, Any]:
        """Those of ONNX's `TreeEnsembleRegressor` that gives the logit. It numbers the nodes within each tree."""
        tree = np.repeat(np.arange(len(self.roots)), np.diff([*self.roots, len(self.left)]))
        root, is_leaf = np.array(self.roots)[tree], np.array(self.left) == _LEAF
        node = np.arange(len(tree)) - root
        lists = {
            "base_values": np.array([self.base], float),
            "nodes_treeids": tree,
            "nodes_nodeids": node,
            "nodes_featureids": np.array(self.variable),
            # Not BRANCH_LEQ: the float32 before 0 is denormal, and a framework may have those rounded to 0.
            "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LT"),
            "nodes_values": _next_float32(self.threshold, np.inf),
            "nodes_truenodeids": np.where(is_leaf, 0, self.left - root),
            "nodes_falsenodeids": np.where(is_leaf, 0, self.right - root),
            "target_treeids": tree[is_leaf],
            "target_nodeids": node[is_leaf],
            "target_ids": np.zeros(is_leaf.sum(), int),
            "target_weights": np.array(self.value)[is_leaf],
        }
        return {"n_targets": 1} | {name: values.tolist() for name, values in lists.items()}


def _next_float32(values: Array | list[float], towards: float) -> Array:
    return np.asarray(np.nextafter(np.asarray(values, np.float32), np.float32(towards)), float)
