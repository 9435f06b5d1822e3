"""The first stages of a ResNet-18 (He et al. 2016), under the names that timm's weights have."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional

from reliefkit.runtime.pytorch import download_weights

WIDTHS = (64, 64, 128, 256)  # at a half of the resolution, at a quarter, and so on


class Residual(nn.Module):
    """It halves the resolution where it widens."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        stride = 1 if channels == width else 2
        self.conv1, self.bn1 = nn.Conv2d(channels, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(channels, width, 1, 2, bias=False), nn.BatchNorm2d(width)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x))


class ResNet(nn.Module):
    def __init__(self, weights: str | None) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Residual(64, 64), Residual(64, 64))
        self.layer2 = nn.Sequential(Residual(64, 128), Residual(128, 128))
        self.layer3 = nn.Sequential(Residual(128, 256))
        if weights:
            stored = download_weights(weights)
            self.load_state_dict({name: stored[name] for name in self.state_dict()})

    def stage(self, number: int, x: Tensor) -> Tensor:
        """Stage 0 takes three colours, and each of the next three what the last one gave."""
        if number == 0:
            return functional.relu(self.bn1(self.conv1(x)))
        layer = (self.layer1, self.layer2, self.layer3)[number - 1]
        return layer(functional.max_pool2d(x, 3, 2, 1) if number == 1 else x)  # type: ignore[no-any-return]
