"""The height network, assembled from its parts."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from reliefkit.jobs.height.architecture import Architecture, Sizes
from reliefkit.jobs.height.decoder import Decoder, upsample
from reliefkit.jobs.height.detail import ConvexUp2x, DetailStem, Inject
from reliefkit.jobs.height.encoder import Encoder
from reliefkit.jobs.height.heads import AdaptiveBins, Bins, GatedFusion, Head, Regression
from reliefkit.raster.classes import Cover
from reliefkit.runtime.pytorch import channel_softmax


class Outputs(NamedTuple):
    """Each is (batch, channels, rows, cols). The paper's two heads' own outputs are at half resolution."""

    height: Tensor
    spread: Tensor
    cover_logits: Tensor
    regression: Tensor | None = None
    bins: Bins | None = None


class Estimator(nn.Module):
    """What the paper's network and its student have in common."""

    max_height: float

    def outputs(self, image: Tensor) -> Outputs:
        """Everything that training needs, from (batch, 3, H, W) in 0 to 1."""
        raise NotImplementedError

    def finish(self) -> None:
        """Make it quicker to run. It cannot be trained after this."""

    def forward(self, image: Tensor) -> Tensor:
        """(batch, 9, H, W): height, the raw spread, and the probabilities of classes 0 to 6."""
        outputs = self.outputs(image)
        probabilities = channel_softmax(outputs.cover_logits[:, : Cover.UNLABELLED])
        return torch.cat([outputs.height.clamp_max(self.max_height), outputs.spread, probabilities], 1)


class HeightNetwork(Estimator):
    def __init__(self, architecture: Architecture, *, pretrained: bool = True) -> None:
        super().__init__()
        width = architecture.decoder_dim
        self.architecture, self.max_height = architecture, architecture.max_height
        self.encoder = Encoder(architecture, pretrained=pretrained)
        self.decoder = Decoder(self.encoder.channels, architecture.reassembly, width)
        self.regression = Regression(width, architecture.regression_unit)
        self.bins = AdaptiveBins(width, architecture.bins, architecture.max_height)
        self.fusion = GatedFusion(width)
        self.cover = Head(width, width // 2, torch.zeros(len(Cover)))
        if architecture.detail_branch:
            self.stem = DetailStem(architecture.detail_dim)
            self.inject = Inject(width, architecture.detail_dim)
            self.convex_up = ConvexUp2x(width, architecture.detail_dim)

    def outputs(self, image: Tensor) -> Outputs:
        size = image.shape[2:]
        features = self.decoder(self.encoder(image), (size[0] // 2, size[1] // 2))
        if self.architecture.detail_branch:
            full, half = self.stem(image)
            features = self.inject(features, half)
        a, bins = self.regression(features), self.bins(features)
        coarse = torch.cat([self.fusion(features, a, bins.mean), bins.spread, self.cover(features)], 1)
        if self.architecture.detail_branch:
            fine = self.convex_up(coarse, features, full, half)
        else:
            fine = upsample(coarse, size)
        return Outputs(fine[:, :1], fine[:, 1:2], fine[:, 2:], a, bins)

    def finish(self) -> None:
        self.encoder.merge_adapters()


def build(architecture: Sizes, *, pretrained: bool = True) -> Estimator:
    from reliefkit.jobs.height.student import Student

    if isinstance(architecture, Architecture):
        return HeightNetwork(architecture, pretrained=pretrained)
    return Student(architecture, pretrained=pretrained)
