"""From a folder of users' files, or a public data set, to checked and packed sites."""

from __future__ import annotations

import logging
import math
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from reliefkit.api.training import inspection
from reliefkit.api.training.finding import MAIN_LAYERS, READERS, NoLabels, main_files, read_layers
from reliefkit.api.training.layers import Layers
from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.raster.classes import Cover
from reliefkit.raster.grid import Grid
from reliefkit.raster.tiling import Window
from reliefkit.raster.units import ZUnit
from reliefkit.training import benchmarks
from reliefkit.training.sites import Kind, Side, Site, Wanted
from reliefkit.training.split import Piece, keep_apart

PIECE = 2048  # pixels a side, at most
MOST_CHECKED, SHOWN = 40, 6  # sites
log = logging.getLogger(__name__)


@dataclass
class Packing:
    data: Path
    out: Path
    sides: Collection[Side]
    z_unit: ZUnit | None = None
    trust: bool = False
    compress: bool = False
    pieces: dict[Path, Piece] = field(default_factory=dict)
    packed_sides: set[Side] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[InputError] = field(default_factory=list)
    """What the checks found. They do not stop the packing, so that the contact sheet can show it."""

    def add(self, wanted: Wanted) -> None:
        if samples := self._benchmark(wanted.kind):
            for sample in samples:
                if sample.side in self.sides:
                    site = replace(sample.read(), side=sample.side)
                    self._save(site, sample.path.with_suffix(""), wanted.kind, Grid.north_up(site.shape, 1))
        else:
            self._add_files(wanted)
        if not self.pieces:
            raise InputError(f"{self.data} holds no labelled sites for {' or '.join(self.sides)}. Check its folders.")

    def split(self, buffer: float) -> None:
        if "validation" not in self.packed_sides:
            keep_apart(self._labelled(), buffer, compress=self.compress)

    def contact_sheet(self) -> bytes | None:
        pieces = list({piece.name: piece for piece in sorted(self._labelled(), key=lambda p: p.labelled)}.values())
        shown = pieces[:: math.ceil(len(pieces) / SHOWN) or 1]
        return inspection.contact_sheet([Site.load(piece.path) for piece in shown]) if shown else None

    def class_shares(self) -> dict[str, float]:
        return {name: count / self.counts.total() for name, count in self.counts.most_common()}

    def _labelled(self) -> list[Piece]:
        return [piece for piece in self.pieces.values() if piece.kind in ("photo", "stereo", "scene")]

    def _benchmark(self, kind: Kind) -> list[benchmarks.Sample]:
        if kind == "photo":
            return [*benchmarks.gamus(self.data)] or [*benchmarks.dfc2019(self.data)]
        return [*benchmarks.landslide4sense(self.data, self._hdf5_scene)] if kind == "scene" else []

    def _hdf5_scene(self, path: Path) -> dict[str, FloatArray]:
        with Layers(path, None, self.out) as files:
            found = READERS["unlabelled"](path, files)
            return read_layers(found, Window.whole(found.location.grid.shape))

    def _add_files(self, wanted: Wanted) -> None:
        if not (mains := main_files(self.data, wanted)):
            ending = f"_{MAIN_LAYERS[wanted.kind][0]}.tif" if wanted.kind in MAIN_LAYERS else ""
            name = wanted.pattern.replace("**/*", "<site>")
            raise InputError(f"{self.data} holds no {name}{ending}. Check the folder, and the names of its files.")
        unlabelled = []
        with tempfile.TemporaryDirectory(dir=self.out) as scratch:
            for number, (stem, main) in enumerate(mains.items()):
                relative = stem.relative_to(self.data)
                if (side := benchmarks.side_of(relative)) not in self.sides:
                    continue
                with Layers(main, self.z_unit, Path(scratch, relative.parent)) as files:
                    try:
                        best = max(self._pieces(stem, files, wanted.kind, side), key=_labels, default=None)
                    except NoLabels as error:
                        unlabelled.append(error)
                        continue
                if best is None:
                    raise InputError(f"{main.name} has no labels where it has values: they do not overlap. Check both.")
                if not self.trust and number % math.ceil(len(mains) / MOST_CHECKED) == 0:
                    try:
                        inspection.check(best, unit_is_known=files.unit_is_known)
                    except InputError as problem:
                        self.problems.append(problem)
        if len(unlabelled) == len(mains):
            raise unlabelled[0]
        if unlabelled:
            log.warning("%d of %d inputs are left out. %s", len(unlabelled), len(mains), unlabelled[0])

    def _pieces(self, stem: Path, files: Layers, kind: Kind, side: Side) -> Iterator[Site]:
        found = READERS[kind](stem, files)
        whole = Window.whole(found.location.grid.shape)
        extent = found.extent.grown(32).overlap(whole) if found.extent else whole
        for window in extent.parts(PIECE):
            site = Site(found.name, found.location.pixel_size, read_layers(found, window), side, window[:2])
            if site.labelled.any():
                yield self._save(site, stem, kind, found.location.cut(window).grid)

    def _save(self, site: Site, stem: Path, kind: Kind, grid: Grid) -> Site:
        self.counts += inspection.class_counts(site)
        layers = dict(site.layers)
        if len({values.shape[-2:] for values in layers.values()}) > 1:
            raise InputError(f"The layers of {stem.name} differ in size. Download them again.")
        if kind == "photo":
            layers["image"] = layers["image"] / max(np.nanmax(abs(layers["image"])), 1e-12)
        if "classes" in layers:
            layers["classes"] = np.where(layers["classes"] == Cover.UNLABELLED, np.nan, layers["classes"])
        # A Sentinel-2 scene's bands keep their own numbers, which half precision cannot hold.
        small = {"classes", "mask", "clear"} | ({"image"} if kind in ("photo", "stereo", "surface") else set())
        site = replace(site, layers={k: v.astype(np.float16 if k in small else np.float32) for k, v in layers.items()})
        stem = self.out / stem.relative_to(self.data)
        path = site.save(stem, kind, compress=self.compress)
        self.pieces[path] = Piece(stem, kind, path, site.name, grid, _labels(site))
        self.packed_sides.add(site.side)
        return site


def _labels(site: Site) -> int:
    return int(site.labelled.sum())
