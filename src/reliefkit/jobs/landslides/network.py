"""The dual-encoder U-Net of Lu et al. 2023 (DOI 10.1007/s10346-023-02089-5)."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from reliefkit.jobs.landslides.architecture import Architecture
from reliefkit.jobs.landslides.features import BANDS, MULTIPLE, TERRAIN_CHANNELS

RARITY = -3.0  # the logit at which every pixel starts


def _block(channels: int, width: int, layers: int = 2) -> nn.Module:
    modules: list[nn.Module] = []
    for inputs in (channels, *[width] * (layers - 1)):
        modules += [nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
    return nn.Sequential(*modules)


class Attention(nn.Module):
    """Self-attention within squares of `side` cells, so that its reach and cost do not grow with the window."""

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.side = side
        self.project = nn.Conv2d(width, 3 * width, 1)
        self.merge = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        batch, width, rows, cols = x.shape
        down, across, side = rows // self.side, cols // self.side, self.side
        cells = self.project(x).reshape(batch, 3 * width, down, side, across, side).permute(0, 2, 4, 3, 5, 1)
        query, key, value = cells.reshape(-1, side * side, 3 * width).chunk(3, dim=2)
        mixed = (query @ key.mT / width**0.5).softmax(2) @ value
        mixed = mixed.reshape(batch, down, across, side, side, width).permute(0, 1, 3, 2, 4, 5)
        return x + self.merge(mixed.reshape(batch, rows, cols, width).permute(0, 3, 1, 2))  # type: ignore[no-any-return]


class DualEncoderUNet(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        master, companion = architecture.master, architecture.companion or ()
        first = len(BANDS) + (0 if companion else TERRAIN_CHANNELS)
        fused = [width + (companion[level] if level < len(companion) else 0) for level, width in enumerate(master)]
        self.master = nn.ModuleList(map(_block, (first, *fused), master))
        self.companion = nn.ModuleList(map(_block, (TERRAIN_CHANNELS, *companion), companion))
        self.bridge = _block(master[-1], architecture.bridge)
        below = (*master[1:], architecture.bridge)
        self.narrowings = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(below, master, strict=True))
        self.decoder = nn.ModuleList(_block(2 * width, width, architecture.decoder_layers) for width in master)
        self.attention = Attention(master[-1], MULTIPLE // 8)
        self.head = nn.Conv2d(master[0], 1, 1)
        nn.init.constant_(self.head.get_parameter("bias"), RARITY)

    def logits(self, optical: Tensor, terrain: Tensor) -> Tensor:
        """From the two arrays of `features`, whose sides are multiples of `MULTIPLE`."""
        x = optical if self.companion else torch.cat([optical, terrain], 1)
        skips = []
        for level, block in enumerate(self.master):
            skips.append(block(x))
            x = functional.max_pool2d(skips[-1], 2)
            if level < len(self.companion):
                terrain = functional.max_pool2d(self.companion[level](terrain), 2)
                x = torch.cat([x, terrain], 1)
        x = self.bridge(x)
        for level in reversed(range(len(skips))):
            x = functional.interpolate(self.narrowings[level](x), scale_factor=2)
            x = self.decoder[level](torch.cat([x, skips[level]], 1))
            if level == len(skips) - 1:
                x = self.attention(x)
        return self.head(x).float()  # type: ignore[no-any-return]

    def forward(self, optical: Tensor, terrain: Tensor) -> Tensor:
        """(batch, 1, rows, cols) probabilities."""
        return self.logits(optical, terrain).sigmoid()
