"""Where training runs: one device, or one for each process that `accelerate launch` or `torchrun` started."""

from __future__ import annotations

from datetime import timedelta

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

from reliefkit.runtime.pytorch import find_device


def accelerator_for(name: str) -> Accelerator:
    device = find_device(name)
    return Accelerator(
        cpu=device.type == "cpu",
        mixed_precision="bf16" if _has_fast_bfloat16(device) else "no",
        kwargs_handlers=[
            # A batch may hold nothing for one of a network's parts, such as an image for its ControlNet.
            DistributedDataParallelKwargs(find_unused_parameters=True),
            # The others wait while the first process prepares the data or validates.
            InitProcessGroupKwargs(backend=None, timeout=timedelta(days=1)),
        ],
    )


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported()
