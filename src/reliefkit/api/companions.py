"""The images and DEMs that go with a job's main input, matched to it by footprint."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from reliefkit.api.options import Several, listed
from reliefkit.api.sources import folder_of, rasters_in
from reliefkit.errors import InputError
from reliefkit.raster.bands import Bands
from reliefkit.raster.imagery import Imagery, survey
from reliefkit.raster.location import Location
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.surface import Surface, survey_surface
from reliefkit.raster.units import ZUnit
from reliefkit.raster.warping import shared_ground


class Companions[Surveyed: (Imagery, Surface)]:
    """Rasters given one by one, or as folders in which whatever is not usable is passed over."""

    def __init__(self, sources: RasterLike | Several | None, kind: str, survey: Callable[..., Surveyed]) -> None:
        self.kind = kind
        self.survey: Callable[..., Surveyed] = survey
        self.named: list[Raster] = []
        self.found: list[Raster] = []
        self.wanted = bool(listed(sources))
        self._surveyed: dict[Raster, Surveyed] = {}
        for source in listed(sources):
            if folder := folder_of(source):
                for path in rasters_in(folder):
                    with suppress(InputError):
                        self.found.append(Raster.open(path))
            else:
                self.named.append(Raster.open(source))

    @staticmethod
    def images(sources: RasterLike | Several | None, bands: Bands | None) -> Companions[Imagery]:
        if bands is not None and not listed(sources):
            raise InputError("--bands chooses an image's bands, and there is no image. Pass --image too.")
        return Companions(sources, "image", partial(survey, bands=bands))

    @staticmethod
    def surfaces(sources: RasterLike | Several | None, z_unit: ZUnit | None) -> Companions[Surface]:
        return Companions(sources, "DEM", partial(survey_surface, z_unit=z_unit))

    @property
    def files(self) -> list[Path]:
        return [file for raster in (*self.named, *self.found) for file in raster.files]

    @property
    def stamps(self) -> list[object]:
        return [raster.stamp for raster in (*self.named, *self.found)]

    @contextmanager
    def covering(self, name: str, location: Location) -> Iterator[list[Surveyed]]:
        """Those that show the ground at `location`, the ones that show most first."""
        candidates = [(self._share(raster, location), raster) for raster in (*self.named, *self.found)]
        rasters = [raster for share, raster in sorted(candidates, key=lambda pair: -pair[0]) if share > 1e-4]
        try:
            usable, refusals = [], []
            for raster in rasters:
                try:
                    usable.append(self._survey(raster, location))
                except InputError as error:
                    if raster in self.named:
                        raise
                    refusals.append(error)
            if self.wanted and not usable:
                fix = f"Check the CRS and georeferencing of both, or leave out --{self.kind.lower()}."
                raise InputError(f"No usable {self.kind} overlaps {name}. {refusals[-1] if refusals else fix}")
            yield usable
        finally:
            for raster in rasters:
                raster.close()

    def _share(self, raster: Raster, location: Location) -> float:
        if raster.grid.is_georeferenced:
            return shared_ground(raster.grid, location.grid)
        return float(raster in self.named and raster.grid.shape == location.grid.shape)

    def _survey(self, raster: Raster, location: Location) -> Surveyed:
        if not raster.grid.is_georeferenced:
            # A plain picture of the same shape can only be meant to lie on the same grid.
            return replace(self.survey(raster, pixel_size=max(location.pixel_size)), location=location)
        if raster not in self._surveyed:
            self._surveyed[raster] = self.survey(raster)
        return self._surveyed[raster]
