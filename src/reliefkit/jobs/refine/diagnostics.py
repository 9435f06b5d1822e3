"""The paper's checks on a backbone: what its VAE loses, and how like real surfaces its own are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from reliefkit.arrays import FloatArray
from reliefkit.jobs.refine import flow
from reliefkit.jobs.refine.network import Refiner
from reliefkit.measure import metrics
from reliefkit.runtime.pytorch import download
from reliefkit.training.batches import Batch

FEATURES = "facebook/dinov2-small"
STEPS = 50


@torch.inference_mode()
def round_trip(network: Refiner, batches: Sequence[Batch]) -> dict[str, float]:
    """The error in metres of encoding and decoding references: a floor under the backbone's own."""
    back, original = [], []
    for batch in batches:
        s, scored = batch["frame"][:, :1, None, None], batch["scored"] > 0
        back.append((s * network.decode(network.encode(batch["target"])))[scored])
        original.append((s * batch["target"])[scored])
    return metrics.height_errors(torch.cat(back).cpu().numpy(), torch.cat(original).cpu().numpy())


@torch.inference_mode()
def frechet(network: Refiner, timing: flow.Timing, batches: Sequence[Batch]) -> float:
    """Between DINOv2's features of the batches' references, and of as many surfaces that the backbone makes up."""
    from transformers import AutoModel

    encoder = download(AutoModel, FEATURES, trust_remote_code=False).to(batches[0]["target"].device)

    def features(surface: Tensor) -> FloatArray:
        picture = functional.interpolate(surface[None], (224, 224), mode="bilinear", antialias=True)
        return np.asarray(encoder(picture.expand(-1, 3, -1, -1)).pooler_output[0].cpu())

    real = [features(target) for batch in batches for target in batch["target"]]
    made = [
        features(_made_up(network, timing, noise, frame))
        for batch in batches
        for noise, frame in zip(batch["noise"], batch["frame"], strict=True)
    ]
    return metrics.frechet_distance(np.array(real), np.array(made))


def _made_up(network: Refiner, timing: flow.Timing, noise: Tensor, frame: Tensor) -> Tensor:
    def predict(x: Tensor, t: float) -> Tensor:
        return network(x, x.new_tensor([t]), frame[None], None, None)[:, :-1]  # type: ignore[no-any-return]

    end = flow.euler(predict, network.encode_noise(noise[None]), timing.steps(STEPS, float(frame[0])))
    return network.decode(end)[0]
