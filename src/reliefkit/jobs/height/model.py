"""A height model folder, made ready to run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from reliefkit.jobs.height.architecture import Architecture
from reliefkit.jobs.height.predict import InputRecipe, Network
from reliefkit.measure.calibration import Calibration
from reliefkit.runtime import onnx
from reliefkit.runtime.folder import WEIGHTS, Model

if TYPE_CHECKING:
    from reliefkit.jobs.height.network import HeightNetwork


@dataclass(frozen=True)
class HeightModel:
    source: Model
    network: Network
    recipe: InputRecipe
    calibration: Calibration

    @classmethod
    def load(cls, model: Model, device: str = "cpu") -> HeightModel:
        recipe = model.section(InputRecipe, model.manifest.input)
        calibration = model.section(Calibration, model.manifest.calibration)
        if graph := model.graph_for(device):
            return cls(model, onnx.runner(graph), recipe, calibration)
        from reliefkit.runtime import pytorch

        target = pytorch.find_device(device)
        network = load_network(model)
        network.encoder.merge_adapters()
        return cls(model, pytorch.runner(network.to(target)), recipe, calibration)


def load_network(model: Model) -> HeightNetwork:
    from reliefkit.jobs.height.network import HeightNetwork
    from reliefkit.runtime.pytorch import load_weights

    network = HeightNetwork(model.section(Architecture, model.manifest.architecture))
    load_weights(network, model.file(WEIGHTS))
    return network.eval()
