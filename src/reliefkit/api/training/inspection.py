"""Looking at sites before training on them: the checks that each kind gets, a contact sheet and the class shares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.jobs.height import dataset, labels
from reliefkit.jobs.height.model import HeightModel
from reliefkit.jobs.height.validation import predict_tile
from reliefkit.jobs.landslides import features
from reliefkit.raster.classes import Cover
from reliefkit.raster.grid import Grid
from reliefkit.raster.location import Location
from reliefkit.raster.radiometry import Stretch
from reliefkit.raster.resampling import resize, working_shape
from reliefkit.raster.tiling import Window
from reliefkit.runtime.folder import find_model
from reliefkit.training import checks
from reliefkit.training.sites import Site
from reliefkit.viewer.preview import Sheet

CHECKED_AT, LEAN = 1.0, 3.0  # metres: the pixels that a shift is looked for on, and how far a roof may lean


def check(site: Site, *, unit_is_known: bool) -> None:
    layers, name, pixel = site.layers, site.name, min(site.pixel_size)
    if "height" in layers:
        height, grey = layers["height"], layers["image"].astype(np.float32).mean(axis=0)
        part = _busiest(site, round(200 / pixel))
        estimate = predict_tile(_judge().network, _judge().recipe, dataset.tile_of(part))[0]
        checks.check_above_ground(name, height, part.layers["height"], estimate)
        shape = working_shape(site.shape, site.pixel_size, CHECKED_AT)
        grey, height = (resize(values[None], shape)[0] for values in (grey, height))
        shift = CHECKED_AT * checks.shift_between(checks.edges(grey), checks.edges(height, 2))
        checks.check_aligned(name, "the image and the heights", shift, LEAN, "Check the CRS, or move the image.")
        if not unit_is_known:
            checks.check_not_feet(name, part.layers["height"], estimate)
    elif "stereo" in layers:
        checks.check_same_unit(name, layers["stereo"], layers["reference"])
        shift = checks.shift_between(checks.edges(layers["stereo"], 2), checks.edges(layers["reference"], 2))
        checks.check_aligned(name, "the DSM and the LiDAR", shift * pixel, 3 * pixel, "Run reliefkit align first.")
    elif "mask" in layers:
        shift = checks.shift_of_slides(layers["image"][0], layers["mask"])
        size = features.PIXEL_SIZE
        checks.check_aligned(name, "the image and the slides", shift * size, 3 * size, "Check the CRS of both.")
    if "dem" in layers and not unit_is_known:
        checks.check_slopes(name, layers["dem"], pixel)


def class_counts(site: Site) -> Counter[str]:
    """It also refuses unknown ids."""
    if "classes" in site.layers:
        labels.from_ids(classes := site.layers["classes"], f"{site.name}_classes")
        ids, counts = np.unique(classes[~np.isnan(classes)].astype(int), return_counts=True)
        return Counter({labels.NAMES[id_]: count for id_, count in zip(ids.tolist(), counts.tolist(), strict=True)})
    if "mask" in site.layers:
        mask = site.layers["mask"]
        return Counter({"landslide": int((mask == 1).sum()), "no landslide": int((mask == 0).sum())})
    return Counter()


def contact_sheet(sites: Sequence[Site]) -> bytes:
    """A row for each label: the input, and what it is to become."""
    grid = Grid.north_up((1, 1), 1)
    sheet = Sheet(Location.of(grid, grid.ground_steps()))
    for whole in sites:
        site = _busiest(whole, 640)
        layers, grid = {k: v.astype(np.float32) for k, v in site.layers.items()}, Grid.north_up(site.shape, 1)
        sheet.location = Location.of(grid, grid.ground_steps() * min(site.pixel_size))
        if "stereo" in layers:
            sheet.hillshade(f"{site.name}: stereo", layers["stereo"])
            sheet.hillshade("LiDAR", layers["reference"])
            continue
        photo = Stretch.fit(layers["image"][:3])(layers["image"][:3])
        if "height" in layers:
            sheet.photo(f"{site.name}, with what is over 2.5 m outlined", photo, outlined=_tall(layers["height"]))
            sheet.ramp("Height above ground", layers["height"])
        if "classes" in layers:
            sheet.photo(site.name, photo)
            sheet.classes("Land cover (partial labels are left white)", np.minimum(layers["classes"], Cover.UNLABELLED))
        if "mask" in layers:
            sheet.photo(site.name, photo)
            sheet.photo("Landslides (white is not mapped)", photo + 0 * layers["mask"], outlined=layers["mask"] == 1)
    return sheet.png()


def _tall(height: FloatArray) -> FloatArray:
    return cv2.medianBlur((height > 2.5).view(np.uint8), 5)


def _busiest(site: Site, side: int) -> Site:
    """The square with the most that is labelled, and standing or sliding."""
    side, layers = min(side, *site.shape), site.layers
    busy = site.labelled * (0.2 + (layers["height"] > 2 if "height" in layers else layers.get("mask", 0) == 1))
    sums = cv2.integral(busy.astype(np.float32))
    inside = sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]
    top, left = map(int, np.unravel_index(inside.argmax(), inside.shape))
    return site.cut(Window(top, left, top + side, left + side))


@cache
def _judge() -> HeightModel:
    return HeightModel.load(find_model("height", "default"))
