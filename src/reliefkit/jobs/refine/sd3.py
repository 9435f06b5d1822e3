"""The paper's backbone: Stable Diffusion 3 with its text stream pruned, on the latents of its VAE."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from reliefkit.errors import require
from reliefkit.jobs.refine.architecture import SD3Sizes
from reliefkit.jobs.refine.network import FrameEmbedding, Part, Refiner, add_to_first, zeroed
from reliefkit.runtime.pytorch import download

require("diffusers", extra="train", purpose="The sd3 backbone")

import diffusers  # noqa: E402
from diffusers.models.transformers import transformer_sd3  # noqa: E402

VOID = -1.0


class Stream(nn.Module):
    """The image half of an MM-DiT: patches, the time step with s and u beside it, and self-attention blocks."""

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.patches = transformer.pos_embed
        self.time = nn.Sequential(transformer.time_text_embed.time_proj, transformer.time_text_embed.timestep_embedder)
        self.frame = FrameEmbedding(transformer.inner_dim)
        self.blocks = nn.ModuleList(_pruned(block, transformer.config) for block in transformer.transformer_blocks)

    def embed(self, x: Tensor, t: Tensor, frame: Tensor) -> tuple[Tensor, Tensor]:
        # SD3 counts time from 1000 at the noise down to 0.
        return self.patches(x), self.time(1000 * (1 - t)) + self.frame(frame)


def _pruned(joint: Any, config: Any) -> nn.Module:
    heads, head_width = config.num_attention_heads, config.attention_head_dim
    with torch.device("meta"):
        block: nn.Module = transformer_sd3.SD3SingleTransformerBlock(heads * head_width, heads, head_width)
    weights = joint.state_dict()
    block.load_state_dict({name: weights[name] for name in block.state_dict()}, assign=True)
    return block


class Backbone(nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.stream = Stream(transformer)
        self.norm, self.head = transformer.norm_out, transformer.proj_out


class ControlNet(nn.Module):
    """A copy of the backbone's first blocks, whose outputs are added to it through layers that start at zero."""

    def __init__(self, backbone: Stream, blocks: int, *, patch_outputs: int = 0) -> None:
        super().__init__()
        self.stream = copy.deepcopy(backbone, {id(backbone.blocks): copy.deepcopy(backbone.blocks[:blocks])})
        self.condition = zeroed(copy.deepcopy(backbone.patches.proj))
        width = self.condition.out_channels
        self.links = nn.ModuleList(zeroed(nn.Linear(width, width)) for _ in range(blocks))
        if patch_outputs:
            self.head = zeroed(nn.Linear(width, patch_outputs))

    def forward(self, x: Tensor, t: Tensor, frame: Tensor, condition: Tensor) -> list[Tensor]:
        count = len(condition)
        tokens, embedding = self.stream.embed(x[:count], t[:count], frame[:count])
        tokens = tokens + self.condition(condition).flatten(2).mT
        residuals = []
        for block, link in zip(self.stream.blocks, self.links, strict=True):
            tokens = block(tokens, embedding)
            residuals.append(link(tokens))
        return residuals


class SD3Refiner(Refiner):
    backbone: Backbone
    image_control: ControlNet
    dsm_control: ControlNet

    def __init__(self, sizes: SD3Sizes, *, pretrained: bool) -> None:
        super().__init__()
        transformer, vae = _load(sizes, pretrained)
        self.vae: Any = vae.requires_grad_(False)
        self.patch: int = transformer.config.patch_size
        self.backbone = Backbone(transformer)
        self.image_control = ControlNet(self.backbone.stream, sizes.control_blocks)
        self.dsm_control = ControlNet(self.backbone.stream, sizes.control_blocks, patch_outputs=self.patch**2)

    def forward(self, x: Tensor, t: Tensor, frame: Tensor, dsm: Tensor | None, image: Tensor | None) -> Tensor:
        controls = [] if dsm is None else [self.dsm_control(x, t, frame, dsm)]
        if image is not None:
            seen = functional.avg_pool2d(image[:, :1], self.patch).flatten(2).mT
            controls.append([seen * added for added in self.image_control(x, t, frame, image[:, 1:])])
        tokens, embedding = self.backbone.stream.embed(x, t, frame)
        blocks = self.backbone.stream.blocks
        for index, block in enumerate(blocks):
            tokens = block(tokens, embedding)
            for residuals in controls:
                tokens = add_to_first(tokens, residuals[index * len(residuals) // len(blocks)])
        tokens = self.backbone.norm(tokens, embedding)
        toward_noise = self._unpatch(self.backbone.head(tokens), x)
        log_error = torch.zeros_like(x[:, :1]) if dsm is None else self._unpatch(self.dsm_control.head(tokens), x)
        return torch.cat([x - (1 - t[:, None, None, None]) * toward_noise, log_error], 1)

    def encode(self, heights: Tensor) -> Tensor:
        return self._latent(heights.expand(-1, 3, -1, -1))

    def decode(self, state: Tensor) -> Tensor:
        colours: Tensor = self.vae.decode(state / self.vae.config.scaling_factor + self.vae.config.shift_factor).sample
        return colours.float().mean(1, keepdim=True)

    def encode_noise(self, noise: Tensor) -> Tensor:
        cells = functional.pixel_unshuffle(noise, 2 ** (len(self.vae.config.block_out_channels) - 1))
        return cells[:, : self.vae.config.latent_channels]

    def encode_dsm(self, channels: Tensor) -> Tensor:
        return self.encode(torch.where(channels[:, :1] > 0, channels[:, 1:2], VOID))

    def encode_image(self, channels: Tensor) -> Tensor:
        latent = self._latent(channels[:, 1:])
        return torch.cat(
            [functional.adaptive_avg_pool2d(channels[:, :1], (latent.shape[2], latent.shape[3])), latent], 1
        )

    def start(self, part: Part) -> None:
        """A ControlNet starts from the backbone as it has been tuned."""
        if part in ("image", "dsm"):
            control = self.image_control if part == "image" else self.dsm_control
            control.stream.load_state_dict(self.backbone.stream.state_dict(), strict=False)

    def _latent(self, colours: Tensor) -> Tensor:
        latent: Tensor = self.vae.encode(colours).latent_dist.mode().float()
        return (latent - self.vae.config.shift_factor) * self.vae.config.scaling_factor  # type: ignore[no-any-return]

    def _unpatch(self, tokens: Tensor, like: Tensor) -> Tensor:
        rows, cols = like.shape[2:]
        patches = tokens.float().reshape(
            len(tokens), rows // self.patch, cols // self.patch, self.patch, self.patch, -1
        )
        return patches.permute(0, 5, 1, 3, 2, 4).reshape(len(tokens), -1, rows, cols)


def _load(sizes: SD3Sizes, pretrained: bool) -> tuple[Any, Any]:
    kinds: Any = diffusers
    checkpoint = sizes.checkpoint if pretrained else None
    # A random VAE is frozen and never stored, so it has to come out the same every time.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        vae = (
            download(kinds.AutoencoderKL, checkpoint, subfolder="vae")
            if checkpoint
            else kinds.AutoencoderKL(**sizes.vae)
        )
    if checkpoint and not sizes.from_scratch:
        return download(kinds.SD3Transformer2DModel, checkpoint, subfolder="transformer"), vae
    return kinds.SD3Transformer2DModel(**sizes.transformer), vae
