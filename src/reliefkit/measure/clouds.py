"""LAS, LAZ and COPC files, read in chunks and sorted into the blocks of one grid, on disk."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import laspy
import lazrs
import numpy as np
import pyproj
from affine import Affine
from pyproj.crs import CompoundCRS
from rasterio.crs import CRS

from reliefkit.arrays import Array
from reliefkit.errors import InputError
from reliefkit.raster import datums
from reliefkit.raster.grid import Grid
from reliefkit.raster.tiling import Window
from reliefkit.raster.units import ZUnit, height_unit
from reliefkit.raster.warping import to_crs

CHUNK = 2_000_000  # points
SIDE = 512  # cells of a block
NOISE = (7, 18)  # ASPRS classes
SIZES = (0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0)  # metres
EMPTIEST = 2000  # cells for each point
_MAP_UNIT, _HEIGHT_CRS, _HEIGHT_UNIT = 3076, 4096, 4099  # GeoTIFF keys
_UNITS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
POINT = np.dtype([("cell", "u4"), ("z", "f4"), ("class", "u1"), ("first", "?"), ("colour", "u2", 3)])
Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""


@dataclass(frozen=True)
class Cloud:
    path: Path
    count: int
    first_returns: int
    box: Grid
    """One pixel that spans the header's bounds."""
    z_unit: float
    """Metres in one of its units of height."""
    has_colour: bool

    @classmethod
    def of(cls, path: Path, z_unit: ZUnit | None) -> Cloud:
        with _opened(path) as reader:
            header = reader.header
            found, unit = _crs_and_unit(header)
        crs = found and CRS.from_wkt(found.to_wkt())
        (left, bottom, _), (wide, tall, _) = header.mins, np.maximum(header.maxs - header.mins, 1e-9)
        unit = height_unit(path.name, z_unit, None) if z_unit or not unit else unit
        firsts = int(header.number_of_points_by_return[0]) or header.point_count
        box = Grid((1, 1), Affine(wide, 0, left, 0, -tall, bottom + tall), crs)
        return cls(path, header.point_count, firsts, box, unit, "red" in header.point_format.dimension_names)

    @property
    def extent(self) -> tuple[float, float]:
        """Metres from south to north, and from west to east."""
        tall, wide = np.linalg.norm(self.box.ground_steps(), axis=1).tolist()
        return tall, wide


def fitting_resolution(clouds: Sequence[Cloud]) -> float:
    """The finest round size at which a cell holds about two pulses."""
    area = sum(math.prod(cloud.extent) for cloud in clouds)
    density = max(
        sum(cloud.first_returns for cloud in clouds) / area, _local_density(max(clouds, key=lambda c: c.count))
    )
    spacing = math.sqrt(1.8 / density)
    return next((size for size in SIZES if size >= spacing), SIZES[-1])


def _local_density(cloud: Cloud) -> float:
    """Pulses a square metre where there are any. A strip, a lake or a stray point leaves the bounds mostly empty."""
    with _opened(cloud.path) as reader:
        points = reader.read_points(100_000)
    first, (tall, wide), box = np.asarray(points.return_number) <= 1, cloud.extent, cloud.box.transform
    cols, rows = (
        np.floor(np.asarray(at)[first] * metres / 5)
        for at, metres in ((points.x, wide / box.a), (points.y, tall / box.e))
    )
    return int(first.sum()) / 25 / max(len(np.unique(cols * 1e7 + rows)), 1)


