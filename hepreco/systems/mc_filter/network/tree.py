"""The filter's network: graph attention on a decay tree, with a global state that each layer updates."""

from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from hepreco.physics.arrays import Array
from hepreco.systems.mc_filter.network import candidates
from hepreco.training.attention import AttentionSize, mlp
from hepreco.training.normalisation import Normalisation

_KNOWN_PARTICLES = 64
_PDG_WIDTH = 8
_RARE = -8.0  # the logit from which one particle's part of the odds starts
_Angle = Annotated[float, Field(ge=0, le=180)]


class TreeSize(AttentionSize):
    body: Literal["attention", "gcn"] = "attention"
    width: PositiveInt = 32
    hidden: PositiveInt = 64
    layers: PositiveInt = 3
    acceptance: tuple[_Angle, _Angle] | None = None
    """The detector's range of polar angles, in degrees. With it, the network is told of tag candidates."""


PRESETS = {"small": TreeSize(), "gcn": TreeSize(body="gcn"), "belle2": TreeSize(width=128, hidden=128, layers=6)}


class TreeNetwork(nn.Module):
    """`sample` holds rows of the training features, for the inputs' scales and the commonest PDG codes.

    If the label joins `n_conditions` with `and`, each has an output of its own, and the odds of passing are
    proportional to the product of their probabilities. Few events pass a rare selection, but many teach each part.
    """

    codes: Tensor
    running: Tensor

    def __init__(self, size: TreeSize, sample: Array, pass_rate: float, n_conditions: int = 0) -> None:
        super().__init__()
        codes, counts = np.unique(sample[:, 0], return_counts=True)
        self.register_buffer("codes", torch.from_numpy(codes[np.argsort(-counts, kind="stable")[:_KNOWN_PARTICLES]]))
        self.pdg = nn.Linear(len(self.codes), _PDG_WIDTH, bias=False)  # any other code embeds as zero
        nn.init.normal_(self.pdg.weight)
        self.normalise = Normalisation(sample[:, 2:])
        self.embed = mlp(_PDG_WIDTH + 2 * (sample.shape[1] - 2) + 1, size.hidden, size.width)
        self.layers = nn.ModuleList(
            (_Attention if size.body == "attention" else _Convolution)(size) for _ in range(size.layers)
        )
        self.out = nn.Sequential(nn.LayerNorm(size.width), mlp(size.width, size.hidden, 1))
        self.prior = float(np.log(pass_rate / (1 - pass_rate)) + n_conditions * np.log(2))
        self.calibration = 1.0, 0.0
        """The slope and offset of the logit, which are fitted after the training."""
        self.conditions = None
        if n_conditions:
            self.conditions = nn.Sequential(nn.LayerNorm(size.width), mlp(size.width, size.hidden, n_conditions))
        self.tags = _Tags(size, size.acceptance) if size.acceptance else None
        self.register_buffer("running", torch.ones(2))  # E[q] and E[1/q | passes], for the speedup as a loss

    def forward(self, objects: Tensor) -> Tensor:
        slope, offset = self.calibration
        return (slope * self.logits(objects)[0] + offset).sigmoid()

    def logits(self, objects: Tensor) -> tuple[Tensor, Tensor | None]:
        """Of passing, and of each condition."""
        index = torch.arange(objects.shape[1], device=objects.device, dtype=objects.dtype)
        daughters = (objects[:, None, :, 1] == index[:, None]).to(objects.dtype)
        family = descendants = (daughters + (index == index[:, None])).clamp(max=1)
        for _ in range(3):  # eight generations
            descendants = (descendants @ descendants).clamp(max=1)
        neighbours = (family + family.transpose(1, 2)).clamp(max=1)

        is_decayed = (daughters @ torch.ones_like(objects[..., :1])).clamp(max=1)
        kind = self.pdg((objects[..., :1] == self.codes).to(objects.dtype))
        nodes = self.embed(torch.cat([kind, self.normalise(objects[..., 2:]), is_decayed], -1))
        if self.tags is not None:
            sums = self.tags.candidates(objects, daughters, descendants, is_decayed)
            nodes = nodes + self.tags.embed(sums)
        state = torch.zeros_like(nodes[:, :1])
        for layer in self.layers:
            nodes, state = layer(nodes, state, neighbours, descendants)
        logit = self.out(state[:, 0]) + self.prior
        if self.tags is not None:
            logit = torch.cat([logit, self.tags.logits(sums, nodes)], 1).logsumexp(1, keepdim=True)
        if self.conditions is None:
            return logit, None
        conditions = self.conditions(state[:, 0])
        return logit - nn.functional.softplus(-conditions).sum(1, keepdim=True), conditions


