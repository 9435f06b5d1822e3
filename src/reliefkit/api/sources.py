"""What a job is given as its input: files, addresses and folders, one by one or as a mosaic."""

from __future__ import annotations

import os
from pathlib import Path

from reliefkit.api.options import Several, listed
from reliefkit.errors import InputError
from reliefkit.raster.mosaic import Mosaic
from reliefkit.raster.reading import ENDINGS, Raster, RasterLike
from reliefkit.raster.remote import is_url


def folder_of(source: object) -> Path | None:
    is_path = isinstance(source, str | os.PathLike) and not is_url(source)
    return Path(source) if is_path and Path(source).is_dir() else None  # type: ignore[arg-type]


def rasters_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in ENDINGS)


def joined(sources: RasterLike | Several, mosaic: bool) -> RasterLike | Several:
    """With `mosaic`, the rasters and the folders of them as one."""
    if not mosaic:
        return sources
    tiles: list[RasterLike] = []
    for source in listed(sources):
        tiles += rasters_in(folder) if (folder := folder_of(source)) else [source]
    if not tiles:
        raise InputError("There are no rasters to make a mosaic of. Pass GeoTIFFs, or a folder of them.")
    return Mosaic(list(map(Raster.open, tiles)), "mosaic")
