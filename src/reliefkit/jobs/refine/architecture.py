"""The sizes of the two backbones. Plain data, so that reading a model needs no PyTorch."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt


class PixelSizes(BaseModel, frozen=True, extra="forbid"):
    kind: Literal["pixel"] = "pixel"
    widths: tuple[PositiveInt, ...] = Field(min_length=1, max_length=4)
    """Channels at a half of the resolution, at a quarter, and so on."""
    blocks: tuple[NonNegativeInt, ...]
    """Convolutions at each of those, on the backbone's way down."""


class SD3Sizes(BaseModel, frozen=True, extra="forbid"):
    kind: Literal["sd3"] = "sd3"
    checkpoint: str | None = None
    """The Hugging Face id or folder of the VAE and transformer. With none, both are random."""
    from_scratch: bool = False
    """Take only the VAE from the checkpoint."""
    transformer: dict[str, Any] = Field(description="Arguments of diffusers' SD3Transformer2DModel.")
    vae: dict[str, Any] = Field(description="Arguments of diffusers' AutoencoderKL.")
    control_blocks: PositiveInt


Architecture = PixelSizes | SD3Sizes

PRESETS: dict[str, Architecture] = {
    "default": PixelSizes(widths=(24, 48, 72), blocks=(0, 1, 2)),
    "sd3": SD3Sizes(
        checkpoint="stabilityai/stable-diffusion-3-medium-diffusers",
        transformer={
            "sample_size": 128,
            "patch_size": 2,
            "in_channels": 16,
            "out_channels": 16,
            "num_layers": 24,
            "attention_head_dim": 64,
            "num_attention_heads": 24,
            "joint_attention_dim": 4096,
            "caption_projection_dim": 1536,
            "pooled_projection_dim": 2048,
            "pos_embed_max_size": 192,
        },
        vae={
            "latent_channels": 16,
            "block_out_channels": [128, 256, 512, 512],
            "down_block_types": ["DownEncoderBlock2D"] * 4,
            "up_block_types": ["UpDecoderBlock2D"] * 4,
            "layers_per_block": 2,
            "use_quant_conv": False,
            "use_post_quant_conv": False,
            "scaling_factor": 1.5305,
            "shift_factor": 0.0609,
        },
        control_blocks=12,
    ),
}
