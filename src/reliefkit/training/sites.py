"""Training data as plain arrays. Every job trains from these files, so training needs no GDAL."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from reliefkit.arrays import Array, BoolArray
from reliefkit.errors import InputError
from reliefkit.raster.tiling import Shape, Window

Kind = Literal["photo", "stereo", "surface", "scene", "unlabelled", "terrain"]
Side = Literal["train", "validation", "test"]

EVERYTHING = "**/*"
LABELS = ("height", "classes", "reference", "mask")
PACKED = ".site.npz"


class Wanted(NamedTuple):
    """The sites of one kind whose paths under the data folder, without the layer, match a pattern."""

    kind: Kind
    pattern: str


@dataclass(frozen=True)
class Site:
    """A place's layers on one grid, or a piece of them. NaN is unknown."""

    name: str
    pixel_size: tuple[float, float]
    layers: dict[str, Array]
    side: Side = "train"
    corner: tuple[int, int] = (0, 0)
    """The piece's first (row, col) in the whole place."""

    @property
    def shape(self) -> Shape:
        rows, cols = next(iter(self.layers.values())).shape[-2:]
        return rows, cols

    @property
    def labelled(self) -> BoolArray:
        """Where there is an input and, if this kind of site has labels, a label."""
        seen = ~np.isnan(next(iter(self.layers.values())).reshape(-1, *self.shape)[0])
        labels = [~np.isnan(values) for name, values in self.layers.items() if name in LABELS]
        return np.asarray(seen & np.any(labels, axis=0) if labels else seen)

    def cut(self, window: Window) -> Site:
        layers = {name: window.cut(values) for name, values in self.layers.items()}
        return replace(self, layers=layers, corner=(self.corner[0] + window.top, self.corner[1] + window.left))

    def without_labels(self, where: BoolArray) -> Site:
        blanked = {name: np.where(where, np.nan, self.layers[name]) for name in LABELS if name in self.layers}
        return replace(self, layers=self.layers | blanked)

    def save(self, stem: Path, kind: Kind, *, compress: bool = False) -> Path:
        path = stem.with_name(f"{stem.name}.{kind}.{self.side}_{self.corner[0]}_{self.corner[1]}{PACKED}")
        path.parent.mkdir(parents=True, exist_ok=True)
        about: dict[str, Any] = {key: value for key, value in vars(self).items() if key != "layers"}
        (np.savez_compressed if compress else np.savez)(path, allow_pickle=False, **about | self.layers)
        return path

    @classmethod
    def load(cls, path: Path) -> Site:
        with np.load(path) as packed:
            layers = dict(packed)
        name, size, side, corner = (layers.pop(key).tolist() for key in ("name", "pixel_size", "side", "corner"))
        return cls(name, tuple(size), layers, side, tuple(corner))


def is_packed(data: Path) -> bool:
    paths = (path.relative_to(data) for path in data.rglob(f"*{PACKED}"))
    return any(not is_hidden(path) for path in paths)


def is_hidden(relative: Path) -> bool:
    return any(part.startswith(".") for part in relative.parts)


def packed_sites(data: Path, wanted: Wanted) -> Iterator[Site]:
    """One at a time, and the pieces of one ground together."""
    paths = list(data.glob(f"{wanted.pattern}.{wanted.kind}.*{PACKED}"))
    if not paths:
        raise InputError(f"{data} holds nothing packed for {wanted.pattern}. Pack it with the same recipe.")
    return map(Site.load, sorted(paths, key=lambda path: (path.name.split(".")[-3], path)))
