"""A height model folder, made ready to run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel, ValidationError

from reliefkit.errors import ModelError, first_problem, require
from reliefkit.jobs.height.architecture import Architecture
from reliefkit.jobs.height.predict import Calibration, InputRecipe, Network
from reliefkit.runtime import onnx
from reliefkit.runtime.folder import GRAPH, WEIGHTS, Model

if TYPE_CHECKING:
    from reliefkit.jobs.height.network import HeightNetwork

Section = TypeVar("Section", bound=BaseModel)


@dataclass(frozen=True)
class HeightModel:
    source: Model
    network: Network
    recipe: InputRecipe
    calibration: Calibration

    @classmethod
    def load(cls, model: Model, device: str = "cpu") -> HeightModel:
        """On ONNX Runtime where it can, and on PyTorch for a GPU or a model with no graph."""
        recipe = _section(model, InputRecipe, model.manifest.input)
        calibration = _section(model, Calibration, model.manifest.calibration)
        if device == "cpu" and GRAPH in model.manifest.sha256:
            return cls(model, onnx.runner(model.file(GRAPH)), recipe, calibration)
        require("torch", extra="train", purpose=f"Running {model.name} on {device}")
        from reliefkit.runtime import pytorch

        target = pytorch.find_device(device)
        network = load_network(model)
        network.encoder.merge_adapters()
        return cls(model, pytorch.runner(network.to(target)), recipe, calibration)


def load_network(model: Model) -> HeightNetwork:
    from reliefkit.jobs.height.network import HeightNetwork
    from reliefkit.runtime.pytorch import load_weights

    network = HeightNetwork(_section(model, Architecture, model.manifest.architecture))
    load_weights(network, model.file(WEIGHTS))
    return network.eval()


def _section(model: Model, kind: type[Section], values: object) -> Section:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise ModelError(f"{model.name} is damaged ({first_problem(error)}). Copy the model again.") from error
