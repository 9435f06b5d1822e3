"""The images that the height models can serve."""

from __future__ import annotations

from reliefkit.errors import InputError
from reliefkit.raster.imagery import Imagery

FINEST, COARSEST = 0.02, 2.0
_SLACK = 1.05  # a nominal 2 m is rarely exactly that on the ground


def check(imagery: Imagery) -> None:
    name, finest, coarsest = imagery.photo.raster.name, min(imagery.pixel_size), max(imagery.pixel_size)
    if coarsest > COARSEST * _SLACK:
        raise InputError(
            f"{name} has {coarsest:.3g} m pixels, too coarse to show buildings and trees. "
            f"Use an image of {COARSEST:g} m or finer, or pass --pixel-size if the file is wrong about it."
        )
    if finest < FINEST / 4:
        raise InputError(
            f"{name} has pixels of {finest:.3g} m, too fine for an overhead image. "
            "If its coordinates are degrees, assign its CRS; otherwise pass --pixel-size in metres."
        )


def cautions(imagery: Imagery) -> list[str]:
    """Reasons to expect larger errors than usual from an image that can be served."""
    extent = min(count * size for count, size in zip(imagery.grid.shape, imagery.pixel_size, strict=True))
    found = {
        "Pixels over 1 m blur small buildings and single trees.": max(imagery.pixel_size) > _SLACK,
        "The scene is under 60 m across, which gives the model little context.": extent < 60,
        "The image is grey, so land cover is less reliable.": len(imagery.photo.bands) == 1
        and not imagery.photo.raster.palette,
    }
    return [text for text, applies in found.items() if applies]
