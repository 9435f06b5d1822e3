"""From the network's answer to what users get: two rasters, an inventory, figures and a preview."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from reliefkit.arrays import FloatArray
from reliefkit.jobs.landslides.inventory import inventory
from reliefkit.jobs.landslides.predict import Prediction
from reliefkit.jobs.landslides.scene import Scene
from reliefkit.measure.regions import mask_of, outlines
from reliefkit.raster.classes import NO_AND_YES
from reliefkit.raster.location import Location
from reliefkit.raster.radiometry import Stretch
from reliefkit.raster.reading import Raster
from reliefkit.raster.resampling import Reader, padded
from reliefkit.raster.surface import Surface
from reliefkit.raster.tiling import Window
from reliefkit.raster.vectors import write_features
from reliefkit.raster.warping import heights_on, values_on
from reliefkit.raster.writing import Layer, Writer, rounded
from reliefkit.viewer.preview import SIDE, Sheet, thumbnail
from reliefkit.viewer.ramps import MAGMA

PROBABILITY = Layer("probability.tif", ("probability of a landslide",))
MASK = Layer("mask.tif", ("1 for a landslide",), colours=NO_AND_YES)
INVENTORY = "landslides.gpkg"
FILES = (PROBABILITY.file, MASK.file, INVENTORY)


def only_new(after: Prediction, before: Prediction, threshold: float) -> Reader:
    """The later probabilities, less whatever looked at all like a slide before. Unseen then is unknown now."""
    earlier = padded(before.read, before.view.shape, 1)

    def read(window: Window) -> FloatArray:
        around = window.grown(1)
        then = earlier(around)[0]
        # Two dates may be a pixel apart.
        nearby = cv2.dilate(np.nan_to_num(then), np.ones((3, 3), np.uint8)) + 0 * then
        return after.read(window) * np.clip(1 - window.cut(nearby, around) / threshold, 0, 1)

    return read


@dataclass(frozen=True)
class Products:
    scene: Scene
    dems: Sequence[Surface]
    location: Location
    """Of the results."""
    folder: Path

    def write(self, working: Reader, threshold: float, min_area: float, writer: Writer) -> dict[str, Any]:
        """From the probabilities on the scene's `working` grid. Returns the figures."""
        grid = self.location.grid
        on_grid = values_on(working, self.scene.working, 1, self.location)
        totals = writer.write(grid, [PROBABILITY], lambda window: [rounded(on_grid(window)[0], 1 / 256)])
        with Raster.open(self.folder / PROBABILITY.file) as probability:
            found = outlines(lambda window: probability.read(window)[0] >= threshold, grid.shape, writer.workers)
            found = found[shapely.area(found) * self.location.pixel_area >= min_area]
            # The mask is drawn from the polygons, so that the two always agree.
            inside = mask_of(found)
            writer.write(grid, [MASK], lambda window: [inside(window) + 0 * probability.read(window)[0]])
            dem = heights_on(self.dems, self.location) if self.dems else None
            slides = inventory(found, self.location, probability.read, dem, writer.workers)
        write_features(self.folder / INVENTORY, "landslides", slides)
        return {
            "landslides": len(slides),
            "area_m2": round(float(slides.attributes["area_m2"].sum())),
            "seen_share": round(totals[0].share, 4),
            "threshold": threshold,
        }

    def preview(self) -> Sheet:
        sheet, photo = Sheet(self.location), Stretch.fit(self.scene.sample, balance=1)(self.scene.sample)
        probability, mask = (thumbnail(self.folder / layer.file) for layer in (PROBABILITY, MASK))
        sheet.photo(self.scene.product.name, photo)
        sheet.photo("Landslides", photo, outlined=mask == 1)
        sheet.ramp("Probability", probability, (0, 1), "", MAGMA)
        if self.dems:
            small = self.location.within(SIDE)
            sheet.hillshade("DEM", heights_on(self.dems, small)(Window.whole(small.grid.shape))[0])
        return sheet
