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
    """The distance between predicted and true tops, plus the heads' terms.

    `roles` is (events, objects, tops), and `kinds` (events, tops, hadronic reconstructable). Each event takes the
    pairing of predicted and true tops that costs least.
    """
    stages, heads = estimate
    cost = stage_costs(stages, true)
    if heads is None:
        return (cost * cheapest_pairing(cost)).sum(2).mean()

    owned = roles > 0
    owner_cost, unowned_cost = ownership(heads.assignment, owned)
    in_role = torch.stack([_fractions(owned) * (roles == role) for role in Role], -1)
    log_role = torch.log_softmax(heads.roles, -1)
    role_cost = -torch.einsum("eopr,eotr->ept", log_role[..., :-1].view_as(in_role), in_role)
    cost = cost + ASSIGNMENT_WEIGHT * owner_cost + ROLE_WEIGHT * role_cost
    unowned = ASSIGNMENT_WEIGHT * unowned_cost + ROLE_WEIGHT * _unowned_cost(log_role, owned)
    paired = (cost * cheapest_pairing(cost)).sum(2) + unowned
    return paired.mean() + DETAIL_WEIGHT * detail_loss(heads.details, stages[-1].detach(), true, kinds)


def stage_costs(stages: list[Tensor], true: Tensor) -> Tensor:
    """As (events, predicted, true): half for the last decoder layer, and half for the earlier ones."""
    *earlier, last = (_distance(stage[:, :, None], true[:, None]) for stage in stages)
    return (last + sum(earlier) / len(earlier)) / 2 if earlier else last


def ownership(assignment: Tensor, owned: Tensor) -> tuple[Tensor, Tensor]:
    """The cross-entropy of whose each object is: as (events, predicted, true), and each top's part for no one's."""
    log_probability = torch.log_softmax(assignment, -1)
    return -log_probability[..., :-1].transpose(1, 2) @ _fractions(owned), _unowned_cost(log_probability, owned)


def _fractions(owned: Tensor) -> Tensor:
    return owned / owned.sum(-1, keepdim=True).clamp(min=1)


def _unowned_cost(log_probability: Tensor, owned: Tensor) -> Tensor:
    return -(log_probability[..., -1:] * ~owned.any(-1, keepdim=True)).sum(1) / owned.shape[-1]


def cheapest_pairing(cost: Tensor) -> Tensor:
    """From (events, predicted, true) costs to permutation matrices of that shape."""
    n_tops = cost.shape[1]
    pairings = torch.eye(n_tops, device=cost.device)[torch.tensor(list(itertools.permutations(range(n_tops))))]
    return pairings[(cost.detach().flatten(1) @ pairings.flatten(1).T).argmin(1)]


def detail_loss(details: Tensor, predicted: Tensor, true: Tensor, kinds: Tensor) -> Tensor:
    """Paired by dR, as tops are in an evaluation. The pinball loss is least where the intervals cover `COVERAGE`."""
    (px, py, y, _), (true_px, true_py, true_y, _) = predicted[:, :, None].unbind(-1), true[:, None].unbind(-1)
    dphi = torch.atan2(py * true_px - px * true_py, px * true_px + py * true_py)
    misses = torch.stack([torch.hypot(px, py) - torch.hypot(true_px, true_py), y - true_y, dphi], -1).abs()
    pairing = cheapest_pairing(torch.hypot(y - true_y, dphi))
    excess = ((pairing.unsqueeze(-1) * misses).sum(2) + 1e-4).log() - details[..., 2:]
    pinball = torch.maximum(COVERAGE * excess, (COVERAGE - 1) * excess)
    surprise = nn.functional.binary_cross_entropy_with_logits(details[..., :2], pairing @ kinds, reduction="none")
    return (pinball.sum(-1) + surprise.sum(-1)).mean()


def _distance(predicted: Tensor, true: Tensor) -> Tensor:
    """Square roots make the many near misses count, which set a median, and not the hopeless few.

    The distance between the vectors alone would shrink pT wherever the direction is uncertain, so pT, rapidity and
    phi are also compared one by one.
    """
    (px, py, y, mass), (true_px, true_py, true_y, true_mass) = predicted.unbind(-1), true.unbind(-1)
    squared = ((px - true_px) ** 2 + (py - true_py) ** 2) / GEV**2 + (y - true_y) ** 2
    pt, true_pt = (px * px + py * py + 1).sqrt(), (true_px * true_px + true_py * true_py + 1).sqrt()
    chord = (px / pt - true_px / true_pt) ** 2 + (py / pt - true_py / true_pt) ** 2
    apart = ((pt / true_pt).log() ** 2 + 1e-3) ** 0.25 + ((y - true_y) ** 2 + 1e-3) ** 0.25 + (chord + 1e-3) ** 0.25
    return 0.25 * (squared + 1e-3) ** 0.25 + 0.3 * apart + (mass - true_mass).abs().clamp(max=5) / GEV
