"""Muon (Jordan et al. 2024): momentum whose update to each weight matrix is made nearly orthogonal.

PyTorch's own takes no convolutions, and works through a network's many small matrices one at a time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9


class Muon(torch.optim.Optimizer):
    """Steps are scaled to the size of AdamW's, so that both can share a learning rate."""

    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            by_shape[parameter.shape].append(parameter)
        for parameters in by_shape.values():
            directions = torch.stack([self._direction(parameter).flatten(1) for parameter in parameters])
            updates = 0.2 * max(directions.shape[1:]) ** 0.5 * orthogonalised(directions)
            for parameter, update in zip(parameters, updates, strict=True):
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(update.reshape(parameter.shape), alpha=group["lr"])

    def _direction(self, parameter: Tensor) -> Tensor:
        gradient, state = parameter.grad, self.state[parameter]
        assert gradient is not None
        if not state:
            state["momentum"] = torch.zeros_like(parameter)
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)


def orthogonalised(matrices: Tensor) -> Tensor:
    """(batch, rows, cols) with every singular value brought near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (matrices.square().sum((1, 2), keepdim=True).sqrt() + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x
