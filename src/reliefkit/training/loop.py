"""The one training loop. A job supplies its network, batches, loss and validation."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.optim import Optimizer

from reliefkit.errors import ModelError
from reliefkit.runtime.pytorch import learned_state, trained_parameters
from reliefkit.training import checkpoints
from reliefkit.training.batches import Batch
from reliefkit.training.muon import Muon
from reliefkit.training.schedule import Schedule

REPORT_SECONDS = 30
log = logging.getLogger(__name__)


class _Objective(nn.Module):
    """Accelerate adds mixed precision and shares gradients only around a module's `forward`."""

    def __init__(self, network: nn.Module, loss: Callable[[Batch], Tensor]) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(batch)


def fit(
    network: nn.Module,
    batches: Callable[[int], Iterator[Batch]],
    loss: Callable[[Batch], Tensor],
    schedule: Schedule,
    checkpoint: Path,
    accelerator: Accelerator,
    *,
    record: Callable[[int, float], None] = lambda step, loss: None,
    validate: Callable[[int], None] = lambda step: None,
) -> int:
    """Train `network` in place, from `checkpoint` if it exists, and return the number of steps taken.

    `batches` is given the first step's number, so that a resumed run does not see the same samples again.
    """
    state, optimizers = learned_state(network), _optimizers(network, schedule)
    start = {name: values.detach().clone() for name, values in state.items()} if schedule.keep else {}
    step, seconds = checkpoints.restore(checkpoint, state, optimizers) if checkpoint.exists() else (0, 0.0)
    if step:
        log.info("Resuming at step %d", step)
    torch.compiler.reset()  # a graph compiled for an earlier stage is of no more use
    objective = accelerator.prepare(
        _Objective(network, torch.compile(loss, dynamic=False) if schedule.compile else loss)
    )
    stream, first, saved_at, reported_at = batches(step), step, seconds, seconds
    losses: list[float] = []
    while (before := schedule.progress(step, seconds)) < 1:
        started = time.monotonic()
        value = _gradients(network, objective, stream, schedule, accelerator)
        if not nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
            raise ModelError(f"Training diverged at step {step}. Lower the recipe's learning_rate.")
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = schedule.rate(step, seconds)
            with accelerator.autocast():  # Muon's products need no more than 16 bits
                optimizer.step()
        # The first step is mostly compilation. And every process must keep the same time, to stop at the same step.
        spent = time.monotonic() - started if step > first else 0
        value, spent = accelerator.reduce(torch.tensor([value, spent], device=accelerator.device), "mean").tolist()
        step, seconds = step + 1, seconds + spent
        if not accelerator.is_main_process:
            continue
        losses.append(value)
        record(step, value)
        done = min(schedule.progress(step, seconds), 1)
        if seconds - reported_at > REPORT_SECONDS or done == 1:
            left = seconds / 60 * (1 - done) / done
            log.info("step %d, %.0f%% done, %.1f min left: loss %.3f", step, 100 * done, left, fmean(losses))
            reported_at, losses = seconds, []
        if seconds - saved_at > 60 * schedule.checkpoint_minutes or done == 1:
            checkpoints.save(checkpoint, state, optimizers, step, seconds)
            saved_at = seconds
        if done < 1 and int(done * (schedule.validations + 1)) > int(before * (schedule.validations + 1)):
            network.eval()
            validate(step)
    accelerator.free_memory()
    for name, values in start.items():
        state[name].detach().lerp_(values, schedule.keep)
    network.eval()
    return step


def _gradients(
    network: nn.Module, objective: nn.Module, stream: Iterator[Batch], schedule: Schedule, accelerator: Accelerator
) -> float:
    """Of one step, which may add up several batches. Returns their mean loss."""
    network.train()
    for module in network.modules() if schedule.fixed_statistics else ():
        module.training &= not isinstance(module, nn.BatchNorm2d)
    network.zero_grad()
    total = 0.0
    for remaining in reversed(range(schedule.accumulate)):
        batch = {name: values.to(accelerator.device, non_blocking=True) for name, values in next(stream).items()}
        with accelerator.no_sync(objective) if remaining else nullcontext():
            accelerator.backward(value := objective(batch) / schedule.accumulate)
        total += value.item()
    return total


def _optimizers(network: nn.Module, schedule: Schedule) -> list[Optimizer]:
    parameters = trained_parameters(network).values()
    matrices = [p for p in parameters if p.ndim > 1 and min(p.flatten(1).shape) >= 16]
    others = [p for p in parameters if not any(p is matrix for matrix in matrices)]
    adamw = partial(torch.optim.AdamW, betas=(0.9, 0.98), fused=True)
    optimizers: list[Optimizer] = [adamw(others, weight_decay=0)]
    if matrices:
        optimizers.append((Muon if schedule.muon else adamw)(matrices, weight_decay=schedule.weight_decay))
    return optimizers
