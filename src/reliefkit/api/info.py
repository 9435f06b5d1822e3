"""`info` and `models`: how a file will be read, and what ships."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyproj

from reliefkit.raster.bands import Bands
from reliefkit.raster.imagery import Imagery, survey
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.runtime.folder import Model, shipped_models


@dataclass(frozen=True)
class ImageInfo:
    name: str
    path: str | None
    shape: tuple[int, int]
    """(rows, cols)."""
    dtype: str
    crs: str | None
    pixel_size_m: tuple[float, float]
    """(height, width) of a pixel on the ground."""
    bands: tuple[int, ...]
    """Those read as red, green and blue, or as grey or a palette's index."""
    alpha_band: int | None
    valid_share: float
    """From a sample of the scene, as is the stretch."""
    stretch: tuple[tuple[float, float], ...]
    """For red, green and blue, the values taken as dark and as bright."""

    @classmethod
    def of(cls, imagery: Imagery) -> ImageInfo:
        raster, crs = imagery.photo.raster, imagery.grid.crs
        ends = zip(imagery.stretch.low, imagery.stretch.high, strict=True)
        return cls(
            name=raster.name,
            path=str(raster.path) if raster.path else None,
            shape=raster.grid.shape,
            dtype=raster.dtype,
            crs=pyproj.CRS.from_wkt(crs.to_wkt()).name if crs else None,
            pixel_size_m=(round(imagery.pixel_size[0], 4), round(imagery.pixel_size[1], 4)),
            bands=imagery.photo.bands,
            alpha_band=imagery.photo.alpha,
            valid_share=round(float(np.isfinite(imagery.sample[0]).mean()), 4),
            stretch=tuple((float(f"{low:.4g}"), float(f"{high:.4g}")) for low, high in ends),
        )


def info(image: RasterLike, *, pixel_size: float | None = None, bands: Bands | None = None) -> ImageInfo:
    """How an image will be read. It raises the error that a job would, if the file is no usable image."""
    with Raster.open(image) as raster:
        return ImageInfo.of(survey(raster, bands=bands, pixel_size=pixel_size))


def models() -> list[Model]:
    """The models in this installation."""
    return shipped_models()
