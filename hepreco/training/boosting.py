"""Growing gradient-boosted trees that tell two classes apart."""

from collections.abc import Iterable
from typing import Any

import torch
import xgboost

from hepreco.physics.arrays import Array


def boost(rounds: Iterable[tuple[Array, Array, Array]], n_trees: int, **options: Any) -> xgboost.Booster:
    """Add `n_trees` for each round's values, labels and weights. They correct the earlier trees on that round's events.

    `options` are xgboost's.
    """
    options = {"objective": "binary:logistic", "base_score": 0.5, "nthread": torch.get_num_threads()} | options
    booster = None
    for values, label, weight in rounds:
        booster = xgboost.train(options, xgboost.DMatrix(values, label, weight=weight), n_trees, xgb_model=booster)
    assert booster is not None
    return booster
