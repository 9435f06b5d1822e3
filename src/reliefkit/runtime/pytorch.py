"""Running a network on PyTorch, and storing what was trained of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from reliefkit.arrays import FloatArray
from reliefkit.errors import ModelError
from reliefkit.runtime.batching import batched

BATCH = 8  # windows at most


def find_device(name: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, present in available.items() if present)
    if not available.get(name):
        raise ModelError(f"PyTorch finds no {name} device here. Pass --device cpu.")
    return torch.device(name)


def download(kind: Any, name: str, **options: Any) -> Any:
    """A pretrained network of a transformers or diffusers class, from Hugging Face or a folder."""
    with _downloading(name):
        return kind.from_pretrained(name, use_safetensors=True, **options)


def download_weights(name: str) -> dict[str, torch.Tensor]:
    from huggingface_hub import hf_hub_download

    with _downloading(name):
        return load_file(hf_hub_download(name, "model.safetensors"))


@contextmanager
def _downloading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(
            f"{name} could not be downloaded. Check the connection and, "
            "if it is gated, that you have been given access and are logged in to Hugging Face."
        ) from error


def runner(network: nn.Module, method: str = "forward") -> Callable[..., FloatArray]:
    """One of the network's methods as a function of arrays, for a batch of one, on whichever device it is."""
    device = next(network.parameters()).device
    on_cuda = device.type == "cuda"

    def run(*inputs: FloatArray) -> FloatArray:
        # On a stream of its own, a batch's copies overlap the last one's kernels.
        stream = torch.cuda.stream(torch.cuda.Stream(device)) if on_cuda else nullcontext()  # type: ignore[no-untyped-call]
        with torch.inference_mode(), stream, torch.autocast(device.type, torch.float16, enabled=device.type != "cpu"):
            tensors = (torch.from_numpy(values) for values in inputs)
            moved = [
                (values.pin_memory() if on_cuda else values).to(device, non_blocking=on_cuda) for values in tensors
            ]
            answer: FloatArray = getattr(network, method)(*moved).float().cpu().numpy()
        return answer

    if on_cuda:
        torch.cuda.synchronize(device)  # the weights were written on another stream
    return run if device.type == "cpu" else batched(run, BATCH, lanes=2 if on_cuda else 1)


def channel_softmax(logits: torch.Tensor) -> torch.Tensor:
    """Spelt out for export: ONNX Runtime's own is several times slower along any axis but the last."""
    if not torch.onnx.is_in_onnx_export():
        return logits.softmax(1)
    powers = (logits - logits.amax(1, keepdim=True)).exp()
    return powers / powers.sum(1, keepdim=True)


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
    try:
        weights = load_file(path)
    except SafetensorError as error:
        raise ModelError(f"{path} is not a safetensors file. Copy the model again.") from error
    shapes = {name: parameter.shape for name, parameter in learned_state(network).items()}
    missing = [name for name in shapes if name not in weights and name.partition(".")[0] not in new_parts]
    if misfits := missing + [name for name, values in weights.items() if shapes.get(name) != values.shape]:
        raise ModelError(f"{path} does not fit the architecture, at {misfits[0]}. Use the model's own model.json.")
    network.load_state_dict(weights, strict=False)
