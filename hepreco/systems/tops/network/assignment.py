"""Which jets and lepton each of two tops left: a probability for every way to share them out.

A hypothesis names a top's b jet and its W's products, which are two jets or one lepton. Any of them may be missing.
A small network scores each hypothesis as a whole. Two that share no object are together as likely as the exponential
of their summed scores, and the sum over all such pairs is one matrix product.
"""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hepreco.systems.tops.card import TOP_MASS, W_MASS
from hepreco.systems.tops.network.geometry import GEV, N_PAIR_FEATURES, Particles, pair_features
from hepreco.training.attention import mlp

MAX_CANDIDATES = 8  # the jets and leptons that are likeliest to come from a top; the work grows as their cube
_WIDTH, _PAIR_WIDTH = 32, 48
_LARGEST_SCORE = 20  # keeps products of exponentials within single precision
_EXCLUDED = -1e4
# In the choice, but not in the probabilities: a jet is named unless its absence is e^4 times as likely, and a lepton
# exactly when it has this chance to come from a top. An analysis that selects a lepton takes it for a top's.
_JET_BONUS, _LEPTON_BONUS, _LEPTON_CHANCE = 4, 15, 0.1

# Candidates count from 1, and 0 stands for a missing product. Groups of the first k candidates come before all
# others, so a smaller event uses the start of each table. Each member of a group takes a turn as the b.
_GROUPS = sorted(
    (
        (0,) * (3 - size) + members
        for size in range(4)
        for members in itertools.combinations(range(1, MAX_CANDIDATES + 1), size)
    ),
    key=max,
)
HYPOTHESES = [(group[b], *group[:b], *group[b + 1 :]) for group in _GROUPS for b in range(3)]


class Hypotheses(NamedTuple):
    candidates: Tensor
    """(events, candidates + 1, objects), with a 1 at each candidate's object."""
    is_lepton: Tensor
    """(events, candidates + 1)."""
    scores: Tensor
    """(events, hypotheses)."""
    log_total: Tensor
    """(events,): what normalises the exponential of two scores."""
    probability: Tensor
    """(events, hypotheses): that one of the tops left just these products."""
    down_type: Tensor
    """(events, b, W jet): of a W's two jets, the one with the greater value is the likelier down-type jet."""


class Choice(NamedTuple):
    """Of the two tops."""

    products: Tensor
    """(events, tops, b and two W products, objects), with a 1 at each product's object. The down-type jet is first."""
    probability: Tensor
    p_down: Tensor
    chances: Tensor
    """(events, tops, b or W product, objects): over all hypotheses, how likely each object has that role."""


