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
            directions = self._directions(parameters)
            updates = 0.2 * max(directions.shape[1:]) ** 0.5 * orthogonalised(directions)
            # The whole list at once: on a GPU, a launch for each small matrix takes longer than its sums.
            torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(parameters, (group["lr"] * updates.float()).reshape(-1, *parameters[0].shape).unbind())

    def _directions(self, parameters: list[Tensor]) -> Tensor:
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        gradients: list[Any] = [parameter.grad for parameter in parameters]
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        return torch.stack(torch._foreach_lerp(gradients, momenta, MOMENTUM)).flatten(2)


def orthogonalised(matrices: Tensor) -> Tensor:
    """(batch, rows, cols) with every singular value brought near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (matrices.square().sum((1, 2), keepdim=True).sqrt() + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x
