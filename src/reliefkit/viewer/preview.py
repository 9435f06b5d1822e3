"""`preview.png`: a result's layers side by side, each with a legend."""

from __future__ import annotations

import math
from pathlib import Path

import cv2
import numpy as np

from reliefkit.arrays import Array, FloatArray
from reliefkit.measure.slope import gradient
from reliefkit.raster.classes import COLOURS, Cover
from reliefkit.raster.filters import disc, interpolate
from reliefkit.raster.location import Location
from reliefkit.raster.reading import Raster
from reliefkit.raster.tiling import Window
from reliefkit.viewer.ramps import RED_TO_BLUE, VIRIDIS

PREVIEW = "preview.png"
SIDE = 640
_PAPER, _INK, _VOID, _MARK = 255, (40, 40, 40), (235, 150, 130), (255, 230, 0)
_TITLE, _LEGEND, _GAP = 30, 44, 8


class Sheet:
    """Panels of one piece of ground. Each is given as the raster stores it, at any size, and drawn north-up."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.panels: list[Array] = []

    def photo(self, title: str, image: FloatArray, outlined: Array | None = None) -> None:
        """`image` is (3, rows, cols) in 0 to 1."""
        panel, frame = self._add(title, np.nan_to_num(255 * image, nan=_PAPER).astype(np.uint8))
        if outlined is not None:
            inside = self._fitted(outlined.astype(np.uint8)[None], cv2.INTER_NEAREST)
            frame.cut(panel.transpose(2, 0, 1))[:, cv2.dilate(inside, np.ones((3, 3))) > inside] = np.array([_MARK]).T

    def ramp(
        self,
        title: str,
        values: FloatArray,
        span: tuple[float, float] | None = None,
        unit: str = "m",
        ramp: Array = VIRIDIS,
    ) -> None:
        """By default, from zero to a round number above nearly all the `values`."""
        low, high = span or (0, round_top(values))
        picture = ramp.T.take((255 * np.clip((np.nan_to_num(values) - low) / (high - low), 0, 1)).astype(np.uint8), 1)
        picture[:, np.isnan(values)] = _PAPER
        panel, _ = self._add(title, picture)
        panel[-_LEGEND + 6 : -_LEGEND + 18, _GAP : _GAP + 512] = ramp.repeat(2, axis=0)
        for tick, value in enumerate(np.linspace(low, high, 5)):
            _write(panel, f"{value:g}" + f" {unit}" * (tick == 4), _GAP + 125 * tick, len(panel) - 10)

    def signed(self, title: str, values: FloatArray, percentile: float = 99) -> None:
        top = round_top(abs(values[values != 0]), percentile)
        self.ramp(title, values, (-top, top), ramp=RED_TO_BLUE)

    def hillshade(self, title: str, heights: FloatArray) -> None:
        self._add(title, hillshade(heights, self.location))

    def classes(self, title: str, classes: FloatArray) -> None:
        colours = np.array([COLOURS[cover] for cover in Cover], np.uint8)
        panel, _ = self._add(title, colours.T.take(np.nan_to_num(classes, nan=Cover.UNLABELLED).astype(int), axis=1))
        left, top = _GAP, len(panel) - _LEGEND + 8
        for cover in list(Cover)[1:-1]:
            panel[top : top + 14, left : left + 14] = COLOURS[cover]
            _write(panel, name := cover.label, left + 18, top + 12)
            left += 38 + 8 * len(name)

    def png(self) -> bytes:
        """Two panels to a row."""
        panels = [*self.panels, np.full_like(self.panels[0], _PAPER)]
        sheet = np.vstack([np.hstack(panels[start : start + 2]) for start in range(0, len(self.panels), 2)])
        return cv2.imencode(".png", cv2.cvtColor(sheet, cv2.COLOR_RGB2BGR))[1].tobytes()

    def _add(self, title: str, picture: Array) -> tuple[Array, Window]:
        picture = self._fitted(picture, cv2.INTER_AREA)
        frame = Window(_TITLE, _GAP, _TITLE + picture.shape[0], _GAP + picture.shape[1])
        panel = np.full((frame.bottom + _LEGEND, SIDE + 2 * _GAP, 3), _PAPER, np.uint8)
        panel[frame.top : frame.bottom, frame.left : frame.right] = picture
        _write(panel, title, _GAP, _TITLE - 9, 0.55)
        self.panels.append(panel)
        return panel, frame

    def _fitted(self, picture: Array, interpolation: int) -> Array:
        aspect = self.location.aspect
        size = max(round(SIDE * min(aspect, 1)), 1), max(round(SIDE * min(1 / aspect, 1)), 1)
        upright = np.ascontiguousarray(self.location.orientation.apply(picture).transpose(1, 2, 0))
        return cv2.resize(upright, size, interpolation=interpolation)


def thumbnail(path: Path) -> FloatArray:
    with Raster.open(path) as raster:
        return np.asarray(raster.read(shape=raster.shape_within(SIDE))[0])


def dots(rows: FloatArray, cols: FloatArray, values: FloatArray, location: Location) -> FloatArray:
    """A picture of values at points, which are in the pixels of `location`."""
    shape = location.within(SIDE).grid.shape
    picture: FloatArray = np.full(shape, -1e30, np.float32)
    at = (np.stack([rows, cols], axis=1) * shape / location.grid.shape).astype(int).clip(0, np.array(shape) - 1)
    picture[tuple(at.T)] = values
    picture = cv2.dilate(picture, disc(int(np.clip(max(shape) / 6 / math.sqrt(len(values) + 1), 1, 6))))
    return np.where(picture > -1e30, picture, np.nan)


def round_top(values: FloatArray, percentile: float = 99) -> float:
    """A round number that this percentile of the `values` is under."""
    top = max(float(np.nanpercentile(values, percentile)), 0.4) if np.isfinite(values).any() else 1.0
    decade = 10.0 ** math.floor(math.log10(top))
    return next(step * decade for step in (1, 2, 4, 6, 8, 10) if step * decade >= top)


def hillshade(heights: FloatArray, location: Location) -> Array:
    """(3, rows, cols) bytes, lit from the north-west. `heights` cover the ground of `location`, at any size."""
    tall, wide = np.divide(location.extent, heights.shape)
    down, across = gradient(interpolate(heights), (tall, wide))
    toward_sun = np.array(location.ground_steps) @ (-0.5, 0.5) / location.pixel_size
    light = np.clip((0.7 - toward_sun[0] * down - toward_sun[1] * across) / np.sqrt(1 + down**2 + across**2), 0, 1)
    picture: Array = (30 + 205 * light).astype(np.uint8)[None].repeat(3, axis=0)
    picture[:, np.isnan(heights)] = np.array([_VOID]).T
    return picture


def _write(panel: Array, text: str, left: int, baseline: int, size: float = 0.45) -> None:
    printable = text.encode("ascii", "replace").decode()  # all that OpenCV's font is sure to have
    cv2.putText(panel, printable, (left, baseline), cv2.FONT_HERSHEY_SIMPLEX, size, _INK, 1, cv2.LINE_AA)
