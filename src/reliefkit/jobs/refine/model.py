"""A refine model folder, made ready to run."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from pydantic import RootModel

from reliefkit.jobs.refine.architecture import Architecture
from reliefkit.jobs.refine.predict import InputRecipe
from reliefkit.jobs.refine.sampling import Network
from reliefkit.measure.calibration import Calibration
from reliefkit.runtime import onnx
from reliefkit.runtime.folder import WEIGHTS, Model

if TYPE_CHECKING:
    from reliefkit.jobs.refine.network import Refiner


@dataclass(frozen=True)
class RefineModel:
    source: Model
    network: Network
    recipe: InputRecipe
    calibration: Calibration

    @classmethod
    def load(cls, model: Model, device: str = "cpu") -> RefineModel:
        recipe = model.section(InputRecipe, model.manifest.input)
        calibration = model.section(Calibration, model.manifest.calibration)
        if graph := model.graph_for(device):
            return cls(model, Network(onnx.Runner(graph)), recipe, calibration)
        from reliefkit.runtime.pytorch import find_device

        target = find_device(device)
        return cls(model, on_pytorch(load_network(model).to(target)), recipe, calibration)


def load_network(model: Model) -> Refiner:
    from reliefkit.jobs.refine.network import build
    from reliefkit.runtime.pytorch import load_weights

    network = build(model.section(RootModel[Architecture], model.manifest.architecture).root)
    load_weights(network, model.file(WEIGHTS))
    return network.eval()


def on_pytorch(network: Refiner) -> Network:
    from reliefkit.runtime.pytorch import runner

    return Network(*(runner(network, method.name) for method in fields(Network)))
