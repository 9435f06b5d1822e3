"""The images that the height models serve less well."""

from __future__ import annotations

from reliefkit.raster.imagery import Imagery
from reliefkit.raster.location import SLACK


def cautions(imagery: Imagery) -> list[str]:
    """Reasons to expect larger errors than usual from an image that can be served."""
    found = {
        "Pixels over 1 m blur small buildings and single trees.": max(imagery.location.pixel_size) > SLACK,
        "The scene is under 60 m across, which gives the model little context.": min(imagery.location.extent) < 60,
        "The image is grey, so land cover is less reliable.": len(imagery.photo.bands) == 1
        and not imagery.photo.raster.palette,
    }
    return [text for text, applies in found.items() if applies]
