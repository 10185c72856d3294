"""The loss of the top regression, which does not depend on the order of the tops."""

import itertools

import torch
from torch import Tensor

from hepreco.nn.geometry import GEV

ASSIGNMENT_WEIGHT = 0.35


def top_loss(stages: list[Tensor], logits: Tensor, true: Tensor, owners: Tensor) -> Tensor:
    """Half on the last decoder layer and half on the earlier ones, plus the assignment of objects to tops.

    `owners` is (events, objects, tops). Each event takes the pairing of predicted and true tops that costs least.
    """
    costs = [_distance(stage[:, :, None], true[:, None]) for stage in stages]
    cost = (costs[-1] + sum(costs[:-1]) / len(costs[:-1])) / 2 if len(costs) > 1 else costs[0]

    log_share = torch.log_softmax(logits, -1)
    n_owners = owners.sum(-1, keepdim=True)
    cost = cost - ASSIGNMENT_WEIGHT * (log_share[..., :-1, None] * (owners / n_owners.clamp(min=1))[:, :, None]).sum(1)
    unowned = -ASSIGNMENT_WEIGHT * (log_share[..., -1:] * (n_owners == 0)).sum((1, 2))

    n_tops = true.shape[1]
    pairings = torch.eye(n_tops, device=true.device)[torch.tensor(list(itertools.permutations(range(n_tops))))]
    best = (cost[:, None] * pairings).sum((2, 3)).min(1).values
    return (best + unowned).mean() / n_tops


def _distance(predicted: Tensor, true: Tensor) -> Tensor:
    """Square roots make the many near misses count, which set a median, and not the hopeless few.

    The distance between the vectors alone would shrink pT wherever the direction is uncertain, so pT, rapidity and
    phi are also judged apart.
    """
    (px, py, y, mass), (true_px, true_py, true_y, true_mass) = predicted.unbind(-1), true.unbind(-1)
    squared = ((px - true_px) ** 2 + (py - true_py) ** 2) / GEV**2 + (y - true_y) ** 2
    pt, true_pt = (px * px + py * py + 1).sqrt(), (true_px * true_px + true_py * true_py + 1).sqrt()
    chord = (px / pt - true_px / true_pt) ** 2 + (py / pt - true_py / true_pt) ** 2
    apart = ((pt / true_pt).log() ** 2 + 1e-3) ** 0.25 + ((y - true_y) ** 2 + 1e-3) ** 0.25 + (chord + 1e-3) ** 0.25
    return 0.25 * (squared + 1e-3) ** 0.25 + 0.3 * apart + (mass - true_mass).abs().clamp(max=5) / GEV
