"""The impact-parameter likelihood, a baseline tagger: tracks count as independent, each looked up in a histogram."""

import numpy as np
import torch
from torch import Tensor, nn

from hepreco.physics.arrays import Array
from hepreco.systems.flavour.card import FLAVOURS, JET_FEATURES

_QUANTILES = np.concatenate([[0.01, 0.03], np.linspace(0.1, 0.7, 5), np.linspace(0.76, 0.98, 8)])


class Likelihood(nn.Module):
    """Over the first two track variables. It is filled when it is made, and not trained."""

    edges: Tensor
    log_density: Tensor

    def __init__(self, rows: Array, flavour: Array, weight: Array) -> None:
        super().__init__()
        is_track = rows[:, 0] > 0
        values = rows[is_track, len(JET_FEATURES) :][:, :2]
        self.register_buffer("edges", torch.tensor(np.quantile(values, _QUANTILES, axis=0).T, dtype=torch.float32))
        cell = np.concatenate([self._cell(part).numpy() for part in torch.from_numpy(values).split(100_000)])
        counts = np.ones(((len(_QUANTILES) + 1) ** 2, len(FLAVOURS)))
        np.add.at(counts, (cell, flavour[is_track]), weight[is_track])
        self.register_buffer("log_density", torch.tensor(np.log(counts / counts.sum(axis=0)), dtype=torch.float32))

    def forward(self, objects: Tensor) -> tuple[Tensor]:
        cell = self._cell(objects[..., len(JET_FEATURES) : len(JET_FEATURES) + 2])
        return ((self.log_density[cell] * objects[..., :1]).sum(1).softmax(-1),)

    def _cell(self, values: Tensor) -> Tensor:
        first, second = (values.unsqueeze(-1) > self.edges).sum(-1).unbind(-1)
        return first * (len(_QUANTILES) + 1) + second
