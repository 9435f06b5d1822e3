"""The one path from a DSM to a refined one, for users, validation and benchmarks alike."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, Field, PositiveInt

from reliefkit.arrays import FloatArray
from reliefkit.jobs.refine.flow import Timing
from reliefkit.jobs.refine.patch import MULTIPLE, Patch
from reliefkit.jobs.refine.sampling import Mode, Network, refine_patch
from reliefkit.raster.blocks import BlockStore, Workers
from reliefkit.raster.filters import square
from reliefkit.raster.orientation import ALL_EIGHT, Orientation
from reliefkit.raster.resampling import Reader, padded
from reliefkit.raster.tiling import Lattice, Shape, Window

WIDEST_VOID = 50.0  # metres. A void that can hold a square of this side is left empty there.


class InputRecipe(BaseModel, frozen=True, extra="forbid"):
    """How a model wants to be shown a DSM."""

    window: int = Field(gt=0, multiple_of=MULTIPLE)
    overlap: PositiveInt
    timing: Timing


@dataclass(frozen=True)
class View:
    """A DSM as the network needs to know it, on roughly square pixels."""

    dsm: Reader
    shape: Shape
    pixel_size: float
    image: Reader | None = None
    """On the same grid, in 0 to 1."""
    corner: tuple[int, int] = (0, 0)
    """The (row, col) of the first pixel on the whole map, which keys the noise."""
    orientation: Orientation = ALL_EIGHT[0]


class Prediction:
    """The network's answer for a whole scene, in a scratch folder."""

    def __init__(self, view: View, recipe: InputRecipe, folder: Path) -> None:
        self.view = view
        self.timing = recipe.timing
        upright = view.orientation.upright
        self.lattice = Lattice.fitted(view.orientation.turned(view.shape), recipe.window, recipe.overlap, MULTIPLE)
        self._dsm = upright(padded(view.dsm, view.shape, 1), view.shape)
        self._image = upright(padded(view.image, view.shape, 3), view.shape) if view.image else None
        self._store = BlockStore(folder, self.lattice, 5, "float32")

    def run(self, network: Network, mode: Mode, *, workers: Workers) -> Iterator[Window]:
        """Compute every window, yielding each as it is stored."""
        reach = math.ceil(WIDEST_VOID / self.view.pixel_size / 2)

        def compute(window: Window) -> FloatArray | None:
            around = window.grown(2 * reach)
            surroundings = self._dsm(around)[0]
            if np.isnan(heights := window.cut(surroundings, around)).all():
                return None
            patch = Patch.of(heights)
            image = self._image(window) if self._image else np.full((3, *window.shape), np.nan, np.float32)
            place = Window(*np.add(window, self.view.corner * 2).tolist())
            layers = refine_patch(network, self.timing, mode, patch, image, place)
            block = np.stack([*layers, patch.known, np.ones_like(heights)], dtype=np.float32)
            if not patch.known.all():
                closed = cv2.morphologyEx(
                    (~np.isnan(surroundings)).view(np.uint8), cv2.MORPH_CLOSE, square(2 * reach + 1)
                )
                # A window that sees little of the DSM has little say where it overlaps one that sees more.
                block *= np.float32(patch.known.mean()) * window.cut(closed, around)
            return block

        return self._store.fill(compute, workers)

    def read(self, window: Window) -> FloatArray:
        """(4, rows, cols): height, raw sigma, the samples' spread, and 1 where the DSM had a height to go by.

        All are NaN outside the footprint and in huge voids.
        """
        block = self.view.orientation.as_stored(self._store.read, self.view.shape)(window)
        return np.asarray(block[:-1] / np.where(block[-1] > 0, block[-1], np.nan))
