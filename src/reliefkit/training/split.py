"""Ground to validate on, kept apart from the ground trained on by a buffer, even across files."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from reliefkit.errors import InputError
from reliefkit.measure.regions import mask_of
from reliefkit.raster.grid import Grid
from reliefkit.raster.tiling import Window
from reliefkit.raster.vectors import Features
from reliefkit.training.sites import LABELS, Kind, Site

EVERY = 5  # one block in so many is held out
MOST_PIXELS = 6e6  # held out, since they are run several times
CONTEXT = 64  # pixels shown around a held-out block

Ground = tuple[str, tuple[float, float]]
"""A place's name, and a block's corner on it. Several views or versions of one place share it."""


@dataclass(frozen=True)
class Piece:
    """A packed site, and where it lies."""

    stem: Path
    kind: Kind
    path: Path
    name: str
    grid: Grid
    labelled: int

    @property
    def frame(self) -> str:
        """Pieces in one frame may lie on each other's ground."""
        return "" if self.grid.crs else self.name

    def ground(self, block: Window) -> Ground:
        return self.name, self.grid.transform @ (block.left, block.top)


def keep_apart(pieces: Sequence[Piece], buffer: float, *, compress: bool) -> None:
    """Move some blocks' labels into validation sites, and drop those within `buffer` metres of them."""
    side = int(np.clip(math.sqrt(sum(piece.labelled for piece in pieces) / 12), 64, 512))
    chosen = _choose(pieces, side)
    held = {
        piece: [b for b in Window.whole(piece.grid.shape).parts(side) if piece.ground(b) in chosen] for piece in pieces
    }
    outlines = defaultdict(list)
    for piece, blocks in held.items():
        if blocks:
            boxes = np.array([shapely.box(b.left, b.top, b.right, b.bottom) for b in blocks])
            outlines[piece.frame].append(Features.of(piece.grid, boxes, (), ()))
    remaining = 0
    for piece, blocks in held.items():
        site, whole = Site.load(piece.path), Window.whole(piece.grid.shape)
        for block in blocks:
            outside = np.ones(whole.shape, bool)
            block.cut(outside)[:] = False
            around = block.grown(CONTEXT).overlap(whole)
            part = site.cut(around).without_labels(around.cut(outside))
            corner = site.cut(block).corner
            replace(part, side="validation", corner=corner).save(piece.stem, piece.kind, compress=compress)
        if piece.frame in outlines:
            near = np.concatenate([features.in_pixels(piece.grid) for features in outlines[piece.frame]])
            near = near[np.isfinite(shapely.bounds(near)).all(axis=1)]
            site = site.without_labels(mask_of(shapely.buffer(near, buffer / min(site.pixel_size)))(whole))
            piece.path.unlink()
            if site.labelled.any():
                site.save(piece.stem, piece.kind, compress=compress)
        remaining += int(site.labelled.sum())
    if remaining < 64**2:
        raise InputError("The labelled ground is too small to keep a part of it for validation. Add more of it.")


def _choose(pieces: Sequence[Piece], side: int) -> set[Ground]:
    """Evenly from the tallest or most slide-ridden blocks to the least, so that both sides are alike."""
    labelled, interest = defaultdict[Ground, int](int), dict[Ground, float]()
    for piece in pieces:
        site = Site.load(piece.path)
        for block in Window.whole(piece.grid.shape).parts(side):
            if count := int((part := site.cut(block)).labelled.sum()):
                labelled[piece.ground(block)] += count
                values = next(part.layers[name] for name in LABELS if name in part.layers).astype(np.float32)
                spread = float(np.nanstd(values)) if np.isfinite(values).any() else 0
                interest[piece.ground(block)] = spread
    enough = np.median(list(labelled.values())) / 2
    ranked = sorted((ground for ground in labelled if labelled[ground] >= enough), key=lambda g: -interest[g])
    every = max(EVERY, math.ceil(sum(labelled.values()) / MOST_PIXELS))
    # Slides may lie in only a few blocks.
    first = min(every, sum(spread > 0 for spread in interest.values()), len(ranked)) // 2
    return set(ranked[first::every])
