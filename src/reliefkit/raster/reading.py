"""The one raster type: a file or an array, read by window, with NaN for nodata."""

from __future__ import annotations

import hashlib
import math
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from reliefkit.arrays import Array, FloatArray
from reliefkit.errors import InputError
from reliefkit.files import file_states
from reliefkit.raster import remote
from reliefkit.raster.grid import Grid
from reliefkit.raster.tiling import Shape, Window

if TYPE_CHECKING:
    import xarray

type RasterLike = str | os.PathLike[str] | Raster | xarray.DataArray

ENDINGS = (".tif", ".tiff", ".jp2", ".vrt", ".png", ".jpg", ".jpeg", ".hgt", ".asc", ".img")
MAX_PIXELS, MAX_SIDE, MAX_BLOCK = 10**11, 10**7, 10**9
LARGEST_VALUE = 1e30  # beyond this, a number is some program's fill, tagged or not
CACHE = 192 * 2**20  # bytes
_opening = threading.Lock()  # Python's warning filters are not safe to change from two threads


class Raster:
    """Make one with `Raster.open` or `Raster.from_array`. Threads may share it, and `with` frees its file."""

    def __init__(self, location: str, name: str, memory: rasterio.MemoryFile | None = None) -> None:
        self.name = name
        self.path = None if memory or remote.is_url(location) else Path(location)
        self._location = location
        self._memory = memory
        self._idle: list[Any] = []
        self._lock = threading.Lock()
        with self, self._dataset() as dataset:
            if not dataset.count:
                raise InputError(f"{name} has no bands of its own. Save one of its layers with gdal_translate.")
            self.grid = Grid(dataset.shape, dataset.transform, dataset.crs or None)
            self.dtype: str = dataset.dtypes[0]
            self.names: tuple[str, ...] = tuple(text or "" for text in dataset.descriptions)
            self.units: tuple[str, ...] = tuple(text or "" for text in dataset.units)
            self.roles: tuple[str, ...] = tuple(role.name for role in dataset.colorinterp)
            self.files = tuple(Path(file) for file in dataset.files) if self.path else ()
            self.palette: dict[int, tuple[int, ...]] = dataset.colormap(1) if self.roles[0] == "palette" else {}
            self.scales, self.offsets = (np.array(v, np.float32) for v in (dataset.scales, dataset.offsets))
            block_values = math.prod(dataset.block_shapes[0]) * dataset.count
        self.check_size()
        if block_values > MAX_BLOCK:
            raise InputError(
                f"{name} is stored in blocks over the limit of a billion values. Save it with -co TILED=YES."
            )
        if self.dtype.startswith("complex"):
            raise InputError(f"{name} holds complex numbers, as radar data does. Pass a raster of real values.")

    def check_size(self) -> None:
        if math.prod(self.grid.shape) > MAX_PIXELS or max(self.grid.shape) > MAX_SIDE:
            raise InputError(
                f"{self.name} claims {self.grid.shape} pixels, over the limit of 100 gigapixels, "
                "or of 10 million a side. Split it."
            )

    @property
    def stamp(self) -> object:
        """Something that changes when the raster does."""
        if self._memory:
            return hashlib.sha256(self._memory.getbuffer()).hexdigest()
        return [ascii(self._location), file_states(self.files)] if self.path else remote.version_of(self._location)

    @classmethod
    def open(cls, source: RasterLike) -> Raster:
        if isinstance(source, Raster):
            return source
        if remote.is_url(source):
            return cls(str(source), remote.name_of(str(source)))
        if isinstance(source, str | os.PathLike):
            path = Path(source)
            if not path.exists():
                raise InputError(f"{path} does not exist. Check the path.")
            return cls(str(path.absolute()), path.name)
        if hasattr(source, "dims"):
            return _from_xarray(source)
        raise InputError(f"A {type(source).__name__} is not a raster. Pass a path, or use Raster.from_array.")

    @classmethod
    def from_array(
        cls,
        values: Array,
        transform: Affine | None = None,
        crs: Any = None,
        *,
        nodata: float | None = None,
        names: Sequence[str] = (),
        name: str = "array",
    ) -> Raster:
        """From (rows, cols) or (bands, rows, cols) `values`. NaN, `nodata` and masked values are nodata."""
        if np.ma.is_masked(values) or values.dtype in (np.float16, np.bool_):
            values = np.ma.filled(values.astype(np.float32), np.nan)
        values = values[None] if values.ndim == 2 else values
        if values.ndim != 3 or not values.size or values.shape[2] <= 4 < values.shape[0]:
            raise InputError(f"{name} has shape {values.shape}. Pass (rows, cols) or (bands, rows, cols).")
        count, rows, cols = values.shape
        memory = rasterio.MemoryFile()
        profile = {"width": cols, "height": rows, "count": count, "dtype": values.dtype, "nodata": nodata}
        profile |= {"transform": transform, "crs": crs and CRS.from_user_input(crs)}
        with (
            ungeoreferenced_allowed(),
            memory.open(driver="GTiff", photometric="minisblack", **profile) as out,
        ):
            out.write(values)
            for band, text in enumerate(names, 1):
                out.set_band_description(band, text)
        return cls(memory.name, name, memory)

    def read(
        self, window: Window | None = None, bands: Sequence[int] | None = None, shape: Shape | None = None
    ) -> FloatArray:
        """(bands, rows, cols) float32, scaled and offset as the file says. `bands` count from 1.

        With `shape`, pixels are picked evenly to fill it. A pixel that is nodata is NaN in every band.
        """
        bands = bands or range(1, len(self.names) + 1)
        return self.scaled(self.read_stored(window, bands, shape), bands)

    def scaled(self, stored: FloatArray, bands: Sequence[int]) -> FloatArray:
        scales, offsets = (factors[np.array(bands) - 1, None, None] for factors in (self.scales, self.offsets))
        return stored * scales + offsets if (scales != 1).any() or offsets.any() else stored

    def read_stored(self, window: Window | None, bands: Sequence[int], shape: Shape | None) -> FloatArray:
        """As `read`, but before the scale and offset."""
        options = {"window": window and window.ranges, "out_shape": shape}
        # A sample of the whole scene passes every block through the cache, perhaps before any job has limited it.
        with small_cache() if shape else nullcontext(), self._dataset() as dataset:
            if shape and len(bands) > 1:
                stored = _sample(dataset, list(bands), window or Window.whole(self.grid.shape), shape)
            else:
                stored = dataset.read(list(bands), **options)
            flags, nodata = dataset.mask_flag_enums[bands[0] - 1], dataset.nodatavals[bands[0] - 1]
            # An alpha band is left to the caller: GDAL also takes the infrared of many 4-band files for one.
            has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
            missing = dataset.read_masks(bands[0], **options) == 0 if has_mask else np.zeros(stored.shape[1:], bool)
        if nodata is not None:
            # Black and white are also colours: a deep shadow with no red in it is not a hole.
            missing |= (np.all if nodata in (0, 255, 65535) else np.any)(stored == nodata, axis=0)
        if stored.dtype.kind == "f":
            missing |= ~(abs(stored) < LARGEST_VALUE).all(axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            values: FloatArray = stored.astype(np.float32, copy=False)
        if missing.any():
            np.copyto(values, np.nan, where=missing)
        return values

    def shape_within(self, side: int) -> Shape:
        """The raster's shape, shrunk if need be until neither side exceeds `side`."""
        rows, cols = self.grid.shape
        shrink = max(rows / side, cols / side, 1)
        return max(round(rows / shrink), 1), max(round(cols / shrink), 1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """All the values: (rows, cols) for one band, else (bands, rows, cols)."""
        with self:
            values = self.read()
        return np.asarray(values[0] if len(values) == 1 else values, dtype)

    def __enter__(self) -> Raster:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the file. It opens again if it is read."""
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's worker opens the file for itself, or is sent the array."""
        return vars(self) | {"_idle": [], "_lock": None, "_memory": self._memory and bytes(self._memory.getbuffer())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())
        if self._memory:
            self._memory = rasterio.MemoryFile(state["_memory"])
            self._location = self._memory.name

    def __repr__(self) -> str:
        return f"Raster({self.name!r}, bands={len(self.names)}, shape={self.grid.shape})"

    @contextmanager
    def _dataset(self) -> Iterator[Any]:
        """A handle that no other thread is using, so that threads decode side by side."""
        location = remote.for_gdal(self._location) if remote.is_url(self._location) else self._location
        try:
            with self._lock:
                handle = self._idle.pop() if self._idle else None
            if handle is None:
                with _opening, ungeoreferenced_allowed():
                    handle = rasterio.open(location)
            try:
                yield handle
            finally:
                self._idle.append(handle)
        except RasterioError as error:
            cause = " ".join(str(error.__cause__ or error).replace(location, self.name).split()).rstrip(".")
            raise InputError(
                f"{self.name} cannot be read as a raster ({cause}). Check that it is complete and opens in QGIS."
            ) from error


def _sample(dataset: Any, bands: list[int], window: Window, shape: Shape) -> Array:
    """In strips that fit the cache. GDAL samples band by band, and would decode each block once for every band."""
    (rows, cols), size = shape, math.prod(window.shape) * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
    step, strips = window.shape[0] / rows, []
    for picked in np.array_split(np.arange(rows), min(math.ceil(4 * size / CACHE), rows)):
        top, bottom = window.top + picked[0] * step, min(window.top + (picked[-1] + 1) * step, window.bottom)
        strips.append(dataset.read(bands, window=((top, bottom), window.ranges[1]), out_shape=(len(picked), cols)))
    return np.concatenate(strips, axis=1)


def small_cache(size: int = CACHE) -> Any:
    """GDAL's own limit grows with the machine's memory."""
    return rasterio.Env(GDAL_CACHEMAX=size)


def ungeoreferenced_allowed() -> warnings.catch_warnings[None]:
    return warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning)


def _from_xarray(array: xarray.DataArray) -> Raster:
    try:
        import rioxarray  # noqa: F401  (adds the `rio` accessor)
        from rioxarray.exceptions import RioXarrayError
    except ImportError as error:
        raise InputError("Reading a DataArray needs rioxarray. Run: pip install rioxarray") from error
    try:
        axes = array.rio.y_dim, array.rio.x_dim
    except RioXarrayError as error:
        raise InputError(f"The DataArray's dimensions {array.dims} include no y and x. Rename them.") from error
    array = array.squeeze([dim for dim in array.dims if dim not in axes and array.sizes[dim] == 1])
    array = array.transpose(..., *axes)
    labels = array[array.dims[0]].values if array.ndim == 3 else np.array([""])
    names = labels if labels.dtype.kind in "OU" else np.atleast_1d(array.attrs.get("long_name", ()))
    # The transform that rioxarray stores goes stale when an array is sliced with a step.
    transform = array.rio.transform(recalc=array.rio.transform().is_rectilinear)
    return Raster.from_array(
        array.values,
        transform,
        array.rio.crs,
        nodata=array.rio.nodata,
        names=[str(name) for name in names] if len(names) == len(labels) else (),
        name=str(array.name or "array"),
    )
