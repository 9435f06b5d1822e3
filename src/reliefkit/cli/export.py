from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def export(
    source: Annotated[str, Argument(metavar="RESULT_DIR", help="A result folder or a DEM.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="Ending in .glb, .obj, .ply or .stl.")],
    error: Annotated[float | None, Option(metavar="METRES", help="The most allowed. By default, half a pixel.")] = None,
    image: shared.Photo = None,
    resolution: shared.Resolution = None,
    pixel_size: shared.PixelSize = None,
    z_unit: shared.ZUnit = None,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Write a result's surface as a textured mesh, or as a solid to print."""
    mesh = reliefkit.export(**{name: value for name, value in locals().items() if name not in ("json", "quiet")})
    if json:
        shared.print_json(asdict(mesh))
    elif not quiet:
        origin = ", ".join(f"{value:.10g}" for value in mesh.origin)
        print(f"{mesh.path}: {mesh.triangles:,} triangles, within {mesh.error:.3g} m; its zero is at {origin}")
