"""Particles as seen from one another: quantities that rotations about the beam and boosts along it leave alone."""

from typing import NamedTuple

import torch
from torch import Tensor

GEV = 100.0  # momenta inside the network are in this unit
N_PAIR_FEATURES = 8


def weighted_sums(weights: Tensor, *columns: Tensor) -> tuple[Tensor, ...]:
    """As a matrix product: onnxruntime's sums round according to an event's place in its batch."""
    return (weights @ torch.stack(columns, -1)).unbind(-1)


class Particles(NamedTuple):
    """Each field is (events, particles)."""

    px: Tensor
    py: Tensor
    rapidity: Tensor
    mass: Tensor
    pt: Tensor
    mt: Tensor
    cos: Tensor
    sin: Tensor
    energy: Tensor
    pz: Tensor

    @classmethod
    def of(cls, px: Tensor, py: Tensor, rapidity: Tensor, mass: Tensor) -> "Particles":
        # The floor gives a particle at rest, such as a MET of zero, no direction instead of an arbitrary one.
        pt_squared = px * px + py * py + 1e-6
        pt, mt = pt_squared.sqrt(), (pt_squared + mass * mass).sqrt()
        forward, backward = 0.5 * mt * rapidity.exp(), 0.5 * mt * (-rapidity).exp()
        return cls(px, py, rapidity, mass, pt, mt, px / pt, py / pt, forward + backward, forward - backward)

    def summed(self, weights: Tensor) -> "Particles":
        """Four-vector sums with (events, sums, particles) weights."""
        px, py, pz, energy, count = weighted_sums(
            weights, self.px, self.py, self.pz, self.energy, torch.ones_like(self.px)
        )
        floor = 1e-3 * (count + 1)
        plus, minus = energy + pz + floor, energy - pz + floor
        mass = ((plus * minus - px * px - py * py).relu() + 1e-4).sqrt()
        return Particles.of(px, py, 0.5 * (plus / minus).log(), mass)

    def scalars(self) -> Tensor:
        return torch.stack([(self.pt + 0.05).log(), self.pt.sqrt(), (self.mass + 0.05).log() / 2, self.mass.sqrt()], -1)


def pair_features(a: Particles, b: Particles) -> Tensor:
    """Each of `b` in the frame of each of `a`, as (events, a, b, features)."""
    events, n_a, n_b = a.pt.shape[0], a.pt.shape[1], b.pt.shape[1]
    # Six bilinear quantities as one matrix product, which onnxruntime does far faster than short broadcasts.
    one, zero = torch.ones_like(a.pt), torch.zeros_like(a.pt)
    viewed = {
        "1": torch.ones_like(b.pt), "y": b.rapidity, "cos": b.cos, "sin": b.sin,
        "px": b.px, "py": b.py, "pz": b.pz, "E": b.energy, "m2": b.mass * b.mass,
    }  # fmt: skip
    forms = [
        {"y": one, "1": -a.rapidity},
        {"cos": a.cos, "sin": a.sin},
        {"sin": a.cos, "cos": -a.sin},
        {"px": a.cos, "py": a.sin},
        {"py": a.cos, "px": -a.sin},
        {"E": 2 * a.energy, "px": -2 * a.px, "py": -2 * a.py, "pz": -2 * a.pz, "1": a.mass * a.mass, "m2": one},
    ]
    left = torch.stack([form.get(name, zero) for form in forms for name in viewed])
    left = left.view(len(forms), len(viewed), events, n_a).permute(2, 0, 3, 1).reshape(events, -1, len(viewed))
    products = (left @ torch.stack(list(viewed.values()), 1)).view(events, len(forms), n_a * n_b)
    dy, cos, sin, along, across, mass_squared = products.unbind(1)
    separation, mass_squared = dy * dy + (2.1 - 2 * cos), mass_squared.relu() + 0.1
    features = [dy, cos, sin, along, across, separation.log(), mass_squared.log(), mass_squared.sqrt()]
    return torch.stack(features).permute(1, 2, 0).reshape(events, n_a, n_b, N_PAIR_FEATURES)


def laboratory_features(a: Particles, b: Particles) -> Tensor:
    """In place of `pair_features`, for a network without the symmetry: both particles' own coordinates."""
    own, other = (torch.stack([p.px, p.py, p.rapidity, p.mass], -1) for p in (a, b))
    return torch.cat(torch.broadcast_tensors(own.unsqueeze(2), other.unsqueeze(1)), -1)
