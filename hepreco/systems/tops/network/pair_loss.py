"""The loss of the top-pair network."""

import torch
from torch import Tensor, nn

from hepreco.systems.tops.card import W_MASS
from hepreco.systems.tops.network.geometry import GEV, Particles
from hepreco.systems.tops.network.loss import DETAIL_WEIGHT, cheapest_pairing, detail_loss, ownership, stage_costs
from hepreco.systems.tops.network.top_pair import PairEstimate, as_particles
from hepreco.systems.tops.posterior import BELOW_DIAGONAL, COLUMNS, DIMENSIONS, LOG_DIAGONAL, LOGIT, MEAN, ROWS

# How much each term shapes the shared layers, beside the distance between predicted and true tops.
OWNERSHIP_WEIGHT = 0.15
PRODUCTS_WEIGHT = 0.2
DOWN_TYPE_WEIGHT = 0.03
DECAY_WEIGHT = 0.05
PAIR_MASS_WEIGHT = 1.0
SPIN_WEIGHT = 1.0
POSTERIOR_WEIGHT = 0.03
SPECTRUM_WEIGHT = 0.4
_SPECTRUM_EDGES = (360, 380, 420, 470, 550, 650, 800, 1000, 1200)  # GeV


def pair_loss(found: PairEstimate, batch: dict[str, Tensor], hypothesis_index: Tensor) -> Tensor:
    """`batch` holds the targets that `TopRecipe.examples` describes."""
    true, owned = batch["tops"], batch["roles"] > 0
    owner_cost, unowned_cost = ownership(found.assignment, owned)
    cost = stage_costs(found.stages, true) + OWNERSHIP_WEIGHT * owner_cost
    same_lepton = found.lepton @ owned.to(true.dtype)
    # A top that has a true top's lepton stands for that top, or its charge would be the other one's.
    pairing = cheapest_pairing(cost - same_lepton)
    products, down_type = _assignment_losses(found, batch["products"], hypothesis_index)
    mass_ratio = _log_pair_mass(found.stages[-1]) - _log_pair_mass(true)
    return (
        ((cost * pairing).sum(2) + OWNERSHIP_WEIGHT * unowned_cost).mean()
        + DETAIL_WEIGHT * detail_loss(found.details, found.stages[-1].detach(), true, batch["kinds"])
        + PAIR_MASS_WEIGHT * (mass_ratio * mass_ratio + 1e-3).sqrt().mean()
        + SPIN_WEIGHT * _spin_loss(found, pairing @ true, batch["objects"])
        + PRODUCTS_WEIGHT * products
        + DOWN_TYPE_WEIGHT * down_type
        + DECAY_WEIGHT * _decay_loss(found, pairing @ batch["w"], pairing @ batch["neutrino"], pairing @ batch["kinds"])
        + POSTERIOR_WEIGHT * (batch["prior_weight"] * _posterior_loss(found, true, same_lepton)).mean()
        + SPECTRUM_WEIGHT * _spectrum_loss(found, true, batch["prior_weight"])
    )


def _log_pair_mass(tops: Tensor) -> Tensor:
    return Particles.from_cartesian(Particles.in_gev(tops).cartesian().sum(-2)).mass.log()


def _spin_loss(found: PairEstimate, true: Tensor, objects: Tensor) -> Tensor:
    """The miss in the cosine between two leptons, each in its top's frame. It is sensitive to what the rest is not."""
    dileptonic = found.lepton.amax(-1).amin(-1) > 0
    leptons = (found.lepton @ as_particles(objects).cartesian())[dileptonic]
    predicted, wanted = (_c_hel(tops[dileptonic], leptons) for tops in (found.stages[-1], true))
    return ((predicted - wanted).square() + 1e-2).sqrt().sum() / len(true)


def _c_hel(tops: Tensor, leptons: Tensor) -> Tensor:
    tops = Particles.in_gev(tops).cartesian()
    pair = tops.sum(1, keepdim=True)
    first, second = _at_rest(_at_rest(leptons, pair), _at_rest(tops, pair))[..., :3].unbind(1)
    return nn.functional.cosine_similarity(first, second)


def _at_rest(vectors: Tensor, frame: Tensor) -> Tensor:
    """Cartesian four-vectors in the rest frame of others."""
    (momentum, energy), (along, total) = vectors.split(3, -1), frame.split(3, -1)
    mass = (total.square() - along.square().sum(-1, keepdim=True)).clamp(min=1e-2).sqrt()
    boosted = (energy * total - (momentum * along).sum(-1, keepdim=True)) / mass
    return torch.cat([momentum - along * (energy + boosted) / (total + mass), boosted], -1)


