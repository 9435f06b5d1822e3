"""Which of an image's bands are red, green and blue, and which is transparency."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from reliefkit.errors import InputError
from reliefkit.raster.reading import Raster

Bands = str | Sequence[int | str]

_COLOURS = ("red", "green", "blue")
_NOT_VISIBLE = {"edge", "infra", "infrared", "near", "nir", "coastal", "deep", "i"}


def alpha_band(raster: Raster) -> int | None:
    """The band that says what is transparent, if there is one.

    GDAL labels the fourth band of a byte file alpha even when it is infrared, and leaves a real alpha band
    of a 16-bit file unlabelled. So go by the values: transparency is nearly all at its two ends.
    """
    labelled = "alpha" in raster.roles
    if not labelled and len(raster.roles) not in (2, 4):
        return None
    band = raster.roles.index("alpha") + 1 if labelled else len(raster.roles)
    values = raster.read(bands=[band], shape=raster.shape_within(256))
    values = values[~np.isnan(values)]
    opaque = values.max(initial=0)
    if not labelled and opaque not in (1, 255, 65535):
        return None
    return band if values.size and np.isin(values, (0, opaque)).mean() > 0.7 else None


def colour_bands(raster: Raster, asked: Bands | None, alpha: int | None) -> tuple[int, ...]:
    """The red, green and blue bands, or the one grey band, counted from 1."""
    if asked is not None:
        return _parse(raster, asked)
    # Names come first, because GDAL labels any three byte bands red, green and blue.
    for labels in (raster.names, raster.roles):
        colours = [_colour_named(label) for label in labels]
        if all(colour in colours for colour in _COLOURS):
            return tuple(colours.index(colour) + 1 for colour in _COLOURS)
        if any(colours) and all(labels) and labels is raster.names and len(labels) > 1:
            raise InputError(
                f"{raster.name} has the bands {', '.join(labels)}, and the model needs red, green and blue. "
                "Pass a true-colour image, or --bands with one band to use as grey, e.g. --bands 2."
            )
    bands = tuple(band for band in range(1, len(raster.names) + 1) if band != alpha)
    if len(bands) in (1, 3):
        return bands
    if len(bands) == 4 and (order := _order_by_light(raster, bands[:3])):
        return order
    raise InputError(
        f"{raster.name} has {len(bands)} unlabelled bands, and their order is not clear. Name the red, "
        "green and blue ones: --bands 1,2,3 (NAIP, Pleiades), 3,2,1 (4-band Maxar) or 5,3,2 (8-band WorldView)."
    )


def _order_by_light(raster: Raster, bands: tuple[int, ...]) -> tuple[int, ...] | None:
    """Tell red-green-blue from blue-green-red, if two signs agree. Neither depends on a band's gain.

    Shade is lit by the sky, so it is bluer than the rest. And blue is dark on nearly every natural surface,
    so its histogram has the longer bright tail.
    """
    pixels = raster.read(bands=bands, shape=raster.shape_within(256)).reshape(3, -1).astype(float)
    pixels = pixels[:, (pixels > 0).all(axis=0) & (pixels < np.nan_to_num(pixels).max()).all(axis=0)]
    if pixels.shape[1] < 10_000 or not pixels.std(axis=1).all():
        return None
    relative = pixels / pixels.mean(axis=1, keepdims=True)
    skew = ((relative - 1) ** 3).mean(axis=1) / relative.std(axis=1) ** 3
    by_brightness = np.array_split(relative[:, relative.sum(axis=0).argsort()], 10, axis=1)
    if by_brightness[0].mean() < 0.25:
        return None  # the shadows were crushed to black, or the darkest part is water
    shade = np.log(by_brightness[0].mean(axis=1) / np.hstack(by_brightness[4:]).mean(axis=1))
    for red, blue in ((0, 2), (2, 0)):
        if shade[blue] - shade[red] > 0.02 and skew[blue] - skew[red] > 0.25:
            return bands[red], bands[1], bands[blue]
    return None


def _colour_named(label: str) -> str | None:
    words = set(re.findall("[a-z]+", label.lower()))
    if words & _NOT_VISIBLE:
        return None
    return next((colour for colour in _COLOURS if colour in words or label.lower() == colour[0]), None)


def _parse(raster: Raster, asked: Bands) -> tuple[int, ...]:
    numbers = range(1, len(raster.names) + 1)
    known = {name.lower(): band for band, name in zip(numbers, raster.names, strict=True) if name}
    known |= {str(band): band for band in numbers}
    words = [str(word).strip().lower() for word in (asked.split(",") if isinstance(asked, str) else asked)]
    if len(words) not in (1, 3) or not set(words) <= set(known):
        raise InputError(
            f"--bands {','.join(words)} does not fit {raster.name}, whose bands are {', '.join(known)}. "
            "Give three (red, green, blue) or one (grey), e.g. --bands 3,2,1."
        )
    return tuple(known[word] for word in words)
