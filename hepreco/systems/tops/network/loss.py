"""The loss of the top regression, which does not depend on the order of the tops."""

import itertools

import torch
from torch import Tensor, nn

from hepreco.systems.tops.card import COVERAGE
from hepreco.systems.tops.network.geometry import GEV
from hepreco.systems.tops.network.heads import Estimate
from hepreco.systems.tops.products import Role

ASSIGNMENT_WEIGHT = 0.25
ROLE_WEIGHT = 0.15
DETAIL_WEIGHT = 0.05


def top_loss(estimate: Estimate, true: Tensor, roles: Tensor, kinds: Tensor) -> Tensor:
    """Half on the last decoder layer and half on the earlier ones, plus the heads' terms.

    `roles` is (events, objects, tops), and `kinds` (events, tops, hadronic reconstructable). Each event takes the
    pairing of predicted and true tops that costs least.
    """
    stages, heads = estimate
    costs = [_distance(stage[:, :, None], true[:, None]) for stage in stages]
    cost = (costs[-1] + sum(costs[:-1]) / len(costs[:-1])) / 2 if len(costs) > 1 else costs[0]
    if heads is None:
        return (cost * _cheapest_pairing(cost)).sum(2).mean()

    owners = (roles > 0).float()
    n_owners = owners.sum(-1, keepdim=True)
    shares = owners / n_owners.clamp(min=1)
    role_shares = torch.stack([shares * (roles == role) for role in Role], -1)
    log_share, log_role = torch.log_softmax(heads.assignment, -1), torch.log_softmax(heads.roles, -1)
    cost = cost - ASSIGNMENT_WEIGHT * log_share[..., :-1].transpose(1, 2) @ shares
    cost = cost - ROLE_WEIGHT * torch.einsum("eopr,eotr->ept", log_role[..., :-1].view_as(role_shares), role_shares)
    unowned = -((ASSIGNMENT_WEIGHT * log_share[..., -1:] + ROLE_WEIGHT * log_role[..., -1:]) * (n_owners == 0)).sum(1)
    paired = (cost * _cheapest_pairing(cost)).sum(2) + unowned / true.shape[1]
    return paired.mean() + DETAIL_WEIGHT * _detail_loss(heads.details, stages[-1].detach(), true, kinds)


def _cheapest_pairing(cost: Tensor) -> Tensor:
    """From (events, predicted, true) costs to permutation matrices of that shape."""
    n_tops = cost.shape[1]
    pairings = torch.eye(n_tops, device=cost.device)[torch.tensor(list(itertools.permutations(range(n_tops))))]
    return pairings[(cost.detach().flatten(1) @ pairings.flatten(1).T).argmin(1)]


def _detail_loss(details: Tensor, predicted: Tensor, true: Tensor, kinds: Tensor) -> Tensor:
    """Paired by dR, as tops are when they are judged. The least pinball loss is where the errors cover `COVERAGE`."""
    (px, py, y, _), (true_px, true_py, true_y, _) = predicted[:, :, None].unbind(-1), true[:, None].unbind(-1)
    dphi = torch.atan2(py * true_px - px * true_py, px * true_px + py * true_py)
    misses = torch.stack([torch.hypot(px, py) - torch.hypot(true_px, true_py), y - true_y, dphi], -1).abs()
    pairing = _cheapest_pairing(torch.hypot(y - true_y, dphi))
    excess = ((pairing.unsqueeze(-1) * misses).sum(2) + 1e-4).log() - details[..., 2:]
    pinball = torch.maximum(COVERAGE * excess, (COVERAGE - 1) * excess)
    surprise = nn.functional.binary_cross_entropy_with_logits(details[..., :2], pairing @ kinds, reduction="none")
    return (pinball.sum(-1) + surprise.sum(-1)).mean()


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
