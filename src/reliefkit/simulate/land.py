"""What lies flat: hills, soil, grass, water, fields, roads and car parks."""

from __future__ import annotations

import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.raster.classes import Cover
from reliefkit.simulate.canvas import Canvas, Plot

SOIL = [(150, 128, 100), (176, 160, 132), (122, 100, 82), (196, 182, 158), (156, 116, 90), (140, 134, 122)]
GRASS = [(88, 116, 66), (104, 126, 76), (70, 100, 62), (126, 134, 84), (84, 112, 84), (112, 138, 72)]
WATER = [(38, 58, 66), (52, 78, 74), (30, 42, 58), (96, 104, 84), (48, 86, 104)]
PAVING = [(92, 92, 96), (120, 118, 116), (70, 72, 78), (150, 146, 140), (176, 172, 164)]
CARS = [(235, 235, 235), (200, 202, 206), (40, 40, 46), (90, 94, 100), (160, 40, 40), (50, 70, 130)]


def lay_land(canvas: Canvas, *, relief: float, dryness: float) -> None:
    """Hills `relief` metres in spread, under grass or, as `dryness` nears 1, bare soil."""
    canvas.ground = 200 + relief * (canvas.noise(260) + 0.15 * canvas.noise(70))
    bareness = 0.6 * canvas.noise(45) + 0.3 * canvas.noise(9) + 0.2 * canvas.grain + 4 * (dryness - 0.5)
    bare = np.clip(0.5 + bareness, 0, 1)[..., None]
    tone = 1 + 0.05 * canvas.grain + 0.05 * canvas.noise(25)
    canvas.albedo = (bare * canvas.colour(SOIL) + (1 - bare) * canvas.colour(GRASS)) * tone[..., None]
    canvas.classes[bareness < 0] = Cover.LOW_VEGETATION


def flood(canvas: Canvas) -> None:
    """Fill the lowest ground with level water."""
    level = np.quantile(canvas.ground, canvas.random.uniform(0.04, 0.2))
    wet = canvas.ground < level
    canvas.ground[wet] = level
    canvas.classes[wet] = Cover.WATER
    tone = 1 + 0.012 * canvas.grain + 0.05 * canvas.noise(60)
    canvas.albedo[wet] = tone[wet][:, None] * canvas.colour(WATER)


def field(canvas: Canvas, plot: Plot) -> None:
    patch, random = canvas.patch(plot), canvas.random
    cover, palette = (Cover.GROUND, SOIL) if random.random() < 0.4 else (Cover.LOW_VEGETATION, GRASS)
    furrows = 1 + random.uniform(0, 0.07) * np.sin(patch.across * random.uniform(0.8, 4))
    canvas.paint(patch, cover, canvas.colour(palette), tone=furrows, grain=random.uniform(0.02, 0.08))


def pave(canvas: Canvas, plot: Plot) -> None:
    canvas.paint(canvas.patch(plot), Cover.ROAD, canvas.colour(PAVING), grain=canvas.random.uniform(0.02, 0.06))


def road(canvas: Canvas, plot: Plot, asphalt: FloatArray, traffic: float) -> None:
    patch = canvas.patch(plot)
    pavement = abs(patch.across) > plot.width / 2 - 0.12 * plot.width
    dashes = (abs(patch.across) < 0.2) & (patch.along % 8 < 3) & (plot.width > 9)
    canvas.paint(patch, Cover.ROAD, asphalt, tone=1 + 0.25 * pavement + 0.5 * dashes, grain=0.03)
    for along in canvas.random.uniform(-0.5, 0.5, int(traffic * plot.length)) * plot.length:
        _car(canvas, plot.part(along, canvas.random.choice([-0.3, 0.3]) * plot.width, 4.4, 1.8))


def car_park(canvas: Canvas, plot: Plot) -> None:
    pave(canvas, plot)
    fullness = canvas.random.uniform(0, 0.8)
    for row, along in enumerate(np.arange(4 - plot.length / 2, plot.length / 2 - 5, 8.5)):
        for across in np.arange(2 - plot.width / 2, plot.width / 2 - 2, 2.7):
            if canvas.random.random() < fullness:
                _car(canvas, plot.part(along + (1.6 if row % 2 == 0 else -1.6), across, 4.4, 1.8))


def _car(canvas: Canvas, plot: Plot) -> None:
    if canvas.sees(plot):
        patch = canvas.patch(plot)
        windscreen = abs(patch.along - 0.8) < 0.35
        canvas.paint(patch, Cover.ROAD, canvas.colour(CARS), height=1.4, tone=1 - 0.6 * windscreen)
