"""The fast height network: the first stages of a ResNet-18, and a thin decoder."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from reliefkit.jobs.height.architecture import StudentSizes
from reliefkit.jobs.height.decoder import upsample
from reliefkit.jobs.height.network import Estimator, Outputs
from reliefkit.raster.classes import Cover
from reliefkit.runtime.resnet import WIDTHS, ResNet

UNIT = 10.0  # metres in one of the softplus


class Student(Estimator):
    def __init__(self, architecture: StudentSizes, *, pretrained: bool = True) -> None:
        super().__init__()
        self.max_height, widths = architecture.max_height, architecture.widths
        self.resnet = ResNet(architecture.resnet if pretrained else None)
        self.skips = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(WIDTHS, widths, strict=True))
        self.narrowings = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(widths[1:], widths, strict=False))
        self.levels = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU())
            for width in widths
        )
        self.head = nn.Conv2d(widths[0], 2 + len(Cover), 1)

    def outputs(self, image: Tensor) -> Outputs:
        stages = [(image - 0.45) / 0.225]
        for number in range(len(WIDTHS)):
            stages.append(self.resnet.stage(number, stages[-1]))
        x = self.levels[-1](self.skips[-1](stages[-1]))
        for level in reversed(range(len(WIDTHS) - 1)):
            skip = self.skips[level](stages[level + 1])
            x = self.levels[level](skip + upsample(self.narrowings[level](x), skip.shape[2:]))
        coarse = self.head(x).float()
        fine = upsample(torch.cat([UNIT * functional.softplus(coarse[:, :2] - 2), coarse[:, 2:]], 1), image.shape[2:])
        return Outputs(fine[:, :1], fine[:, 1:2], fine[:, 2:])
