"""Muon (Jordan et al. 2024), in fp32.

torch's own works in bf16, which takes seconds a step on a CPU that has to emulate it.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from boxseek.compute.threads import map_on_cores

MOMENTUM = 0.95
QUINTIC, ITERATIONS = (3.4445, -4.775, 2.0315), 5


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised, and scaled to take AdamW's learning rate."""

    def __init__(self, matrices: Sequence[nn.Parameter], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    def step(self, closure: Any = None) -> Any:
        matrices = self.param_groups[0]["params"]
        for matrix in matrices:
            if matrix not in self.state:
                self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
        list((map if matrices[0].is_cuda else map_on_cores)(self._update, matrices))

    @torch.no_grad()
    def _update(self, matrix: Any) -> None:
        rate, decay = (self.param_groups[0][name] for name in ("lr", "weight_decay"))
        momentum = self.state[matrix]["momentum_buffer"].lerp_(matrix.grad, 1 - MOMENTUM)
        update = orthogonalise(matrix.grad.lerp(momentum, MOMENTUM))
        matrix.mul_(1 - rate * decay).sub_(update, alpha=0.2 * math.sqrt(max(matrix.shape)) * rate)


def orthogonalise(x: Tensor) -> Tensor:
    """Newton-Schulz, on the small Gram matrix so that `x` itself is multiplied only twice."""
    if len(x) > x.shape[1]:
        return orthogonalise(x.T).T
    x = x / x.norm().clamp(min=1e-7)
    (a, b, c), gram = QUINTIC, x @ x.T
    product = None
    for left in reversed(range(ITERATIONS)):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor if product is None else factor @ product
        if left:
            gram = factor @ gram @ factor
    assert product is not None
    return product @ x
