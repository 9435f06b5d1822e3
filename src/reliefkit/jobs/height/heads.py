"""The heads on the decoder's features F: regression (A), adaptive bins (B), their gate, and land cover (C)."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from reliefkit.jobs.height.decoder import conv_norm_relu

WIDTH_FLOOR = 0.05


class Head(nn.Module):
    """The block that every head starts with. Its output is float32 even under mixed precision."""

    def __init__(self, inputs: int, hidden: int, bias: Tensor) -> None:
        super().__init__()
        self.hidden = conv_norm_relu(inputs, hidden)
        self.out = nn.Conv2d(hidden, len(bias), 1)
        self.out.bias = nn.Parameter(bias)

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = self.out(self.hidden(features))
        return output.float()


class Regression(nn.Module):
    """Head A. Softplus keeps heights non-negative, and the bias starts them near the ground."""

    def __init__(self, width: int, unit: float) -> None:
        super().__init__()
        self.head = Head(width, width // 2, torch.tensor([-2.0]))
        self.unit = unit

    def forward(self, features: Tensor) -> Tensor:
        return self.unit * nn.functional.softplus(self.head(features))


class Bins(NamedTuple):
    widths: Tensor
    """(batch, K) metres."""
    logits: Tensor
    """(batch, rows, cols, K)."""
    mean: Tensor
    spread: Tensor


class AdaptiveBins(nn.Module):
    """Head B (after AdaBins): bin widths for each image, and a distribution over them for each pixel."""

    def __init__(self, width: int, count: int, max_height: float) -> None:
        super().__init__()
        # Most pixels are low, so the bins start narrow and likely near the ground.
        rank = torch.arange(count, dtype=torch.float32)
        self.width_logits = nn.Linear(width, count)
        self.width_logits.bias = nn.Parameter(4 * rank / count)
        nn.init.zeros_(self.width_logits.weight)
        self.head = Head(width, width // 2, -5 * rank / count)
        self.max_height = max_height

    def widths(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            pooled = features.float().mean((2, 3))
            z = self.width_logits(pooled * torch.rsqrt(pooled.square().mean(1, keepdim=True) + 1e-6))
            shares = torch.softmax(z.clamp(-15, 15), 1)
            return self.max_height * (shares + WIDTH_FLOOR / shares.shape[1]) / (1 + WIDTH_FLOOR)

    def forward(self, features: Tensor) -> Bins:
        widths = self.widths(features)
        logits = self.head(features).permute(0, 2, 3, 1)
        with torch.autocast(features.device.type, enabled=False):
            centres = widths.cumsum(1) - widths / 2
            moments = logits.softmax(3).flatten(1, 2) @ torch.stack([centres, centres.square()], 2)
            mean, square = moments.transpose(1, 2).unflatten(2, logits.shape[1:3]).split(1, 1)
        return Bins(widths, logits, mean, (square - mean.square()).clamp_min(1e-4).sqrt())


class GatedFusion(nn.Module):
    """Chooses, at each pixel, how far to trust head A's height `a` over head B's height `b`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = Head(width + 2, width // 4, torch.zeros(1))

    def forward(self, features: Tensor, a: Tensor, b: Tensor) -> Tensor:
        # In tens of metres, so that the heights do not swamp the features.
        candidates = (torch.cat([a, b], 1) / 10).to(features.dtype)
        alpha = torch.sigmoid(self.gate(torch.cat([features, candidates], 1)))
        return alpha * a + (1 - alpha) * b
