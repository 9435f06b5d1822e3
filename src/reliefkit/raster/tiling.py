"""Tiling as pure geometry: windows, blocks, and the lattice that a network's windows sit on."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from reliefkit.arrays import Array, FloatArray

Shape = tuple[int, int]


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, ends excluded. It may reach past a raster."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def whole(cls, shape: Shape) -> Window:
        return cls(0, 0, *shape)

    @property
    def shape(self) -> Shape:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        return (self.top, self.bottom), (self.left, self.right)

    def overlap(self, other: Window) -> Window:
        return Window(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def grown(self, margin: int) -> Window:
        return Window(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def cut(self, values: Array, covering: Window | None = None) -> Array:
        """This window's view of `values`, whose last two axes span `covering` (by default, the raster)."""
        top, left = (covering.top, covering.left) if covering else (0, 0)
        return values[..., self.top - top : self.bottom - top, self.left - left : self.right - left]

    def block_count(self, size: int) -> int:
        return math.prod(math.ceil(side / size) for side in self.shape)

    def blocks(self, size: int) -> Iterator[Window]:
        """Blocks that cover this window without overlap, row by row."""
        for top, left in product(range(self.top, self.bottom, size), range(self.left, self.right, size)):
            yield Window(top, left, top + size, left + size).overlap(self)

    def parts(self, size: int) -> list[Window]:
        """As `blocks`, but all of about one size, so that there are no slivers."""
        counts = (math.ceil(side / size) for side in self.shape)
        edges = (
            np.linspace(*span, count + 1).astype(int).tolist() for span, count in zip(self.ranges, counts, strict=True)
        )
        return [Window(top, left, bottom, right) for (top, bottom), (left, right) in product(*map(pairwise, edges))]


class Lattice:
    """Overlapping square windows over a scene, with weights that sum to one at every pixel.

    Weighted windows therefore only need adding up, in any order and with no second pass. The windows
    are spread evenly from edge to edge, so none hangs over a scene that is large enough to hold it.
    """

    def __init__(self, shape: Shape, size: int, overlap: int) -> None:
        self.shape = shape
        self.size = size
        self._rows, self._cols = (_axis_weights(length, size, overlap) for length in shape)

    @classmethod
    def fitted(cls, shape: Shape, largest: int, overlap: int, multiple: int) -> Lattice:
        """With the smallest windows that cover the scene in no more of them than the `largest` would take."""
        counts = [max(math.ceil((side - overlap) / (largest - overlap)), 1) for side in shape]
        sizes = [(side + (count - 1) * overlap) / count for side, count in zip(shape, counts, strict=True)]
        return cls(shape, multiple * math.ceil(max(*sizes, overlap) / multiple), overlap)

    def __len__(self) -> int:
        return len(self._rows) * len(self._cols)

    def __iter__(self) -> Iterator[Window]:
        return self.touching(Window.whole(self.shape))

    def touching(self, area: Window) -> Iterator[Window]:
        tops = [top for top in self._rows if area.top - self.size < top < area.bottom]
        lefts = [left for left in self._cols if area.left - self.size < left < area.right]
        return (Window(top, left, top + self.size, left + self.size) for top, left in product(tops, lefts))

    def weights(self, window: Window, part: Window | None = None) -> FloatArray:
        """Of one of its windows, or of a part of that."""
        top, left, bottom, right = np.subtract(part or window, window[:2] * 2)
        return np.outer(self._rows[window.top][top:bottom], self._cols[window.left][left:right])


def _axis_weights(length: int, size: int, overlap: int) -> dict[int, FloatArray]:
    """Each window's start along one axis, and its weights there."""
    if length <= size:
        return {(length - size) // 2: np.ones(size, np.float32)}
    count = math.ceil((length - overlap) / (size - overlap))
    starts = np.linspace(0, length - size, count).round().astype(int).tolist()
    # A network is least sure near a window's edge, so the weight fades there, with no kink.
    from_edge = np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.5
    taper = np.sin(np.pi / 2 * np.minimum(from_edge / (size / 3), 1)) ** 2
    total = np.zeros(length)
    for start in starts:
        total[start : start + size] += taper
    return {start: (taper / total[start : start + size]).astype(np.float32) for start in starts}
