"""The sizes of the height networks. Plain data, so that reading a model needs no PyTorch."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, PositiveInt, field_validator

ENCODERS = ("dinov2", "dinov2_with_registers", "dinov3_vit")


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

    @field_validator("encoder_config")
    @classmethod
    def _is_only_a_shape(cls, config: dict[str, Any]) -> dict[str, Any]:
        """Other settings can have transformers download a kernel and run it."""
        sizes = {name: value for name, value in config.items() if name != "model_type"}
        plain = all(isinstance(value, int | float) and not name.startswith("_") for name, value in sizes.items())
        if config.get("model_type") not in ENCODERS or "patch_size" not in sizes or not plain:
            raise ValueError(f"give a model_type ({' or '.join(ENCODERS)}), a patch_size, and otherwise only numbers")
        return config

    @property
    def multiple(self) -> int:
        """Of a window's sides."""
        return int(self.encoder_config["patch_size"])


class StudentSizes(BaseModel, frozen=True, extra="forbid"):
    resnet: str | None = None
    """The Hugging Face id of a ResNet-18 to start from, or None for random weights."""
    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    """Of the decoder at a half of the resolution, at a quarter, and so on."""
    max_height: float = 120.0

    @property
    def multiple(self) -> int:
        return 16


Sizes = Architecture | StudentSizes

PRESETS: dict[str, Sizes] = {
    "fast": StudentSizes(resnet="timm/resnet18.a1_in1k", widths=(16, 40, 64, 128)),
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
