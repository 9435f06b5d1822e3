"""A landslide model folder, made ready to run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from reliefkit.jobs.landslides.architecture import Architecture
from reliefkit.jobs.landslides.predict import Network
from reliefkit.runtime import onnx
from reliefkit.runtime.folder import WEIGHTS, Model

if TYPE_CHECKING:
    from reliefkit.jobs.landslides.network import DualEncoderUNet


class Calibration(BaseModel, frozen=True, extra="forbid"):
    threshold: float = Field(gt=0, lt=1)
    """Chosen on the scenes left out of training."""


@dataclass(frozen=True)
class LandslideModel:
    source: Model
    network: Network
    threshold: float

    @classmethod
    def load(cls, model: Model, device: str = "cpu") -> LandslideModel:
        threshold = model.section(Calibration, model.manifest.calibration).threshold
        if graph := model.graph_for(device):
            return cls(model, onnx.Runner(graph), threshold)
        from reliefkit.runtime import pytorch

        return cls(model, pytorch.runner(load_network(model).to(pytorch.find_device(device))), threshold)


def load_network(model: Model) -> DualEncoderUNet:
    from reliefkit.jobs.landslides.network import DualEncoderUNet
    from reliefkit.runtime.pytorch import load_weights

    network = DualEncoderUNet(model.section(Architecture, model.manifest.architecture), pretrained=False)
    load_weights(network, model.file(WEIGHTS))
    return network.eval()
