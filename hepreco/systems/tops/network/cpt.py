"""The Covariant Particle Transformer.

Every learned feature is invariant under rotations about the beam and boosts along it. Directions enter only as
one particle seen from another, and leave only as corrections in a top's own frame, so the tops move with the event.
"""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from hepreco.systems.tops.card import TOP_MASS
from hepreco.systems.tops.inputs import N_COVARIANT_KINDS, Kind
from hepreco.systems.tops.network.geometry import (
    GEV,
    N_PAIR_FEATURES,
    Particles,
    centre_of,
    laboratory_features,
    pair_features,
)
from hepreco.systems.tops.network.heads import Estimate, TopHeads, silent
from hepreco.training.attention import AttentionSize, DenseUpdate, PairAttention, PairEmbedding, mlp


class Size(AttentionSize):
    body: Literal["covariant", "top-pair", "non-covariant", "gcn", "deep-sets"] = "covariant"
    encoder_layers: PositiveInt = 4
    decoder_layers: PositiveInt = 2


PRESETS = {
    "small": Size(),
    "top-pair": Size(body="top-pair"),
    "published": Size(width=256, hidden=1024, pair_width=64, encoder_layers=6, decoder_layers=6),
    "non-covariant": Size(body="non-covariant"),
    "gcn": Size(body="gcn", width=96, hidden=192),
    "deep-sets": Size(body="deep-sets", width=96, hidden=192),
}


class Transformer(nn.Module):
    """The encoder's and the decoder's layers.

    The non-covariant body has the same ones, but sees and corrects every direction in the laboratory's frame.
    """

    def __init__(self, size: Size, n_tops: int, n_kinds: int) -> None:
        super().__init__()
        self.covariant = size.body != "non-covariant"
        self.kind = nn.Embedding(n_kinds, size.width)
        self.embed = nn.Linear(4, size.width)
        self.pairs = PairEmbedding(N_PAIR_FEATURES, size)
        # Gathering the pairs in every layer is slower, and no more accurate.
        self.attention = nn.ModuleList(
            PairAttention(size, gather_pairs=layer % 2 == 0) for layer in range(size.encoder_layers)
        )
        self.dense = nn.ModuleList(DenseUpdate(size.width, size.hidden) for _ in range(size.encoder_layers))
        self.norm = nn.LayerNorm(size.width)
        self.assign = nn.Linear(size.width, n_tops + 1)
        self.start = nn.Linear(size.width, size.width, bias=False)
        self.decoder = nn.ModuleList(_DecoderLayer(size) for _ in range(size.decoder_layers))

    def encode(self, tokens: Tensor, particles: Particles) -> Tensor:
        pairs = self.pairs((pair_features if self.covariant else laboratory_features)(particles, particles), tokens)
        for attention, dense in zip(self.attention, self.dense, strict=True):
            tokens = dense(attention(tokens, pairs))
        normalised: Tensor = self.norm(tokens)
        return normalised


class CovariantParticleTransformer(Transformer):
    def __init__(self, size: Size, n_tops: int) -> None:
        super().__init__(size, n_tops, N_COVARIANT_KINDS)
        self.heads = TopHeads(size)

    def forward(self, objects: Tensor) -> tuple[Tensor, ...]:
        """From (events, objects, px py rapidity mass kind), in GeV."""
        return self.estimate(objects).outputs()

    def estimate(self, objects: Tensor) -> Estimate:
        px, py, rapidity, mass, kind = objects.unbind(-1)
        px, py = px / GEV, py / GEV
        # MET has no rapidity. It is put at the centre of the visible objects, which moves with a boost.
        visible = (kind != Kind.MET).to(px.dtype)
        centre = centre_of(px, py, rapidity, visible) if self.covariant else torch.zeros_like(px[:, :1])
        particles = Particles.of(px, py, visible * (rapidity - centre), mass / GEV)
        tokens = self.encode(self.embed(particles.scalars()) + self.kind(kind.long()), particles)

        assignment = self.assign(tokens)
        fractions = torch.softmax(assignment, -1)[..., :-1].transpose(1, 2)
        tops, state = particles.summed(fractions), self.start(fractions @ tokens) / 2
        stages = []
        for layer in self.decoder:
            tops, state, pairs = layer(tops, state, particles, tokens, fractions)
            stages.append(tops.placed(centre))
        return Estimate(stages, self.heads.with_roles(stages[-1], state, tokens, pairs, assignment))


class _DecoderLayer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.covariant = size.body != "non-covariant"
        self.embed = nn.Linear(4, size.width)
        self.object_pairs = mlp(N_PAIR_FEATURES + 1, 2 * size.pair_width, size.pair_width)
        self.top_pairs = mlp(N_PAIR_FEATURES, 2 * size.pair_width, size.pair_width)
        self.cross_attention = PairAttention(size)
        self.self_attention = PairAttention(size)
        self.dense = DenseUpdate(size.width, 2 * size.hidden)
        self.norm = nn.LayerNorm(size.width)
        self.correction = silent(nn.Linear(size.width, 5))

    def forward(
        self,
        tops: Particles,
        state: Tensor,
        particles: Particles,
        tokens: Tensor,
        fractions: Tensor,
        known: Tensor | None = None,
    ) -> tuple[Particles, Tensor, Tensor]:
        """The corrected tops, their state, and the embedding of each (top, object) pair, which `known` adds to."""
        relate = pair_features if self.covariant else laboratory_features
        state = state + self.embed(tops.scalars())
        pairs = self.object_pairs(torch.cat([relate(tops, particles), fractions.unsqueeze(-1)], -1))
        if known is not None:
            pairs = pairs + known
        state = self.cross_attention(state, pairs, tokens)
        state = self.self_attention(state, self.top_pairs(relate(tops, tops)))
        state = self.dense(state)
        scale, along, across, dy, dm = (0.3 * self.correction(self.norm(state))).unbind(-1)
        cos, sin = (tops.cos, tops.sin) if self.covariant else (1, 0)
        stretch = 1 + 0.3 * scale
        px, py = stretch * tops.px + along * cos - across * sin, stretch * tops.py + along * sin + across * cos
        return Particles.of(px, py, tops.rapidity + dy, TOP_MASS / GEV + 0.05 * dm), state, pairs
