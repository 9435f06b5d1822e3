"""`change`: what rose and what fell between two surfaces, with volumes and their errors."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reliefkit.api.info import SurfaceInfo
from reliefkit.api.inputs import Inputs
from reliefkit.api.options import check_options
from reliefkit.api.results import Progress, Result, Run, result_folder
from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.measure.align import Alignment, Exclusion, TooFlat, find_alignment
from reliefkit.measure.change import COLUMNS, Difference, difference_and_slope, sigmas_for
from reliefkit.measure.detection import Noise
from reliefkit.measure.regions import mask_of
from reliefkit.measure.sampling import spread_over
from reliefkit.raster.location import Location
from reliefkit.raster.mosaic import Bounds
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.resampling import Reader
from reliefkit.raster.surface import Surface
from reliefkit.raster.tiling import Window
from reliefkit.raster.units import ZUnit
from reliefkit.raster.vectors import Features, write_features
from reliefkit.raster.warping import footprint, heights_on
from reliefkit.raster.writing import Layer, rounded, rounded_up
from reliefkit.viewer import reports
from reliefkit.viewer.preview import Sheet, thumbnail
from reliefkit.viewer.ramps import MAGMA

CHANGE = Layer("change.tif", ("change in height where it was detected, and zero elsewhere",), "m")
DIFFERENCE = Layer("difference.tif", ("after less before",), "m")
DETECTION = Layer("detection.tif", ("level of detection",), "m")
BEFORE = Layer("before.tif", ("surface height before",), "m")
CHANGES = "changes.gpkg"
FILES = (*(layer.file for layer in (CHANGE, DIFFERENCE, DETECTION, BEFORE)), CHANGES, reports.PAGE)


@dataclass(frozen=True)
class ChangeResult(Result):
    change: Raster
    difference: Raster
    detection: Raster
    changes: Path
    page: Path


@dataclass(frozen=True)
class _Options:
    confidence: float
    min_area: float
    align: bool
    tilt: bool
    refine: bool
    resolution: float | None


def change(
    before: RasterLike,
    after: RasterLike,
    out: str | os.PathLike[str],
    *,
    exclude: RasterLike | None = None,
    within: str | os.PathLike[str] | None = None,
    confidence: float = 0.95,
    min_area: float = 10.0,
    align: bool = True,
    tilt: bool = False,
    refine: bool = False,
    pixel_size: float | None = None,
    z_unit: ZUnit | None = None,
    resolution: float | None = None,
    bounds: Bounds | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> ChangeResult:
    """Write `change.tif`, `changes.gpkg` and `report.html`, on the grid of `before`.

    The alignment and the errors come from ground that did not change, so at least about half must not have.
    `exclude` marks ground that is not to be taken for that; it is still measured. `within` is a file of polygons,
    each of which gets its volume. `refine` cleans two stereo DSMs first. `min_area` is in square metres.
    """
    check_options(workers, resolution, min_area)
    if not 0.5 <= confidence < 1:
        raise InputError(f"--confidence is {confidence:g}. Pass a share from 0.5 to under 1, e.g. --confidence 0.95.")
    folder, options = Path(out), _Options(confidence, min_area, align, tilt, refine, resolution)
    with Inputs(pixel_size, z_unit) as inputs:
        dates = [inputs.surface(before, bounds=bounds), inputs.surface(after)]
        described = dict(zip(("before", "after"), (asdict(SurfaceInfo.of(date)) for date in dates), strict=True))
        unstable = None if exclude is None else inputs.mask(exclude, dates[0].location)
        polygons = None if within is None else inputs.polygons(within)
        with result_folder(folder, FILES, inputs.files, overwrite, workers, progress) as job, Inputs() as derived:
            if refine:
                dates = [
                    derived.surface(_refined(date, label, inputs, job))
                    for date, label in zip(dates, described, strict=True)
                ]
            sheet, sections = _make(dates[0], dates[1], unstable, polygons, derived, options, job)
            report = job.report("change", sheet, inputs=described, options=asdict(options), **sections)
            reports.write_change(job.folder, report)
    layers = (Raster.open(folder / layer.file) for layer in (CHANGE, DIFFERENCE, DETECTION))
    return ChangeResult(folder, report, *layers, folder / CHANGES, folder / reports.PAGE)  # type: ignore[call-arg, arg-type]


def _refined(surface: Surface, label: str, inputs: Inputs, job: Run) -> Path:
    from reliefkit.api.refine import refine

    options = {"pixel_size": inputs.pixel_size, "z_unit": inputs.z_unit, "workers": job.workers}
    return refine(surface.raster, job.folder / label, progress=job.progress, **options).folder


def _aligned(
    before: Surface, after: Surface, unstable: Exclusion | None, options: _Options
) -> tuple[Alignment, list[str]]:
    arguments = after, before, before.location, unstable
    if not options.align:
        return find_alignment(*arguments, fixed=True), []
    try:
        return find_alignment(*arguments, tilt=options.tilt), []
    except TooFlat:
        return find_alignment(*arguments, vertical_only=True), ["The ground is too flat to fix a horizontal shift."]


def _make(
    before: Surface,
    after: Surface,
    unstable: Exclusion | None,
    polygons: Features | None,
    derived: Inputs,
    options: _Options,
    job: Run,
) -> tuple[Sheet, dict[str, Any]]:
    alignment, warnings = _aligned(before, after, unstable, options)
    location, shift = before.location.for_output(before.raster.name, options.resolution), alignment.shift
    earlier = heights_on([before], location)
    read = difference_and_slope(earlier, shift.applied(after, location), location)
    noise = _stable_noise(read, alignment, unstable, location)
    # Refined alike, two dates share most of the error that their sigmas describe, and it cancels.
    dates = (before, location), (after, location.moved(-shift.dx, -shift.dy))
    own = [None if options.refine else derived.sigma(*date) for date in dates]

    def block(window: Window) -> list[FloatArray]:
        difference, slope = read(window)
        sigma = noise.sigma(slope)
        if known := [layer(window)[0] ** 2 for layer in own if layer]:
            # A surface with no sigma of its own still has its errors, which stable ground shows.
            sigma = np.fmax(np.sqrt(sum(known)), 0 if all(own) else sigma)
        return [
            rounded(difference),
            rounded_up(sigmas_for(options.confidence) * sigma + 0 * difference),
            earlier(window),
        ]

    writer = job.writer(before.raster.name)
    measured, level, _ = writer.write(location.grid, [DIFFERENCE, DETECTION, BEFORE], block)
    raw, detection = (derived.raster(job.folder / layer.file) for layer in (DIFFERENCE, DETECTION))
    difference = Difference(raw.read, detection.read, location, noise, options.confidence)
    outlines, volumes = difference.changes(options.min_area, job.workers)
    inside = mask_of(outlines)
    writer.write(location.grid, [CHANGE], lambda window: [raw.read(window) * inside(window) + 0.0])
    write_features(job.folder / CHANGES, "changes", Features.of(location.grid, outlines, COLUMNS, volumes))
    if polygons is not None:
        rows = list(map(difference.volumes, polygons.in_pixels(location.grid)))
        write_features(job.folder / CHANGES, "within", polygons.with_columns(COLUMNS, rows))
        if unmeasured := sum(row["measured_share"] < 0.95 for row in rows):
            warnings.append(f"{unmeasured} of the {len(rows)} polygons of --within lack heights in part or in whole.")

    sheet = Sheet(location)
    ground, whole, kept, levels = (
        thumbnail(job.folder / layer.file) for layer in (BEFORE, DIFFERENCE, CHANGE, DETECTION)
    )
    sheet.hillshade(before.raster.name, ground)
    sheet.signed("Detected change", kept, 80)
    sheet.signed("After less before", whole, 95)
    sheet.ramp("Level of detection", levels, ramp=MAGMA)
    figures = {
        "changes": len(volumes),
        "changed_area_m2": round(sum(row["area_m2"] for row in volumes), 1),
        "measured_area_m2": round(measured.valid * location.pixel_area, 1),
        **{name: round(value, 1) for name, value in difference.totals(volumes).items()},
        "mean_detection_m": round(level.mean, 2),
        "errors_from": "sigma.tif" if all(own) else "sigma.tif and stable ground" if any(own) else "stable ground",
        "alignment": alignment.figures,
        "noise": asdict(noise),
        "histogram": reports.histogram(whole),
    }
    return sheet, {"figures": figures, "warnings": warnings}


def _stable_noise(read: Reader, alignment: Alignment, unstable: Exclusion | None, location: Location) -> Noise:
    shared = footprint(alignment.overview.grid, location.grid)
    excluded, patches = unstable and unstable(location), []
    for part in spread_over(~np.isnan(alignment.difference_after), shared.shape):
        window = Window(*np.add(part, shared[:2] * 2).tolist())
        patches.append(np.where(excluded(window), np.nan, read(window)) if excluded else read(window))
    if all(np.isnan(patch[0]).all() for patch in patches):
        raise InputError(
            "No stable ground is left to measure the errors on. Pass a finer --resolution, or exclude less."
        )
    return Noise.fit(patches)
