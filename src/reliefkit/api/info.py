"""`info` and `models`: how a file will be read, and what ships."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj

from reliefkit.arrays import FloatArray
from reliefkit.jobs.landslides.scene import Scene, survey_scene
from reliefkit.jobs.landslides.sentinel2 import CIRRUS, is_product, open_product
from reliefkit.raster.bands import Bands
from reliefkit.raster.datums import datum_name
from reliefkit.raster.imagery import Imagery, NotAPhotograph, survey
from reliefkit.raster.location import COARSEST, SLACK, Location, locate
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.surface import Surface, survey_surface
from reliefkit.raster.units import ZUnit
from reliefkit.runtime.folder import Model, shipped_models


@dataclass(frozen=True)
class _RasterInfo:
    name: str
    path: str | None
    shape: tuple[int, int]
    """(rows, cols)."""
    dtype: str
    crs: str | None
    pixel_size_m: tuple[float, float]
    """(height, width) of a pixel on the ground."""
    valid_share: float
    """From a sample of the scene, as are the figures that follow."""


def _basics(raster: Raster, location: Location, sample: FloatArray) -> dict[str, Any]:
    return {
        "name": raster.name,
        "path": str(raster.path) if raster.path else None,
        "shape": raster.grid.shape,
        "dtype": raster.dtype,
        "crs": pyproj.CRS.from_wkt(raster.grid.crs.to_wkt()).name if raster.grid.crs else None,
        "pixel_size_m": tuple(round(size, 4) for size in location.pixel_size),
        "valid_share": round(float(np.isfinite(sample).mean()), 4),
    }


@dataclass(frozen=True)
class ImageInfo(_RasterInfo):
    bands: tuple[int, ...]
    """Those read as red, green and blue, or as grey or a palette's index."""
    alpha_band: int | None
    stretch: tuple[tuple[float, float], ...]
    """For red, green and blue, the values taken as dark and as bright."""

    @classmethod
    def of(cls, imagery: Imagery) -> ImageInfo:
        ends = zip(imagery.stretch.low, imagery.stretch.high, strict=True)
        return cls(
            **_basics(imagery.photo.raster, imagery.location, imagery.sample[0]),
            bands=imagery.photo.bands,
            alpha_band=imagery.photo.alpha,
            stretch=tuple((float(f"{low:.4g}"), float(f"{high:.4g}")) for low, high in ends),
        )


@dataclass(frozen=True)
class SurfaceInfo(_RasterInfo):
    z_unit_m: float
    """Metres in one of the file's units of height."""
    heights_m: tuple[float, float]
    """The lowest and the highest."""
    datum: str | None
    """The vertical one, if the file declares it."""

    @classmethod
    def of(cls, surface: Surface) -> SurfaceInfo:
        sample = surface.sample
        low, high = (round(float(end(sample)), 2) for end in (np.nanmin, np.nanmax))
        return cls(
            **_basics(surface.raster, surface.location, sample),
            z_unit_m=surface.unit,
            heights_m=(low, high),
            datum=datum_name(surface.location.grid.crs),
        )


@dataclass(frozen=True)
class SceneInfo(_RasterInfo):
    kind: str
    bands: tuple[str, ...]
    """Those that the landslide model, and its cloud mask, will read."""
    offset: float | None
    """What is taken off every value. A picture has none."""
    offset_from: str | None

    @classmethod
    def of(cls, scene: Scene) -> SceneInfo:
        product, (offset, source) = scene.product, scene.offset or (None, None)
        basics = _basics(product.red, scene.location, scene.sample[0])
        basics |= {"name": product.name, "path": str(product.path) if product.path else None}
        bands = tuple(sorted(set(product.bands) - {CIRRUS}))
        return cls(**basics, kind=product.kind, bands=bands, offset=offset, offset_from=source)


def info(
    source: RasterLike,
    *,
    pixel_size: float | None = None,
    z_unit: ZUnit | None = None,
    bands: Bands | None = None,
    offset: float | None = None,
) -> ImageInfo | SurfaceInfo | SceneInfo:
    """How an image, an elevation model or a Sentinel-2 scene will be read. It raises the error that a job would."""
    if not is_product(source):
        with Raster.open(source) as raster:
            if len(raster.names) < 3 or max(locate(raster, pixel_size).pixel_size) <= COARSEST * SLACK:
                with suppress(NotAPhotograph):
                    if z_unit is None:
                        return ImageInfo.of(survey(raster, bands=bands, pixel_size=pixel_size))
                return SurfaceInfo.of(survey_surface(raster, pixel_size=pixel_size, z_unit=z_unit))
    with open_product(source, bands) as product:
        return SceneInfo.of(survey_scene(product, pixel_size=pixel_size, offset=offset))


def models() -> list[Model]:
    """The models in this installation."""
    return shipped_models()
