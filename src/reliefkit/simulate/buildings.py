"""Buildings, and the kinds of city block that they form."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from reliefkit.raster.classes import Cover
from reliefkit.simulate import land
from reliefkit.simulate.canvas import Canvas, Plot

TILES = [(168, 100, 76), (146, 92, 76), (186, 128, 100), (88, 86, 90), (120, 114, 110), (66, 64, 68)]
SHEETS = [
    (226, 226, 224),
    (190, 192, 196),
    (156, 156, 158),
    (200, 190, 172),
    (104, 104, 108),
    (240, 240, 236),
]
PAINTED = [(84, 120, 164), (150, 70, 60), (84, 128, 108), (170, 120, 104), (56, 58, 64)]
PANELS = [(44, 52, 76), (60, 64, 74), (214, 220, 226)]
STOREY = 3.1


def building(canvas: Canvas, plot: Plot, eaves: float, *, pitched: bool, wings: int = 0) -> None:
    if not canvas.is_free(plot):
        return
    random = canvas.random
    colour = canvas.colour(PAINTED if random.random() < 0.12 else TILES if pitched else SHEETS)
    plot = plot if plot.length >= plot.width else plot.turned()
    parts = [(plot, eaves)]
    for _ in range(wings):
        along, across = random.uniform(-0.35, 0.35) * plot.length, random.choice([-0.4, 0.4]) * plot.width
        wing = plot.part(along, across, random.uniform(0.3, 0.55) * plot.length, plot.width).turned()
        parts.append((wing, max(2.6, eaves * random.choice([1, 1, 0.6, 0.35]))))
    pitch = min(random.uniform(0.3, 0.85), 9 / plot.width)
    hipped, rounded = random.random() < 0.45, not pitched and random.random() < 0.06
    for part, height in parts:
        patch = canvas.patch(part)
        to_side, to_end = part.width / 2 - abs(patch.across), part.length / 2 - abs(patch.along)
        to_edge = np.minimum(to_side, to_end)
        if rounded:
            radius = np.hypot(2 * patch.along / part.length, 2 * patch.across / part.width)
            patch, to_edge = replace(patch, inside=radius < 1), (1 - radius) * part.width / 2
        if pitched:
            rise, tone = pitch * (to_edge if hipped else to_side), np.ones_like(to_edge)
        else:
            parapet = to_edge < 0.6
            seams = patch.along % random.uniform(3, 9) < 0.5
            rise = random.choice([0, 0, 0.08]) * to_side + 0.6 * parapet
            tone = 1 + random.uniform(-0.15, 0.2) * parapet + random.uniform(-0.12, 0.06) * seams
        grain = random.uniform(0.01, 0.1)
        canvas.paint(patch, Cover.BUILDING, colour, height=height + rise, tone=tone, grain=grain)
        if not pitched and not rounded:
            _roof_clutter(canvas, part, height)


def _roof_clutter(canvas: Canvas, roof: Plot, height: float) -> None:
    random = canvas.random
    # Upper floors, solar panels and patched felt: a wide roof is rarely plain, and can look like a street.
    for _ in range(random.poisson(1.3) if roof.width > 14 else 0):
        shares = random.uniform(0.25, 0.85, 2)
        along, across = random.uniform(-0.45, 0.45, 2) * (1 - shares) * (roof.length, roof.width)
        patch = canvas.patch(roof.part(along, across, *shares * (roof.length, roof.width)))
        if random.random() < 0.35:
            rows = (patch.across if random.random() < 0.5 else patch.along) % random.uniform(2.5, 7) < 2
            patch, palette, rise = replace(patch, inside=patch.inside & rows), PANELS, 0.7
        else:
            palette, rise = SHEETS, random.choice([0.7, STOREY, 0.3 * height])
        canvas.paint(patch, Cover.BUILDING, canvas.colour(palette), height=height + rise)
    for _ in range(min(random.poisson(roof.length * roof.width * random.uniform(0, 0.014)), 25)):
        along, across = random.uniform(-0.36, 0.36, 2) * (roof.length, roof.width)
        length, width = np.minimum(random.uniform(1, 6, 2), 0.28 * min(roof.length, roof.width))
        patch = canvas.patch(roof.part(along, across, length, width))
        canvas.paint(patch, Cover.BUILDING, canvas.colour(SHEETS), height=height + random.uniform(0.7, 3))


def _strips(canvas: Canvas, plot: Plot, length: float) -> Iterator[Plot]:
    """The plot cut across into pieces of about this length."""
    shares = canvas.random.uniform(0.65, 1.35, max(1, round(plot.length / length)))
    lengths = shares / shares.sum() * plot.length
    for end, piece in zip(np.cumsum(lengths), lengths, strict=True):
        yield plot.part(float(end - piece / 2 - plot.length / 2), 0, float(piece), plot.width)


def _lots(canvas: Canvas, block: Plot, length: float, width: float) -> Iterator[Plot]:
    for row in _strips(canvas, block.turned(), width):
        yield from filter(canvas.sees, _strips(canvas, row.turned(), length))


def houses(canvas: Canvas, block: Plot, storeys: float) -> None:
    random = canvas.random
    for lot in _lots(canvas, block, random.uniform(16, 28), 32):
        if random.random() < 0.88:
            length, width = random.uniform(9, 17), random.uniform(7, 11)
            house = lot.part(random.uniform(-2, 2), random.uniform(-5, 5), length, width)
            land.pave(canvas, house.part(length / 2, width / 2, 3.5, 16))
            eaves = STOREY * random.choice([1, 1, 2 if storeys > 2 else 1, 2]) + random.uniform(-0.4, 0.5)
            building(canvas, house, eaves, pitched=random.random() < 0.85, wings=int(random.integers(3)))


def dense(canvas: Canvas, block: Plot, storeys: float) -> None:
    """Small buildings wall to wall."""
    random, pitched = canvas.random, canvas.random.random() ** 2
    for lot in _lots(canvas, block, random.uniform(8, 15), random.uniform(11, 20)):
        if random.random() < 0.82:
            eaves = STOREY * max(1, round(0.45 * storeys * random.lognormal(0, 0.45))) + random.uniform(0, 0.8)
            building(canvas, lot.grown(-random.uniform(0, 1.2)), eaves, pitched=random.random() < pitched)


def courtyard(canvas: Canvas, block: Plot, storeys: float) -> None:
    """A ring of town houses around a yard."""
    random, depth, pitched = canvas.random, canvas.random.uniform(11, 17), canvas.random.random()
    if random.random() < 0.5:
        dense(canvas, block.grown(-depth / 2), 2)
    for frame in (block, block.turned()):
        for side in (-0.5, 0.5):
            for lot in _strips(canvas, frame.part(0, side * (frame.width - depth), frame.length, depth), 20):
                eaves = STOREY * max(2, round(storeys * random.lognormal(0, 0.22)))
                building(canvas, lot, eaves, pitched=random.random() < pitched)


def slabs(canvas: Canvas, block: Plot, storeys: float) -> None:
    """Free-standing flats, schools and offices."""
    random = canvas.random
    for lot in _lots(canvas, block, random.uniform(45, 90), random.uniform(32, 50)):
        if random.random() < 0.35:
            land.car_park(canvas, lot.grown(-2))
        if random.random() < 0.85:
            slab = lot.part(0, 0, lot.length * random.uniform(0.55, 0.9), random.uniform(11, 22))
            eaves = STOREY * max(1, round(storeys * random.lognormal(0, 0.4))) + 1
            building(canvas, slab, eaves, pitched=random.random() < 0.2, wings=int(random.integers(3)))


def towers(canvas: Canvas, block: Plot, storeys: float) -> None:
    random = canvas.random
    land.pave(canvas, block)
    for lot in _lots(canvas, block, 50, 50):
        if random.random() < 0.5:
            building(canvas, lot.grown(-3), random.uniform(5, 14), pitched=False)
        if random.random() < 0.7:
            eaves = min(110, STOREY * (5 + 1.5 * storeys) * random.lognormal(0, 0.4))
            building(canvas, lot.part(0, 0, *random.uniform(17, 34, 2)), eaves, pitched=False, wings=1)


def sheds(canvas: Canvas, block: Plot, storeys: float) -> None:
    """Warehouses and shops: wide, low roofs that look much like the car parks beside them."""
    random = canvas.random
    for lot in _lots(canvas, block, random.uniform(50, 160), random.uniform(50, 130)):
        if random.random() < 0.7:
            land.car_park(canvas, lot.grown(-1))
        if random.random() < 0.8:
            length, width = random.uniform(0.5, 0.9, 2) * (lot.length, lot.width)
            eaves = random.uniform(4.5, 9 + storeys)
            building(canvas, lot.part(0, 0, length, width), eaves, pitched=False, wings=int(random.integers(2)))
