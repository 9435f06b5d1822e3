"""The flips that put a raster's north at the top, so that a network sees the same picture however it is stored."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from reliefkit.arrays import Array, FloatArray
from reliefkit.raster.resampling import Reader
from reliefkit.raster.tiling import Shape, Window


@dataclass(frozen=True)
class Orientation:
    transposed: bool = False
    row_step: int = 1
    col_step: int = 1

    @classmethod
    def of(cls, ground_steps: FloatArray) -> Orientation:
        """The nearest of the eight to north-up, from `Grid.ground_steps`."""
        transposed = bool(abs(ground_steps[0, 0]) > abs(ground_steps[0, 1]))
        down, across = ground_steps[::-1] if transposed else ground_steps
        return cls(transposed, 1 if down[1] < 0 else -1, 1 if across[0] > 0 else -1)

    def apply(self, values: Array) -> Array:
        return (values.swapaxes(-1, -2) if self.transposed else values)[..., :: self.row_step, :: self.col_step]

    def undo(self, values: Array) -> Array:
        values = values[..., :: self.row_step, :: self.col_step]
        return values.swapaxes(-1, -2) if self.transposed else values

    def turned(self, shape: Shape) -> Shape:
        return (shape[1], shape[0]) if self.transposed else shape

    def upright(self, read: Reader, shape: Shape) -> Reader:
        """A reader of a raster with this `shape`, as one of the same ground with north at the top."""
        return lambda window: np.ascontiguousarray(self.apply(read(self._swapped(self._flipped(window, shape)))))

    def as_stored(self, read: Reader, shape: Shape) -> Reader:
        """The reverse of `upright`."""
        return lambda window: np.ascontiguousarray(self.undo(read(self._flipped(self._swapped(window), shape))))

    def _swapped(self, window: Window) -> Window:
        return Window(window.left, window.top, window.right, window.bottom) if self.transposed else window

    def _flipped(self, window: Window, shape: Shape) -> Window:
        (top, bottom), (left, right) = (
            span if step > 0 else (length - span[1], length - span[0])
            for span, step, length in zip(
                window.ranges, (self.row_step, self.col_step), self.turned(shape), strict=True
            )
        )
        return Window(top, left, bottom, right)


ALL_EIGHT = tuple(Orientation(turn, rows, cols) for turn in (False, True) for rows in (1, -1) for cols in (1, -1))
