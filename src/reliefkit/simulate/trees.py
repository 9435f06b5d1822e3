"""Trees, alone and as woods."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.raster.classes import Cover
from reliefkit.simulate.canvas import Canvas, Plot

LEAVES = [(58, 86, 48), (72, 98, 52), (48, 72, 50), (86, 104, 60), (66, 90, 66)]
SPACING = 5.0  # metres between the places where a tree may stand


def plant(canvas: Canvas, density: FloatArray, typical_height: float) -> None:
    """Grow trees on open ground, each place taken with the probability that `density` gives there."""
    random = canvas.random
    leaves, conifers = canvas.colour(LEAVES), random.random() ** 3
    stands = np.exp(0.18 * canvas.noise(70))
    lumps = 0.7 * canvas.noise(1.8) + 0.5 * canvas.noise(0.8)
    open_ground = np.isin(canvas.classes, (Cover.GROUND, Cover.LOW_VEGETATION))
    rows, cols = random.integers(canvas.size, size=(2, int((canvas.extent / SPACING) ** 2)))
    taken = open_ground[rows, cols] & (random.random(len(rows)) < density[rows, cols])
    for row, col in zip(rows[taken].tolist(), cols[taken].tolist(), strict=True):
        top = float(np.clip(typical_height * stands[row, col] * random.lognormal(-0.03, 0.25), 2.5, 45))
        conifer = random.random() < conifers
        radius = (0.8 + top * (0.13 if conifer else 0.24)) * random.uniform(0.8, 1.2)
        patch = canvas.patch(Plot(col * canvas.pixel_size, row * canvas.pixel_size, 2 * radius, 2 * radius, 0))
        outward = np.hypot(patch.along, patch.across) / radius * (1 + 0.13 * lumps[patch.at])
        profile = 1 - 0.7 * outward if conifer else 0.55 + 0.45 * np.sqrt(np.maximum(1 - outward**2, 0))
        colour = leaves * random.uniform(0.8, 1.25) * random.normal(1, 0.04, 3) * (0.8 if conifer else 1)
        canvas.paint(
            replace(patch, inside=outward < 1),
            Cover.TREE,
            colour,
            height=top * profile + 0.035 * top * lumps[patch.at],
            tone=1 + 0.08 * lumps[patch.at],
        )