def _assignment_losses(found: PairEstimate, rows: Tensor, hypothesis_index: Tensor) -> tuple[Tensor, Tensor]:
    """The negative log-likelihoods of the true pair of hypotheses, and of which W jet is the down-type one."""
    hypotheses = found.hypotheses
    # A product that is missing, or is no candidate, becomes candidate 0.
    candidate_of_row = nn.functional.pad(hypotheses.candidates.argmax(1), (1, 0))
    b, down, up = candidate_of_row.gather(1, rows.flatten(1).long() + 1).view_as(rows).unbind(-1)
    products = hypotheses.log_total - hypotheses.scores.gather(1, hypothesis_index[b, down, up]).sum(1)
    event = torch.arange(len(rows), device=rows.device).unsqueeze(1)
    logit = hypotheses.down_type[event, b, down] - hypotheses.down_type[event, b, up]
    has_w_jet = (down + up > 0) & (hypotheses.is_lepton[event, down] == 0)
    return products.mean(), (nn.functional.softplus(-logit) * has_w_jet).mean()


def _decay_loss(found: PairEstimate, w: Tensor, neutrino: Tensor, kinds: Tensor) -> Tensor:
    has_lepton, hadronic = found.lepton.amax(-1), kinds[..., 0]
    true = torch.where(has_lepton.unsqueeze(-1) > 0, neutrino, w)
    dx, dy, drapidity, _ = (found.w_or_neutrino - true).unbind(-1)
    distance = ((dx * dx + dy * dy) / GEV**2 + 1e-2) ** 0.25 + 0.7 * (drapidity * drapidity + 1e-2) ** 0.25
    off_shell = ((found.w.mass * GEV / W_MASS - 1) ** 2 + 1e-3).sqrt()
    return ((distance + 1.5 * off_shell) * (1 - has_lepton * hadronic)).mean()


def _posterior_loss(found: PairEstimate, true: Tensor, same_lepton: Tensor) -> Tensor:
    """Each event's negative log-likelihood, summed over those orders of the true tops that the leptons allow."""
    mixture, axes = found.posterior, found.posterior_axes
    misses = torch.stack([true, true.flip(1)], 1)[..., :3] - found.stages[-1].detach()[:, None, :, :3]
    residuals = (misses.unsqueeze(-2) * (axes / axes.square().sum(-1, keepdim=True)).unsqueeze(1)).sum(-1).flatten(2)
    offsets = residuals.unsqueeze(2) - mixture[:, None, :, MEAN]
    log_diagonal = mixture[:, None, :, LOG_DIAGONAL]
    eye = torch.eye(DIMENSIONS, device=true.device)
    standard = (
        log_diagonal.exp() * offsets + (mixture[:, None, :, BELOW_DIAGONAL] * (offsets @ eye[:, COLUMNS])) @ eye[ROWS]
    )
    each = mixture[:, None, :, LOGIT].log_softmax(-1) + (log_diagonal - standard.square() / 2).sum(-1)
    agreeing = torch.stack(
        [same_lepton[:, 0, 0] + same_lepton[:, 1, 1], same_lepton[:, 0, 1] + same_lepton[:, 1, 0]], 1
    )
    allowed = agreeing == agreeing.amax(1, keepdim=True)
    return -torch.where(allowed, each.logsumexp(-1), -torch.inf).logsumexp(1)


def _spectrum_loss(found: PairEstimate, true: Tensor, weight: Tensor) -> Tensor:
    """How far the batch's draws are from its true tops in the cumulative distribution of the pair mass.

    It is zero for the exact posterior. Gaussians that are fitted by likelihood alone fill the hollow of a curved
    posterior, which puts a tenth too many draws at the pair's threshold.
    """
    mixture, tops = found.posterior, found.stages[-1].detach().unsqueeze(1)
    matrix = mixture[..., LOG_DIAGONAL].exp().diag_embed()
    matrix[..., ROWS, COLUMNS] = mixture[..., BELOW_DIAGONAL]
    noise = torch.randn_like(mixture[..., MEAN]).unsqueeze(-1)
    residuals = mixture[..., MEAN] + torch.linalg.solve_triangular(matrix, noise, upper=False).squeeze(-1)
    steps = torch.einsum("ecta,etax->ectx", residuals.unflatten(-1, (2, 3)), found.posterior_axes)
    drawn = tops + nn.functional.pad(steps, (0, 1))
    drawn = torch.cat([drawn[..., :2], drawn[..., 2:3].clamp(-5, 5), drawn[..., 3:]], -1)
    edges = (torch.tensor(_SPECTRUM_EDGES, device=true.device) / GEV).log()
    below, truly_below = (((edges - _log_pair_mass(own).unsqueeze(-1)) / 0.015).sigmoid() for own in (drawn, true))
    below = (mixture[..., LOGIT].softmax(-1).unsqueeze(1) @ below).squeeze(1)
    fraction = below.detach().mean(0)
    return ((weight @ (below - truly_below) / len(weight)).square() / (fraction * (1 - fraction) + 0.02)).sum()
