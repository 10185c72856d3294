"""The Covariant Particle Transformer.

Every learned feature is invariant under rotations about the beam and boosts along it. Directions enter only as
one particle seen from another, and leave only as corrections in a top's own frame, so the tops move with the event.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from hepreco.nn.attention import AttentionSize, DenseUpdate, PairAttention, PairEmbedding, mlp
from hepreco.nn.geometry import GEV, N_PAIR_FEATURES, Particles, pair_features, weighted_sums
from hepreco.tasks.tops import Kind

TOP_MASS = 172.5


class Size(AttentionSize):
    encoder_layers: PositiveInt = 4
    decoder_layers: PositiveInt = 2


PRESETS = {
    "small": Size(),
    "published": Size(width=256, hidden=1024, pair_width=64, encoder_layers=6, decoder_layers=6),
}


class CovariantParticleTransformer(nn.Module):
    def __init__(self, size: Size, n_tops: int) -> None:
        super().__init__()
        self.kind = nn.Embedding(len(Kind), size.width)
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

    def forward(self, objects: Tensor) -> Tensor:
        """(events, objects, px py rapidity mass kind) to (events, tops, px py rapidity mass), in GeV."""
        return self.stages(objects)[0][-1]

    def stages(self, objects: Tensor) -> tuple[list[Tensor], Tensor]:
        """The tops after each decoder layer, and the logits of each object's top, with "none" last."""
        px, py, rapidity, mass, kind = objects.unbind(-1)
        px, py = px / GEV, py / GEV
        # MET has no rapidity. It is put at the centre of the visible objects, which moves with a boost.
        visible = (kind != Kind.MET).to(px.dtype)
        weight = visible * (px * px + py * py + 1e-6).sqrt()
        moment, total = weighted_sums(weight.unsqueeze(1), rapidity, torch.ones_like(rapidity))
        centre = moment / total
        particles = Particles.of(px, py, visible * (rapidity - centre), mass / GEV)

        tokens = self.embed(particles.scalars()) + self.kind(kind.long())
        pairs = self.pairs(pair_features(particles, particles), tokens)
        for attention, dense in zip(self.attention, self.dense, strict=True):
            tokens = dense(attention(tokens, pairs))
        tokens = self.norm(tokens)

        logits = self.assign(tokens)
        shares = torch.softmax(logits, -1)[..., :-1].transpose(1, 2)
        tops, state = particles.summed(shares), self.start(shares @ tokens) / 2
        stages = []
        for layer in self.decoder:
            tops, state = layer(tops, state, particles, tokens, shares)
            stages.append(torch.stack([tops.px * GEV, tops.py * GEV, tops.rapidity + centre, tops.mass * GEV], -1))
        return stages, logits


class _DecoderLayer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.embed = nn.Linear(4, size.width)
        self.object_pairs = mlp(N_PAIR_FEATURES + 1, 2 * size.pair_width, size.pair_width)
        self.top_pairs = mlp(N_PAIR_FEATURES, 2 * size.pair_width, size.pair_width)
        self.cross_attention = PairAttention(size)
        self.self_attention = PairAttention(size)
        self.dense = DenseUpdate(size.width, 2 * size.hidden)
        self.norm = nn.LayerNorm(size.width)
        self.correction = nn.Linear(size.width, 5)
        nn.init.zeros_(self.correction.weight)
        nn.init.zeros_(self.correction.bias)

    def forward(
        self, tops: Particles, state: Tensor, particles: Particles, tokens: Tensor, shares: Tensor
    ) -> tuple[Particles, Tensor]:
        state = state + self.embed(tops.scalars())
        seen = torch.cat([pair_features(tops, particles), shares.unsqueeze(-1)], -1)
        state = self.cross_attention(state, self.object_pairs(seen), tokens)
        state = self.self_attention(state, self.top_pairs(pair_features(tops, tops)))
        state = self.dense(state)
        scale, along, across, dy, dm = (0.3 * self.correction(self.norm(state))).unbind(-1)
        along = along + 0.3 * scale * tops.pt
        px = tops.px + along * tops.cos - across * tops.sin
        py = tops.py + along * tops.sin + across * tops.cos
        return Particles.of(px, py, tops.rapidity + dy, TOP_MASS / GEV + 0.05 * dm), state
