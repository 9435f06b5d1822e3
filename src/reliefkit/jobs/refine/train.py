"""Training a refine model."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.jobs.refine import dataset, diagnostics, losses
from reliefkit.jobs.refine.architecture import PixelSizes
from reliefkit.jobs.refine.model import load_network, on_pytorch
from reliefkit.jobs.refine.network import Refiner, build
from reliefkit.jobs.refine.pairs import Pair
from reliefkit.jobs.refine.patch import DSM_CHANNELS, IMAGE_CHANNELS
from reliefkit.jobs.refine.predict import InputRecipe
from reliefkit.jobs.refine.recipe import Recipe, Stage
from reliefkit.jobs.refine.samples import Samples
from reliefkit.jobs.refine.sampling import Mode, Network
from reliefkit.jobs.refine.validation import predict_pair, try_on
from reliefkit.measure.calibration import Calibration, calibrate
from reliefkit.raster.blocks import usable_cores
from reliefkit.raster.tiling import Window
from reliefkit.training.batches import Batch
from reliefkit.training.spool import Spool
from reliefkit.training.stages import BaseTraining, Runner, Scores, some

GRAPH_INPUTS = {
    "x": (1, 1, 64, 96),
    "t": (1,),
    "frame": (1, 2),
    "dsm": (1, DSM_CHANNELS, 64, 96),
    "image": (1, IMAGE_CHANNELS, 64, 96),
}


class Training(BaseTraining[Recipe]):
    job, tolerance = "refine", 0.05
    network: Refiner

    def load(self, data: Path, spool: Spool) -> None:
        recipe = self.recipe
        self.input = InputRecipe(window=recipe.window, overlap=recipe.overlap, timing=recipe.timing)
        splits = [(source, dataset.load(source, data, recipe, spool)) for source in recipe.sources]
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
        self.unseen = [pair for pairs in (self.real or self.simulated).values() for pair in pairs]

    def build(self) -> None:
        self.network = load_network(self.start) if self.start else build(self.recipe.architecture)

    def samples(self, stage: Stage, seed: int) -> Samples:
        return Samples(self.sources, self.recipe, stage, seed)

    def begin(self, stage: Stage) -> Callable[[Batch], torch.Tensor]:
        trained = {earlier.trains for earlier in self.recipe.stages[: len(self.steps)]}
        if not self.start and not {stage.trains, "joint"} & trained:
            self.network.start(stage.trains)
        self.network.unfreeze(stage.trains)
        batches = islice(self.samples(stage, self.recipe.seed), math.ceil(64 / stage.batch))
        mean_square_s = float(torch.cat([batch["frame"][:, 0] for batch in batches]).square().mean())
        return lambda batch: losses.total(self.network, batch, self.recipe.loss, mean_square_s)

    def validate(self, stage: Stage) -> Scores:
        network, sites = on_pytorch(self.network), self.real or self.simulated if stage.sees_dsm else {}
        outcomes = {name: try_on(_some(pairs), network, self.input, Mode()) for name, pairs in sites.items()}
        return {name: outcome.scores(Calibration()) for name, outcome in outcomes.items()}

    def probe(self, network: Runner) -> FloatArray:
        pair = self.unseen[0]
        top, left = np.argwhere(~np.isnan(pair.stereo))[0].tolist()
        part = pair.cut(Window(top, left, top, left).grown(200).overlap(Window.whole(pair.stereo.shape)))
        return np.asarray(predict_pair(part, Network(network), self.input, Mode(), True, 1)[0])

    def save(self, folder: Path) -> None:
        self.network.unfreeze("joint")
        super().save(folder)

    def finish(self, folder: Path) -> dict[str, Any]:
        if isinstance(self.recipe.architecture, PixelSizes):
            network, workers = Network(self.export(GRAPH_INPUTS, folder, any_size=True)), usable_cores()
        else:
            network, workers = on_pytorch(self.network.to(self.accelerator.device)), 1
        self.network.to(self.accelerator.device)
        outcomes = {}
        for name, every in (self.real | self.tests | self.simulated).items():
            attempt = partial(try_on, pairs := _some(every), network, self.input, Mode(), workers=workers)
            outcomes[name] = attempt()
            if any(pair.image is not None for pair in pairs):
                outcomes[f"{name}, with image"] = attempt(image=True)
        calibration = calibrate([(outcomes[n].after, outcomes[n].raw_sigma) for n in self.real or self.simulated])
        scores = {name: outcome.scores(calibration) for name, outcome in outcomes.items()} | self._diagnose()
        return {"input": self.input.model_dump(), "calibration": calibration.model_dump(), "scores": scores}

    def _diagnose(self) -> dict[str, dict[str, float]]:
        held_out = [(1.0, pairs) for pairs in (self.real or self.simulated).values()]
        stage = self.recipe.stages[-1].model_copy(update={"trains": "backbone", "batch": 1})
        batches = [
            {name: values.to(self.accelerator.device) for name, values in batch.items()}
            for batch in islice(Samples(held_out, self.recipe, stage, 0), self.recipe.frechet_samples or 16)
        ]
        scores = {}
        if not isinstance(self.recipe.architecture, PixelSizes):
            scores["VAE round trip"] = diagnostics.round_trip(self.network, batches)
        if self.recipe.frechet_samples:
            scores["backbone"] = {"frechet_distance": diagnostics.frechet(self.network, self.recipe.timing, batches)}
        return scores


def _some(pairs: Sequence[Pair]) -> Sequence[Pair]:
    return some(pairs, lambda pair: int(np.isfinite(pair.truth()).sum()), 10e6)
