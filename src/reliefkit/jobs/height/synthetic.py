"""Synthetic training tiles: generated scenes, and real tiles under another sun."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from reliefkit.jobs.height import labels
from reliefkit.jobs.height.tiles import Tile
from reliefkit.simulate import rendering, scenes


def generated(kind: scenes.Kind, seed: int) -> Tile:
    # Finer than any model works at, so that resampling smooths the edges as a lens would.
    off_nadir = max(np.random.default_rng(seed).uniform(-14, 16), 0)
    scene = scenes.generate(kind, seed=seed, size=768, pixel_size=0.4, off_nadir=off_nadir)
    name = f"synthetic_{kind}_{seed}"
    return Tile(name, (0.4, 0.4), scene.image, scene.ndsm, labels.from_ids(scene.classes, name))


def relit(tile: Tile, seed: int) -> Tile:
    """The tile with its heights stretched and new shadows cast from them. It suits images taken under cloud."""
    random = np.random.default_rng(seed)
    sun = rendering.Sun.random(random)
    height = tile.height.astype(np.float32) * float(np.exp(random.uniform(0, 0.7)))
    light = rendering.sunlit(cv2.medianBlur(np.nan_to_num(height), 3), tile.pixel_size[0], sun)
    image = rendering.illuminate(tile.image.transpose(1, 2, 0), cv2.GaussianBlur(light, (0, 0), 0.6), sun)
    return replace(tile, image=image.transpose(2, 0, 1).astype(tile.image.dtype), height=height.astype(np.float16))
