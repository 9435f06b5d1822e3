"""Stereo DSMs with their references, and the paper's preparation of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from zlib import crc32

import cv2
import numpy as np

from reliefkit.arrays import BoolArray, FloatArray
from reliefkit.errors import InputError
from reliefkit.jobs.refine.patch import Patch
from reliefkit.jobs.refine.recipe import Preparation
from reliefkit.measure.metrics import modal_offset
from reliefkit.raster.tiling import Window

SMALL_HOLE = 800  # pixels


@dataclass(frozen=True)
class Pair:
    """Layers on one grid, with NaN for nodata. A site's pairs share their reference and image."""

    site: str
    pixel_size: float
    stereo: FloatArray
    reference: FloatArray
    image: FloatArray | None
    """(3, rows, cols), stretched to 0 to 1."""
    scored: BoolArray | None = None
    """Where the reference may be used, if not everywhere."""

    def cut(self, window: Window) -> Pair:
        image, scored = (None if layer is None else window.cut(layer) for layer in (self.image, self.scored))
        return Pair(self.site, self.pixel_size, window.cut(self.stereo), window.cut(self.reference), image, scored)

    def truth(self) -> FloatArray:
        return self.reference if self.scored is None else np.where(self.scored, self.reference, np.nan)


@dataclass(frozen=True)
class Split:
    train: list[Pair]
    validation: list[Pair]
    test: list[Pair]


def levelled(pair: Pair) -> Pair:
    """With the stereo DSM moved to the reference's vertical level."""
    if np.isnan(offset := modal_offset(pair.stereo - pair.reference)):
        raise InputError(f"A stereo DSM of {pair.site} is nowhere within 100 m of its LiDAR. Check units and datums.")
    return replace(pair, stereo=pair.stereo - offset)


def detrended(pairs: list[Pair]) -> list[Pair]:
    """One site's pairs, less the trend of the last. A small crop's own trend would follow its buildings."""
    trend = Patch.of(pairs[-1].stereo).trend
    reference = (pairs[-1].reference - trend).astype(np.float32)
    return [replace(pair, stereo=(pair.stereo - trend).astype(np.float32), reference=reference) for pair in pairs]


def fill_small_holes(reference: FloatArray) -> FloatArray:
    """From their rims inward, by the mean of the known heights in 7 by 7 pixels."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(np.isnan(reference).astype(np.uint8))
    waiting = np.isnan(reference) & (stats[:, cv2.CC_STAT_AREA] < SMALL_HOLE)[labels.astype(int)]
    filled = reference.copy()
    while waiting.any() and (known := ~np.isnan(filled)).any():
        total, count = (
            cv2.boxFilter(v.astype(float), -1, (7, 7), normalize=False) for v in (np.nan_to_num(filled), known)
        )
        reached = waiting & (count > 0.5)
        filled[reached] = total[reached] / count[reached]
        waiting &= ~reached
    return filled


def split_site(pairs: list[Pair], preparation: Preparation) -> Split:
    """One site's pairs, less its worst patches. A patch of ground falls on the same side for all of them."""
    site, shape = pairs[0].site, pairs[0].reference.shape
    patches = list(Window.whole(shape).blocks(preparation.patch))
    errors = np.array([[_rmse(pair.cut(patch)) for patch in patches] for pair in pairs])
    kept = errors <= np.nanpercentile(errors, preparation.keep_percentile)

    usable = np.flatnonzero(kept.any(axis=0))
    sides = np.ones(len(patches), int)
    if not preparation.holds_out(site):
        order = np.random.default_rng(crc32(site.encode())).permutation(usable)
        shares = np.cumsum(preparation.split) / sum(preparation.split)
        sides[order] = np.searchsorted(shares, (np.arange(len(order)) + 0.5) / len(order))

    split = Split([], [], [])
    for pair, its_kept in zip(pairs, kept, strict=True):
        for side, members in enumerate((split.train, split.validation, split.test)):
            scored = np.zeros(shape, bool)
            for index in np.flatnonzero(its_kept & (sides == side)):
                patches[index].cut(scored)[:] = True
            if scored.any():
                members.append(replace(pair, scored=scored))
    return split


def _rmse(pair: Pair) -> float:
    error = pair.stereo - pair.reference
    return float(np.sqrt(np.nanmean(error**2))) if np.isfinite(error).any() else np.nan
