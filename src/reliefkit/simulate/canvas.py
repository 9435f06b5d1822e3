"""The layers of a scene under construction, and the ways to draw on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from reliefkit.arrays import Array, BoolArray, FloatArray
from reliefkit.raster.classes import Cover

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Plot:
    """A rectangle on the ground, in metres from the top left corner of the scene."""

    x: float
    y: float
    length: float
    width: float
    angle: float

    def part(self, along: float, across: float, length: float, width: float, turn: float = 0) -> Plot:
        """A rectangle whose centre is given in this one's own axes."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        x, y = self.x + along * cos - across * sin, self.y + along * sin + across * cos
        return Plot(x, y, length, width, self.angle + turn)

    def grown(self, metres: float) -> Plot:
        return self.part(0, 0, self.length + 2 * metres, self.width + 2 * metres)

    def turned(self) -> Plot:
        """The same ground, with length and width swapped."""
        return self.part(0, 0, self.width, self.length, math.pi / 2)


@dataclass(frozen=True)
class Patch:
    """The pixels around a plot: where they are, their place in its axes, and which lie inside it."""

    at: tuple[slice, slice]
    along: FloatArray
    across: FloatArray
    inside: BoolArray


class Canvas:
    def __init__(self, size: int, pixel_size: float, random: np.random.Generator) -> None:
        self.size = size
        self.pixel_size = pixel_size
        self.extent = size * pixel_size
        self.random = random
        self.ground: FloatArray = np.zeros((size, size), np.float32)
        self.height: FloatArray = np.zeros((size, size), np.float32)
        self.classes: Array = np.full((size, size), Cover.GROUND, np.uint8)
        self.albedo: FloatArray = np.zeros((size, size, 3), np.float32)
        self.grain = 0.6 * self.noise(0.7) + 0.5 * self.noise(2.0) + 0.5 * self.noise(7.0)

    def noise(self, wavelength: float) -> FloatArray:
        """Smooth noise of about unit spread, with features `wavelength` metres across."""
        cells = min(self.size, math.ceil(self.extent / wavelength) + 2)
        coarse = self.random.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (self.size, self.size), interpolation=cv2.INTER_CUBIC)

    def colour(self, palette: Sequence[Colour]) -> FloatArray:
        """One of `palette`, a little off, in 0 to 1."""
        base = np.array(palette[int(self.random.integers(len(palette)))]) / 255
        varied = base * self.random.uniform(0.82, 1.15) + self.random.normal(0, 0.012, 3)
        return np.asarray(np.clip(varied, 0.02, 1), np.float32)

    def sees(self, plot: Plot) -> bool:
        reach = (self.extent + math.hypot(plot.length, plot.width)) / 2
        return max(abs(plot.x - self.extent / 2), abs(plot.y - self.extent / 2)) < reach

    def patch(self, plot: Plot) -> Patch:
        reach = math.hypot(plot.length, plot.width) / 2 + self.pixel_size
        rows, cols = (
            slice(*(min(max(int((mid + side) / self.pixel_size), 0), self.size) for side in (-reach, reach)))
            for mid in (plot.y, plot.x)
        )
        y = (np.arange(rows.start, rows.stop, dtype=np.float32)[:, None] + 0.5) * self.pixel_size - plot.y
        x = (np.arange(cols.start, cols.stop, dtype=np.float32) + 0.5) * self.pixel_size - plot.x
        cos, sin = math.cos(plot.angle), math.sin(plot.angle)
        along, across = x * cos + y * sin, y * cos - x * sin
        inside = (abs(along) <= plot.length / 2) & (abs(across) <= plot.width / 2)
        return Patch((rows, cols), along, across, inside)

    def paint(
        self,
        patch: Patch,
        cover: Cover,
        colour: FloatArray,
        *,
        height: FloatArray | float = 0.0,
        tone: FloatArray | float = 1.0,
        grain: float = 0.04,
    ) -> None:
        """Cover the patch, except where there is water or something taller."""
        at = patch.at
        where = patch.inside & (self.height[at] <= height) & (self.classes[at] != Cover.WATER)
        self.height[at][where] = np.broadcast_to(height, where.shape)[where]
        self.classes[at][where] = cover
        self.albedo[at][where] = (tone * (1 + grain * self.grain[at]))[where][:, None] * colour

    def is_free(self, plot: Plot) -> bool:
        """Whether the plot is in view and on dry land."""
        patch = self.patch(plot)
        return bool(patch.inside.any()) and Cover.WATER.value not in self.classes[patch.at][patch.inside]
