"""A height model folder, made ready to run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import RootModel

from reliefkit.jobs.height.architecture import Architecture, Sizes
from reliefkit.jobs.height.predict import InputRecipe, Network
from reliefkit.measure.calibration import Calibration
from reliefkit.runtime import onnx
from reliefkit.runtime.folder import WEIGHTS, Model

if TYPE_CHECKING:
    from reliefkit.jobs.height.network import Estimator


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
            return cls(model, onnx.Runner(graph), recipe, calibration)
        from reliefkit.runtime import pytorch

        target = pytorch.find_device(device)
        network = load_network(model)
        network.finish()
        return cls(model, pytorch.runner(network.to(target)), recipe, calibration)


def load_network(model: Model) -> Estimator:
    from reliefkit.jobs.height.network import build
    from reliefkit.runtime.pytorch import load_weights

    sizes = model.section(RootModel[Sizes], model.manifest.architecture).root
    # Only a frozen encoder is missing from the model's own weights.
    network = build(sizes, pretrained=isinstance(sizes, Architecture))
    load_weights(network, model.file(WEIGHTS))
    return network.eval()
