"""`evaluate`: how far a result is from a reference raster, or from check points."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from reliefkit.api.inputs import Inputs
from reliefkit.api.options import check_options
from reliefkit.api.results import Progress, Result, Run, result_folder
from reliefkit.api.sources import folder_of
from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.measure import accuracy
from reliefkit.measure.points import Points, is_table, read_points
from reliefkit.measure.slope import slope_of
from reliefkit.raster.classes import NO_AND_YES, Cover
from reliefkit.raster.datums import parse_crs
from reliefkit.raster.location import Location, locate
from reliefkit.raster.mosaic import Bounds
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.remote import is_url, name_of
from reliefkit.raster.resampling import Reader
from reliefkit.raster.tiling import Window
from reliefkit.raster.units import ZUnit
from reliefkit.raster.vectors import Features, is_vector, write_features
from reliefkit.raster.warping import heights_on, labels_on
from reliefkit.raster.writing import DTM, Layer, rounded
from reliefkit.viewer import reports
from reliefkit.viewer.preview import SIDE, Sheet, dots, thumbnail

ERROR = Layer("error.tif", ("result less reference",), "m")
WRONG = Layer("error.tif", ("1 where the result differs from the reference",), colours=NO_AND_YES)
POINTS = "errors.gpkg"
MOST = 3_000_000  # pixels that the figures come from. A larger scene is sampled.


@dataclass(frozen=True)
class EvaluateResult(Result):
    error: Raster
    page: Path


@dataclass(frozen=True)
class _Layers:
    """Readers on one grid, in the order of `accuracy.Pairs`."""

    location: Location
    readers: Sequence[Reader | None]


def evaluate(
    result: RasterLike,
    reference: RasterLike,
    out: str | os.PathLike[str],
    *,
    classes: RasterLike | None = None,
    baseline: RasterLike | None = None,
    points_crs: str | None = None,
    pixel_size: float | None = None,
    z_unit: ZUnit | None = None,
    bounds: Bounds | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> EvaluateResult:
    """Write `error.tif` and `report.html` for heights, a mask or classes. Nothing is aligned first.

    `reference` is a raster on any grid; or, for heights, points in a CSV or vector file; or, for a mask, polygons.
    `baseline` is another result, to be compared with this one on the same reference.
    """
    check_options(workers)
    folder = Path(out)
    with Inputs(pixel_size, z_unit) as inputs:
        raster = inputs.raster(result, *_layer_meant(result, reference), bounds=bounds)
        if raster.dtype == "uint8":
            layers, points = _labels(raster, reference, baseline, inputs), None
        else:
            layers, points = _heights(raster, reference, baseline, classes, points_crs, inputs)
        with result_folder(
            folder, [ERROR.file, POINTS, reports.PAGE], inputs.files, overwrite, workers, progress
        ) as job:
            pairs = _at_points(layers, points, job) if points else _at_pixels(layers, raster, job)
            if not len(pairs.result):
                raise InputError(f"{raster.name} and the reference have no values at the same place. Check both.")
            if baseline is not None and np.isnan(pairs.baseline).all():
                raise InputError("The baseline has no values where the result was compared. Check its georeferencing.")
            sheet, figures = _figures(raster, layers.location, pairs, bool(points), job)
            named = {"result": raster, "reference": reference, "baseline": baseline, "classes": classes}
            left_out = len(points.names) - len(pairs.result) if points else 0
            report = job.report(
                "evaluate",
                sheet,
                inputs={role: _described(source) for role, source in named.items() if source is not None},
                options={"points_crs": points_crs, "z_unit": z_unit},
                figures=figures,
                warnings=[f"{left_out} of the points lie where the result has no height."] * bool(left_out),
            )
            reports.write_evaluation(job.folder, report)
    return EvaluateResult(folder, report, Raster.open(folder / ERROR.file), folder / reports.PAGE)


def _layer_meant(result: RasterLike, reference: RasterLike) -> list[str]:
    """In a folder with several kinds of result, the one that the reference's name ends in."""
    if not (folder := folder_of(result)):
        return []
    kinds = [
        kind
        for kind in ("ndsm", "dsm", "dtm", "aligned", "change", "mask", "classes")
        if (folder / f"{kind}.tif").exists()
    ]
    ending = Path(_described(reference)["name"]).stem.lower().rpartition("_")[2]
    kinds = [ending] if ending in kinds else [kind for kind in kinds if kind != "classes"]
    if len(kinds) != 1:
        raise InputError(
            f"It is not clear which layer of {folder} to evaluate. Pass its file, e.g. {folder / 'dsm.tif'}."
        )
    return [f"{kinds[0]}.tif"]


def _described(source: Any) -> dict[str, Any]:
    if is_url(source):
        return {"name": name_of(source), "path": None}
    path = Path(source) if isinstance(source, str | os.PathLike) else getattr(source, "path", None)
    return {"name": path.name, "path": str(path.absolute())} if path else {"name": "array", "path": None}


