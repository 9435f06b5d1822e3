"""`export`: a result's surface as a mesh."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path

from reliefkit.api.inputs import Inputs
from reliefkit.api.options import check_options
from reliefkit.api.scenes import open_scene
from reliefkit.api.staging import write_files
from reliefkit.errors import InputError
from reliefkit.raster.datums import to_pyproj
from reliefkit.raster.reading import RasterLike
from reliefkit.raster.units import ZUnit
from reliefkit.viewer.meshes import triangulate

ENDINGS = (".glb", ".obj", ".ply", ".stl")
MOST_PIXELS = 2**25


@dataclass(frozen=True)
class ExportResult:
    path: Path
    triangles: int
    error: float
    """In metres, at most, at any pixel."""
    origin: tuple[float, float, float]
    """Where the mesh's zero is, in `crs`. From there it is in true metres."""
    crs: str | None


def export(
    source: RasterLike,
    out: str | os.PathLike[str],
    *,
    error: float | None = None,
    image: RasterLike | None = None,
    resolution: float | None = None,
    pixel_size: float | None = None,
    z_unit: ZUnit | None = None,
    overwrite: bool = False,
) -> ExportResult:
    """Write a result folder's surface, or a DEM, as GLB, OBJ, PLY or watertight STL, by the ending of `out`.

    The mesh is within `error` metres of every pixel, by default half a pixel's width. `image` is a photo to drape.
    """
    check_options(None, resolution)
    if (path := Path(out)).suffix.lower() not in ENDINGS:
        raise InputError(f"{path.name} is no known kind of mesh. End its name in {', '.join(ENDINGS)}.")
    if error is not None and not 0.001 <= error <= 1000:
        raise InputError(f"--error is {error:g}. Pass 0.001 to 1000 metres.")
    with Inputs(pixel_size, z_unit) as inputs:
        scene = open_scene(source, inputs, image)
        location = scene.location.for_output(scene.title, resolution)
        if (excess := math.prod(location.grid.shape) / MOST_PIXELS) > 1:
            fitting = math.ceil(10 * math.sqrt(excess * location.pixel_area)) / 10
            raise InputError(
                f"{scene.title} is over the limit of 33 megapixels for a mesh. Pass --resolution {fitting:g}."
            )
        error = error or max(location.pixel_size) / 2
        mesh = triangulate(scene, location, error, solid=path.suffix.lower() == ".stl")
        write_files(path.parent, mesh.files(path.name), overwrite=overwrite, inputs=inputs.files)
    crs = location.grid.crs
    return ExportResult(path, len(mesh.faces), error, mesh.origin, to_pyproj(crs).name if crs else None)
