import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def view(
    source: Annotated[str, Argument(metavar="RESULT_DIR_OR_RASTER", help="A result folder or a DEM.")],
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="HTML", help="Write one file that can be mailed.")
    ] = None,
    image: shared.Photo = None,
    compare: Annotated[Path | None, Option(metavar="DSM", help="A second surface, to swipe against.")] = None,
    max_mb: Annotated[float, Option(metavar="MB", help="The file is thinned to fit.")] = 20.0,
    port: Annotated[int, Option(metavar="N", help="By default, any that is free.")] = 0,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
    pixel_size: shared.PixelSize = None,
    z_unit: shared.ZUnit = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Show a result or a DEM in 3D, in the browser and offline."""
    shown = reliefkit.view(**locals())
    if isinstance(shown, reliefkit.Page):
        print(f"{shown.path}: {len(shown.text) / 1e6:.1f} MB, with pixels of {shown.pixel_size:.3g} m")
        return
    print(shown.url, flush=True)
    print("Press Ctrl-C to stop." if shown.opened else "Open that in a browser. Press Ctrl-C to stop.", file=sys.stderr)
    with shown, suppress(KeyboardInterrupt):
        shown.wait()
