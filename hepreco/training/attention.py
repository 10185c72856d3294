"""The layers that the networks are built from."""

from typing import Self

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from hepreco.settings import Settings


class AttentionSize(Settings):
    width: PositiveInt = 64
    heads: PositiveInt = 4
    hidden: PositiveInt = 128
    pair_width: PositiveInt = 16

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class PairEmbedding(nn.Module):
    """Embeds each pair of objects from its geometry and its two tokens. All layers share the result."""

    def __init__(self, n_features: int, size: AttentionSize) -> None:
        super().__init__()
        hidden = 2 * size.pair_width
        self.geometry = nn.Linear(n_features, hidden, bias=False)
        self.viewer = nn.Linear(size.width, hidden)
        self.viewed = nn.Linear(size.width, hidden, bias=False)
        self.out = nn.Linear(hidden, size.pair_width, bias=False)

    def forward(self, geometry: Tensor, tokens: Tensor) -> Tensor:
        hidden = self.geometry(geometry) + self.viewer(tokens).unsqueeze(2) + self.viewed(tokens).unsqueeze(1)
        embedded: Tensor = self.out(hidden.relu())
        return embedded


class PairAttention(nn.Module):
    """An embedding of each (query, key) pair biases the attention weights, and can be gathered like a value.

    The heads share their keys and values. That makes attention two matrix products an event, where onnxruntime
    would otherwise spend most of its time starting one tiny product for each head.
    """

    def __init__(self, size: AttentionSize, *, gather_pairs: bool = True) -> None:
        super().__init__()
        width, heads, pair_width = size.width, size.heads, size.pair_width
        self.heads = heads
        key_width, value_width = width // heads, 2 * width // heads
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, heads * key_width, bias=False)
        self.key = nn.Linear(width, key_width, bias=False)
        self.value = nn.Linear(width, value_width, bias=False)
        self.bias = nn.Linear(pair_width, heads, bias=False)
        self.from_values = nn.Linear(heads * value_width, width, bias=False)
        self.from_pairs = nn.Linear(heads * pair_width, width, bias=False) if gather_pairs else None

    def forward(self, tokens: Tensor, pairs: Tensor, others: Tensor | None = None) -> Tensor:
        """Self-attention, or cross-attention to `others`, which come normalised."""
        events, n_queries, n_keys, _ = pairs.shape
        normed = self.norm(tokens)
        others = normed if others is None else others
        key = self.key(others)
        query = self.query(normed).view(events, n_queries * self.heads, -1)
        logits = ((query @ key.transpose(1, 2)) * key.shape[-1] ** -0.5).view(events, n_queries, self.heads, n_keys)
        weights = torch.softmax(logits + self.bias(pairs).transpose(2, 3), -1)
        values = weights.reshape(events, n_queries * self.heads, n_keys) @ self.value(others)
        updated: Tensor = tokens + self.from_values(values.view(events, n_queries, -1))
        if self.from_pairs is not None:
            updated = updated + self.from_pairs((weights @ pairs).flatten(2))
        return updated


class GraphAttention(nn.Module):
    """GATv2 on a fully connected graph: a small network scores each pair, and the keys are also the values."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.receiver, self.sender = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.score = nn.Parameter(torch.randn(heads, width // heads, 1) * (width // heads) ** -0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        own, sent = self.receiver(tokens), self.sender(tokens)
        pairs = nn.functional.leaky_relu(own.unsqueeze(2) + sent.unsqueeze(1), 0.2)
        weights = (pairs @ torch.block_diag(*self.score)).permute(0, 3, 1, 2).softmax(-1)
        gathered = weights @ sent.unflatten(-1, (self.heads, -1)).transpose(1, 2)
        return tokens + nn.functional.relu(own + gathered.transpose(1, 2).flatten(2))


class DenseUpdate(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.update = nn.Sequential(nn.LayerNorm(width), mlp(width, hidden, width))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.update(tokens)  # type: ignore[no-any-return]


class _OnRows(nn.Sequential):
    """On a matrix, onnxruntime does a layer's product, bias and activation in one pass."""

    def forward(self, values: Tensor) -> Tensor:
        rows: Tensor = super().forward(values.flatten(0, -2))
        return rows.view(*values.shape[:-1], rows.shape[-1])


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return _OnRows(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
