"""Deciding whether a scene's values carry the +1000 offset."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.jobs.landslides.metadata import OFFSET
from reliefkit.jobs.landslides.sentinel2 import CIRRUS

UNDERSHOOT = 0.88  # of the offset. Atmospheric correction leaves deep shadow a little below zero.
DARK = 800  # the most that a plant or water reflects in red, times 10,000


class Offset(NamedTuple):
    value: float
    source: str


def decide(name: str, sample: Mapping[str, FloatArray], declared: float | None, asked: float | None) -> Offset:
    """From a `sample` of each band's valid pixels, as reflectance times 10,000 plus any offset."""
    if asked is not None:
        return Offset(abs(asked), "--offset")
    darkest = min(float(np.percentile(values, 1)) for values in sample.values())
    if declared is not None:
        # Metadata outlives the processing that took the offset off.
        stale = min(float(np.percentile(values, 10)) for values in sample.values()) < UNDERSHOOT * declared
        return Offset(0, "darkest values, against the metadata") if stale else Offset(declared, "metadata")
    if darkest < UNDERSHOOT * OFFSET:
        return Offset(0, "darkest values")
    red, green = sample["B04"], sample["B03"]
    # The cirrus band is black under any sky, and plants are nearly so in red.
    plants = sample["B08"] > red + 1200 if "B08" in sample else green > red + 100
    if CIRRUS in sample or (plants.mean() > 0.01 and np.percentile(red[plants], 10) < OFFSET + DARK):
        return Offset(OFFSET, "darkest values")
    raise InputError(
        f"{name} has nothing darker than {darkest:.0f} and no plants, so it may be bright or carry Sentinel-2's "
        "offset. Pass --offset 1000 for values as ESA has delivered them since baseline 04.00, or else --offset 0."
    )
