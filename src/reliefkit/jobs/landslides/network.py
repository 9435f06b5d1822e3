"""The dual-encoder U-Net of Lu et al. 2023 (DOI 10.1007/s10346-023-02089-5)."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

import torch
from torch import Tensor, nn
from torch.nn import functional

from reliefkit.jobs.landslides.architecture import Architecture
from reliefkit.jobs.landslides.features import BANDS, MULTIPLE, TERRAIN_CHANNELS
from reliefkit.runtime.resnet import WIDTHS, ResNet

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


class Master(nn.Module):
    """The paper's four blocks and bridge. Each block takes the last one's features beside the companion's."""

    def __init__(self, architecture: Architecture, channels: int, beside: Sequence[int]) -> None:
        super().__init__()
        widths = (*architecture.master, architecture.bridge)
        fused = [width + extra for width, extra in zip_longest(widths[:-1], beside, fillvalue=0)]
        self.blocks = nn.ModuleList(map(_block, (channels, *fused), widths))

    def forward(self, x: Tensor, companion: Sequence[Tensor]) -> list[Tensor]:
        """Five levels. The companion's three are at a half of the resolution, a quarter and an eighth."""
        levels = [self.blocks[0](x)]
        for level, block in enumerate(self.blocks[1:]):
            levels.append(block(torch.cat([functional.max_pool2d(levels[-1], 2), *companion[level : level + 1]], 1)))
        return levels


class PretrainedMaster(nn.Module):
    """A first block on all the bands, and then a ResNet on the colours.

    A convolution over concatenated features is a sum of one over each. So whatever the ResNet was not trained on is
    added through a convolution of its own, which starts at zero.
    """

    def __init__(self, architecture: Architecture, channels: int, beside: Sequence[int], pretrained: bool) -> None:
        super().__init__()
        first, *rest = architecture.master
        self.first = _block(channels, first, 1)
        self.resnet = ResNet(architecture.resnet if pretrained else None)
        joining = [first + sum(beside[:1]), *beside[1:]]
        self.inlets = nn.ModuleList(nn.Conv2d(*pair, 1, bias=False) for pair in zip(joining, WIDTHS, strict=False))
        for parameter in self.inlets.parameters():
            nn.init.zeros_(parameter)
        self.skips = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(WIDTHS, rest, strict=False))

    def forward(self, x: Tensor, companion: Sequence[Tensor]) -> list[Tensor]:
        levels, x = [self.first(x)], x[:, :3]
        joining = [torch.cat([functional.max_pool2d(levels[0], 2), *companion[:1]], 1), *companion[1:]]
        for level, skip in enumerate(self.skips):
            x = self.resnet.stage(level, x)
            x = x + self.inlets[level](joining[level]) if level < len(joining) else x
            levels.append(skip(x))
        return [*levels, self.resnet.stage(3, x)]


class DualEncoderUNet(nn.Module):
    def __init__(self, architecture: Architecture, *, pretrained: bool = True) -> None:
        super().__init__()
        widths, companion = architecture.master, architecture.companion or ()
        sizes = architecture, len(BANDS) + (0 if companion else TERRAIN_CHANNELS), companion
        self.master = PretrainedMaster(*sizes, pretrained) if architecture.resnet else Master(*sizes)
        self.companion = nn.ModuleList(map(_block, (TERRAIN_CHANNELS, *companion), companion))
        below = (*widths[1:], WIDTHS[-1] if architecture.resnet else architecture.bridge)
        self.narrowings = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(below, widths, strict=True))
        self.decoder = nn.ModuleList(_block(width, width, architecture.decoder_layers) for width in widths)
        self.attention = Attention(widths[-1], MULTIPLE // 8)
        self.head = nn.Conv2d(widths[0], 1, 1)
        nn.init.constant_(self.head.get_parameter("bias"), RARITY)

    def logits(self, optical: Tensor, terrain: Tensor) -> Tensor:
        """From the two arrays of `features`, whose sides are multiples of `MULTIPLE`."""
        beside = [terrain]
        for block in self.companion:
            # Terrain is smooth, so it is pooled before each block and not after.
            beside.append(block(functional.max_pool2d(beside[-1], 2)))
        *skips, x = self.master(optical if self.companion else torch.cat([optical, terrain], 1), beside[1:])
        for level in reversed(range(len(skips))):
            x = self.decoder[level](functional.interpolate(self.narrowings[level](x), scale_factor=2) + skips[level])
            if level == len(skips) - 1:
                x = self.attention(x)
        return self.head(x).float()  # type: ignore[no-any-return]

    def forward(self, optical: Tensor, terrain: Tensor) -> Tensor:
        """(batch, 1, rows, cols) probabilities."""
        return self.logits(optical, terrain).sigmoid()
