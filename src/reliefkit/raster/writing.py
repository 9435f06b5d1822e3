"""Cloud Optimized GeoTIFFs, assembled a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from reliefkit.arrays import Array
from reliefkit.errors import OutputError
from reliefkit.raster.grid import Grid
from reliefkit.raster.reading import ungeoreferenced_allowed
from reliefkit.raster.tiling import Window

BLOCK = 512
NO_CLASS = 255
PRECISION = 1 / 128  # metres. A power of two leaves a float's last bytes zero, which compresses well.


@dataclass(frozen=True)
class Layer:
    """One output file: a measurement by default, classes if it has `colours`, a photograph if three `bands`."""

    file: str
    bands: tuple[str, ...]
    unit: str = ""
    colours: Mapping[Any, tuple[int, int, int]] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)

    @property
    def storage(self) -> dict[str, Any]:
        if self.colours:
            return {"dtype": "uint8", "nodata": NO_CLASS}
        return {"dtype": "uint8"} if len(self.bands) == 3 else {"dtype": "float32", "nodata": np.nan}


SIGMA = Layer("sigma.tif", ("uncertainty of height (1.645 sigma covers 90%)",), "m")


def write_layers(
    folder: Path,
    grid: Grid,
    layers: Sequence[Layer],
    blocks: Iterable[tuple[Window, Sequence[Array]]],
    workers: int = 1,
) -> None:
    """Each block brings an array for every layer, with NaN for nodata."""
    # A COG can only be made by copying, so the blocks go to plain files first.
    drafts = [folder / f"draft_{layer.file}" for layer in layers]
    try:
        with ungeoreferenced_allowed():
            with ExitStack() as stack:
                files = [
                    stack.enter_context(_create(path, grid, layer)) for path, layer in zip(drafts, layers, strict=True)
                ]
                for window, arrays in blocks:
                    for file, layer, values in zip(files, layers, arrays, strict=True):
                        stored = np.where(np.isnan(values), NO_CLASS, values) if layer.colours else values
                        file.write(
                            stored.reshape(-1, *window.shape).astype(file.dtypes[0], copy=False),
                            window=window.ranges,
                        )
            with ThreadPoolExecutor(workers) as pool:
                list(pool.map(partial(_finish, workers=workers), drafts, layers))
    except (RasterioError, CPLE_BaseError) as error:
        raise OutputError(
            f"The rasters could not be written ({error.__cause__ or error}). Is the disk full?"
        ) from error


def _create(path: Path, grid: Grid, layer: Layer) -> Any:
    rows, cols = grid.shape
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "bigtiff": "if_safer"}
    file = rasterio.open(
        path, "w", "GTiff", cols, rows, len(layer.bands), grid.crs, grid.transform, **layer.storage, **layout
    )
    file.descriptions = layer.bands
    file.units = (layer.unit,) * len(layer.bands)
    file.update_tags(**layer.tags)
    if layer.colours:
        file.write_colormap(1, {int(index): colour for index, colour in layer.colours.items()})
    return file


def _finish(draft: Path, layer: Layer, workers: int) -> None:
    rasterio.shutil.copy(
        draft,
        draft.with_name(layer.file),
        driver="COG",
        compress="deflate",
        level=1,
        num_threads=workers,
        overview_resampling="nearest" if layer.colours else "average",
        bigtiff="if_safer",
    )
    draft.unlink()
