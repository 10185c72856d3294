"""Particles as seen from one another: quantities that rotations about the beam and boosts along it leave alone."""

from typing import NamedTuple

import torch
from torch import Tensor

GEV = 100.0  # momenta inside the network are in this unit
N_PAIR_FEATURES = 8

_COORDINATES = ("1", "y", "cos", "sin", "px", "py", "pz", "E", "m2")
# Six quantities that are bilinear in two particles' coordinates: the difference in rapidity, the cosine and sine of
# that in phi, the second's momentum along and across the first, and their squared mass.
_TERMS = (
    {("1", "y"): 1, ("y", "1"): -1},
    {("cos", "cos"): 1, ("sin", "sin"): 1},
    {("cos", "sin"): 1, ("sin", "cos"): -1},
    {("cos", "px"): 1, ("sin", "py"): 1},
    {("cos", "py"): 1, ("sin", "px"): -1},
    {("E", "E"): 2, ("px", "px"): -2, ("py", "py"): -2, ("pz", "pz"): -2, ("m2", "1"): 1, ("1", "m2"): 1},
)
_FORMS = torch.tensor([[terms.get((a, b), 0.0) for terms in _TERMS for b in _COORDINATES] for a in _COORDINATES])


def weighted_sums(weights: Tensor, *columns: Tensor) -> tuple[Tensor, ...]:
    """As a matrix product: onnxruntime's sums round according to an event's place in its batch."""
    return (weights @ torch.stack(columns, -1)).unbind(-1)


def centre_of(px: Tensor, py: Tensor, rapidity: Tensor, counted: Tensor) -> Tensor:
    """The pT-weighted mean rapidity of the counted particles, as (events, 1). It moves with a boost."""
    weight = counted * (px * px + py * py + 1e-6).sqrt()
    moment, total = weighted_sums(weight.unsqueeze(1), rapidity, torch.ones_like(rapidity))
    return moment / total.clamp(min=1e-6)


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

    @classmethod
    def in_gev(cls, vectors: Tensor) -> "Particles":
        """From a last axis of px, py, rapidity and mass."""
        px, py, rapidity, mass = vectors.unbind(-1)
        return cls.of(px / GEV, py / GEV, rapidity, mass / GEV)

    @classmethod
    def from_cartesian(cls, vectors: Tensor) -> "Particles":
        px, py, pz, energy = vectors.unbind(-1)
        plus, minus = (energy + pz).clamp(min=1e-6), (energy - pz).clamp(min=1e-6)
        return cls.of(px, py, 0.5 * (plus / minus).log(), (plus * minus - px * px - py * py).clamp(min=1e-8).sqrt())

    def cartesian(self) -> Tensor:
        return torch.stack([self.px, self.py, self.pz, self.energy], -1)

    def placed(self, centre: Tensor) -> Tensor:
        """Back in the laboratory, from the frame at the rapidity `centre`, as px, py, rapidity and mass in GeV."""
        return torch.stack([self.px * GEV, self.py * GEV, self.rapidity + centre, self.mass * GEV], -1)

    def as_stored(self) -> Tensor:
        """pT, eta, phi and mass, in GeV."""
        return torch.stack([self.pt * GEV, (self.pz / self.pt).asinh(), self.py.atan2(self.px), self.mass * GEV], -1)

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


def _coordinates(p: Particles) -> Tensor:
    return torch.stack([torch.ones_like(p.pt), p.rapidity, p.cos, p.sin, p.px, p.py, p.pz, p.energy, p.mass * p.mass])


def pair_features(a: Particles, b: Particles) -> Tensor:
    """Each of `b` in the frame of each of `a`, as (events, a, b, features)."""
    events, n_a, n_b = a.pt.shape[0], a.pt.shape[1], b.pt.shape[1]
    # As matrix products, which onnxruntime does far faster than short broadcasts.
    left = _coordinates(a).permute(1, 2, 0) @ _FORMS.to(a.pt)
    products = left.view(events, n_a * len(_TERMS), len(_COORDINATES)) @ _coordinates(b).transpose(0, 1)
    dy, cos, sin, along, across, mass_squared = products.view(events * n_a, len(_TERMS), n_b).transpose(0, 1).unbind()
    separation, mass_squared = dy * dy + (2.1 - 2 * cos), mass_squared.relu() + 0.1
    features = [dy, cos, sin, along, across, separation.log(), mass_squared.log(), mass_squared.sqrt()]
    return torch.stack(features).permute(1, 2, 0).reshape(events, n_a, n_b, N_PAIR_FEATURES)


def laboratory_features(a: Particles, b: Particles) -> Tensor:
    """In place of `pair_features`, for a network without the symmetry: both particles' own coordinates."""
    own, other = (torch.stack([p.px, p.py, p.rapidity, p.mass], -1) for p in (a, b))
    return torch.cat(torch.broadcast_tensors(own.unsqueeze(2), other.unsqueeze(1)), -1)
