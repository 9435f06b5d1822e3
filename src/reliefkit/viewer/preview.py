"""`preview.png`: a result's layers side by side, each with a legend."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from reliefkit.arrays import Array, FloatArray
from reliefkit.raster.classes import COLOURS, Cover
from reliefkit.raster.reading import Raster

SIDE = 640
_PAPER, _INK, _VOID = 255, (40, 40, 40), (235, 150, 130)
_TITLE, _LEGEND, _GAP = 30, 44, 8


def thumbnail(path: Path) -> FloatArray:
    with Raster.open(path) as raster:
        return np.asarray(raster.read(shape=raster.shape_within(SIDE))[0])


def photo_panel(title: str, image: FloatArray, aspect: float) -> Array:
    """`image` is (3, rows, cols) in 0 to 1, and `aspect` is the scene's width over its height on the ground."""
    return _panel(title, np.nan_to_num(255 * image, nan=_PAPER).transpose(1, 2, 0).astype(np.uint8), aspect)


def metres_panel(title: str, values: FloatArray, aspect: float, ramp: int = cv2.COLORMAP_VIRIDIS) -> Array:
    known = ~np.isnan(values)
    top = 5 * max(math.ceil(np.percentile(values[known], 99) / 5), 1) if known.any() else 5
    colours = cv2.applyColorMap(np.arange(256, dtype=np.uint8), ramp).reshape(256, 3)[:, ::-1]
    picture = colours.take((255 * np.clip(np.nan_to_num(values) / top, 0, 1)).astype(np.uint8), axis=0)
    picture[~known] = _PAPER
    panel = _panel(title, picture, aspect)
    panel[-_LEGEND + 6 : -_LEGEND + 18, _GAP : _GAP + 512] = colours.repeat(2, axis=0)
    for tick in range(6):
        _write(panel, f"{top * tick / 5:g}" + " m" * (tick == 5), _GAP + 101 * tick, len(panel) - 10)
    return panel


def hillshade_panel(title: str, heights: FloatArray, metres_across: float, aspect: float) -> Array:
    """North-up `heights`, lit from the north-west."""
    edged = np.pad(heights, ((0, 1), (0, 1)), mode="edge")
    south = (edged[1:, :-1] - heights) * heights.shape[0] * aspect / metres_across
    east = (edged[:-1, 1:] - heights) * heights.shape[1] / metres_across
    south, east = np.nan_to_num(south), np.nan_to_num(east)
    light = np.clip((0.7 + 0.5 * south + 0.5 * east) / np.sqrt(1 + south**2 + east**2), 0, 1)
    picture = (30 + 205 * light).astype(np.uint8)[..., None].repeat(3, axis=2)
    picture[np.isnan(heights)] = _VOID
    return _panel(title, picture, aspect)


def classes_panel(title: str, classes: FloatArray, aspect: float) -> Array:
    colours = np.array([COLOURS[cover] for cover in Cover], np.uint8)
    panel = _panel(title, colours.take(np.nan_to_num(classes, nan=Cover.UNLABELLED).astype(int), axis=0), aspect)
    left, top = _GAP, len(panel) - _LEGEND + 8
    for cover in list(Cover)[1:-1]:
        panel[top : top + 14, left : left + 14] = COLOURS[cover]
        _write(panel, name := cover.name.lower().replace("_", " "), left + 18, top + 12)
        left += 38 + 8 * len(name)
    return panel


def write_preview(path: Path, panels: Sequence[Array]) -> None:
    """Two panels to a row."""
    sheet = np.vstack([np.hstack(panels[start : start + 2]) for start in range(0, len(panels), 2)])
    path.write_bytes(cv2.imencode(".png", sheet[..., ::-1])[1].tobytes())


def _panel(title: str, picture: Array, aspect: float) -> Array:
    rows, cols = max(round(SIDE * min(1 / aspect, 1)), 1), max(round(SIDE * min(aspect, 1)), 1)
    panel = np.full((_TITLE + rows + _LEGEND, SIDE + 2 * _GAP, 3), _PAPER, np.uint8)
    panel[_TITLE : _TITLE + rows, _GAP : _GAP + cols] = cv2.resize(picture, (cols, rows), interpolation=cv2.INTER_AREA)
    _write(panel, title, _GAP, _TITLE - 9, 0.55)
    return panel


def _write(panel: Array, text: str, left: int, baseline: int, size: float = 0.45) -> None:
    printable = text.encode("ascii", "replace").decode()  # all that OpenCV's font is sure to have
    cv2.putText(panel, printable, (left, baseline), cv2.FONT_HERSHEY_SIMPLEX, size, _INK, 1, cv2.LINE_AA)
