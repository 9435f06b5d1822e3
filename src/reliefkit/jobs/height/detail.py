"""The detail branch: edges from the raw image, which a ViT's patches are too coarse to hold.

Only the last layer of each part starts at zero. So adding the branch changes no output, and the layers
before it still get gradients once that layer has moved.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from reliefkit.jobs.height.decoder import conv_norm_relu
from reliefkit.runtime.pytorch import channel_softmax


class DetailStem(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(3, width // 2, 3, padding=1), nn.ReLU())
        self.coarse = nn.Sequential(
            nn.Conv2d(width // 2, width, 3, stride=2, padding=1), nn.ReLU(), conv_norm_relu(width, width)
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Features at full resolution (width / 2 channels) and at half resolution (width channels)."""
        full = self.fine(4 * image - 2)
        return full, self.coarse(full)


class Inject(nn.Module):
    def __init__(self, width: int, detail_width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width + detail_width, width, 1)
        for parameter in self.mix.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor, detail: Tensor) -> Tensor:
        change: Tensor = self.mix(torch.cat([features, detail.to(features.dtype)], 1))
        return features + change


class ConvexUp2x(nn.Module):
    """RAFT's upsampler: each sub-pixel is a learned convex combination of the 3 x 3 pixels around it."""

    def __init__(self, width: int, detail_width: int) -> None:
        super().__init__()
        self.hidden = nn.Conv2d(width + 3 * detail_width, width // 2, 1)
        self.logits = nn.Conv2d(width // 2, 9 * 4, 3, padding=1)
        along_axis = torch.tensor([[0.25, 0.0], [0.75, 0.75], [0.0, 0.25]])  # (neighbour, sub-pixel)
        bilinear = torch.einsum("ay,bx->abyx", along_axis, along_axis)
        self.logits.bias = nn.Parameter(bilinear.flatten().clamp_min(1e-7).log())
        nn.init.zeros_(self.logits.weight)

    def forward(self, values: Tensor, features: Tensor, full: Tensor, half: Tensor) -> Tensor:
        """(batch, channels, rows, cols) `values` at twice the size."""
        details = [half, nn.functional.pixel_unshuffle(full, 2)]
        guide = torch.cat([features, *(detail.to(features.dtype) for detail in details)], 1)
        weights = channel_softmax(self.logits(self.hidden(guide).relu()).float().unflatten(1, (9, 1, 4)))
        rows, cols = values.shape[2:]
        # Edges repeated by hand: torch.compile fails on the backward pass of `pad` in this mode.
        padded = torch.cat([values[:, :, :1], values, values[:, :, -1:]], 2)
        padded = torch.cat([padded[..., :1], padded, padded[..., -1:]], 3).unsqueeze(2)
        total = weights[:, 0] * padded[..., :rows, :cols]
        for neighbour in range(1, 9):
            row, col = divmod(neighbour, 3)
            total = total + weights[:, neighbour] * padded[..., row : row + rows, col : col + cols]
        return nn.functional.pixel_shuffle(total.flatten(1, 2), 2)
