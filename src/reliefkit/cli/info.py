from dataclasses import asdict
from pathlib import Path

import reliefkit
from reliefkit.cli import shared


def info(
    path: Path,
    pixel_size: shared.PixelSize = None,
    z_unit: shared.ZUnit = None,
    bands: shared.Bands = None,
    offset: shared.Offset = None,
    json: shared.Json = False,
) -> None:
    """Show how an image, an elevation model or a Sentinel-2 scene will be read."""
    found = asdict(reliefkit.info(path, pixel_size=pixel_size, z_unit=z_unit, bands=bands, offset=offset))
    if json:
        shared.print_json(found)
        return
    for name, value in found.items():
        text = ", ".join(map(str, value)) if isinstance(value, tuple) else "none" if value is None else value
        print(f"{name.replace('_', ' '):14}{text}")
