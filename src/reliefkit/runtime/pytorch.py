"""Running a network on PyTorch, and storing what was trained of it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import nn

from reliefkit.arrays import FloatArray
from reliefkit.errors import ModelError


def find_device(name: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, present in available.items() if present)
    if not available.get(name):
        raise ModelError(f"PyTorch finds no {name} device here. Pass --device cpu.")
    return torch.device(name)


def runner(network: nn.Module) -> Callable[[FloatArray], FloatArray]:
    """The network as a function of arrays, on whichever device it is."""
    device = next(network.parameters()).device

    def run(batch: FloatArray) -> FloatArray:
        with torch.inference_mode():
            answer: FloatArray = network(torch.from_numpy(batch).to(device)).cpu().numpy()
        return answer

    return run


def trained_parameters(network: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}


def save_weights(network: nn.Module, path: Path) -> None:
    """Only what was trained, at half precision. A pretrained encoder is named, not stored."""
    weights = {name: p.detach().cpu().half().contiguous() for name, p in trained_parameters(network).items()}
    path.write_bytes(save(weights))  # save_file would make it readable by its owner only


def load_weights(network: nn.Module, path: Path, *, new_parts: tuple[str, ...] = ()) -> None:
    """The file must hold every trained parameter, apart from those of the modules named in `new_parts`."""
    weights = load_file(path)
    shapes = {name: parameter.shape for name, parameter in trained_parameters(network).items()}
    missing = [name for name in shapes if name not in weights and name.partition(".")[0] not in new_parts]
    if misfits := missing + [name for name, values in weights.items() if shapes.get(name) != values.shape]:
        raise ModelError(f"{path} does not fit the architecture, at {misfits[0]}. Use the model's own model.json.")
    network.load_state_dict(weights, strict=False)
