"""What training is for every job: the stages in turn, and then a model folder."""

from __future__ import annotations

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from accelerate import Accelerator
from tensorboardX import SummaryWriter
from torch import Tensor, nn
from torch.utils.data import IterableDataset

from reliefkit.arrays import FloatArray
from reliefkit.errors import ModelError
from reliefkit.measure.metrics import summary
from reliefkit.raster.blocks import usable_cores
from reliefkit.runtime import onnx, pytorch
from reliefkit.runtime.folder import GRAPH, WEIGHTS, Model, write_manifest
from reliefkit.training.batches import Batch, loaded
from reliefkit.training.export import export_onnx
from reliefkit.training.loop import fit
from reliefkit.training.recipes import BaseRecipe
from reliefkit.training.spool import Spool

Scores = dict[str, dict[str, float]]
Runner = Callable[..., FloatArray]

log = logging.getLogger(__name__)


class BaseTraining[Plan: BaseRecipe](ABC):
    job: ClassVar[str]
    tolerance: ClassVar[float]
    """The mean difference allowed between what `probe` gives on ONNX Runtime and on PyTorch."""

    network: nn.Module
    unseen: Sequence[Any]
    """The held-out data, as the job's `validation.score` takes it."""

    def __init__(self, recipe: Plan, data: Path, work: Path, accelerator: Accelerator, start: Model | None) -> None:
        """`data` is a folder of packed sites, and `work` one for checkpoints and scratch files."""
        self.recipe, self.work, self.accelerator, self.start = recipe, work, accelerator, start
        self.steps: list[int] = []
        log.info("Loading the data")
        self.load(data, Spool(work))
        torch.manual_seed(recipe.seed)
        self.build()

    @abstractmethod
    def load(self, data: Path, spool: Spool) -> None: ...

    @abstractmethod
    def build(self) -> None:
        """Set `network`, from `start` if there is one."""

    @abstractmethod
    def samples(self, stage: Any, seed: int) -> IterableDataset[Batch]: ...

    @abstractmethod
    def begin(self, stage: Any) -> Callable[[Batch], Tensor]:
        """Get ready for a stage, and return its loss."""

    @abstractmethod
    def validate(self, stage: Any) -> Scores:
        """Quick scores for the log."""

    @abstractmethod
    def probe(self, network: Runner) -> FloatArray:
        """An answer for some held-out ground."""

    @abstractmethod
    def finish(self, folder: Path) -> dict[str, Any]:
        """Export if it can be, and return the manifest's `input`, `calibration` and `scores`, as users will run it."""

    def run(self, logs: Path) -> None:
        """Every stage in turn, each from its checkpoint if it has one. `logs` is for TensorBoard."""
        self.network.to(self.accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        with SummaryWriter(str(logs), flush_secs=10, write_to_disk=self.accelerator.is_main_process) as board:
            for number, stage in enumerate(self.recipe.stages, 1):
                log.info("Stage %d of %d", number, len(self.recipe.stages))
                steps = fit(
                    self.network,
                    partial(self._batches, stage),
                    self.begin(stage),
                    stage,
                    self.work / f"stage_{number}.safetensors",
                    self.accelerator,
                    record=lambda step, loss: board.add_scalar("loss", loss, sum(self.steps) + step),
                    validate=partial(self._log_scores, board, stage),
                )
                self.steps.append(steps)

    def save(self, folder: Path) -> None:
        log.info("Exporting and calibrating")
        self.network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        pytorch.save_weights(self.network, folder / WEIGHTS)
        training = self.recipe.model_dump(exclude={"architecture"}, exclude_none=True) | {"steps": self.steps}
        training |= {"started_from": self.start.stamp()} if self.start else {}
        sizes = self.recipe.architecture.model_dump()
        write_manifest(folder, self.job, architecture=sizes, training=training, **self.finish(folder))

    def export(self, inputs: Mapping[str, tuple[int, ...]], folder: Path, **options: Any) -> Runner:
        export_onnx(self.network, inputs, folder / GRAPH, **options)
        exported = onnx.Runner(folder / GRAPH)
        gap = np.nanmean(abs(self.probe(exported) - self.probe(pytorch.runner(self.network))))
        if not gap <= self.tolerance:
            raise ModelError(
                f"The ONNX export differs from PyTorch by {gap:.3g}. Update onnx and onnxscript, and resume."
            )
        log.info("ONNX and PyTorch agree, to a mean of %.2g", gap)
        return exported

    def _batches(self, stage: Any, first_step: int) -> Iterator[Batch]:
        accelerator = self.accelerator
        seed = (self.recipe.seed + sum(self.steps) + first_step) * accelerator.num_processes + accelerator.process_index
        # Without a GPU, the cores are better spent on the network.
        spare = usable_cores() // torch.cuda.device_count() - 1 if accelerator.device.type == "cuda" else 0
        return loaded(self.samples(stage, seed), max(spare, 0))

    def _log_scores(self, board: SummaryWriter, stage: Any, step: int) -> None:
        log.info("step %d, held out: %s", step, summary(scores := self.validate(stage)))
        for name, figures in scores.items():
            for figure, value in figures.items():
                board.add_scalar(f"{figure}/{name}", value, sum(self.steps) + step)


def some[Item](items: Sequence[Item], pixels: Callable[[Item], int], most: float) -> Sequence[Item]:
    """An even pick that has about `most` pixels at most."""
    return items[:: max(math.ceil(sum(map(pixels, items)) / most), 1)]
