"""From a recipe and a data folder to a model folder."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from reliefkit.errors import InputError
from reliefkit.jobs.height import dataset, losses
from reliefkit.jobs.height.network import HeightNetwork
from reliefkit.jobs.height.predict import InputRecipe
from reliefkit.jobs.height.recipe import Recipe, Stage
from reliefkit.jobs.height.samples import Samples
from reliefkit.jobs.height.tiles import Tile
from reliefkit.jobs.height.validation import validate
from reliefkit.raster.blocks import usable_cores
from reliefkit.runtime import onnx, pytorch
from reliefkit.runtime.folder import GRAPH, WEIGHTS, write_manifest
from reliefkit.training.export import export_onnx
from reliefkit.training.loop import Batch, fit, loaded

LARGEST_EXPORT = 100e6  # parameters; larger networks run on PyTorch
log = logging.getLogger(__name__)


class Training:
    def __init__(self, recipe: Recipe, data: Path, device: str) -> None:
        self.recipe = recipe
        self.data = data
        self.device = pytorch.find_device(device)
        self.input = InputRecipe(pixel_size=recipe.pixel_size, window=recipe.window, overlap=recipe.overlap)
        self.steps: list[int] = []
        self.held_out = {
            tile.name: tile
            for source in recipe.sources
            for tile in dataset.real_tiles(source, data)
            if any(stage.holds_out(tile.name) for stage in recipe.stages)
        }
        self.unseen = [t for name, t in self.held_out.items() if all(s.holds_out(name) for s in recipe.stages)]
        if not any(torch.from_numpy(tile.height).isfinite().any() for tile in self.unseen):
            raise InputError("Sigma is calibrated on heights that no stage trains on. Name a tile in every hold_out.")
        torch.manual_seed(recipe.seed)
        self.network = HeightNetwork(recipe.architecture)
        if self.device.type == "cpu":
            # The fused kernel's backward pass is slower on a CPU than plain products.
            self.network.encoder.vit.set_attn_implementation("eager")

    def run(self, checkpoints: Path) -> None:
        """Every stage in turn, each from its checkpoint if it has one."""
        log.info("Preparing the tiles")
        tiles = [dataset.training_tiles(source, self.data, self.recipe) for source in self.recipe.sources]
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for number, stage in enumerate(self.recipe.stages, 1):
            log.info("Stage %d of %d", number, len(self.recipe.stages))
            self.steps.append(self._run_stage(stage, tiles, checkpoints / f"stage_{number}.safetensors"))

    def _run_stage(self, stage: Stage, tiles: Sequence[Sequence[Tile]], checkpoint: Path) -> int:
        sources = [
            (source.share, kept)
            for source, its_tiles in zip(self.recipe.sources, tiles, strict=True)
            if (kept := [tile for tile in its_tiles if not stage.holds_out(tile.name)])
        ]
        if not sources:
            raise InputError("The recipe holds out every tile. Narrow its hold_out.")
        held_out = [tile for name, tile in self.held_out.items() if stage.holds_out(name)]

        def batches(first_step: int) -> Iterator[Batch]:
            samples = Samples(sources, stage.crop, stage.batch, self.recipe.seed + sum(self.steps) + first_step)
            return loaded(samples, self.device)

        def loss(batch: Batch) -> torch.Tensor:
            outputs, weights = self.network.outputs(batch["image"]), stage.loss or self.recipe.loss
            return losses.total(outputs, batch["height"], batch["allowed"], weights, self.recipe.pixel_size)

        def scores() -> str:
            return str(validate(pytorch.runner(self.network), self.input, held_out))

        return fit(self.network, batches, loss, scores, stage, checkpoint)

    def save(self, folder: Path) -> None:
        """Write the model. It is scored and calibrated as users will run it, after export."""
        log.info("Exporting and calibrating")
        network = self.network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        pytorch.save_weights(network, folder / WEIGHTS)
        network.encoder.merge_adapters()
        if sum(parameter.numel() for parameter in network.parameters()) < LARGEST_EXPORT:
            export_onnx(network, {"input": (1, 3, self.input.window, self.input.window)}, folder / GRAPH)
            validation = validate(onnx.runner(folder / GRAPH), self.input, self.unseen, usable_cores())
        else:
            validation = validate(pytorch.runner(network.to(self.device)), self.input, self.unseen)
        write_manifest(
            folder,
            "height",
            architecture=self.recipe.architecture.model_dump(),
            input=self.input.model_dump(),
            calibration=validation.calibration.model_dump(),
            training=self.recipe.model_dump(exclude={"architecture"}, exclude_none=True) | {"steps": self.steps},
            scores=validation.scores,
        )
