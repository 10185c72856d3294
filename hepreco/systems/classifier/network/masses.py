"""What an MLP works out from the default inputs, as it would need far more events to learn it. All is massless."""

import torch
from torch import Tensor

from hepreco.systems.classifier.card import DILEPTON

_DIRECTIONS = 48
_JET_SHIFT = 0.2


def masses_and_angles(values: Tensor, *, all_jets: bool) -> Tensor:
    """Seven quantities for each row of `DILEPTON`, which `ALL_JETS` may follow.

    They are the leptons' mT2 with the jets as they are, lower and higher; the leptons' mass; the larger
    lepton-jet mass of the better pairing; and the leptons' distances in eta and, as a cosine, in azimuth.
    """
    jet1, jet2, first, second = (values[:, start : start + 4] for start in range(0, 16, 4))
    size = values[:, DILEPTON.index("met"), None]
    met = torch.cat([size, torch.zeros_like(size)], 1)
    shift = _JET_SHIFT * (values[:, len(DILEPTON) : len(DILEPTON) + 2] if all_jets else (jet1 + jet2)[:, 2:])
    pairings = [torch.maximum(_mass(one, first), _mass(other, second)) for one, other in ((jet1, jet2), (jet2, jet1))]
    columns = [
        *mt2(first[:, 2:], second[:, 2:], met, met + shift, met - shift),
        _mass(first, second),
        torch.minimum(*pairings),
        (first - second)[:, 1].abs(),
        (first * second)[:, 2:].sum(1) / (first * second)[:, 0],
    ]
    return torch.stack(columns, 1)


def mt2(first: Tensor, second: Tensor, *mets: Tensor) -> list[Tensor]:
    """For each missing momentum. All transverse momenta are given as (events, 2). In ttbar it ends at the W's mass.

    Each mT squared is convex in the neutrino's momentum, so the usual minimum over the splittings of MET has a dual:
    the maximum of (n . MET) a b / (a + b) over unit vectors n, where a = max(-4 n . first, 0) and b likewise.
    """
    angles = torch.arange(_DIRECTIONS, device=first.device) * (2 * torch.pi / _DIRECTIONS)
    directions = torch.stack([angles.cos(), angles.sin()])
    a, b = ((-4 * momentum @ directions).clamp(min=1e-6) for momentum in (first, second))
    reach = a * b / (a + b)
    return [(met @ directions * reach).amax(1).sqrt() for met in mets]


def _mass(one: Tensor, other: Tensor) -> Tensor:
    """Of two objects, each as pT, eta and the two transverse components."""
    product, apart = one * other, (one - other)[:, 1].exp()
    return (product[:, 0] * (apart + 1 / apart) - 2 * product[:, 2:].sum(1)).clamp(min=0).sqrt()
