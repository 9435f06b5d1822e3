"""The images that go with a job's main input, matched to it by footprint."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from reliefkit.errors import InputError
from reliefkit.raster.bands import Bands
from reliefkit.raster.imagery import Imagery, survey
from reliefkit.raster.location import Location
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.warping import shared_ground

_ENDINGS = {".tif", ".tiff", ".jp2", ".vrt", ".png", ".jpg", ".jpeg"}


class Companions:
    """Images given one by one, or as folders in which whatever is no usable image is passed over."""

    def __init__(self, sources: RasterLike | list[Any] | tuple[Any, ...] | None, bands: Bands | None) -> None:
        self.bands = bands
        self.named: list[Raster] = []
        self.found: list[Raster] = []
        listed = [] if sources is None else sources if isinstance(sources, list | tuple) else [sources]
        self.wanted = bool(listed)
        if bands is not None and not self.wanted:
            raise InputError("--bands chooses an image's bands, and there is no image. Pass --image too.")
        for source in listed:
            if isinstance(source, str | os.PathLike) and Path(source).is_dir():
                for path in sorted(path for path in Path(source).iterdir() if path.suffix.lower() in _ENDINGS):
                    with suppress(InputError):
                        self.found.append(Raster.open(path))
            else:
                self.named.append(Raster.open(source))

    @property
    def files(self) -> list[Path]:
        return [file for raster in self.named for file in raster.files]

    @contextmanager
    def covering(self, name: str, location: Location) -> Iterator[list[Imagery]]:
        """Those that show the ground at `location`, the ones that show most first."""
        candidates = [(self._share(raster, location), raster) for raster in (*self.named, *self.found)]
        rasters = [raster for share, raster in sorted(candidates, key=lambda pair: -pair[0]) if share > 1e-4]
        try:
            images, refusals = [], []
            for raster in rasters:
                try:
                    images.append(self._survey(raster, location))
                except InputError as error:
                    if raster in self.named:
                        raise
                    refusals.append(error)
            if self.wanted and not images:
                cause = refusals[-1] if refusals else "Check the CRS and georeferencing of both, or leave out --image."
                raise InputError(f"No usable image overlaps {name}. {cause}")
            yield images
        finally:
            for raster in rasters:
                raster.close()

    def _share(self, raster: Raster, location: Location) -> float:
        if raster.grid.is_georeferenced:
            return shared_ground(raster.grid, location.grid)
        return float(raster in self.named and raster.grid.shape == location.grid.shape)

    def _survey(self, raster: Raster, location: Location) -> Imagery:
        if raster.grid.is_georeferenced:
            return survey(raster, bands=self.bands)
        # A plain picture of the same shape can only be meant to lie on the same grid.
        return replace(survey(raster, bands=self.bands, pixel_size=max(location.pixel_size)), location=location)
