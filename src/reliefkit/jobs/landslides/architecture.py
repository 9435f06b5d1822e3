"""The sizes of the dual-encoder U-Net. Plain data, so that reading a model needs no PyTorch."""

from __future__ import annotations

from pydantic import BaseModel, PositiveInt


class Architecture(BaseModel, frozen=True, extra="forbid"):
    master: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    """Channels of the optical encoder's four blocks."""
    companion: tuple[PositiveInt, PositiveInt, PositiveInt] | None
    """Channels of the DEM encoder's three. With none, the DEM is stacked on the bands, for a single encoder."""
    bridge: PositiveInt
    decoder_layers: PositiveInt
    """Convolutions at each of the decoder's levels."""


PRESETS = {
    "default": Architecture(master=(16, 24, 48, 64), companion=(4, 8, 16), bridge=96, decoder_layers=1),
    "single": Architecture(master=(16, 24, 48, 64), companion=None, bridge=96, decoder_layers=1),
    "large": Architecture(master=(64, 128, 256, 512), companion=(64, 128, 256), bridge=1024, decoder_layers=2),
}
