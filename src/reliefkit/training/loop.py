"""The one training loop. A job supplies its network, batches, loss and validation."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, IterableDataset

from reliefkit.arrays import FloatArray
from reliefkit.errors import ModelError
from reliefkit.raster.blocks import usable_cores
from reliefkit.runtime.pytorch import learned_state, trained_parameters
from reliefkit.training.muon import Muon
from reliefkit.training.schedule import Schedule

Batch = dict[str, Tensor]
Parameters = dict[str, Tensor]
log = logging.getLogger(__name__)


def fit(
    network: nn.Module,
    batches: Callable[[int], Iterator[Batch]],
    loss: Callable[[Batch], Tensor],
    validate: Callable[[], str],
    schedule: Schedule,
    checkpoint: Path,
) -> int:
    """Train `network` in place, from `checkpoint` if it exists, and return the number of steps taken.

    `batches` is given the first step's number, so that a resumed run does not see the same samples again.
    """
    parameters, state = trained_parameters(network), learned_state(network)
    device = next(network.parameters()).device
    matrices = [p for p in parameters.values() if p.ndim > 1 and min(p.flatten(1).shape) >= 16]
    others = [p for p in parameters.values() if not any(p is matrix for matrix in matrices)]
    optimizers: list[Optimizer] = [torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True)]
    optimizers += [Muon(matrices, schedule.weight_decay)] if matrices else []
    start = {name: values.detach().clone() for name, values in state.items()} if schedule.keep else {}
    step, seconds = _restore(checkpoint, state, optimizers) if checkpoint.exists() else (0, 0.0)
    torch.compiler.reset()  # a graph compiled for an earlier stage is of no more use
    compute_loss = torch.compile(loss, dynamic=False) if schedule.compile else loss
    stream, saved_at = batches(step), seconds
    losses: list[float] = []
    while schedule.progress(step, seconds) < 1:
        started = time.monotonic()
        network.train()
        for module in network.modules() if schedule.fixed_statistics else ():
            module.training &= not isinstance(module, nn.BatchNorm2d)
        batch = {name: values.to(device, non_blocking=True) for name, values in next(stream).items()}
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_fast_bfloat16(device)):
            value = compute_loss(batch)
        network.zero_grad()
        torch.autograd.backward(value)
        if not nn.utils.clip_grad_norm_(parameters.values(), 1.0).isfinite():
            raise ModelError(f"Training diverged at step {step}. Lower the recipe's learning_rate.")
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = schedule.rate(step, seconds)
            optimizer.step()
        # The first step is mostly compilation, which is no part of the budget.
        seconds += time.monotonic() - started if losses else 0
        step += 1
        losses.append(value.item())
        if step % 100 == 0:
            log.info("step %d, %.1f min: loss %.3f", step, seconds / 60, sum(losses[-100:]) / len(losses[-100:]))
        if seconds - saved_at > 60 * schedule.checkpoint_minutes or schedule.progress(step, seconds) >= 1:
            _save(checkpoint, state, optimizers, step, seconds)
            saved_at = seconds
            network.eval()
            log.info("step %d, held out: %s", step, validate())
    for name, values in start.items():
        state[name].detach().lerp_(values, schedule.keep)
    network.eval()
    return step


def collated(samples: Sequence[Mapping[str, FloatArray]]) -> Batch:
    """Each of the first sample's arrays, stacked over the samples that have it."""
    stacks = {name: np.stack([one[name] for one in samples if name in one], dtype=np.float32) for name in samples[0]}
    batch = {name: torch.from_numpy(values) for name, values in stacks.items()}
    return {k: v.contiguous(memory_format=torch.channels_last) if v.ndim == 4 else v for k, v in batch.items()}


def loaded(samples: IterableDataset[Batch], device: torch.device) -> Iterator[Batch]:
    # On a CPU, the cores are better spent on the network.
    return iter(DataLoader(samples, batch_size=None, num_workers=0 if device.type == "cpu" else usable_cores() - 1))


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported()


def _save(path: Path, parameters: Parameters, optimizers: Sequence[Optimizer], step: int, seconds: float) -> None:
    tensors = {"step": torch.tensor(step), "seconds": torch.tensor(seconds, dtype=torch.float64), **parameters}
    for optimizer, (name, parameter) in product(optimizers, parameters.items()):
        tensors |= {f"{name}/{key}": value for key, value in optimizer.state.get(parameter, {}).items()}
    unfinished = path.with_suffix(".part")
    save_file({name: value.detach().cpu().contiguous() for name, value in tensors.items()}, unfinished)
    unfinished.replace(path)


@torch.no_grad()
def _restore(path: Path, parameters: Parameters, optimizers: Sequence[Optimizer]) -> tuple[int, float]:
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
