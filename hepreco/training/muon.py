"""The Muon optimiser, in a form that is fast on a CPU.

`torch.optim.Muon` takes the same steps, but in bfloat16 and one matrix at a time. Most CPUs have no instructions for
bfloat16, and there it is about ten times slower than this.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)  # K. Jordan et al. (2024): five rounds bring each singular value near 1
_ROUNDS = 5


class Muon(torch.optim.Optimizer):
    """Steps along each matrix's Nesterov momentum, made nearly orthogonal and as large as a step of AdamW."""

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, lr: float = 1e-3) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                by_shape[matrix.shape].append(matrix)
        for shape, matrices in by_shape.items():
            directions = _orthogonalised(torch.stack([self._momentum(matrix) for matrix in matrices]))
            for matrix, direction in zip(matrices, directions, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(direction, alpha=-group["lr"] * 0.2 * max(shape) ** 0.5)

    def _momentum(self, matrix: Tensor) -> Tensor:
        gradient, state = matrix.grad, self.state[matrix]
        assert gradient is not None
        if not state:
            state["momentum_buffer"] = torch.zeros_like(gradient)
        return gradient.lerp(state["momentum_buffer"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """The Newton-Schulz iteration, on a stack of matrices."""
    if matrices.shape[1] > matrices.shape[2]:  # the products are cheaper on the wide side
        return _orthogonalised(matrices.mT).mT
    linear, cubic, quintic = _POLYNOMIAL
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-7)
    for _ in range(_ROUNDS):
        gram = matrices @ matrices.mT
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=linear)
    return matrices
