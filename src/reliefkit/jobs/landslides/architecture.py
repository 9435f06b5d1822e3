"""The sizes of the dual-encoder U-Net. Plain data, so that reading a model needs no PyTorch."""

from __future__ import annotations

from pydantic import BaseModel, PositiveInt


class Architecture(BaseModel, frozen=True, extra="forbid"):
    master: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    """Channels of the optical encoder's four blocks, and of the decoder's four levels."""
    companion: tuple[PositiveInt, PositiveInt, PositiveInt] | None
    """Channels of the DEM encoder's three. With none, the DEM is stacked on the bands, for a single encoder."""
    bridge: PositiveInt
    decoder_layers: PositiveInt
    """Convolutions at each of the decoder's levels."""
    resnet: str | None = None
    """The Hugging Face id of a ResNet-18 for the master's last three blocks and the bridge, which keep its widths."""


_DEFAULT = Architecture(
    master=(16, 24, 48, 64), companion=(4, 8, 16), bridge=256, decoder_layers=1, resnet="timm/resnet18.a1_in1k"
)
PRESETS = {
    "default": _DEFAULT,
    "single": _DEFAULT.model_copy(update={"companion": None}),
    "large": Architecture(master=(64, 128, 256, 512), companion=(64, 128, 256), bridge=1024, decoder_layers=2),
}
