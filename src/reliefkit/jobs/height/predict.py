"""The one path from an image to heights, for users, validation and benchmarks alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, PositiveFloat, PositiveInt

from reliefkit.arrays import FloatArray
from reliefkit.raster.blocks import BlockStore, Workers
from reliefkit.raster.classes import Cover
from reliefkit.raster.orientation import ALL_EIGHT, Orientation
from reliefkit.raster.radiometry import Stretch, fill_holes
from reliefkit.raster.resampling import Reader, Resampled, working_shape
from reliefkit.raster.tiling import Lattice, Shape, Window

Network = Callable[[FloatArray], FloatArray]
"""(1, 3, size, size) in 0 to 1 -> (1, 9, size, size): height, raw spread, and the classes' probabilities."""

CHANNELS = 2 + Cover.UNLABELLED


class InputRecipe(BaseModel, frozen=True, extra="forbid"):
    """How a model wants to be shown an image."""

    pixel_size: PositiveFloat
    window: PositiveInt
    overlap: PositiveInt
    multiple: PositiveInt | None = None
    """If the network also takes smaller windows, what their sides must be a multiple of."""

    def lattice(self, shape: Shape) -> Lattice:
        if self.multiple:
            return Lattice.fitted(shape, self.window, self.overlap, self.multiple)
        return Lattice(shape, self.window, self.overlap)


@dataclass(frozen=True)
class View:
    """An image as the network needs to know it."""

    read: Reader
    shape: Shape
    pixel_size: tuple[float, float]
    stretch: Stretch
    orientation: Orientation = ALL_EIGHT[0]


class Prediction:
    """The network's answer for a whole scene, at the model's own pixel size, in a scratch folder."""

    def __init__(self, view: View, recipe: InputRecipe, folder: Path) -> None:
        self.view = view
        self.shape = shape = working_shape(view.shape, view.pixel_size, recipe.pixel_size)
        self.lattice = recipe.lattice(view.orientation.turned(shape))
        self._image = view.orientation.upright(Resampled.to_shape(view.read, view.shape, 3, shape), shape)
        self._store = BlockStore(folder, self.lattice, CHANNELS, "float16")

    def run(self, network: Network, *, workers: Workers, average_flips: bool = False) -> Iterator[Window]:
        """Compute every window, yielding each as it is stored."""
        turns = ALL_EIGHT if average_flips else ALL_EIGHT[:1]

        def compute(window: Window) -> FloatArray | None:
            image = self._image(window)
            if np.isnan(image[0]).all():
                return None
            image = fill_holes(self.view.stretch(image))
            answers = [turn.undo(network(np.ascontiguousarray(turn.apply(image))[None])[0]) for turn in turns]
            return np.mean(answers, axis=0) if average_flips else answers[0]

        return self._store.fill(compute, workers)

    def reader(self, step: tuple[float, float] = (1, 1)) -> Reader:
        """The network's channels on pixels that are `step` (rows, cols) of the image's."""
        rows, cols = (by * own / image for by, own, image in zip(step, self.shape, self.view.shape, strict=True))
        return Resampled(
            self.view.orientation.as_stored(self._store.read, self.shape), self.shape, CHANNELS, (rows, cols)
        )
