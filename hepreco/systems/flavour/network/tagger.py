"""Flavour taggers: a shared frame of inputs and heads around GN2's, GN1's or a deep-sets body."""

from collections.abc import Sequence
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from hepreco.physics.arrays import Array
from hepreco.systems.flavour.card import FLAVOURS, JET_FEATURES
from hepreco.systems.flavour.network.track_pairs import (
    N_TRACK_PAIR_FEATURES,
    PAIR_VARIABLES,
    SIGNIFICANCES,
    track_pair_features,
)
from hepreco.systems.flavour.tracks import ORIGINS
from hepreco.training.attention import AttentionSize, DenseUpdate, GraphAttention, PairAttention, PairEmbedding, mlp
from hepreco.training.normalisation import Normalisation


class TaggerSize(AttentionSize):
    body: Literal["pair-transformer", "transformer", "gatv2", "deep-sets", "likelihood"] = "pair-transformer"
    layers: PositiveInt = 3
    head_width: Annotated[int, Field(ge=2)] = 128
    """Of the networks before and after the body."""


PRESETS = {
    "gn2": TaggerSize(),
    "gn1": TaggerSize(body="gatv2", heads=2),
    "gn2-paper": TaggerSize(body="transformer", width=192, heads=8, hidden=256, layers=6),
    "gn1-paper": TaggerSize(body="gatv2", width=256, heads=2, head_width=256),  # 128 for each head
    "deep-sets": TaggerSize(body="deep-sets"),
    "likelihood": TaggerSize(body="likelihood"),
}


class Tagger(nn.Module):
    """`sample` holds rows of the training features, from which the inputs' scales are taken."""

    def __init__(self, size: TaggerSize, variables: Sequence[str], sample: Array, *, track_outputs: bool) -> None:
        super().__init__()
        self.normalise = Normalisation(sample)
        self.embed = mlp(2 * sample.shape[1], size.head_width, size.width)
        self.pair_columns, self.pairs = [], None
        if size.body == "pair-transformer":
            used = (*PAIR_VARIABLES, *(SIGNIFICANCES if set(SIGNIFICANCES) <= set(variables) else ()))
            self.pair_columns = [(*JET_FEATURES, *variables).index(name) for name in used]
            self.pairs = PairEmbedding(N_TRACK_PAIR_FEATURES, size)
        self.layers = nn.ModuleList(_layers(size))
        self.norm = nn.LayerNorm(size.width)
        self.gate = nn.Linear(size.width, 1)
        self.flavour = nn.Sequential(
            mlp(2 * size.width, size.head_width, size.head_width // 2),
            nn.ReLU(),
            nn.Linear(size.head_width // 2, len(FLAVOURS)),
        )
        self.track_heads = _TrackHeads(size, self.pairs is not None) if track_outputs else None

    def forward(self, objects: Tensor, detailed: Tensor | None = None) -> tuple[Tensor, ...]:
        """Flavour probabilities; and for the jets in `detailed`, those of origins and of shared vertices."""
        flavour, *tracks = self.logits(objects, detailed)
        return (flavour.softmax(-1), tracks[0].softmax(-1), tracks[1].sigmoid()) if tracks else (flavour.softmax(-1),)

    def logits(self, objects: Tensor, detailed: Tensor | None = None) -> tuple[Tensor, ...]:
        tokens, pairs = self.embed(self.normalise(objects)), None
        if self.pairs is not None:
            pairs = self.pairs(track_pair_features(*(objects[..., column] for column in self.pair_columns)), tokens)
        for layer in self.layers:
            tokens = layer(tokens, pairs) if isinstance(layer, PairAttention) else layer(tokens)
        tokens = self.norm(tokens)
        # Attention picks the telling tracks out; the plain sum can also count them.
        weights = self.gate(tokens).transpose(1, 2).softmax(-1)
        flavour = self.flavour((torch.cat([weights, torch.full_like(weights, 0.1)], 1) @ tokens).flatten(1))
        if self.track_heads is None:
            return (flavour,)
        if detailed is not None:
            tokens, pairs = tokens.index_select(0, detailed), None if pairs is None else pairs.index_select(0, detailed)
        return flavour, *self.track_heads(tokens, pairs)


def _layers(size: TaggerSize) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for depth in range(size.layers):
        if size.body == "transformer":
            layers.append(
                nn.TransformerEncoderLayer(size.width, size.heads, size.hidden, batch_first=True, norm_first=True)
            )
        elif size.body == "gatv2":
            layers.append(GraphAttention(size.width, size.heads))
        else:
            if size.body == "pair-transformer":
                layers.append(PairAttention(size, gather_pairs=depth % 2 == 0))
            layers.append(DenseUpdate(size.width, size.hidden))
    return layers


class _TrackHeads(nn.Module):
    def __init__(self, size: TaggerSize, has_pairs: bool) -> None:
        super().__init__()
        hidden = size.width // 2
        self.origin = mlp(size.width, size.width, len(ORIGINS))
        self.first, self.second = nn.Linear(size.width, hidden), nn.Linear(size.width, hidden, bias=False)
        self.pair = nn.Linear(size.pair_width, hidden, bias=False) if has_pairs else None
        self.vertex = nn.Linear(hidden, 1)

    def forward(self, tokens: Tensor, pairs: Tensor | None) -> tuple[Tensor, Tensor]:
        hidden = self.first(tokens).unsqueeze(2) + self.second(tokens).unsqueeze(1)
        if self.pair is not None:
            hidden = hidden + self.pair(pairs)
        one_way = self.vertex(hidden.relu_()).squeeze(-1)
        return self.origin(tokens), one_way + one_way.transpose(1, 2)


def tagger_loss(logits: tuple[Tensor, ...], batch: dict[str, Tensor]) -> Tensor:
    """Jet flavour + 0.5 track origin + 1.5 vertex. Tracks whose labels a file lacks have the origin -1 or vertex -2."""
    weight = batch["weight"]
    loss = (weight * nn.functional.cross_entropy(logits[0], batch["flavour"], reduction="none")).mean()
    if len(logits) == 1:
        return loss
    origin, vertex = batch["origin"].long(), batch["vertex"]
    known = origin >= 0
    misses = -logits[1].log_softmax(-1).gather(-1, origin.clamp(min=0).unsqueeze(-1)).squeeze(-1)
    loss = loss + 0.5 * (weight[:, None] * known * misses).sum() / known.sum().clamp(min=1)

    known = vertex > -2
    pairs = known[:, :, None] & known[:, None] & ~torch.eye(vertex.shape[1], dtype=torch.bool, device=vertex.device)
    together = (vertex[:, :, None] == vertex[:, None]) & (vertex >= 0)[:, None]
    misses = nn.functional.binary_cross_entropy_with_logits(logits[2], together.float(), reduction="none")
    return loss + 1.5 * (weight[:, None, None] * pairs * misses).sum() / pairs.sum().clamp(min=1)
