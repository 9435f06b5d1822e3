"""Faults that users' files have and the training pairs may lack."""

from __future__ import annotations

import cv2
import numpy as np

from reliefkit.arrays import FloatArray


def with_voids(dsm: FloatArray, random: np.random.Generator) -> FloatArray:
    side, kind, void = len(dsm), random.random(), np.zeros(dsm.shape, bool)
    if kind < 0.2:
        for top, left, rows, cols in random.integers((0, 0, 5, 5), (side, side, 28, 28), (random.integers(2, 8), 4)):
            void[top : top + rows, left : left + cols] = True
    elif kind < 0.35:
        void = _blobs(side, random.uniform(6, 60), random) > random.uniform(0.5, 1.5)
    elif kind < 0.42:  # a point cloud gridded finer than its spacing
        void = random.random(dsm.shape) < random.uniform(0.02, 0.5)
    return np.where(void, np.nan, dsm)


def with_errors(dsm: FloatArray, random: np.random.Generator) -> FloatArray:
    side = len(dsm)
    if random.random() < 0.12:
        size = random.uniform(1, 5)
        blunders = _blobs(side, size, random) > random.uniform(2, 2.9)
        dsm = dsm + blunders * _blobs(side, 4 * size, random) * 8 * 12 ** random.random()
    if random.random() < 0.15:
        dsm = dsm + _blobs(side, random.uniform(1, 6), random) * random.uniform(0.1, 0.8)
    if random.random() < 0.03:
        dsm = np.round(dsm)
    return dsm


def bare_ground(side: int, random: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """Ridges, gullies or benches, and a noisy DSM of them. Without these, every bump would be taken for a tree."""
    size = random.uniform(40, 200)
    ridges = np.sum([abs(_blobs(side, size / 2**octave, random)) / 3**octave for octave in range(3)], axis=0)
    ground: FloatArray = random.uniform(0.01, 0.12) * size * ridges
    ground = ground + random.normal(0, 0.12, 2) @ np.indices((side, side)).transpose(1, 0, 2)
    if random.random() < 0.35:
        bench = random.uniform(2, 10)
        ground = bench * (ground // bench + np.clip(random.uniform(2, 5) * (ground / bench % 1), 0, 1))
    ground = (ground - ground.mean() + random.uniform(0, 0.1) * _blobs(side, 3, random)).astype(np.float32)
    grain = _blobs(side, random.uniform(1, 3), random) + _blobs(side, random.uniform(3, 9), random)
    noise = 0.08 * 8 ** random.random() * grain * np.exp(0.3 * _blobs(side, 40, random))
    return ground, cv2.GaussianBlur(ground, (0, 0), random.uniform(0.5, 1.3)) + noise


def of_another_day(image: FloatArray, random: np.random.Generator) -> FloatArray:
    """(3, side, side) in other colours or in grey, and sometimes blurred or partly missing."""
    side, grey = image.shape[1], image.mean(axis=0)
    saturation = 0 if random.random() < 0.3 else random.uniform(0.4, 1.4)
    gains = random.lognormal(0, 0.12) * random.lognormal(0, 0.05 * saturation, (3, 1, 1))
    image = (gains * (grey + saturation * (image - grey)) + random.normal(0, 0.04)).astype(np.float32)
    if random.random() < 0.3:
        blur = random.uniform(0.5, 1.8)
        image = np.stack([cv2.GaussianBlur(band, (0, 0), blur) for band in image])
    if random.random() < 0.1:
        image[:, _blobs(side, 80, random) > 0.3] = np.nan
    return image.clip(0, 1)


def _blobs(side: int, size: float, random: np.random.Generator) -> FloatArray:
    cells = int(side / size) + 1
    return cv2.resize(random.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
