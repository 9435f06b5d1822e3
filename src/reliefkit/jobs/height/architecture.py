"""The sizes of the height network. One implementation serves them all."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel


class Architecture(BaseModel, frozen=True, extra="forbid"):
    encoder: str | None = None
    """The Hugging Face id of the pretrained ViT, or None for random weights."""
    encoder_config: dict[str, Any]
    """Its shape in transformers' terms, so that it can be built without a download."""
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    taps: tuple[int, int, int, int]
    adapter_rank: int = 16
    frozen_blocks: int = 0
    """The first blocks get no adapters, which saves their backward pass."""
    reassembly: tuple[int, int, int, int]
    decoder_dim: int
    detail_branch: bool = True
    detail_dim: int
    bins: int = 96
    max_height: float = 120.0
    regression_unit: float = 1.0
    """Metres per unit of head A's softplus. A larger unit reaches tall buildings in fewer steps."""


PRESETS = {
    "large": Architecture(
        encoder="facebook/dinov3-vitl16-pretrain-sat493m",
        encoder_config={
            "model_type": "dinov3_vit",
            "patch_size": 16,
            "hidden_size": 1024,
            "intermediate_size": 4096,
            "num_hidden_layers": 24,
            "num_attention_heads": 16,
            "num_register_tokens": 4,
        },
        mean=(0.430, 0.411, 0.296),
        std=(0.213, 0.156, 0.143),
        taps=(6, 12, 18, 24),
        reassembly=(96, 192, 384, 768),
        decoder_dim=256,
        detail_dim=64,
    ),
    "default": Architecture(
        encoder="facebook/dinov2-small",
        encoder_config={
            "model_type": "dinov2",
            "patch_size": 14,
            "image_size": 518,
            "hidden_size": 384,
            "num_hidden_layers": 12,
            "num_attention_heads": 6,
        },
        taps=(3, 6, 9, 12),
        frozen_blocks=2,
        reassembly=(48, 64, 96, 96),
        decoder_dim=64,
        detail_dim=32,
        regression_unit=10.0,
    ),
}
