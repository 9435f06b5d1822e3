"""The flow-matching loss, and the losses in metres that train the one-step answer and its sigma."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from reliefkit.jobs.refine import flow
from reliefkit.jobs.refine.network import Refiner
from reliefkit.jobs.refine.recipe import LossWeights
from reliefkit.measure.metrics import Z90
from reliefkit.training.batches import Batch


def total(network: Refiner, batch: Batch, weights: LossWeights, mean_square_s: float) -> Tensor:
    t, s, scored = batch["t"][:, None, None, None], batch["frame"][:, 0], batch["scored"]
    with torch.no_grad():
        target = network.encode(batch["target"])
        x = flow.between(network.encode_noise(batch["noise"]), target, t)
        dsm = network.encode_dsm(batch["dsm"]) if "dsm" in batch else None
        image = network.encode_image(batch["image"]) if "image" in batch else None
    answer = network(x, batch["t"], batch["frame"], dsm, image)
    end, log_error = answer[:, :-1], answer[:, -1:]

    loss = x.new_zeros(())
    if weights.velocity:
        squared = (flow.velocity(x, end, t) - flow.velocity(x, target, t)).square()
        per_patch = _mean(squared.mean(1, keepdim=True), functional.interpolate(scored, x.shape[2:], mode="area"))
        # Weighted so, it is the error in metres, at the size that it would have on photographs.
        loss = loss + weights.velocity * (s**2 / mean_square_s * per_patch).mean()
    with torch.set_grad_enabled(bool(weights.rmse or weights.mae)):
        error = s[:, None, None, None] * (network.decode(end) - batch["target"])
    in_metres = weights.rmse * (_mean(error.square(), scored) + 0.01).sqrt() + weights.mae * _mean(error.abs(), scored)
    loss = loss + (batch["weight"] * in_metres).mean()
    if dsm is not None:
        # The pinball loss puts the head at the 90th percentile of the error, whatever its distribution.
        needed = (error.detach().abs() / Z90 + 0.01).log()
        excess = needed - functional.interpolate(log_error, needed.shape[2:])
        loss = loss + weights.sigma * _mean(torch.maximum(0.9 * excess, -0.1 * excess), scored).mean()
    return loss


def _mean(values: Tensor, weight: Tensor) -> Tensor:
    """For each of the batch."""
    return (values * weight).sum((1, 2, 3)) / weight.sum((1, 2, 3)).clamp(min=1)
