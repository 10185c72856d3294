"""Attention that also sees how each pair of tokens is placed, and the dense update that follows it."""

import torch
from torch import Tensor, nn


class PairAttention(nn.Module):
    """An embedding of each (query, key) pair biases the attention weights, and can be gathered like a value.

    The heads share their keys and values. That makes attention two matrix products an event, where onnxruntime
    would otherwise spend most of its time starting one tiny product for each head.
    """

    def __init__(self, width: int, heads: int, pair_width: int, *, gather_pairs: bool = True) -> None:
        super().__init__()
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
        tokens = tokens + self.from_values(values.view(events, n_queries, -1))
        return tokens if self.from_pairs is None else tokens + self.from_pairs((weights @ pairs).flatten(2))


class DenseUpdate(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.update = nn.Sequential(nn.LayerNorm(width), mlp(width, hidden, width))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.update(tokens)  # type: ignore[no-any-return]


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
