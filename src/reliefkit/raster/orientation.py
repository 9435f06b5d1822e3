"""The flips that put a raster's north at the top, so that a network sees the same picture however it is stored."""

from __future__ import annotations

from dataclasses import dataclass

from reliefkit.arrays import Array, FloatArray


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


ALL_EIGHT = tuple(Orientation(turn, rows, cols) for turn in (False, True) for rows in (1, -1) for cols in (1, -1))
