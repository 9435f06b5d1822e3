"""Cloud Optimized GeoTIFFs, assembled a block at a time."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.enums import Resampling
from rasterio.errors import RasterioError

from reliefkit.arrays import Array, FloatArray
from reliefkit.errors import OutputError
from reliefkit.raster.blocks import map_windows
from reliefkit.raster.classes import COLOURS, Cover
from reliefkit.raster.filters import halved
from reliefkit.raster.grid import Grid
from reliefkit.raster.reading import small_cache, ungeoreferenced_allowed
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
    """Each block brings an array for every layer, with NaN for nodata, and starts on an even row and column."""
    try:
        with ungeoreferenced_allowed():
            with ExitStack() as stack:
                drafts = [stack.enter_context(closing(_Draft(folder, grid, layer))) for layer in layers]
                for window, arrays in blocks:
                    for draft, values in zip(drafts, arrays, strict=True):
                        draft.write(window, values.reshape(-1, *window.shape))
            # Copying reads each block once, and what new threads cached would come on top of what the old ones freed.
            with small_cache(32 * 2**20), ThreadPoolExecutor(workers) as pool:
                list(pool.map(lambda draft: draft.finish(workers), drafts))
    except (RasterioError, CPLE_BaseError) as error:
        raise OutputError(
            f"The rasters could not be written ({error.__cause__ or error}). Is the disk full?"
        ) from error


class _Draft:
    """A COG can only be made by copying, so blocks go to a plain file first.

    They also go to its first overview, which takes GDAL longer to average than the whole file takes to compress.
    """

    def __init__(self, folder: Path, grid: Grid, layer: Layer) -> None:
        self.layer, self.path = layer, folder / f"draft_{layer.file}"
        self.overview = self.path.with_suffix(".tif.ovr")
        self.levels = math.ceil(math.log2(max(*grid.shape, BLOCK) / BLOCK))
        self._full = _create(self.path, grid, layer)
        self._half = _create(self.overview, grid.coarsened((2, 2)), layer) if self.levels else None

    def write(self, window: Window, values: Array) -> None:
        _write(self._full, window, values)
        if self._half:
            half = Window(*(-(-edge // 2) for edge in window))
            _write(self._half, half, values[:, ::2, ::2] if self.layer.colours else np.stack(list(map(halved, values))))

    def close(self) -> None:
        for file in filter(None, (self._full, self._half)):
            file.close()

    def finish(self, workers: int) -> None:
        how = "nearest" if self.layer.colours else "average"
        if self.levels > 1:
            with rasterio.Env(GDAL_TIFF_OVR_BLOCKSIZE=BLOCK), rasterio.open(self.overview, "r+") as half:
                half.build_overviews([2**level for level in range(1, self.levels)], Resampling[how])
        options = {"compress": "deflate", "level": 1, "overview_resampling": how, "bigtiff": "if_safer"}
        rasterio.shutil.copy(self.path, self.path.with_name(self.layer.file), "COG", num_threads=workers, **options)
        self.path.unlink()
        self.overview.unlink(missing_ok=True)


def _write(file: Any, window: Window, values: Array) -> None:
    stored = values if file.dtypes[0] == "float32" else np.where(np.isnan(values), file.nodata, values)
    file.write(stored.astype(file.dtypes[0], copy=False), window=window.ranges)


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
