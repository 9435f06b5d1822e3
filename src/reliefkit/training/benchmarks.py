"""Public data sets, read as their publishers lay them out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.raster.classes import Cover
from reliefkit.raster.reading import Raster
from reliefkit.training.sites import Side, Site

GAMUS_PIXEL, DFC_PIXEL, LANDSLIDE4SENSE_PIXEL = 0.33, 0.35, 10.0  # metres
_GAMUS_CLASSES = {int(cover): int(cover) for cover in list(Cover)[:-1]} | {255: Cover.UNLABELLED}
# LAS ids. Their ground takes in lawns and roads, and a bridge is a road that is not on the ground.
_DFC_CLASSES = {2: 11, 5: Cover.TREE, 6: Cover.BUILDING, 9: Cover.WATER, 17: Cover.UNLABELLED, 65: Cover.UNLABELLED}


class Sample(NamedTuple):
    path: Path
    side: Side
    read: Callable[[], Site]


def side_of(relative: Path) -> Side:
    """By the folders on the way to a file: `val`, `ValidData`, `Validate-Track1`, `test` and so on."""
    for folder in reversed(relative.parent.parts):
        if named := re.fullmatch(r"(train|test|val)(ing|id|idate|idation)?(data|-track1.*)?", folder.lower()):
            return {"train": "train", "test": "test"}.get(named[1], "validation")  # type: ignore[return-value]
    return "train"


def gamus(data: Path) -> Iterator[Sample]:
    for path in sorted(data.glob("images/*/[!.]*.h5")):
        yield Sample(path, side_of(path.relative_to(data)), partial(_gamus, data, path))


def dfc2019(data: Path) -> Iterator[Sample]:
    """Track 1. Images whose truth was not downloaded, or never published, are passed over."""
    truths = {path.name: path for path in data.rglob("[A-Z]*_[AC][GL][LS].tif")}
    for path in sorted(data.rglob("[A-Z]*_[0-9][0-9][0-9]_[0-9][0-9][0-9]_RGB.tif")):
        if heights := truths.get(path.name.replace("_RGB", "_AGL")):
            classes = truths.get(path.name.replace("_RGB", "_CLS"))
            yield Sample(path, side_of(path.relative_to(data)), partial(_dfc2019, path, heights, classes))


def landslide4sense(data: Path, read_image: Callable[[Path], dict[str, FloatArray]]) -> Iterator[Sample]:
    def read(path: Path, mask: Path) -> Site:
        layers = read_image(path) | {"mask": _array(mask)[0]}
        return Site(f"{path.parent.parent.name} {path.stem}", (LANDSLIDE4SENSE_PIXEL,) * 2, layers)

    for path in sorted([*data.glob("*/img/image_*.h5"), *data.glob("img/image_*.h5")]):
        if (mask := path.parent.with_name("mask") / path.name.replace("image", "mask")).exists():
            yield Sample(path, side_of(path.relative_to(data)), partial(read, path, mask))


def _gamus(data: Path, path: Path) -> Site:
    # Most images end in RGB, and New York's in IMG.
    stem, split = path.stem[:-3], path.parent.name
    classes = data / "classes" / split / f"{stem}CLS.h5"
    layers = {"image": _array(path), "height": _array(data / "heights" / split / f"{stem}AGL.h5")[0]}
    layers |= {"classes": _mapped(classes, _GAMUS_CLASSES)} if classes.exists() else {}
    return Site(stem.rstrip("_"), (GAMUS_PIXEL,) * 2, layers)


def _dfc2019(path: Path, heights: Path, classes: Path | None) -> Site:
    layers = {"image": _array(path), "height": _array(heights)[0]}
    layers["height"][layers["height"] < -1000] = np.nan
    layers |= {"classes": _mapped(classes, _DFC_CLASSES)} if classes else {}
    # JAX_163_010 is the tenth view of the tile JAX_163. All of a tile's views belong on one side of a split.
    return Site(path.stem.rsplit("_", 2)[0], (DFC_PIXEL,) * 2, layers)


def _array(path: Path) -> FloatArray:
    with Raster.open(path) as raster:
        values = raster.read()
    # GDAL gives an HDF5 array of (rows, cols, colours) a band for each row.
    return values.transpose(2, 0, 1) if values.shape[2] == 3 else values


def _mapped(path: Path, ours: Mapping[int, int]) -> FloatArray:
    theirs, at = np.unique(ids := _array(path)[0], return_inverse=True)
    if unknown := [value for value in theirs.tolist() if value not in ours and value == value]:
        raise InputError(f"{path.name} holds the class id {unknown[0]:g}, which its data set does not define.")
    mapped = np.array([ours.get(value, Cover.UNLABELLED) for value in theirs.tolist()], np.float32)[at]
    return np.asarray(mapped.reshape(ids.shape))
