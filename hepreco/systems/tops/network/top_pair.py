"""The network for top pairs: the Covariant Particle Transformer with the whole decay and a posterior.

Between the encoder and the decoder it shares out the jets, and the decoder starts from that answer.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from hepreco.systems.tops.inputs import Kind
from hepreco.systems.tops.network.assignment import AssignmentHead, Choice, Hypotheses
from hepreco.systems.tops.network.cpt import Size, Transformer
from hepreco.systems.tops.network.geometry import GEV, Particles, centre_of
from hepreco.systems.tops.network.heads import DetailHead, as_details, silent
from hepreco.systems.tops.network.pair_heads import DecayHead, PosteriorHead
from hepreco.training.attention import mlp

_TAG_LEVELS = 4  # from no working point passed to all three
# In place of the stored ones, which are 0, negative or exact by the file's convention, and would be learned from.
_MASSES = {Kind.ELECTRON: 0.000511, Kind.MUON: 0.10566, Kind.PHOTON: 0.0}


class PairEstimate(NamedTuple):
    """Four-vectors are (events, tops, px py rapidity mass), in GeV."""

    stages: list[Tensor]
    assignment: Tensor
    """(events, objects, tops + 1): the encoder's logits. "No top" is last."""
    hypotheses: Hypotheses
    choice: Choice
    lepton: Tensor
    """(events, tops, objects), with a 1 at each top's lepton."""
    w_or_neutrino: Tensor
    """The neutrino of a top with a lepton, and the W of any other."""
    w: Particles
    details: Tensor
    posterior: Tensor
    posterior_axes: Tensor


