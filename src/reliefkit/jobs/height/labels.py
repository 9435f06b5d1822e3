"""Partial labels. A pixel's label is the set of classes that it may be, as one bit for each."""

from __future__ import annotations

import cv2
import numpy as np

from reliefkit.arrays import Array, BoolArray, FloatArray
from reliefkit.errors import InputError
from reliefkit.raster.classes import FLAT, Cover


def bits(*classes: Cover) -> int:
    return sum(1 << cover for cover in classes)


ANY = bits(*FLAT, Cover.BUILDING, Cover.TREE, Cover.OTHER)
ROUGH = bits(Cover.UNLABELLED)
"""Set beside a class whose outline is too loose to say anything about height."""
SURE = 0.8

_BY_ID = {
    **{int(cover): bits(cover) for cover in Cover},
    int(Cover.UNLABELLED): 0,
    8: bits(Cover.LOW_VEGETATION, Cover.TREE),
    9: ANY & ~bits(Cover.BUILDING),
    10: ANY & ~bits(Cover.ROAD),
    11: bits(Cover.GROUND, Cover.LOW_VEGETATION, Cover.ROAD),
}
NAMES = [*(cover.label for cover in Cover), "any vegetation", "not building", "not road", "any open ground"]


def from_ids(ids: Array, name: str) -> Array:
    """From a raster of class ids, of which those past 7 are partial: see `NAMES`."""
    ids = np.nan_to_num(ids, nan=Cover.UNLABELLED)
    if unknown := set(np.unique(ids).tolist()) - set(_BY_ID):
        raise InputError(f"{name} holds the class id {min(unknown):g}. Map its classes to the ids 0 to 11.")
    return np.asarray(np.array([_BY_ID[index] for index in sorted(_BY_ID)], np.uint8).take(ids.astype(int)))


def from_heights(image: FloatArray, height: FloatArray, pixel_size: float) -> Array:
    """What height, greenness and roughness say for certain. These labels are made by rule, and cautious."""
    red, green, blue = (cv2.blur(band, (3, 3)) for band in np.nan_to_num(image))
    greenness = (2 * green - red - blue) / (red + green + blue + 1e-9)
    lit = green > 0.55 * np.nanmedian(image[1])
    coloured = bool(np.abs(red - blue).any())
    is_green, not_green = coloured & (greenness > 0.09) & (green > red), coloured & lit & (greenness < 0.025)

    known = np.nan_to_num(height).astype(np.float32)
    # LiDAR flown leaf-off falls through crowns that the image shows whole.
    canopy = cv2.morphologyEx(known, cv2.MORPH_CLOSE, np.ones((round(2.5 / pixel_size) | 1,) * 2, np.uint8))
    tall, low = _inner(canopy > 3), _inner(canopy < 0.6)
    bumps = np.minimum(abs(known - cv2.medianBlur(known, 3)), 1)
    roughness = cv2.blur(bumps, (7, 7))

    allowed = np.zeros(height.shape, np.uint8)
    allowed[low] = bits(*FLAT)
    allowed[low & is_green & lit] = bits(Cover.LOW_VEGETATION, Cover.WATER)
    allowed[low & not_green] = bits(Cover.GROUND, Cover.ROAD, Cover.WATER)
    allowed[tall] = bits(Cover.BUILDING, Cover.TREE)
    allowed[tall & is_green] = bits(Cover.TREE)
    allowed[tall & not_green & (roughness < 0.08) & (known > 3)] = bits(Cover.BUILDING)
    allowed[np.isnan(height) | np.isnan(image[0])] = 0
    return allowed


def narrowed(allowed: Array, probabilities: FloatArray) -> Array:
    """Down to one class, wherever that has most of the (classes, rows, cols) probability of those allowed."""
    choices = np.where(allowed & ANY, allowed, ANY)
    odds = np.stack([band * (choices >> cover & 1) for cover, band in enumerate(probabilities)])
    sure = odds.max(axis=0) > SURE * odds.sum(axis=0)
    return np.where(sure, 1 << odds.argmax(axis=0) | allowed & ROUGH, allowed).astype(np.uint8)


def _inner(mask: BoolArray) -> BoolArray:
    return cv2.erode(mask.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
