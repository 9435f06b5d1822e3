"""Cloud Optimized GeoTIFFs, assembled a block at a time."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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

from reliefkit.arrays import Array, FloatArray
from reliefkit.errors import OutputError
from reliefkit.raster.blocks import map_windows
from reliefkit.raster.classes import COLOURS, Cover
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
        return {"dtype": "uint8", "nodata": 0} if len(self.bands) == 3 else {"dtype": "float32", "nodata": np.nan}


SIGMA = Layer("sigma.tif", ("uncertainty of height (1.645 sigma covers 90%)",), "m")
DSM = Layer("dsm.tif", ("surface height",), "m")
DTM = Layer("dtm.tif", ("ground height",), "m")
NDSM = Layer("ndsm.tif", ("height above ground",), "m")
RGB = Layer("rgb.tif", ("red", "green", "blue"))
CLASSES = Layer(
    "classes.tif", ("land cover",), colours=COLOURS, tags={f"class_{c.value}": c.name.lower() for c in Cover}
)


def rounded(values: FloatArray, step: float = PRECISION) -> FloatArray:
    return np.asarray(np.round(values / step) * step)


def rounded_up(sigma: FloatArray) -> FloatArray:
    """So that no uncertainty becomes zero."""
    return np.asarray(np.ceil(sigma / PRECISION) * PRECISION)


@dataclass(frozen=True)
class Totals:
    """Over a layer's pixels. They add up, block by block."""

    pixels: int = 0
    valid: int = 0
    sum: float = 0.0
    highest: float = -math.inf

    @classmethod
    def of(cls, values: Array) -> Totals:
        known = values[~missing] if (missing := np.isnan(values)).any() else values
        return cls(
            values.size, known.size, float(known.sum(dtype=float)), float(known.max()) if known.size else -math.inf
        )

    def __add__(self, other: Totals) -> Totals:
        sums = self.pixels + other.pixels, self.valid + other.valid, self.sum + other.sum
        return Totals(*sums, max(self.highest, other.highest))

    @property
    def share(self) -> float:
        return self.valid / self.pixels

    @property
    def mean(self) -> float:
        return self.sum / max(self.valid, 1)


@dataclass(frozen=True)
class Writer:
    """Computes layers a block at a time, on threads, and writes them."""

    folder: Path
    workers: int = 1
    progress: Callable[[int, int], None] = lambda done, total: None

    def write(self, grid: Grid, layers: Sequence[Layer], block: Callable[[Window], Sequence[Array]]) -> list[Totals]:
        """`block` gives an array for every layer, and may add more that are only to be totalled."""
        whole, totals = Window.whole(grid.shape), list[Totals]()

        def compute(window: Window) -> tuple[Sequence[Array], list[Totals]]:
            arrays = block(window)
            return arrays[: len(layers)], list(map(Totals.of, arrays))

        def blocks() -> Iterator[tuple[Window, Sequence[Array]]]:
            for done, (window, (arrays, more)) in enumerate(map_windows(compute, whole.blocks(BLOCK), self.workers), 1):
                totals[:] = map(operator.add, totals, more) if totals else more
                self.progress(done, whole.block_count(BLOCK))
                yield window, arrays

        write_layers(self.folder, grid, layers, blocks(), self.workers)
        return totals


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
                    for file, values in zip(files, arrays, strict=True):
                        whole_numbers = file.dtypes[0] != "float32"
                        stored = np.where(np.isnan(values), file.nodata, values) if whole_numbers else values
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
    # GDAL would compress its scratch overviews, which takes longer than all the rest.
    with rasterio.Env(COG_TMP_COMPRESSION="NONE"):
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
