"""Training a landslide model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.nn import functional

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.jobs.landslides import dataset
from reliefkit.jobs.landslides.features import BANDS, TERRAIN_CHANNELS
from reliefkit.jobs.landslides.model import load_network
from reliefkit.jobs.landslides.network import DualEncoderUNet
from reliefkit.jobs.landslides.recipe import Recipe, Stage
from reliefkit.jobs.landslides.samples import Samples
from reliefkit.jobs.landslides.validation import predict_tile, validate
from reliefkit.runtime import pytorch
from reliefkit.training.batches import Batch
from reliefkit.training.spool import Spool
from reliefkit.training.stages import BaseTraining, Runner, Scores

GRAPH_INPUTS = {"optical": (1, len(BANDS), 128, 192), "terrain": (1, TERRAIN_CHANNELS, 128, 192)}


def segmentation_loss(logits: Tensor, mask: Tensor) -> Tensor:
    """Cross-entropy, and the Dice loss over the whole batch, which is what F1 pools over. NaN is unlabelled."""
    known, truth = mask.isfinite().float(), mask.nan_to_num()
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, known, reduction="sum")
    found = logits.sigmoid() * known
    dice = (2 * (found * truth).sum() + 1) / (found.sum() + truth.sum() + 1)
    return 3 * entropy / known.sum().clamp_min(1) + 1 - dice


class Training(BaseTraining[Recipe]):
    job, tolerance = "landslides", 0.01
    network: DualEncoderUNet
    unseen: list[dataset.Tile]

    def load(self, data: Path, spool: Spool) -> None:
        self.sources, self.unseen = [], []
        for source in self.recipe.sources:
            tiles = list(map(spool.keep, dataset.load(source, data, self.recipe)))
            tiles = [replace(tile, held_out=True) if self.recipe.holds_out(tile.name) else tile for tile in tiles]
            self.unseen += [tile for tile in tiles if tile.held_out and not tile.wants_slides]
            if kept := [tile for tile in tiles if not tile.held_out]:
                self.sources.append((source.share, kept))
        if not self.sources:
            raise InputError("The recipe holds out every scene. Narrow its hold_out.")
        if not any((tile.mask == 1).any() for tile in self.unseen):
            raise InputError(
                "The threshold is set on landslides left out of training, and there are none. "
                "Add more landslides, or name a scene in hold_out."
            )

    def build(self) -> None:
        self.network = load_network(self.start) if self.start else DualEncoderUNet(self.recipe.architecture)

    def samples(self, stage: Stage, seed: int) -> Samples:
        return Samples(self.sources, self.recipe, stage, seed)

    def begin(self, stage: Stage) -> Callable[[Batch], Tensor]:
        return lambda batch: segmentation_loss(self.network.logits(batch["optical"], batch["terrain"]), batch["mask"])

    def validate(self, stage: Stage) -> Scores:
        return validate(pytorch.runner(self.network), self.unseen)[1]

    def probe(self, network: Runner) -> FloatArray:
        return predict_tile(network, next(tile for tile in self.unseen if (tile.mask == 1).any()))

    def finish(self, folder: Path) -> dict[str, Any]:
        threshold, scores = validate(self.export(GRAPH_INPUTS, folder, any_size=True), self.unseen)
        return {"input": {"bands": BANDS}, "calibration": {"threshold": threshold}, "scores": scores}
