"""The baselines of Qiu et al.: deep sets, and a graph convolution on the fully connected graph."""

import torch
from torch import Tensor, nn

from hepreco.systems.tops.card import TOP_MASS
from hepreco.systems.tops.inputs import N_COVARIANT_KINDS
from hepreco.systems.tops.network.cpt import Size
from hepreco.systems.tops.network.geometry import GEV, Particles
from hepreco.systems.tops.network.heads import Estimate
from hepreco.training.attention import DenseUpdate, mlp


class PooledRegression(nn.Module):
    """Embeds each object, adds them up, and reads all the tops off the sum."""

    def __init__(self, size: Size, n_tops: int) -> None:
        super().__init__()
        self.kind = nn.Embedding(N_COVARIANT_KINDS, size.width)
        self.embed = nn.Linear(9, size.width)
        self.dense = nn.ModuleList(DenseUpdate(size.width, size.hidden) for _ in range(size.encoder_layers))
        self.neighbours = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(size.width), nn.Linear(size.width, size.width))
            for _ in range(size.encoder_layers * (size.body == "gcn"))
        )
        layers = [DenseUpdate(size.width, size.hidden) for _ in range(size.decoder_layers)]
        self.tops = nn.Sequential(*layers, mlp(size.width, size.hidden, 4 * n_tops))

    def forward(self, objects: Tensor) -> tuple[Tensor, ...]:
        return self.estimate(objects).outputs()

    def estimate(self, objects: Tensor) -> Estimate:
        px, py, rapidity, mass, kind = objects.unbind(-1)
        seen = Particles.of(px / GEV, py / GEV, rapidity, mass / GEV)
        directions = torch.stack([seen.px, seen.py, seen.rapidity, seen.cos, seen.sin], -1)
        tokens = self.embed(torch.cat([seen.scalars(), directions], -1)) + self.kind(kind.long())
        everyone = torch.ones_like(px).unsqueeze(1)
        for layer, dense in enumerate(self.dense):
            if self.neighbours:
                tokens = tokens + self.neighbours[layer](everyone @ tokens)
            tokens = dense(tokens)
        px, py, rapidity, dm = self.tops(everyone @ tokens / 8)[:, 0].unflatten(-1, (-1, 4)).unbind(-1)
        return Estimate([torch.stack([px * GEV, py * GEV, rapidity, TOP_MASS + dm], -1)], None)