class TopPairTransformer(Transformer):
    def __init__(self, size: Size) -> None:
        super().__init__(size, n_tops=2, n_kinds=len(Kind))
        # New paths start silent, so that a training can start from a covariant model and lose nothing.
        self.further = silent(nn.Linear(_TAG_LEVELS + 1, size.width, bias=False))
        self.products = AssignmentHead(size.width)
        self.from_token = nn.Linear(size.width, size.pair_width, bias=False)
        self.relation = mlp(size.pair_width + 9, 3 * size.pair_width, size.pair_width + 2)
        self.from_chances = silent(nn.Linear(4, size.width, bias=False))
        self.from_choice = silent(nn.Linear(8, size.width, bias=False))
        silent(self.relation[-1])
        self.heads = DetailHead(size)
        self.decay = DecayHead(size)
        self.posterior = PosteriorHead(size)

    def forward(self, objects: Tensor) -> tuple[Tensor, ...]:
        """From (events, objects, `inputs.COLUMNS`) to `card.PAIR_OUTPUTS`."""
        found, particles = self.estimate(objects), as_particles(objects)
        products, lepton = found.choice.products, found.lepton
        has_lepton = lepton.amax(-1, keepdim=True)
        slots = torch.cat([products * (1 - lepton.unsqueeze(2)), lepton.unsqueeze(2)], 2)
        rows = torch.where(slots.amax(-1) > 0, slots.argmax(-1), -1)

        b, first, second = products.unbind(2)
        visible_mass = Particles.from_cartesian((b + first + second) @ particles.cartesian()).mass * GEV
        charges = lepton @ objects[..., -1:]
        charge = (charges[:, 0] - charges[:, 1]).sign()
        further = torch.stack([found.choice.probability, found.choice.p_down, torch.cat([charge, -charge], 1)], -1)
        tops = found.stages[-1]
        return (
            torch.cat([Particles.in_gev(tops).as_stored(), tops[..., 2:3]], -1),
            rows,
            torch.cat([as_details(found.details), further, visible_mass.unsqueeze(-1)], -1),
            found.w.as_stored(),
            Particles.in_gev(found.w_or_neutrino).as_stored() * has_lepton,
            found.posterior,
            found.posterior_axes,
        )

    def estimate(self, objects: Tensor) -> PairEstimate:
        kind, level, charge = objects[..., 4:].unbind(-1)
        is_met, is_lepton, is_jet, is_extra = (
            ((kind == one) | (kind == other)).to(kind.dtype)
            for one, other in (
                (Kind.MET, Kind.MET_WITHOUT_EXTRA_JETS),
                (Kind.ELECTRON, Kind.MUON),
                (Kind.JET, Kind.B_JET),
                (Kind.EXTRA_JET, Kind.EXTRA_B_JET),
            )
        )
        seen = as_particles(objects)
        centre = centre_of(seen.px, seen.py, seen.rapidity, 1 - is_met - is_extra)
        particles = Particles.of(seen.px, seen.py, (1 - is_met) * (seen.rapidity - centre), seen.mass)

        levels = (level.unsqueeze(-1) == torch.arange(_TAG_LEVELS, device=kind.device)) * is_jet.unsqueeze(-1)
        tokens = self.embed(particles.scalars()) + self.kind(kind.long())
        tokens = tokens + self.further(torch.cat([levels, (charge * is_lepton).unsqueeze(-1)], -1))
        tokens = self.encode(tokens, particles)

        assignment = self.assign(tokens)
        first_guess = assignment.softmax(-1)
        hypotheses = self.products(tokens, particles, is_jet + is_lepton, is_lepton, first_guess[..., -1].detach())
        choice = self.products.choose(hypotheses, first_guess[..., 0] - first_guess[..., 1])
        b, w_products = choice.products[:, :, 0], choice.products[:, :, 1] + choice.products[:, :, 2]
        lepton = w_products * is_lepton.unsqueeze(1)

        tops, state, tokens, weights, known = self._start(tokens, particles, first_guess, choice)
        stages = []
        for layer in self.decoder:
            tops, state, _ = layer(tops, state, particles, tokens, weights, known)
            stages.append(tops.placed(centre))

        state, details = self.heads(stages[-1], state)
        tops = Particles(*(field.detach() for field in tops))
        parts = torch.stack([b, w_products, is_met.unsqueeze(1).expand_as(b)], 2)
        w_or_neutrino = self.decay(tops, state, particles, parts, lepton.amax(-1)).placed(centre)
        w = Particles.from_cartesian(lepton @ seen.cartesian() + Particles.in_gev(w_or_neutrino).cartesian())
        posterior = self.posterior(tops, state)
        return PairEstimate(stages, assignment, hypotheses, choice, lepton, w_or_neutrino, w, details, *posterior)

    def _start(
        self, tokens: Tensor, particles: Particles, first_guess: Tensor, choice: Choice
    ) -> tuple[Particles, Tensor, Tensor, Tensor, Tensor]:
        """What the decoder starts from: tops, their state, tokens, and each (top, object)'s weight and embedding."""
        guess = first_guess[..., :-1].transpose(1, 2)
        b, first, second = choice.products.unbind(2)
        chance_b, chance_w = choice.chances.unbind(2)
        held, chance, sure = b + first + second, chance_b + chance_w, choice.probability.unsqueeze(-1)
        of_other = (torch.stack([own[:, 1], own[:, 0]], 1) for own in (held, chance))
        told = torch.stack(
            [guess, b, first + second, chance_b, chance_w, held * sure, sure.expand_as(b), *of_other], -1
        )
        relation = self.relation(torch.cat([told, self.from_token(tokens).unsqueeze(1).expand(-1, 2, -1, -1)], -1))
        odds = ((guess + 1e-4) / (1.0001 - guess)).log() + 3 * relation[..., 0]
        weights = odds.sigmoid() * (1 + 0.5 * relation[..., 1].tanh())

        roles = [own[:, 0] + own[:, 1] for own in (b, held, chance_b, chance_w)]
        tokens = tokens + self.from_chances(torch.stack(roles, -1))
        counts = [own @ torch.ones_like(guess[:, 0]).unsqueeze(-1) for own in (b, held)]
        summary = torch.cat([particles.summed(held).scalars(), sure, (sure + 1e-3).log() / 3, *counts], -1)
        state = self.start(weights @ tokens) / 2 + self.from_choice(summary)
        return particles.summed(weights), state, tokens, weights, relation[..., 2:]


def as_particles(objects: Tensor) -> Particles:
    pt, eta, phi, mass, kind = objects[..., :5].unbind(-1)
    for particle, own in _MASSES.items():
        mass = torch.where(kind == particle, own, mass)
    rapidity = (pt * eta.sinh() / (pt * pt + mass * mass + 1e-6).sqrt()).asinh()
    return Particles.of(pt * phi.cos() / GEV, pt * phi.sin() / GEV, rapidity, mass.relu() / GEV)
