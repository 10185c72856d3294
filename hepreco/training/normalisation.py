"""Bringing inputs to a common size, inside the network."""

import numpy as np
import torch
from torch import Tensor, nn

from hepreco.physics.arrays import Array


class Normalisation(nn.Module):
    """Gives log(1 + |x| / scale) of each input x, with and without its sign, standardised on a sample of rows."""

    scale: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, sample: Array) -> None:
        super().__init__()
        scale = [np.quantile(np.abs(column[column != 0]), 0.2) if column.any() else 1 for column in sample.T]
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32))
        values = self._compressed(torch.from_numpy(sample))
        self.register_buffer("mean", values.mean(0))
        self.register_buffer("spread", values.std(0).clamp(min=0.2))

    def forward(self, objects: Tensor) -> Tensor:
        return (self._compressed(objects) - self.mean) / self.spread

    def _compressed(self, objects: Tensor) -> Tensor:
        size = (1 + (objects / self.scale).abs()).log()
        return torch.cat([size * objects.sign(), size], -1)
