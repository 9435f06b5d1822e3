"""The DPT decoder (Ranftl et al. 2021): four token maps to one feature map at half resolution."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

GROUPS = 8


def upsample(values: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear."""
    if not values.requires_grad:
        resized: Tensor = nn.functional.interpolate(values, tuple(size), mode="bilinear")
        return resized
    # The same as two products, whose backward pass is far quicker than interpolate's scattered sums.
    down, across = (
        nn.functional.interpolate(torch.eye(old, device=values.device)[None], new, mode="linear")[0].T
        for old, new in zip(values.shape[2:], size, strict=True)
    )
    wide = torch.bmm(across.expand(len(values) * values.shape[2], -1, -1), values.permute(0, 2, 3, 1).flatten(0, 1))
    resized = torch.bmm(down.expand(len(values), -1, -1), wide.view(len(values), values.shape[2], -1))
    return torch.unflatten(resized, 2, (size[1], -1)).permute(0, 3, 1, 2)


def conv_norm_relu(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(GROUPS, outputs), nn.ReLU())


class ResidualUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv_norm_relu(width, width), nn.Conv2d(width, width, 3, padding=1), nn.GroupNorm(GROUPS, width)
        )

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.body(features)
        return features + change


class Fusion(nn.Module):
    """A RefineNet block: add this scale to what came from the coarser ones, refine, and upsample."""

    def __init__(self, width: int, *, deepest: bool) -> None:
        super().__init__()
        self.skip = nn.Identity() if deepest else ResidualUnit(width)
        self.refine = nn.Sequential(ResidualUnit(width), nn.Conv2d(width, width, 1))

    def forward(self, level: Tensor, coarser: Tensor | None, size: Sequence[int]) -> Tensor:
        features = self.skip(level)
        return upsample(self.refine(features if coarser is None else features + coarser), size)


class Decoder(nn.Module):
    def __init__(self, token_channels: int, channels: Sequence[int], width: int) -> None:
        super().__init__()
        resamplers = (
            nn.ConvTranspose2d(channels[0], channels[0], 4, stride=4),
            nn.ConvTranspose2d(channels[1], channels[1], 2, stride=2),
            nn.Identity(),
            nn.Conv2d(channels[3], channels[3], 3, stride=2, padding=1),
        )
        self.reassemble = nn.ModuleList(
            nn.Sequential(nn.Conv2d(token_channels, count, 1), resample, nn.Conv2d(count, width, 3, padding=1))
            for count, resample in zip(channels, resamplers, strict=True)
        )
        self.fuse = nn.ModuleList(Fusion(width, deepest=level == 3) for level in range(4))

    def forward(self, taps: Sequence[Tensor], size: Sequence[int]) -> Tensor:
        """Four of (batch, channels, rows, cols), shallowest first -> F, of (batch, width, *size)."""
        pyramid = [reassemble(tap) for reassemble, tap in zip(self.reassemble, taps, strict=True)]
        sizes = [size, *(level.shape[2:] for level in pyramid)]
        features: Tensor = self.fuse[3](pyramid[3], None, sizes[3])
        for level in (2, 1, 0):
            features = self.fuse[level](pyramid[level], features, sizes[level])
        return features
