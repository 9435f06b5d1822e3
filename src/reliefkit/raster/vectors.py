"""Features with attributes, read from any vector file and written to a GeoPackage."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.crs import CRS

from reliefkit.arrays import Array, FloatArray
from reliefkit.errors import InputError, OutputError
from reliefkit.raster.grid import Grid
from reliefkit.raster.warping import to_crs

ENDINGS = {".gpkg", ".shp", ".geojson", ".json", ".fgb", ".kml", ".gml", ".zip", ".gdb"}


@dataclass(frozen=True)
class Features:
    """Shapely geometries, and an array for each attribute."""

    geometries: Array
    attributes: dict[str, Array]
    crs: CRS | None = None

    def __len__(self) -> int:
        return len(self.geometries)

    @classmethod
    def of(cls, grid: Grid, in_pixels: Array, columns: Sequence[str], rows: Sequence[Mapping[str, float]]) -> Features:
        """From geometries in `grid`'s (col, row), and a row of attributes for each."""
        return cls(moved(in_pixels, grid.transform), {}, grid.crs).with_columns(columns, rows)

    def with_columns(self, columns: Sequence[str], rows: Sequence[Mapping[str, float]]) -> Features:
        """With numbers added. A column that is there already is kept, and the new one gets a trailing underscore."""
        attributes = dict(self.attributes)
        for name in columns:
            attributes[_unused(name, attributes)] = np.array([row.get(name, np.nan) for row in rows], float)
        return replace(self, attributes=attributes)

    def to(self, crs: CRS | None) -> Features:
        convert = to_crs(self.crs, crs)
        geometries = shapely.transform(self.geometries, lambda points: np.column_stack(convert(*points.T)))
        return replace(self, geometries=geometries, crs=crs or self.crs)

    def in_pixels(self, grid: Grid) -> Array:
        """The geometries in `grid`'s (col, row)."""
        return moved(self.to(grid.crs).geometries, ~grid.transform)


def moved(geometries: Array, transform: Affine) -> Array:
    def apply(points: FloatArray) -> FloatArray:
        return np.column_stack(transform @ tuple(points.T))

    return np.asarray(shapely.transform(geometries, apply))


def _unused(name: str, taken: Iterable[str]) -> str:
    folded = {other.lower() for other in taken}
    while name in folded:
        name += "_"
    return name


def is_vector(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in ENDINGS


def layer_names(path: Path) -> list[str]:
    import pyogrio

    try:
        return [name for name, geometry in pyogrio.list_layers(path) if geometry]
    except pyogrio.errors.DataSourceError as error:
        cause = "cannot be read as a vector file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Check the path, and that it opens in QGIS.") from error


def read_features(path: Path, layer: str | None = None) -> Features:
    """Of a file with several layers, the one named, or else `buildings`."""
    import pyogrio

    names = layer_names(path)
    layer = layer or ("buildings" if "buildings" in names else names[0] if len(names) == 1 else None)
    if layer is None:
        raise InputError(f"{path.name} has {len(names)} layers of geometry. Save the one to use as a file of its own.")
    try:
        about, _, geometries, columns = pyogrio.raw.read(path, layer=layer, datetime_as_string=True)
    except (pyogrio.errors.DataLayerError, pyogrio.errors.DataSourceError) as error:
        raise InputError(f"{path.name} is damaged ({error}). Save it again.") from error
    attributes = {}
    for name, kind, values in zip(about["fields"], about["dtypes"], columns, strict=True):
        # Whole numbers with a blank among them are read as fractions.
        blanks = values.dtype.kind == "f" and np.dtype(kind).kind in "ib"
        attributes[name] = np.ma.array(np.nan_to_num(values), kind, mask=np.isnan(values)) if blanks else values
    return Features(shapely.from_wkb(geometries), attributes, about["crs"] and CRS.from_user_input(about["crs"]))


def read_polygons(path: Path) -> Features:
    features = read_features(path)
    if not np.isin(shapely.get_type_id(features.geometries), (-1, 3, 6)).all():
        raise InputError(f"{path.name} holds points or lines. Pass a layer of polygons.")
    return replace(features, geometries=shapely.force_2d(features.geometries))


def write_features(path: Path, layer: str, features: Features, kind: str = "MultiPolygon") -> None:
    """Add a layer to a GeoPackage."""
    import pyogrio

    names, columns = list(features.attributes), list(features.attributes.values())
    # A user's own column may be called what GeoPackage calls its key or its geometry.
    key, shape = _unused("fid", names), _unused("geom", names)
    try:
        with warnings.catch_warnings(action="ignore"):  # that a local grid has no CRS
            pyogrio.raw.write(
                path,
                shapely.to_wkb(features.geometries),
                [np.ma.getdata(column) for column in columns],
                names,
                [np.ma.getmaskarray(column) if np.ma.isMaskedArray(column) else None for column in columns],
                layer=layer,
                driver="GPKG",
                geometry_type=kind,
                crs=features.crs and features.crs.to_wkt(),
                promote_to_multi=kind.startswith("Multi"),
                layer_options={"FID": key, "GEOMETRY_NAME": shape},
            )
    except (pyogrio.errors.DataLayerError, pyogrio.errors.DataSourceError) as error:
        raise OutputError(f"{path.name} could not be written ({error}). Is the disk full?") from error
