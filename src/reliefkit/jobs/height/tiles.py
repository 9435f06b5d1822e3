"""Training tiles: an image with whatever is known about it, as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from reliefkit.arrays import Array, FloatArray
from reliefkit.raster.resampling import resize, working_shape
from reliefkit.raster.tiling import Window


@dataclass(frozen=True)
class Tile:
    name: str
    pixel_size: tuple[float, float]
    image: FloatArray
    """(3, rows, cols), in the image's own numbers, with NaN for nodata."""
    height: FloatArray
    """Metres above ground, NaN where unknown."""
    allowed: Array
    """At each pixel, one bit for each class that it may be (see `labels`); 0 where unknown."""
    held_out: bool = False
    has_classes: bool = True
    """Of its own, and not derived from its heights."""

    def at(self, pixel_size: float) -> Tile:
        """Resampled as an image is for prediction, and held at half precision to save memory."""
        shape = working_shape(self.height.shape, self.pixel_size, pixel_size)
        image = resize(self.image.astype(np.float32), shape)
        image /= np.nanmax(abs(image))
        height = resize(self.height[None].astype(np.float32), shape)[0]
        allowed = cv2.resize(self.allowed, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        size = pixel_size, pixel_size
        return replace(
            self,
            pixel_size=size,
            image=image.astype(np.float16),
            height=height.astype(np.float16),
            allowed=allowed,
        )

    def cut(self, window: Window) -> Tile:
        image, height, allowed = map(window.cut, (self.image, self.height, self.allowed))
        return replace(self, image=image, height=height, allowed=allowed)
