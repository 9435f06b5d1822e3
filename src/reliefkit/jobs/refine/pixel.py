"""The `default` backbone: a small U-Net on the pixels themselves, which predicts a residual on the input DSM.

It works in metres inside, and normalises by fixed statistics, so a pixel's answer hardly depends on its window.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from reliefkit.jobs.refine.architecture import PixelSizes
from reliefkit.jobs.refine.network import SINUSOIDS, FrameEmbedding, Part, Refiner, add_to_first, sinusoids, zeroed
from reliefkit.jobs.refine.patch import ALTERNATIVES, DSM_CHANNELS, IMAGE_CHANNELS
from reliefkit.runtime.pytorch import channel_softmax

TYPICAL_ERROR = 4.0  # metres
FINE = 16  # channels at full resolution
EMBEDDING = 64


def _layer(channels: int, width: int, side: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(channels, width, side, stride, (side - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True))


def _halvings(channels: int, widths: Sequence[int]) -> list[nn.Module]:
    return [_layer(channels, widths[0], 4, 2), *(_layer(*pair, 2, 2) for pair in pairwise(widths))]


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2, mode="bilinear")


class ControlNet(nn.Module):
    """An encoder like the backbone's, whose levels are added to the backbone's."""

    def __init__(self, channels: int, widths: Sequence[int], backbone_widths: Sequence[int]) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            nn.Sequential(halving, _layer(width, width))
            for halving, width in zip(_halvings(channels, widths), widths, strict=True)
        )
        self.links = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(widths, backbone_widths, strict=True))

    def forward(self, condition: Tensor) -> list[Tensor]:
        residuals = []
        for level, link in zip(self.levels, self.links, strict=True):
            condition = level(condition)
            residuals.append(link(condition))
        return residuals


class DsmControl(ControlNet):
    """It also mixes the DSM with its filtered alternatives.

    To keep a roof, or to drop a blunder of 100 m, is then a choice and needs no exact number from the network.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__(DSM_CHANNELS, widths, widths)
        self.detail = nn.Conv2d(DSM_CHANNELS, FINE, 3, padding=1)
        self.head = nn.Conv2d(FINE, ALTERNATIVES + 3, 1)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.get_parameter("bias").zero_()[0] = 2

    def mix(self, fine: Tensor, features: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """Metres to add to the DSM, and the log of the error that is left."""
        answer = self.head((fine + self.detail(features)).relu()).float()
        mixed = (channel_softmax(answer[:, :-2]) * candidates).sum(1, keepdim=True)
        return mixed + TYPICAL_ERROR * answer[:, -2:-1], answer[:, -1:]


class Backbone(nn.Module):
    def __init__(self, sizes: PixelSizes) -> None:
        super().__init__()
        widths = sizes.widths
        self.time = nn.Linear(SINUSOIDS, EMBEDDING)
        self.frame = FrameEmbedding(EMBEDDING)
        self.shifts = nn.ModuleList(nn.Linear(EMBEDDING, width) for width in widths)
        self.down = nn.ModuleList([nn.Conv2d(1, widths[0], 4, 2, 1), *_halvings(1, widths)[1:]])
        self.blocks = nn.ModuleList(
            nn.Sequential(*(_layer(width, width) for _ in range(count)))
            for width, count in zip(widths, sizes.blocks, strict=True)
        )
        self.narrowings = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for narrow, wide in pairwise(widths))
        self.up = nn.ModuleList(_layer(width, width) for width in widths[:-1])
        self.to_fine = nn.Conv2d(widths[0], FINE, 1)
        self.head = zeroed(nn.Conv2d(FINE, 2, 1))

    def forward(self, x: Tensor, clarity: Tensor, frame: Tensor, controls: Sequence[Sequence[Tensor]]) -> Tensor:
        embedding = functional.silu(self.time(sinusoids(clarity)) + self.frame(frame))
        skips = []
        for index, (down, shift, blocks) in enumerate(zip(self.down, self.shifts, self.blocks, strict=True)):
            x = down(x) + shift(embedding)[..., None, None]
            for residuals in controls:
                x = add_to_first(x, residuals[index])
            x = blocks(x)
            skips.append(x)
        for narrowing, layer, skip in reversed(list(zip(self.narrowings, self.up, skips, strict=False))):
            x = layer(_doubled(narrowing(x)) + skip)
        return _doubled(self.to_fine(x))


class PixelRefiner(Refiner):
    backbone: Backbone
    image_control: ControlNet
    dsm_control: DsmControl

    def __init__(self, sizes: PixelSizes) -> None:
        super().__init__()
        self.backbone = Backbone(sizes)
        self.image_control = ControlNet(IMAGE_CHANNELS, [width // 2 for width in sizes.widths], sizes.widths)
        self.dsm_control = DsmControl(sizes.widths)
        self.start("image")
        with torch.no_grad():
            # Trained jointly, the DSM's features go straight through from the first step.
            for link in self.dsm_control.links:
                nn.init.dirac_(link.get_parameter("weight"))

    def start(self, part: Part) -> None:
        """A ControlNet that joins a trained backbone adds nothing at first."""
        if part in ("image", "dsm"):
            zeroed((self.image_control if part == "image" else self.dsm_control).links)

    def forward(self, x: Tensor, t: Tensor, frame: Tensor, dsm: Tensor | None, image: Tensor | None) -> Tensor:
        t, s = t[:, None, None, None], frame[:, :1, None, None]
        base = torch.zeros_like(x) if dsm is None else s * dsm[:, 1:2]
        # The state says: t times the residual, plus this much noise. At t = 0 it says nothing, and is ignored.
        said, noise = s * x - t * base, (1 - t) * s
        clarity = t * TYPICAL_ERROR / ((t * TYPICAL_ERROR) ** 2 + noise**2).sqrt()
        hint = _squash(said * t * TYPICAL_ERROR**2 / ((t * TYPICAL_ERROR) ** 2 + noise**2))

        controls = []
        if dsm is not None:
            candidates = s * dsm[:, 1:] - base
            features = torch.cat([dsm[:, :1], _squash(base / 8), _squash(candidates[:, 1:])], 1)
            controls.append(self.dsm_control(features))
        if image is not None:
            # Where there is no image its ControlNet adds exactly nothing.
            levels = enumerate(self.image_control(image), 1)
            controls.append([added * image[:, :1, :: 2**level, :: 2**level] for level, added in levels])
        fine = self.backbone(hint, clarity.flatten(), frame, controls)

        answer = self.backbone.head(fine).float()
        residual, log_error = answer[:, :1], torch.zeros_like(x)
        if dsm is not None:
            mixed, log_error = self.dsm_control.mix(fine, features, candidates)
            residual = residual + mixed
        # The network's guess and the state are weighed by their variances, which gives the flow its fine grain.
        variance = (answer[:, 1:] + 2 * log_error.detach()).clamp(-12, 12).exp()
        residual = residual + t * variance * (said - t * residual) / (t**2 * variance + noise**2)
        return torch.cat([(base + residual) / s, log_error], 1)


def _squash(metres: Tensor) -> Tensor:
    """Straight near zero and like a square root beyond, so that kerbs and towers both register."""
    return metres / (metres.abs() + 0.5).sqrt()
