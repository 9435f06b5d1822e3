"""A stage's weights, optimiser state and place in its schedule, in one file."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.optim import Optimizer

Parameters = dict[str, Tensor]


def save(path: Path, parameters: Parameters, optimizers: Sequence[Optimizer], step: int, seconds: float) -> None:
    tensors = {"step": torch.tensor(step), "seconds": torch.tensor(seconds, dtype=torch.float64), **parameters}
    for optimizer, (name, parameter) in product(optimizers, parameters.items()):
        tensors |= {f"{name}/{key}": value for key, value in optimizer.state.get(parameter, {}).items()}
    unfinished = path.with_suffix(".part")
    save_file({name: value.detach().cpu().contiguous() for name, value in tensors.items()}, unfinished)
    unfinished.replace(path)


@torch.no_grad()
def restore(path: Path, parameters: Parameters, optimizers: Sequence[Optimizer]) -> tuple[int, float]:
    tensors = load_file(path)
    step, seconds = int(tensors.pop("step")), float(tensors.pop("seconds"))
    owners = {parameter: optimizer for optimizer in optimizers for parameter in optimizer.param_groups[0]["params"]}
    for label, values in tensors.items():
        name, _, key = label.partition("/")
        parameter = parameters[name]
        if key:
            # The fused optimiser needs its moments laid out in memory as the parameter is.
            state = torch.empty_like(parameter).copy_(values) if values.ndim else values.to(parameter.device)
            owners[parameter].state[parameter][key] = state
        else:
            parameter.copy_(values)
    return step, seconds