def _heights(
    raster: Raster,
    reference: RasterLike,
    baseline: RasterLike | None,
    classes: RasterLike | None,
    points_crs: str | None,
    inputs: Inputs,
) -> tuple[_Layers, Points | None]:
    surface = inputs.surface(raster)
    location, points, truth = surface.location, None, None
    if is_table(reference) or is_vector(reference):
        inputs.files.append(path := Path(str(reference)))
        points = read_points(
            path, location.grid, parse_crs(points_crs, "--points-crs") if points_crs else None, inputs.z_unit
        )
    else:
        truth = heights_on([inputs.surface(reference, raster.name)], location)
    other = None if baseline is None else heights_on([inputs.surface(baseline, raster.name)], location)
    ground = inputs.sibling(raster, DTM.file)
    relief = heights_on([inputs.surface(ground)], location) if ground else truth or heights_on([surface], location)
    cover = inputs.classes(classes, surface, location, ours=False)
    readers = [
        surface.read,
        truth,
        other,
        inputs.sigma(surface, location),
        cover,
        slope_of(relief, location.pixel_size),
    ]
    return _Layers(location, readers), points


def _labels(raster: Raster, reference: RasterLike, baseline: RasterLike | None, inputs: Inputs) -> _Layers:
    location = locate(raster, inputs.pixel_size or (None if raster.grid.is_georeferenced else 1))

    def on_grid(source: RasterLike) -> Reader:
        if is_vector(source):
            inside = inputs.mask(source, location)(location)
            return lambda window: inside(window)[None].astype(np.float32)
        labels = inputs.raster(source, raster.name)
        if len(labels.names) > 1 or np.nansum(labels.read(shape=labels.shape_within(256)) % 1):
            raise InputError(
                f"{labels.name} is not one band of classes. Compare heights with heights, and ids with ids."
            )
        return labels_on(labels, location, location.grid)

    return _Layers(
        location, [on_grid(raster), on_grid(reference), None if baseline is None else on_grid(baseline), *[None] * 3]
    )


def _at_pixels(layers: _Layers, raster: Raster, job: Run) -> accuracy.Pairs:
    grid, is_labels = layers.location.grid, raster.dtype == "uint8"
    share, samples = MOST / grid.shape[0] / grid.shape[1], {}

    def block(window: Window) -> list[FloatArray]:
        values = [read(window)[0] if read else np.full(window.shape, np.nan, np.float32) for read in layers.readers]
        error = values[0] - values[1]
        picked = ~np.isnan(error) & (np.random.default_rng(window).random(window.shape, np.float32) < share)
        rows, cols = np.nonzero(picked)
        samples[window] = np.stack(
            [*(v[picked] for v in values), rows + window.top, cols + window.left], dtype=np.float32
        )
        if is_labels:
            # A mask is often drawn with 255 for yes.
            ours, theirs = (np.where(ids == 255, 1, ids) for ids in values[:2])
            return [np.where(theirs == Cover.UNLABELLED, np.nan, np.sign(abs(ours - theirs)))]
        return [rounded(error)]

    job.writer(raster.name).write(grid, [WRONG if is_labels else ERROR], block)
    columns = np.hstack([samples[window] for window in sorted(samples)])
    return accuracy.Pairs(*(columns[:, columns[1] != Cover.UNLABELLED] if is_labels else columns))


def _at_points(layers: _Layers, points: Points, job: Run) -> accuracy.Pairs:
    grid, nothing = layers.location.grid, np.full(len(points.names), np.nan)
    values = [
        points.values(read, grid.shape, int(at != 4)) if read else nothing for at, read in enumerate(layers.readers)
    ]
    values[1] = points.heights
    error, places = values[0] - values[1], shapely.points(points.cols, points.rows)
    rows = [
        {"result_m": ours, "reference_m": theirs, "error_m": ours - theirs}
        for ours, theirs in zip(*values[:2], strict=True)
    ]
    features = Features.of(grid, places, list(rows[0]), rows)
    features.attributes["name"] = np.array(points.names, object)
    write_features(job.folder / POINTS, "errors", features, "Point")
    known = ~np.isnan(error)
    at = np.stack([points.rows[known], points.cols[known]]).astype(int)

    def block(window: Window) -> list[FloatArray]:
        marks, local = np.full(window.shape, np.nan, np.float32), at - [[window.top], [window.left]]
        inside = ((local >= 0) & (local < np.array([window.shape]).T)).all(axis=0)
        marks[tuple(local[:, inside])] = error[known][inside]
        return [marks]

    job.writer("errors").write(grid, [ERROR], block)
    return accuracy.Pairs(*np.stack([*values, points.rows, points.cols])[:, known])


def _figures(
    raster: Raster, location: Location, pairs: accuracy.Pairs, at_points: bool, job: Run
) -> tuple[Sheet, dict[str, Any]]:
    sheet, error = Sheet(location), thumbnail(job.folder / ERROR.file)
    if raster.dtype == "uint8":
        is_mask = all(np.isin(ids, (0, 1, 255)).all() for ids in (pairs.result, pairs.reference))
        sheet.ramp("Where they differ", error, (0, 1), "")
        return sheet, {"kind": "mask", **accuracy.of_mask(pairs)} if is_mask else {
            "kind": "classes",
            **accuracy.of_classes(pairs),
        }
    sheet.hillshade(raster.name, raster.read(shape=raster.shape_within(SIDE))[0])
    misses = pairs.result - pairs.reference
    sheet.signed("Result less reference", dots(pairs.rows, pairs.cols, misses, location) if at_points else error, 95)
    return sheet, {"kind": "heights", **accuracy.of_heights(pairs), "histogram": reports.histogram(misses)}
