"""From a recipe and a data folder to a model folder."""

from __future__ import annotations

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch

from reliefkit.errors import InputError
from reliefkit.jobs.refine import dataset, diagnostics, losses
from reliefkit.jobs.refine.architecture import PixelSizes
from reliefkit.jobs.refine.model import on_pytorch
from reliefkit.jobs.refine.network import build
from reliefkit.jobs.refine.pairs import Pair
from reliefkit.jobs.refine.patch import DSM_CHANNELS, IMAGE_CHANNELS
from reliefkit.jobs.refine.predict import InputRecipe
from reliefkit.jobs.refine.recipe import Recipe, Stage
from reliefkit.jobs.refine.samples import Samples
from reliefkit.jobs.refine.sampling import Mode, Network
from reliefkit.jobs.refine.validation import try_on
from reliefkit.measure.calibration import Calibration, calibrate
from reliefkit.measure.metrics import summary
from reliefkit.raster.blocks import usable_cores
from reliefkit.runtime import onnx, pytorch
from reliefkit.runtime.folder import GRAPH, WEIGHTS, write_manifest
from reliefkit.training.export import export_onnx
from reliefkit.training.loop import Batch, fit, loaded

GRAPH_INPUTS = {
    "x": (1, 1, 64, 96),
    "t": (1,),
    "frame": (1, 2),
    "dsm": (1, DSM_CHANNELS, 64, 96),
    "image": (1, IMAGE_CHANNELS, 64, 96),
}
log = logging.getLogger(__name__)


class Training:
    def __init__(self, recipe: Recipe, data: Path, device: str) -> None:
        self.recipe = recipe
        self.device = pytorch.find_device(device)
        self.input = InputRecipe(window=recipe.window, overlap=recipe.overlap, timing=recipe.timing)
        self.steps: list[int] = []
        log.info("Preparing and simulating the pairs")
        splits = [(source, dataset.load(source, data, recipe)) for source in recipe.sources]
        self.sources = [(source.share, split.train) for source, split in splits if split.train]
        self.real: dict[str, list[Pair]] = defaultdict(list)
        self.tests: dict[str, list[Pair]] = defaultdict(list)
        self.simulated: dict[str, list[Pair]] = defaultdict(list)
        for source, split in splits:
            for pair in split.validation:
                (self.real[pair.site] if source.pairs else self.simulated[source.name]).append(pair)
            for pair in split.test:
                self.tests[f"{pair.site}, test"].append(pair)
        if not self.sources:
            raise InputError("The recipe holds out every site. Narrow its hold_out.")
        if not self.real and not self.simulated:
            raise InputError("Sigma is calibrated on ground left out of training. Name a site in hold_out.")
        torch.manual_seed(recipe.seed)
        self.network = build(recipe.architecture)

    def run(self, checkpoints: Path) -> None:
        """Every stage in turn, each from its checkpoint if it has one."""
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for number, stage in enumerate(self.recipe.stages, 1):
            log.info("Stage %d of %d: %s", number, len(self.recipe.stages), stage.trains)
            if not {stage.trains, "joint"} & {earlier.trains for earlier in self.recipe.stages[: number - 1]}:
                self.network.start(stage.trains)
            self.network.unfreeze(stage.trains)
            self.steps.append(self._run_stage(stage, checkpoints / f"stage_{number}.safetensors"))
        self.network.unfreeze("joint")

    def _run_stage(self, stage: Stage, checkpoint: Path) -> int:
        def batches(first_step: int) -> Iterator[Batch]:
            seed = self.recipe.seed + sum(self.steps) + first_step
            return loaded(Samples(self.sources, self.recipe, stage, seed), self.device)

        scales = torch.cat([batch["frame"][:, 0] for batch in islice(batches(0), math.ceil(64 / stage.batch))])
        mean_square_s = float(scales.square().mean())

        def loss(batch: Batch) -> torch.Tensor:
            return losses.total(self.network, batch, self.recipe.loss, mean_square_s)

        def scores() -> str:
            if not stage.sees_dsm:
                return "nothing to score without the DSM's ControlNet"
            network, sites = on_pytorch(self.network), self.real or self.simulated
            outcomes = {name: try_on(pairs, network, self.input, Mode()) for name, pairs in sites.items()}
            return summary({name: outcome.scores(Calibration()) for name, outcome in outcomes.items()})

        return fit(self.network, batches, loss, scores, stage, checkpoint)

    def save(self, folder: Path) -> None:
        """Write the model. It is scored and calibrated as users will run it, after export."""
        log.info("Exporting and calibrating")
        pytorch.save_weights(self.network, folder / WEIGHTS)
        scores = self._diagnose()
        network, workers = on_pytorch(self.network), 1
        if isinstance(self.recipe.architecture, PixelSizes):
            self.network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
            export_onnx(self.network, GRAPH_INPUTS, folder / GRAPH, any_size=True)
            network, workers = Network(onnx.runner(folder / GRAPH)), usable_cores()

        outcomes = {}
        for name, pairs in (self.real | self.tests | self.simulated).items():
            outcomes[name] = try_on(pairs, network, self.input, Mode(), workers=workers)
            if any(pair.image is not None for pair in pairs):
                outcomes[f"{name}, with image"] = try_on(
                    pairs, network, self.input, Mode(), image=True, workers=workers
                )
        calibration = calibrate([(outcomes[n].after, outcomes[n].raw_sigma) for n in self.real or self.simulated])
        write_manifest(
            folder,
            "refine",
            architecture=self.recipe.architecture.model_dump(),
            input=self.input.model_dump(),
            calibration=calibration.model_dump(),
            training=self.recipe.model_dump(exclude={"architecture"}, exclude_none=True) | {"steps": self.steps},
            scores={name: outcome.scores(calibration) for name, outcome in outcomes.items()} | scores,
        )

    def _diagnose(self) -> dict[str, dict[str, float]]:
        held_out = [(1.0, pairs) for pairs in (self.real or self.simulated).values()]
        stage = self.recipe.stages[-1].model_copy(update={"trains": "backbone", "batch": 1})
        batches = [
            {name: values.to(self.device) for name, values in batch.items()}
            for batch in islice(Samples(held_out, self.recipe, stage, 0), self.recipe.frechet_samples or 16)
        ]
        scores = {}
        if not isinstance(self.recipe.architecture, PixelSizes):
            scores["VAE round trip"] = diagnostics.round_trip(self.network, batches)
        if self.recipe.frechet_samples:
            scores["backbone"] = {"frechet_distance": diagnostics.frechet(self.network, self.recipe.timing, batches)}
        return scores
