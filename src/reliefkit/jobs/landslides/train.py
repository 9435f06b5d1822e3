"""From a recipe and a data folder to a model folder."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from reliefkit.errors import InputError
from reliefkit.jobs.landslides import dataset
from reliefkit.jobs.landslides.features import BANDS, TERRAIN_CHANNELS
from reliefkit.jobs.landslides.network import DualEncoderUNet
from reliefkit.jobs.landslides.recipe import Recipe, Stage
from reliefkit.jobs.landslides.samples import Samples
from reliefkit.jobs.landslides.validation import validate
from reliefkit.measure.metrics import summary
from reliefkit.runtime import onnx, pytorch
from reliefkit.runtime.folder import GRAPH, WEIGHTS, write_manifest
from reliefkit.training.export import export_onnx
from reliefkit.training.loop import Batch, fit, loaded

GRAPH_INPUTS = {"optical": (1, len(BANDS), 128, 192), "terrain": (1, TERRAIN_CHANNELS, 128, 192)}
log = logging.getLogger(__name__)


def segmentation_loss(logits: Tensor, mask: Tensor) -> Tensor:
    """Cross-entropy, and the Dice loss over the whole batch, which is what F1 pools over. NaN is unlabelled."""
    known, truth = mask.isfinite().float(), mask.nan_to_num()
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, known, reduction="sum")
    found = logits.sigmoid() * known
    dice = (2 * (found * truth).sum() + 1) / (found.sum() + truth.sum() + 1)
    return 3 * entropy / known.sum().clamp_min(1) + 1 - dice


class Training:
    def __init__(self, recipe: Recipe, data: Path, device: str) -> None:
        self.recipe = recipe
        self.device = pytorch.find_device(device)
        self.steps: list[int] = []
        log.info("Preparing the scenes")
        tiles = [(source, dataset.load(source, data, recipe)) for source in recipe.sources]
        self.held_out = [t for source, its in tiles for t in its if recipe.holds_out(t.name) and not t.wants_slides]
        self.sources = [
            (source.share, kept) for source, its in tiles if (kept := [t for t in its if not recipe.holds_out(t.name)])
        ]
        if not self.sources:
            raise InputError("The recipe holds out every scene. Narrow its hold_out.")
        if not any((tile.mask == 1).any() for tile in self.held_out):
            raise InputError("The threshold is set on landslides left out of training. Name a scene in hold_out.")
        torch.manual_seed(recipe.seed)
        self.network = DualEncoderUNet(recipe.architecture)

    def run(self, checkpoints: Path) -> None:
        """Every stage in turn, each from its checkpoint if it has one."""
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for number, stage in enumerate(self.recipe.stages, 1):
            log.info("Stage %d of %d", number, len(self.recipe.stages))
            self.steps.append(self._run_stage(stage, checkpoints / f"stage_{number}.safetensors"))

    def _run_stage(self, stage: Stage, checkpoint: Path) -> int:
        def batches(first_step: int) -> Iterator[Batch]:
            seed = self.recipe.seed + sum(self.steps) + first_step
            return loaded(Samples(self.sources, self.recipe, stage, seed), self.device)

        def loss(batch: Batch) -> Tensor:
            return segmentation_loss(self.network.logits(batch["optical"], batch["terrain"]), batch["mask"])

        def scores() -> str:
            return summary(validate(pytorch.runner(self.network), self.held_out)[1])

        return fit(self.network, batches, loss, scores, stage, checkpoint)

    def save(self, folder: Path) -> None:
        """Write the model. It is scored, and its threshold set, as users will run it, after export."""
        log.info("Exporting and setting the threshold")
        network = self.network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        pytorch.save_weights(network, folder / WEIGHTS)
        export_onnx(network, GRAPH_INPUTS, folder / GRAPH, any_size=True)
        threshold, scores = validate(onnx.runner(folder / GRAPH), self.held_out)
        write_manifest(
            folder,
            "landslides",
            architecture=self.recipe.architecture.model_dump(),
            input={"bands": BANDS},
            calibration={"threshold": threshold},
            training=self.recipe.model_dump(exclude={"architecture"}, exclude_none=True) | {"steps": self.steps},
            scores=scores,
        )
