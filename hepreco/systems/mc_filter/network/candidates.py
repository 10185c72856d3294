"""What a tagger at a B factory would reconstruct from each side of a decay tree, rightly or with one mistake."""

import math

import torch
from torch import Tensor, nn

from hepreco.systems.mc_filter.card import FEATURES

_UNSEEN = (12, 14, 16, 130, 2112)  # neutrinos, K0L and neutrons
_CODE, _MOTHER, _COS_THETA = map(FEATURES.index, ("pdgId", "mother", "cos_theta"))
_MOMENTUM = [FEATURES.index(name) for name in ("px", "py", "pz", "energy")]
_RESOLUTION = 0.02  # of a candidate's energy, as a fraction of the beam's
N_FEATURES = 1 + 4 * 4


class Candidates(nn.Module):
    """A side is a daughter of the first particle, such as either B of an Upsilon(4S), with its descendants.

    Each particle is told whether it is seen, and about four sums of seen particles: its own side with and without
    it, and the rest of the event with and without it. Layers learn such exact arithmetic only slowly.
    """

    unseen: Tensor

    def __init__(self, acceptance: tuple[float, float]) -> None:
        super().__init__()
        self.low, self.high = sorted(math.cos(math.radians(angle)) for angle in acceptance)
        self.register_buffer("unseen", torch.tensor(_UNSEEN, dtype=torch.float32))

    def forward(self, objects: Tensor, daughters: Tensor, descendants: Tensor, is_decayed: Tensor) -> Tensor:
        code, mother, cos_theta = (objects[..., [column]] for column in (_CODE, _MOTHER, _COS_THETA))
        is_side = daughters.mT @ (mother < 0).to(objects.dtype)
        seen = (1 - is_decayed) * ((cos_theta > self.low) & (cos_theta < self.high))
        seen = seen * (1 - (code == self.unseen).to(objects.dtype).sum(-1, keepdim=True))

        momentum = objects[..., _MOMENTUM]
        root = is_side.mT @ momentum  # the first particle has no pT, so its own pz is lost
        itself = seen * torch.cat([_in_rest_frame(momentum, root), torch.ones_like(seen)], -1)
        sides = is_side * (descendants @ itself)
        own = descendants.mT @ sides
        rest = itself.sum(1, keepdim=True) - own
        sums = torch.stack([own, own - itself, rest, rest + itself], 2)

        excess = (sums[..., 3] - 1) / _RESOLUTION
        size = (1 + excess.abs()).log()
        recoil = (1 + sums[..., :3].square().sum(-1) / (4 * _RESOLUTION) ** 2).log() / 2
        return torch.cat([seen, size * excess.sign() / 2, size - 2, recoil - 1, sums[..., 4] / 4 - 2], -1)


def _in_rest_frame(momentum: Tensor, root: Tensor) -> Tensor:
    """In units of half the root's mass, which is the energy of a whole side."""
    p, energy, root_p, root_energy = momentum[..., :3], momentum[..., 3:], root[..., :3], root[..., 3:]
    mass = (root_energy.square() - root_p.square().sum(-1, keepdim=True)).clamp(min=1e-2).sqrt()
    boosted = (energy * root_energy - p @ root_p.mT) / mass
    return torch.cat([p - root_p * (energy + boosted) / (root_energy + mass), boosted], -1) * (2 / mass)
