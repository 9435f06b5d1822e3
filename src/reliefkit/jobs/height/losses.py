"""The height network's losses. Each counts only the pixels that have its kind of label.

Heights are (batch, 1, rows, cols) metres, and `known` is 1 where `target` holds a height, else 0.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from reliefkit.jobs.height import labels
from reliefkit.jobs.height.heads import Bins
from reliefkit.jobs.height.network import Outputs
from reliefkit.jobs.height.recipe import LossWeights
from reliefkit.raster.classes import FLAT, Cover

BAND_EDGES = (2.0, 5.0, 10.0, 20.0)
_PER_IMAGE = (1, 2, 3)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp_min(1)


def _image_means(values: Tensor, known: Tensor) -> Tensor:
    return (values * known).sum(_PER_IMAGE) / known.sum(_PER_IMAGE).clamp_min(1)


def _steps(values: Tensor) -> Tensor:
    """Differences to the right and downward, as two channels."""
    corner = values[..., :-1, :-1]
    return torch.cat([values[..., :-1, 1:] - corner, values[..., 1:, :-1] - corner], 1)


def _steps_known(known: Tensor) -> Tensor:
    return known[..., :-1, :-1] * known[..., :-1, 1:] * known[..., 1:, :-1]


def _halved(values: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    return avg_pool2d(values, 2), (avg_pool2d(known, 2) > 0.99).float()


def balanced_l1(height: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """L1, with each band of heights weighted by the inverse square root of its frequency."""
    band = sum((target >= edge).float() for edge in BAND_EDGES)
    members = [known * (band == index) for index in range(len(BAND_EDGES) + 1)]
    weights = torch.stack([member / member.mean().clamp_min(1e-4).sqrt() for member in members]).sum(0)
    return _mean((height - target).abs(), weights)


def scale_invariant(height: Tensor, target: Tensor, known: Tensor, lam: float = 0.85) -> Tensor:
    ratio = height.log1p() - target.log1p()
    variance = _image_means(ratio.square(), known) - lam * _image_means(ratio, known).square()
    return _mean((variance + 1e-6).sqrt(), known.mean(_PER_IMAGE))


def rmse(height: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """Per image, so that one tower or one noisy forest does not drown the rest of the batch."""
    return _mean((_image_means((height - target).square(), known) + 1e-6).sqrt(), known.mean(_PER_IMAGE))


def pooled_rmse(height: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """Over the batch, as a site is scored."""
    return (_mean((height - target).square(), known) + 1e-6).sqrt()


def gradient(height: Tensor, target: Tensor, known: Tensor, scales: int = 4) -> Tensor:
    error, terms = height - target, []
    for _ in range(scales):
        terms.append(_mean(_steps(error).abs().mean(1, keepdim=True), _steps_known(known)))
        error, known = _halved(error, known)
    return torch.stack(terms).mean()


def normals(height: Tensor, target: Tensor, known: Tensor, pixel_size: float) -> Tensor:
    ours, theirs = _steps(height) / pixel_size, _steps(target) / pixel_size

    def dot(first: Tensor, second: Tensor) -> Tensor:
        return 1 + (first * second).sum(1, keepdim=True)

    return _mean(1 - dot(ours, theirs) * (dot(ours, ours) * dot(theirs, theirs)).rsqrt(), _steps_known(known))


def _is_flat(allowed: Tensor) -> Tensor:
    return ((allowed > 0) & ((allowed | labels.bits(*FLAT)) == labels.bits(*FLAT))).float()


def flatness(height: Tensor, allowed: Tensor) -> Tensor:
    return _mean(_steps(height).abs().mean(1, keepdim=True), _steps_known(_is_flat(allowed)))


def implied_height(height: Tensor, allowed: Tensor, unknown: Tensor) -> Tensor:
    """Where there is a class but no height: roads lie on the ground, and buildings and trees stand above it."""
    least = 3.0 * (allowed == labels.bits(Cover.BUILDING)) + 4.0 * (allowed == labels.bits(Cover.TREE))
    miss = _is_flat(allowed) * (height - 0.2).relu() + (least - height).relu()
    return (miss * unknown).mean()


def bin_cross_entropy(bins: Bins, target: Tensor, known: Tensor) -> Tensor:
    edges = bins.widths.detach().cumsum(1)[:, :-1].contiguous()
    index = torch.searchsorted(edges, target.flatten(1).contiguous()).view(*bins.logits.shape[:3], 1)
    return _mean(bins.logits.logsumexp(3) - bins.logits.gather(3, index)[..., 0], known[:, 0])


def partial_cross_entropy(logits: Tensor, allowed: Tensor) -> Tensor:
    """Minus the log of the probability given to the allowed classes together."""
    bit = 1 << torch.arange(len(Cover), device=logits.device).view(1, -1, 1, 1)
    permitted = (allowed & labels.ANY & bit) > 0
    loss = logits.logsumexp(1) - logits.masked_fill(~permitted, -1e4).logsumexp(1)
    return _mean(loss, (allowed[:, 0] > 0).float())


def total(outputs: Outputs, target: Tensor, allowed: Tensor, weights: LossWeights, pixel_size: float) -> Tensor:
    """`target` is NaN where unknown, and `allowed` holds the bits of `labels`."""
    known = target.isfinite().float()
    target = target.nan_to_num().clamp_min(0)
    halved = _halved(target, known)
    height = outputs.height
    height_terms = (
        (weights.balanced_l1, balanced_l1),
        (weights.scale_invariant, scale_invariant),
        (weights.gradient, gradient),
        (weights.rmse, rmse),
        (weights.pooled_rmse, pooled_rmse),
    )
    estimates = [(1.0, height, (target, known))]
    if outputs.regression is not None and outputs.bins is not None:
        estimates += [(weights.heads, own, halved) for own in (outputs.regression, outputs.bins.mean)]
        doubt = bin_cross_entropy(outputs.bins, *halved)
    else:
        spread = outputs.spread + 0.1
        doubt = _mean((height.detach() - target).abs() / spread + spread.log(), known)
    terms = [
        share * weight * term(predicted, *truth)
        for share, predicted, truth in estimates
        for weight, term in height_terms
        if weight
    ]
    terms += [
        weights.normals * normals(height, target, known, pixel_size),
        weights.flatness * flatness(height, allowed),
        weights.implied_height * implied_height(height, allowed, 1 - known),
        weights.bins * doubt,
        weights.cover * partial_cross_entropy(outputs.cover_logits, allowed),
    ]
    return torch.stack(terms).sum()