class _Tags(nn.Module):
    """An event can pass because one particle is lost, or lands on the wrong side. Each adds its own odds of that."""

    def __init__(self, size: TreeSize, acceptance: tuple[float, float]) -> None:
        super().__init__()
        self.candidates = candidates.Candidates(acceptance)
        self.embed = nn.Linear(candidates.N_FEATURES, size.width, bias=False)
        nn.init.zeros_(self.embed.weight)  # so that a fine-tuning starts where a network without this part ended
        self.norm = nn.LayerNorm(size.width)
        self.first = nn.Linear(candidates.N_FEATURES + size.width, size.hidden)
        self.out = mlp(size.hidden, size.hidden, 1)

    def logits(self, sums: Tensor, nodes: Tensor) -> Tensor:
        logits: Tensor = self.out(self.first(torch.cat([sums, self.norm(nodes)], -1)).relu())
        return (logits + _RARE * (3 - 2 * sums[..., :1]))[..., 0]  # an unseen particle adds next to nothing


class _Attention(nn.Module):
    """Attention over a particle's mother and daughters only averages, so the sum over its descendants joins it."""

    def __init__(self, size: TreeSize) -> None:
        super().__init__()
        self.heads = size.heads
        self.norm, self.pool_norm = nn.LayerNorm(size.width), nn.LayerNorm(size.width)
        self.value = nn.Linear(size.width, size.width, bias=False)
        self.scores = nn.Linear(size.width, size.heads, bias=False)
        self.summand = nn.Linear(size.width, size.width)
        self.update = mlp(3 * size.width, size.hidden, size.width)
        self.from_state = nn.Linear(size.width, size.width, bias=False)
        self.gate = nn.Linear(size.width, size.heads)
        self.update_state = mlp((size.heads + 1) * size.width, size.hidden, size.width)

    def forward(self, nodes: Tensor, state: Tensor, neighbours: Tensor, descendants: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.norm(nodes) + self.from_state(state)
        # Each head's softmax over the neighbours, as two products with the adjacency matrix.
        weights = (5 * (self.scores(normed) / 5).tanh()).exp()
        weights = weights.repeat_interleave(nodes.shape[-1] // self.heads, -1)
        attended = (neighbours @ (weights * self.value(normed))) / (neighbours @ weights)
        summed = descendants @ self.summand(normed).relu() / 4
        nodes = nodes + self.update(torch.cat([normed, attended, summed], -1))
        normed = self.pool_norm(nodes)
        pooled = (self.gate(normed).transpose(1, 2).softmax(-1) @ normed).flatten(1).unsqueeze(1)
        return nodes, state + self.update_state(torch.cat([state, pooled], -1))


class _Convolution(nn.Module):
    """The baseline: every neighbour, and in the end every particle, counts the same."""

    def __init__(self, size: TreeSize) -> None:
        super().__init__()
        self.update = nn.Sequential(nn.LayerNorm(size.width), mlp(size.width, size.hidden, size.width))

    def forward(self, nodes: Tensor, state: Tensor, neighbours: Tensor, descendants: Tensor) -> tuple[Tensor, Tensor]:
        scale = (neighbours @ torch.ones_like(nodes[..., :1])).rsqrt()
        nodes = nodes + self.update(scale * (neighbours @ (scale * nodes)))
        return nodes, nodes.mean(1, keepdim=True)