class AssignmentHead(nn.Module):
    members: Tensor
    as_b: Tensor
    as_w: Tensor
    bars_lepton: Tensor
    repeated: Tensor
    disjoint: Tensor
    index: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.geometry = nn.Linear(N_PAIR_FEATURES + 2, _PAIR_WIDTH, bias=False)
        self.viewer = nn.Linear(width + 1, _PAIR_WIDTH)
        self.viewed = nn.Linear(width + 1, _PAIR_WIDTH, bias=False)
        self.b_with_w = nn.Linear(_PAIR_WIDTH, _WIDTH, bias=False)
        self.w_with_w = nn.Linear(_PAIR_WIDTH, _WIDTH, bias=False)
        self.down_type = nn.Linear(_PAIR_WIDTH, 1, bias=False)
        self.group = nn.Linear(6, _WIDTH)
        self.score = mlp(_WIDTH, _WIDTH // 2, 1)
        for name, table in _tables().items():
            self.register_buffer(name, table, persistent=False)

    def forward(
        self, tokens: Tensor, particles: Particles, eligible: Tensor, is_lepton: Tensor, p_unowned: Tensor
    ) -> Hypotheses:
        events, n_objects = eligible.shape
        k = torch.sym_min(n_objects - 1, MAX_CANDIDATES)
        n_groups = (k * k * k + 5 * k + 6) // 6
        n, size = 3 * n_groups, k + 1

        order = nn.functional.pad((2 * eligible - p_unowned).topk(k).indices, (1, 0), value=-1)
        candidates = (order.unsqueeze(-1) == torch.arange(n_objects, device=order.device)) * eligible.unsqueeze(1)
        columns = torch.stack([*particles[:4], is_lepton, eligible], -1)
        px, py, rapidity, mass, is_lepton, exists = (candidates @ columns).unbind(-1)
        chosen = Particles.of(px, py, rapidity, mass)

        # With the events as an inner axis, each look-up below copies one long run of memory.
        own = torch.cat([candidates @ tokens, exists.unsqueeze(-1)], -1).transpose(0, 1)
        geometry = pair_features(chosen, chosen).permute(1, 2, 0, 3)
        geometry = torch.cat([geometry, torch.stack(_near(geometry[..., -1], W_MASS), -1)], -1)
        pairs = (self.geometry(geometry) + self.viewer(own).unsqueeze(1) + self.viewed(own)).relu()
        b_with_w, w_with_w = self.b_with_w(pairs).flatten(0, 1), self.w_with_w(pairs)
        w_with_w = (w_with_w + w_with_w.transpose(0, 1)).flatten(0, 1)
        in_group = (self.as_b + self.as_w)[:, ::3][:size, :n_groups]
        of_group = self.group(_group_features(chosen, in_group))
        turns = []
        for b, first, second in self.members[:n].view(n_groups, 3, 3).permute(1, 2, 0):
            hidden = b_with_w.index_select(0, b * size + first)
            hidden += b_with_w.index_select(0, b * size + second)
            hidden += w_with_w.index_select(0, first * size + second)
            hidden += of_group
            turns.append(self.score(hidden.relu_()).squeeze(-1))
        scores = torch.stack(turns, 1).view(n, events).T
        scores = _LARGEST_SCORE * (scores * (3 / _LARGEST_SCORE)).tanh()

        faults = (1 - exists) @ (self.as_b + self.as_w)[:size, :n] + is_lepton @ self.bars_lepton[:size, :n]
        scores = scores + _EXCLUDED * (faults + self.repeated[:n])
        weights = scores.exp()
        joint = weights * (weights @ self.disjoint[:n, :n])
        total = joint @ torch.ones_like(self.repeated[:n]).unsqueeze(1)
        down_type = self.down_type(pairs).squeeze(-1).permute(2, 0, 1)
        return Hypotheses(candidates, is_lepton, scores, total.squeeze(1).log(), 2 * joint / total, down_type)

    @torch.no_grad()
    def choose(self, hypotheses: Hypotheses, leaning: Tensor) -> Choice:
        """The likeliest pair. `leaning` is (events, objects): how much more each belongs to the first top."""
        candidates, is_lepton, scores, _, probability, down_type = hypotheses
        size, n = candidates.shape[1], scores.shape[1]
        as_b, as_w, disjoint = self.as_b[:size, :n], self.as_w[:size, :n], self.disjoint[:n, :n]
        used = probability @ (as_b + as_w).T
        bonus = torch.where(is_lepton > 0, _LEPTON_BONUS * (used - _LEPTON_CHANCE).sign(), _JET_BONUS)
        merit = scores + bonus @ (as_b + as_w)

        def best_beside(taken: Tensor) -> Tensor:
            return (merit + (_EXCLUDED * (1 - disjoint))[taken]).argmax(1)

        weights = (merit - merit.amax(1, keepdim=True)).exp()
        one = best_beside((weights * (weights @ disjoint)).argmax(1))
        pair = torch.stack([best_beside(one), one], 1)

        leaning = (candidates @ leaning.unsqueeze(-1)).squeeze(-1) * (1 + 2 * is_lepton)
        leanings = (leaning @ (as_b + as_w)).gather(1, pair)
        pair = torch.where(leanings[:, :1] >= leanings[:, 1:], pair, torch.stack([pair[:, 1], pair[:, 0]], 1))
        slots = (self.members[pair].unsqueeze(-1) == torch.arange(size, device=pair.device)).to(scores.dtype)
        b, first, second = slots.unbind(2)
        logit = ((b @ down_type) * (first - second)) @ torch.ones_like(leaning).unsqueeze(-1)
        in_order = [b, torch.where(logit >= 0, first, second), torch.where(logit >= 0, second, first)]

        held = b + first + second
        to_first = (2 * (leaning + held[:, 0] - held[:, 1]) @ (as_b + as_w)).sigmoid()
        by_top = torch.stack([probability * to_first, probability * (1 - to_first)], 1)
        chances = torch.stack([by_top @ as_b.T, by_top @ as_w.T], 2)
        return Choice(
            (torch.stack(in_order, 2).flatten(1, 2) @ candidates).unflatten(1, (2, 3)),
            probability.gather(1, pair).clamp(max=1),
            logit.squeeze(-1).abs().sigmoid(),
            (chances.flatten(1, 2) @ candidates).unflatten(1, (2, 2)),
        )


def _tables() -> dict[str, Tensor]:
    members = torch.tensor(HYPOTHESES)
    b, first, second = (members.T.unsqueeze(1) == torch.arange(MAX_CANDIDATES + 1).view(-1, 1)) & (
        members.T.unsqueeze(1) > 0
    )
    as_b, as_w = b.float(), (first | second).float()
    index = torch.zeros((MAX_CANDIDATES + 1,) * 3, dtype=torch.int64)
    for place, (i, j, k) in reversed(list(enumerate(HYPOTHESES))):
        index[i, j, k] = index[i, k, j] = place
    return {
        "members": members,
        "as_b": as_b,
        "as_w": as_w,
        "bars_lepton": as_b + as_w * (as_w.sum(0) == 2),
        "repeated": (index[members.unbind(1)] != torch.arange(len(members))).float(),
        "disjoint": ((as_b + as_w).T @ (as_b + as_w) == 0).float(),
        "index": index,
    }


def _near(mass: Tensor, peak: float) -> list[Tensor]:
    """On which side of a peak a mass lies, and how close to it."""
    distance = (mass * (GEV / peak)).log() / 0.2
    return [distance.tanh(), 1 / (1 + distance * distance)]


def _group_features(candidates: Particles, in_group: Tensor) -> Tensor:
    """Of each group's four-vector sum, as (groups, events, features)."""
    parts = candidates.px, candidates.py, candidates.pz, candidates.energy
    px, py, pz, energy = ((part @ in_group).T for part in parts)
    pt_squared = px * px + py * py
    mass, pt = ((energy * energy - pz * pz - pt_squared).relu() + 0.1).sqrt(), (pt_squared + 0.01).sqrt()
    return torch.stack([mass.log(), mass.clamp(max=4), *_near(mass, TOP_MASS), pt.log(), pt.sqrt()]).permute(1, 2, 0)
