"""Running a network on PyTorch, and storing what was trained of it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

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


def download(kind: Any, name: str, **options: Any) -> Any:
    """A pretrained network of a transformers or diffusers class, from Hugging Face or a folder."""
    try:
        return kind.from_pretrained(name, use_safetensors=True, **options)
    except OSError as error:
        raise ModelError(
            f"{name} could not be downloaded. Check the connection and, "
            "if it is gated, that you have been given access and are logged in to Hugging Face."
        ) from error


def runner(network: nn.Module, method: str = "forward") -> Callable[..., FloatArray]:
    """One of the network's methods as a function of arrays, on whichever device it is."""
    device = next(network.parameters()).device

    def run(*inputs: FloatArray) -> FloatArray:
        with torch.inference_mode():
            tensors = (torch.from_numpy(values).to(device) for values in inputs)
            answer: FloatArray = getattr(network, method)(*tensors).cpu().numpy()
        return answer

    return run


def trained_parameters(network: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}


def learned_state(network: nn.Module) -> dict[str, torch.Tensor]:
    """The trained parameters, and the statistics that batch normalisation has gathered."""
    statistics = {name: values for name, values in network.named_buffers() if ".running_" in name}
    return {**trained_parameters(network), **statistics}


def save_weights(network: nn.Module, path: Path) -> None:
    """Only what was trained, at half precision. A pretrained encoder is named, not stored."""
    weights = {name: p.detach().cpu().half().contiguous() for name, p in learned_state(network).items()}
    path.write_bytes(save(weights))  # save_file would make it readable by its owner only


def load_weights(network: nn.Module, path: Path, *, new_parts: tuple[str, ...] = ()) -> None:
    """The file must hold every trained parameter, apart from those of the modules named in `new_parts`."""
    weights = load_file(path)
    shapes = {name: parameter.shape for name, parameter in learned_state(network).items()}
    missing = [name for name in shapes if name not in weights and name.partition(".")[0] not in new_parts]
    if misfits := missing + [name for name, values in weights.items() if shapes.get(name) != values.shape]:
        raise ModelError(f"{path} does not fit the architecture, at {misfits[0]}. Use the model's own model.json.")
    network.load_state_dict(weights, strict=False)
