"""What both backbones have in common: three parts that train in turn, and one way to call them."""

from __future__ import annotations

from typing import Literal, Self

import torch
from torch import Tensor, nn

from reliefkit.jobs.refine.architecture import Architecture, PixelSizes

Part = Literal["backbone", "image", "dsm", "joint"]


class Refiner(nn.Module):
    """A backbone with an image ControlNet and a DSM ControlNet.

    The flow runs on a state: the pixels themselves here, and a VAE's latent in a subclass that has one.
    """

    backbone: nn.Module
    image_control: nn.Module
    dsm_control: nn.Module

    def forward(self, x: Tensor, t: Tensor, frame: Tensor, dsm: Tensor | None, image: Tensor | None) -> Tensor:
        """The state at the path's end, and in one more channel the log of its error in metres.

        `x` is the state at times `t` (batch), `frame` is s and u (batch, 2), and `dsm` and `image` are encoded.
        `image` may be for only the first few of the batch.
        """
        raise NotImplementedError

    def encode(self, heights: Tensor) -> Tensor:
        return heights

    def decode(self, state: Tensor) -> Tensor:
        return state

    def encode_noise(self, noise: Tensor) -> Tensor:
        return noise

    def encode_dsm(self, channels: Tensor) -> Tensor:
        return channels

    def encode_image(self, channels: Tensor) -> Tensor:
        return channels

    def unfreeze(self, part: Part) -> None:
        """Train this part, and freeze the others."""
        for name, module in (("backbone", self.backbone), ("image", self.image_control), ("dsm", self.dsm_control)):
            module.requires_grad_(part in (name, "joint"))

    def train(self, mode: bool = True) -> Self:
        """A frozen part keeps its statistics too."""
        super().train(mode)
        for part in self.children():
            part.train(mode and any(parameter.requires_grad for parameter in part.parameters()))
        return self

    def start(self, part: Part) -> None:
        """Get a part ready for its first stage of training."""


class FrameEmbedding(nn.Module):
    """Sinusoids of s and u through an MLP, to add to the time step's embedding. It starts at zero."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(2 * SINUSOIDS, width), nn.SiLU(), zeroed(nn.Linear(width, width)))

    def forward(self, frame: Tensor) -> Tensor:
        # Both range over orders of magnitude.
        s, u = frame[:, 0].log() / 8, frame[:, 1].asinh() / 8
        embedding: Tensor = self.mlp(torch.cat([sinusoids(s), sinusoids(u)], 1))
        return embedding


SINUSOIDS = 8


def sinusoids(values: Tensor) -> Tensor:
    """(batch) values of about unit range -> (batch, SINUSOIDS)."""
    angles = values[:, None] * 2.0 ** torch.arange(SINUSOIDS // 2, device=values.device)
    return torch.cat([angles.sin(), angles.cos()], 1)


def zeroed[Layer: nn.Module](layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def add_to_first(features: Tensor, residual: Tensor) -> Tensor:
    """For a `residual` that only the first few of the batch have."""
    count = len(residual)
    return features + residual if count == len(features) else torch.cat([features[:count] + residual, features[count:]])


def build(architecture: Architecture, *, pretrained: bool = True) -> Refiner:
    if isinstance(architecture, PixelSizes):
        from reliefkit.jobs.refine.pixel import PixelRefiner

        return PixelRefiner(architecture)
    from reliefkit.jobs.refine.sd3 import SD3Refiner

    return SD3Refiner(architecture, pretrained=pretrained)
