"""Beside the four-vectors: whose each object is, how each top decayed, and its uncertainties."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from hepreco.systems.tops.card import DETAILS
from hepreco.systems.tops.products import Role
from hepreco.training.attention import AttentionSize, mlp


class Logits(NamedTuple):
    assignment: Tensor
    """(events, objects, tops + 1), from before the decoder. "No top" is last."""
    roles: Tensor
    """(events, objects, tops x roles + 1)."""
    details: Tensor
    """(events, tops, `DETAILS`): logits of the probabilities, and logarithms of the uncertainties."""


class Estimate(NamedTuple):
    stages: list[Tensor]
    """(events, tops, px py rapidity mass) after each decoder layer, in GeV."""
    heads: Logits | None

    def outputs(self) -> tuple[Tensor, ...]:
        """The tops, their `DETAILS`, and the probability of each (event, object, top, role)."""
        if self.heads is None:
            return (self.stages[-1],)
        _, roles, details = self.heads
        return self.stages[-1], as_details(details), roles.softmax(-1)[..., :-1].unflatten(-1, (-1, len(Role)))


def as_details(logits: Tensor) -> Tensor:
    return torch.cat([logits[..., :2].sigmoid(), logits[..., 2:].exp()], -1)


def silent(layer: nn.Module) -> nn.Module:
    """The layer, set to give zeros until it is trained."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class DetailHead(nn.Module):
    def __init__(self, size: AttentionSize) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size.width)
        self.details = mlp(size.width + 1, size.width, len(DETAILS))
        silent(self.details[-1])
        self.register_buffer("typical", torch.tensor([1, 0.3, 40, 0.3, 0.3]).log())

    def forward(self, tops: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The normalised state, and the logits of the details."""
        state = self.norm(state)
        px, py = tops.detach()[..., :1], tops.detach()[..., 1:2]
        log_pt = (px * px + py * py + 25).log() / 2 - 5
        return state, self.details(torch.cat([state, log_pt], -1)) + self.typical


class TopHeads(DetailHead):
    def __init__(self, size: AttentionSize) -> None:
        super().__init__(size)
        self.query = silent(nn.Linear(size.width, len(Role) * size.pair_width, bias=False))
        self.key = nn.Linear(size.width, size.pair_width)

    def with_roles(self, tops: Tensor, state: Tensor, tokens: Tensor, pairs: Tensor, assignment: Tensor) -> Logits:
        state, details = self(tops, state)
        query = self.query(state).unflatten(-1, (len(Role), -1))
        roles = (pairs + self.key(tokens).unsqueeze(1)) @ query.transpose(2, 3) * query.shape[-1] ** -0.5
        # The roles refine the first assignment, so they start from it.
        roles = roles.transpose(1, 2) + assignment[..., :-1, None]
        return Logits(assignment, torch.cat([roles.flatten(2), assignment[..., -1:]], -1), details)
