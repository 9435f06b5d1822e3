"""A pretrained ViT with four taps, frozen and tuned through low-rank adapters."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from reliefkit.jobs.height.architecture import Architecture
from reliefkit.runtime.pytorch import download


class Adapter(nn.Module):
    """A low-rank change to a linear layer's weight (LoRA), which starts at zero."""

    def __init__(self, linear: nn.Linear, rank: int) -> None:
        super().__init__()
        self.down = nn.Linear(linear.in_features, rank, bias=False)
        self.up = nn.Linear(rank, linear.out_features)
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def add_to_output(self, _linear: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Any:
        return output + self.up(self.down(inputs[0]))


class Encoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture, *, pretrained: bool) -> None:
        super().__init__()
        self.taps = architecture.taps
        self.vit = _load_vit(architecture, pretrained).requires_grad_(False)
        self.patch: int = self.vit.config.patch_size
        self.channels: int = self.vit.config.hidden_size
        self.register_buffer("mean", torch.tensor(architecture.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(architecture.std).view(3, 1, 1), persistent=False)
        # Adapters are stored by position, so saved weights outlive transformers renaming its layers.
        self.adapters = nn.ModuleList(
            Adapter(layer, architecture.adapter_rank) for layer in self._adapted(architecture)
        )
        self._hooks = [
            (layer, adapter, layer.register_forward_hook(adapter.add_to_output))
            for layer, adapter in zip(self._adapted(architecture), self.adapters, strict=True)
            if isinstance(adapter, Adapter)
        ]

    def _adapted(self, architecture: Architecture) -> list[nn.Linear]:
        if not architecture.adapter_rank:
            return []
        blocks = next(module for module in self.vit.modules() if isinstance(module, nn.ModuleList))
        tuned = blocks[architecture.frozen_blocks :]
        return [layer for layer in tuned.modules() if isinstance(layer, nn.Linear)]

    def forward(self, image: Tensor) -> list[Tensor]:
        """(batch, 3, H, W) in 0 to 1 -> four of (batch, channels, H / patch, W / patch)."""
        rows, cols = image.shape[2] // self.patch, image.shape[3] // self.patch
        states = self.vit((image - self.mean) / self.std, output_hidden_states=True).hidden_states
        # The class and register tokens come first.
        tokens = (nn.functional.layer_norm(states[tap][:, -rows * cols :], (self.channels,)) for tap in self.taps)
        return [torch.unflatten(tap, 1, (rows, cols)).permute(0, 3, 1, 2) for tap in tokens]

    def train(self, mode: bool = True) -> Encoder:
        # In training mode DINOv3 jitters its position codes, which a frozen encoder gains nothing from.
        super().train(mode)
        self.vit.eval()
        return self

    @torch.no_grad()
    def merge_adapters(self) -> None:
        """Fold the adapters into the ViT's weights, so that they cost nothing to run. There is no way back."""
        for layer, adapter, hook in self._hooks:
            layer.weight += adapter.up.weight @ adapter.down.weight
            bias = adapter.up.bias if layer.bias is None else layer.bias + adapter.up.bias
            layer.bias = nn.Parameter(bias.clone(), requires_grad=False)
            hook.remove()
        self._hooks, self.adapters = [], nn.ModuleList()


def _load_vit(architecture: Architecture, pretrained: bool) -> Any:
    # Only weights come from the encoder's repository: its own configuration could name code to run.
    config = AutoConfig.for_model(**architecture.encoder_config)
    if not pretrained or architecture.encoder is None:
        # A random encoder is frozen and never stored, so it has to come out the same every time.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return AutoModel.from_config(config)  # type: ignore[no-untyped-call]
    return download(AutoModel, architecture.encoder, config=config, trust_remote_code=False)
