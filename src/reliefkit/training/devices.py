"""Where training runs: one device, or one for each process that `accelerate launch` or `torchrun` started."""

from __future__ import annotations

import ctypes
import platform
from datetime import timedelta

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

from reliefkit.runtime.pytorch import find_device

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def accelerator_for(name: str) -> Accelerator:
    device = find_device(name)
    if device.type == "cpu" and platform.libc_ver()[0] == "glibc":
        _keep_freed_memory()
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


def _keep_freed_memory() -> None:
    """Or each step gives its activations back to the system, and the next spends a fifth of its time on new pages."""
    for setting, size in ((M_TRIM_THRESHOLD, 2**31 - 1), (M_MMAP_THRESHOLD, 2**25)):
        ctypes.CDLL(None).mallopt(setting, size)


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported()
