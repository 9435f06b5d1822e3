"""Training a height model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.jobs.height import dataset, losses
from reliefkit.jobs.height.model import load_network
from reliefkit.jobs.height.network import Estimator, HeightNetwork, build
from reliefkit.jobs.height.recipe import Recipe, Stage
from reliefkit.jobs.height.samples import Samples
from reliefkit.jobs.height.tiles import Tile
from reliefkit.jobs.height.validation import predict_tile, validate
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.tiling import Window
from reliefkit.runtime import pytorch
from reliefkit.training.batches import Batch
from reliefkit.training.spool import Spool
from reliefkit.training.stages import BaseTraining, Runner, Scores, some

LARGEST_EXPORT = 100e6  # parameters; larger networks run on PyTorch
TYPICAL_CROPS = 64  # that set the ranges of 8-bit convolutions


class Training(BaseTraining[Recipe]):
    job, tolerance = "height", 0.5
    network: Estimator

    def load(self, data: Path, spool: Spool) -> None:
        recipe = self.recipe
        self.sources: list[tuple[float, list[Tile]]] = []
        self.held_out: list[Tile] = []
        read = set()
        for source in recipe.sources:
            tiles = list(map(spool.keep, dataset.generated_tiles(source, recipe)))
            for tile in dataset.real_tiles(source, data):
                if source.tiles not in read and any(stage.holds_out(tile) for stage in recipe.stages):
                    self.held_out.append(spool.keep(tile))
                if not all(stage.holds_out(tile) for stage in recipe.stages):
                    tiles += map(spool.keep, dataset.for_training(tile, source, recipe))
            read.add(source.tiles)
            self.sources.append((source.share, tiles))
        self.unseen = [tile for tile in self.held_out if all(stage.holds_out(tile) for stage in recipe.stages)]
        if not any(np.isfinite(tile.height).any() for tile in self.unseen):
            raise InputError(
                "Sigma is calibrated on heights that no stage trains on, and there are none. "
                "Add sites with heights, or name one in every hold_out."
            )

    def build(self) -> None:
        self.network = load_network(self.start) if self.start else build(self.recipe.architecture)
        if self.accelerator.device.type == "cpu":
            self._use_plain_attention()

    def samples(self, stage: Stage, seed: int) -> Samples:
        sources = [(share, kept) for share, its in self.sources if (kept := [t for t in its if not stage.holds_out(t)])]
        if not sources:
            raise InputError("The recipe holds out every tile. Narrow its hold_out.")
        crop = stage.crop + -stage.crop % self.recipe.architecture.multiple
        return Samples(sources, crop, stage.batch, seed, self.recipe.untouched)

    def begin(self, stage: Stage) -> Callable[[Batch], Tensor]:
        def loss(batch: Batch) -> Tensor:
            outputs, weights = self.network.outputs(batch["image"]), stage.loss or self.recipe.loss
            return losses.total(outputs, batch["height"], batch["allowed"], weights, self.recipe.pixel_size)

        return loss

    def validate(self, stage: Stage) -> Scores:
        tiles = _some([tile for tile in self.held_out if stage.holds_out(tile)], 6e6)
        return validate(pytorch.runner(self.network), self.recipe.input, tiles).scores

    def probe(self, network: Runner) -> FloatArray:
        tile = self.unseen[0]
        middle = np.median(np.argwhere(~np.isnan(tile.image[0])), axis=0).astype(int).tolist()
        window = Window(*middle, *middle).grown(160).overlap(Window.whole(tile.height.shape))
        return np.asarray(predict_tile(network, self.recipe.input, tile.cut(window))[0])

    def finish(self, folder: Path) -> dict[str, Any]:
        self.network.finish()
        if sum(parameter.numel() for parameter in self.network.parameters()) < LARGEST_EXPORT:
            network, workers = self._exported(folder), usable_cores()
        else:
            network, workers = pytorch.runner(self.network.to(self.accelerator.device)), 1
        with_heights = [tile for tile in self.unseen if np.isfinite(tile.height).any()]
        others = [tile for tile in self.unseen if np.isnan(tile.height).all()]
        validation = validate(network, self.recipe.input, [*_some(with_heights, 30e6), *_some(others, 30e6)], workers)
        calibration = validation.calibration.model_dump()
        return {
            "input": self.recipe.input.model_dump(exclude_none=True),
            "calibration": calibration,
            "scores": validation.scores,
        }

    def _exported(self, folder: Path) -> Runner:
        inputs = {"input": (1, 3, self.recipe.window, self.recipe.window)}
        if isinstance(self.network, HeightNetwork):
            self._use_plain_attention()
            return self.export(inputs, folder)
        batches = self.samples(self.recipe.stages[-1].model_copy(update={"batch": 1}), self.recipe.seed)
        typical = [{"input": batch["image"].contiguous().numpy()} for batch in islice(batches, TYPICAL_CROPS)]
        return self.export(inputs, folder, any_size=True, typical=typical)

    def _use_plain_attention(self) -> None:
        """On a CPU, the fused kernel's backward pass is slower than plain products, and so is its export."""
        if isinstance(self.network, HeightNetwork):
            self.network.encoder.vit.set_attn_implementation("eager")


def _some(tiles: Sequence[Tile], pixels: float) -> Sequence[Tile]:
    return some(tiles, lambda tile: tile.height.size, pixels)
