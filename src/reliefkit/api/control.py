"""The DEM and the control points that turn `height`'s result into absolute heights."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from reliefkit.api.companions import Companions
from reliefkit.api.info import SurfaceInfo
from reliefkit.api.options import Several
from reliefkit.errors import InputError
from reliefkit.measure.anchor import Anchor, DemKind, fit_control, ground_from_dem
from reliefkit.measure.points import Points, read_points
from reliefkit.raster.datums import datum_name, parse_crs, vertical_unit, with_datum
from reliefkit.raster.location import Location
from reliefkit.raster.reading import RasterLike
from reliefkit.raster.resampling import Reader
from reliefkit.raster.surface import Surface
from reliefkit.raster.units import ZUnit
from reliefkit.raster.warping import covered_share, heights_on


class Control:
    def __init__(
        self,
        dem: RasterLike | Several | None,
        dem_kind: DemKind | None,
        gcps: str | os.PathLike[str] | None,
        points_crs: str | None,
        datum: str | None,
        z_unit: ZUnit | None,
    ) -> None:
        self.dems = Companions.surfaces(dem, z_unit)
        self.dem_kind = dem_kind
        self.gcps = None if gcps is None else Path(gcps)
        self.points_crs = parse_crs(points_crs, "--points-crs") if points_crs else None
        self.datum = parse_crs(datum, "--datum") if datum else None
        self.z_unit = z_unit
        self.wanted = self.dems.wanted or gcps is not None
        self.files = [*self.dems.files, *filter(None, [self.gcps])]
        if dem_kind not in (None, "terrain", "surface"):
            raise InputError(f"--dem-kind is {dem_kind}. Pass terrain or surface.")
        if datum and vertical_unit(self.datum) is None:
            raise InputError(f"--datum is {datum}, which has no heights. Pass a vertical CRS, e.g. EPSG:3855.")

    @contextmanager
    def at(self, name: str, location: Location) -> Iterator[Site]:
        """Everything that can be checked before the network runs, is."""
        with self.dems.covering(name, location) as dems:
            # Control points have the last word on the level, and so on the datum.
            declared = self.points_crs if self.gcps else dems[0].location.grid.crs if dems else None
            if self.datum and not (datum_name(declared) and location.grid.crs):
                raise InputError(
                    "--datum needs heights whose own datum is known. Use a DEM that declares one, or give it in "
                    "--points-crs, e.g. EPSG:32633+5773."
                )
            location = location.with_crs(with_datum(location.grid.crs, self.datum or declared))
            share = covered_share(heights_on(dems, small := location.within(256)), small) if dems else 1
            if not share:
                raise InputError(f"The DEM has no heights inside {name}. Pass one that covers it.")
            points = read_points(self.gcps, location.grid, self.points_crs, self.z_unit) if self.gcps else None
            yield Site(location, dems, self.dem_kind, share, points)


@dataclass(frozen=True)
class Site:
    location: Location
    """With the vertical datum of the results."""
    dems: list[Surface]
    dem_kind: DemKind | None
    dem_share: float
    points: Points | None

    def anchor(self, ndsm: Reader, sigma: Reader) -> tuple[Anchor | None, dict[str, Any], list[str]]:
        """The anchor, its figures and its warnings."""
        anchor, warnings = None, []
        figures: dict[str, Any] = {}
        if self.dems:
            ground, figures["dem_kind"] = ground_from_dem(self.dems, self.dem_kind, ndsm, self.location)
            anchor = Anchor(ground)
            if self.dem_share < 0.98:
                warnings.append(f"The DEM covers {self.dem_share:.0%} of the image. The rest has no absolute height.")
        if self.points:
            anchor, figures["control"] = fit_control(
                self.points, anchor.ground if anchor else None, ndsm, sigma, self.location
            )
            if unused := [point["name"] for point in figures["control"]["points"] if not point["used"]]:
                warnings.append(
                    f"{len(unused)} control points are off the image or far from the fit: {', '.join(unused[:10])}."
                )
            if not self.dems:
                warnings.append("With no DEM, the ground is one plane through the control points.")
        return anchor, figures, warnings

    def described(self) -> dict[str, Any]:
        return {"dems": [asdict(SurfaceInfo.of(dem)) for dem in self.dems]}