class Bins:
    """Points by block. Cells count from the CRS's origin, so that grids made apart line up."""

    def __init__(self, clouds: Sequence[Cloud], resolution: float, folder: Path, box: Box | None = None) -> None:
        self.folder, self.box = folder, box
        first = next((cloud for cloud in clouds if cloud.box.crs), clouds[0])
        self.crs = first.box.crs
        for cloud in clouds:
            if datums.differ(cloud.box.crs, self.crs):
                raise InputError(
                    f"{cloud.path.name} and {first.path.name} have different vertical datums. Convert one."
                )
        units = abs(np.array([first.box.transform.e, first.box.transform.a]))
        self.cell = [float(f"{size:.9g}") for size in resolution * units / first.extent]
        self.blocks: set[tuple[int, int]] = set()
        self.class_counts = np.zeros(256, np.int64)
        self.brightest = 0
        self._corners: list[tuple[int, int, int, int]] = []

    def touches(self, cloud: Cloud) -> bool:
        corners = np.array([cloud.box.transform @ corner for corner in ((0, 0), (0, 1), (1, 0), (1, 1))])
        x, y = to_crs(cloud.box.crs, self.crs)(*corners.T)
        left, bottom, right, top = self.box or (-math.inf, -math.inf, math.inf, math.inf)
        return bool(x.max() >= left and x.min() <= right and y.max() >= bottom and y.min() <= top)

    def add(self, cloud: Cloud) -> Iterator[None]:
        """Yields after each chunk."""
        read = 0
        with _opened(cloud.path) as reader:
            for chunk in reader.chunk_iterator(CHUNK):
                self._add(cloud, chunk)
                read += len(chunk)
                yield
        if read < cloud.count:
            raise InputError(f"{cloud.path.name} ends after {read:,} of its {cloud.count:,} points. Download it again.")

    def layout(self) -> tuple[Grid, Window]:
        """The grid around the points, and where it lies among the cells."""
        if not self._corners:
            outside = ", or is outside --bounds" if self.box else ""
            raise InputError(f"Every point is classed as noise or withheld{outside}. Check the files.")
        corners = np.array(self._corners)
        area = Window(*corners[:, :2].min(axis=0).tolist(), *(corners[:, 2:].max(axis=0) + 1).tolist())
        if math.prod(area.shape) > max(EMPTIEST * int(self.class_counts.sum()), 1e7):
            raise InputError(
                f"The points would be spread over {area.shape} cells, over the limit of {EMPTIEST} for each. "
                "Grid distant files apart, remove stray points, or pass a coarser --resolution."
            )
        tall, wide = self.cell
        transform = Affine(wide, 0, area.left * wide, 0, -tall, -area.top * tall)
        return Grid(area.shape, transform, datums.with_datum(self.crs, self.crs)), area

    def take(self, block: tuple[int, int]) -> Array:
        """A block's points, whose file is then removed."""
        points = np.fromfile(self._path(block), POINT)
        self._path(block).unlink()
        return points

    def _add(self, cloud: Cloud, chunk: laspy.ScaleAwarePointRecord) -> None:
        classes = np.asarray(chunk.classification)
        kept = (classes != NOISE[0]) & (classes != NOISE[1]) & (np.asarray(chunk.withheld) == 0)
        x, y = to_crs(cloud.box.crs, self.crs)(np.asarray(chunk.x), np.asarray(chunk.y))
        if self.box:
            kept &= (x >= self.box[0]) & (y > self.box[1]) & (x < self.box[2]) & (y <= self.box[3])
        if not kept.all():
            chunk, classes, x, y = chunk[kept], classes[kept], x[kept], y[kept]
        if not len(chunk):
            return
        rows, cols = (np.floor(at / size).astype(np.int64) for at, size in zip((-y, x), self.cell, strict=True))
        top, left = int(rows.min()), int(cols.min())
        self._corners.append((top, left, int(rows.max()), int(cols.max())))
        points = np.zeros(len(rows), POINT)
        points["cell"], points["z"] = (rows & SIDE - 1) * SIDE + (cols & SIDE - 1), np.asarray(chunk.z) * cloud.z_unit
        points["class"], points["first"] = classes, np.asarray(chunk.return_number) <= 1
        for band, name in enumerate(("red", "green", "blue") if cloud.has_colour else ()):
            points["colour"][:, band] = chunk[name]
            self.brightest = max(self.brightest, int(chunk[name].max()))
        self.class_counts += np.bincount(classes, minlength=256)

        across = self._corners[-1][3] // SIDE - left // SIDE + 1
        keys = (rows // SIDE - top // SIDE) * across + (cols // SIDE - left // SIDE)
        order = keys.astype(np.min_scalar_type(keys.max())).argsort(kind="stable")  # narrow keys sort fastest
        keys, records = keys[order], points.view(f"V{POINT.itemsize}")[order]
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(keys)) + 1).tolist(), len(keys)]):
            row, col = divmod(int(keys[start]), across)
            self.blocks.add(block := (row + top // SIDE, col + left // SIDE))
            with self._path(block).open("ab") as file:
                file.write(records[start:end].data)

    def _path(self, block: tuple[int, int]) -> Path:
        return self.folder / f"{block[0]}_{block[1]}.points"


def _crs_and_unit(header: laspy.LasHeader) -> tuple[pyproj.CRS | None, float | None]:
    """Of an older file's GeoTIFF keys, laspy reads only the code of the map, and would lose the rest."""
    crs: pyproj.CRS | None = header.parse_crs()
    keys = {key.id: key.value_offset for record in header.vlrs.get("GeoKeyDirectoryVlr") for key in record.geo_keys}
    if crs is None and (metres := _UNITS.get(keys.get(_MAP_UNIT, 0), 1)) != 1:
        crs = pyproj.CRS(f'LOCAL_CS["unknown",UNIT["foot",{metres}]]')
    elif crs and len(crs.axis_info) == 2 and _HEIGHT_CRS in keys:
        with suppress(pyproj.exceptions.CRSError):  # the first GeoTIFF standard had codes of its own
            crs = CompoundCRS(crs.name, [crs, pyproj.CRS.from_epsg(keys[_HEIGHT_CRS])])
    # Unless it says otherwise, a LAS file has its heights in the unit of its map.
    implied = (
        crs.axis_info[-1].unit_conversion_factor if crs and (len(crs.axis_info) > 2 or not crs.is_geographic) else None
    )
    return crs, _UNITS.get(keys.get(_HEIGHT_UNIT, 0), implied)


@contextmanager
def _opened(path: Path) -> Iterator[laspy.LasReader]:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        with laspy.open(path) as reader:
            yield reader
    except (laspy.LaspyException, lazrs.LazrsError, pyproj.exceptions.CRSError, ValueError) as error:
        raise InputError(
            f"{path.name} cannot be read as a point cloud ({error}). Pass a whole LAS or LAZ file."
        ) from error
