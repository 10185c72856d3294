"""What the top-pair network reads off the decoder's last state: the W or neutrino, and the posterior."""

import torch
from torch import Tensor, nn

from hepreco.systems.tops.card import W_MASS
from hepreco.systems.tops.network.geometry import GEV, N_PAIR_FEATURES, Particles, pair_features
from hepreco.systems.tops.network.heads import silent
from hepreco.systems.tops.posterior import DIMENSIONS, LOG_DIAGONAL, MEAN, N_PARAMETERS
from hepreco.training.attention import AttentionSize, mlp

COMPONENTS = 12
_PARTS = 3  # the b jet, the W's products and MET


class DecayHead(nn.Module):
    """A top's neutrino if it has a lepton, or else its W, as a learned combination of the top and its parts."""

    def __init__(self, size: AttentionSize) -> None:
        super().__init__()
        self.coefficients = mlp(size.width + _PARTS * (N_PAIR_FEATURES + 1) + 1, 2 * size.width, 2 * _PARTS + 4)
        silent(self.coefficients[-1])

    def forward(
        self, tops: Particles, state: Tensor, particles: Particles, parts: Tensor, has_lepton: Tensor
    ) -> Particles:
        """`parts` is (events, tops, parts, objects), with a 1 at each part's objects."""
        sums = Particles(*(field.view(-1, _PARTS) for field in particles.summed(parts.flatten(1, 2))))
        seen = pair_features(Particles(*(field.reshape(-1, 1) for field in tops)), sums)
        exists = parts.amax(-1, keepdim=True)
        seen = seen.view(-1, 2, _PARTS, N_PAIR_FEATURES) * exists
        features = torch.cat([state, seen.flatten(2), exists.flatten(2), has_lepton.unsqueeze(-1)], -1)
        of_momenta, of_rapidities, own = (0.3 * self.coefficients(features)).split([_PARTS, _PARTS, 4], -1)
        stretch, along, across, dy = own.unbind(-1)
        dys, _, _, alongs, acrosses = seen[..., :5].unbind(-1)
        terms = torch.stack([of_momenta * alongs, of_momenta * acrosses, of_rapidities * dys])
        sum_along, sum_across, sum_dy = terms[..., 0] + terms[..., 1] + terms[..., 2]
        along, across = along + sum_along + (0.6 - 0.3 * has_lepton + stretch) * tops.pt, across + sum_across
        px, py = along * tops.cos - across * tops.sin, along * tops.sin + across * tops.cos
        return Particles.of(px, py, tops.rapidity + 3 * (dy + sum_dy), (1 - has_lepton) * (W_MASS / GEV))


class PosteriorHead(nn.Module):
    """A mixture of Gaussians over both tops' residuals; see `hepreco.systems.tops.posterior`."""

    def __init__(self, size: AttentionSize) -> None:
        super().__init__()
        hidden = 2 * size.width
        self.hidden = mlp(2 * (size.width + 4 + N_PAIR_FEATURES), hidden, hidden)
        self.out = nn.Linear(hidden, COMPONENTS * N_PARAMETERS)
        with torch.no_grad():  # components of many widths, so that no residual is a great surprise at first
            self.out.weight.mul_(0.1)
            start = self.out.bias.zero_().view(COMPONENTS, N_PARAMETERS)
            start[:, MEAN] = 0.3 * torch.randn(COMPONENTS, DIMENSIONS)
            start[:, LOG_DIAGONAL] = torch.linspace(-1, 1.5, COMPONENTS).unsqueeze(1)

    def forward(self, tops: Particles, state: Tensor) -> tuple[Tensor, Tensor]:
        """The mixture's parameters, and for each top the (px py rapidity) of its three axes."""
        between = pair_features(tops, tops)
        features = torch.cat([state.flatten(1), tops.scalars().flatten(1), between[:, 0, 1], between[:, 1, 0]], -1)
        mixture = self.out(self.hidden(features).relu()).view(-1, COMPONENTS, N_PARAMETERS)
        unit = GEV * (0.16 + 0.04 * tops.pt * tops.pt).sqrt()  # about the size of a residual
        cos, sin, zero = unit * tops.cos, unit * tops.sin, torch.zeros_like(unit)
        axes = torch.stack([cos, sin, zero, -sin, cos, zero, zero, zero, zero + 0.4], -1)
        return mixture, axes.unflatten(-1, (3, 3))
