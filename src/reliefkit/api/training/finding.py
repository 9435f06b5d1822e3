"""Each kind of site: which files make one, and how its layers are read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reliefkit.api.training.layers import Layers, beside, heights
from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.jobs.landslides.features import BANDS, PIXEL_SIZE
from reliefkit.jobs.landslides.scene import survey_scene
from reliefkit.jobs.landslides.sentinel2 import open_product
from reliefkit.raster.imagery import survey
from reliefkit.raster.location import Location
from reliefkit.raster.reading import ENDINGS
from reliefkit.raster.resampling import Reader
from reliefkit.raster.surface import survey_surface
from reliefkit.raster.tiling import Window
from reliefkit.raster.warping import footprint, heights_on, images_on, values_on
from reliefkit.training.sites import Kind, Wanted, is_hidden

FINEST = 0.3  # metres. No model works finer.
GRIDDED = "rgb.tif"  # in a folder that `grid` wrote
IMAGES = ("rgb", "pan")
MAIN_LAYERS: dict[Kind, tuple[str, ...]] = {
    "photo": IMAGES,
    "stereo": ("stereo",),
    "surface": ("ndsm",),
    "scene": ("s2", "rgb"),
    "unlabelled": ("s2", "rgb"),
}


class NoLabels(InputError):
    """An input has nothing beside it to learn from."""


@dataclass(frozen=True)
class Found:
    name: str
    location: Location
    layers: dict[str, Reader]
    """The input first."""
    extent: Window | None = None
    """Outside which there are no labels."""


def main_files(data: Path, wanted: Wanted) -> dict[Path, Path]:
    """Each site's path without its layer, and its main file."""
    if wanted.kind == "terrain":
        return {path: path for path in sorted(data.glob(wanted.pattern))}
    found = {path.parent: path for path in data.glob(f"{wanted.pattern}/{GRIDDED}") if wanted.kind == "photo"}
    for layer in reversed(MAIN_LAYERS[wanted.kind]):
        for path in data.glob(f"{wanted.pattern}_{layer}.*"):
            if path.suffix.lower() in (*ENDINGS, ".zip", ".safe") and path.stem.endswith(f"_{layer}"):
                found[path.with_name(path.stem.rpartition("_")[0])] = path
    return {stem: found[stem] for stem in sorted(found) if not is_hidden(stem.relative_to(data))}


def _photo(stem: Path, files: Layers) -> Found:
    imagery = survey(files.raster(files.main))
    imagery.location.check_shows_buildings(files.main.name)
    like, location = imagery.location, _working(imagery.location)
    layers, extent = {"image": values_on(imagery.photo.read, like, 3, location)}, None
    # A cloud's ground class takes in roads and lawns, so a gridded folder's classes.tif is not used.
    gridded = files.main.with_name("ndsm.tif") if files.main.name == GRIDDED else None
    ndsm = gridded if gridded and gridded.exists() else beside(stem, "ndsm")
    lidar = None if ndsm else beside(stem, "lidar")
    if surface := files.surface(ndsm, like) if ndsm else lidar and files.lidar(lidar, like, above_ground=True):
        layers["height"], extent = heights(surface, location), footprint(surface.location.grid, location.grid)
    if classes := beside(stem, "classes"):
        layers["classes"], extent = files.classes(classes, like, location), None
    if len(layers) == 1:
        name = stem.name
        raise NoLabels(f"{files.main.name} has no labels. Put {name}_lidar.laz, _ndsm.tif or _classes.tif beside it.")
    return Found(stem.name, location, layers, extent)


def _stereo(stem: Path, files: Layers) -> Found:
    """`<site>_stereo`, or `<site>_<variant>_stereo`."""
    site = stem if beside(stem, "lidar") else stem.with_name(stem.name.rpartition("_")[0] or stem.name)
    if not (lidar := beside(site, "lidar")):
        raise NoLabels(f"{files.main.name} has no reference. Put {stem.name}_lidar.laz or _lidar.tif beside it.")
    stereo = files.surface(files.main)
    stereo.location.check_shows_buildings(files.main.name)
    reference, location = files.lidar(lidar, stereo.location, above_ground=False), _working(stereo.location)
    layers = {"stereo": heights(stereo, location), "reference": heights(reference, location)}
    if image := beside(site, *IMAGES):
        layers["image"] = images_on([files.image(image, stereo.location)], location)
    return Found(site.name, location, layers, footprint(reference.location.grid, location.grid))


def _surface(stem: Path, files: Layers) -> Found:
    ndsm, dtm, image = files.surface(files.main), beside(stem, "dtm"), beside(stem, *IMAGES)
    if not dtm or not image:
        raise NoLabels(f"Stereo can be simulated from {files.main.name} only with {stem.name}_dtm.tif and _rgb.tif.")
    like, location = ndsm.location, _working(ndsm.location)
    layers = {"ndsm": heights(ndsm, location), "dtm": heights(files.surface(dtm, like), location)}
    return Found(stem.name, location, layers | {"image": images_on([files.image(image, like)], location)})


def _unlabelled(stem: Path, files: Layers) -> Found:
    product = files.enter_context(open_product(files.main))
    scene = survey_scene(product, pixel_size=None if product.is_georeferenced else PIXEL_SIZE)
    scene.check_shows_slides()
    count = max(BANDS.index(band) for band in product.bands if band in BANDS) + 1
    layers: dict[str, Reader] = {"image": lambda window: scene.read(window)[:count]}
    if dem := beside(stem, "dem"):
        layers["dem"] = heights_on([files.surface(dem, scene.location)], scene.working)
    elif product.dem:
        layers["dem"] = heights_on([survey_surface(product.dem)], scene.working)
    return Found(stem.name, scene.working, layers)


def _scene(stem: Path, files: Layers) -> Found:
    if not (mask := beside(stem, "mask")) and "clear" not in stem.parent.parts[-2:]:
        raise NoLabels(f"{files.main.name} has no labels. Put {stem.name}_mask.gpkg or _mask.tif beside it.")
    found = _unlabelled(stem, files)
    if mask:
        found.layers["mask"] = files.mask(mask, beside(stem, "area"), found.location, found.location)
    else:
        # The second layer tells it from a mapped scene, so that it bounds the false alarms.
        found.layers["mask"] = found.layers["clear"] = lambda window: np.zeros((1, *window.shape), np.float32)
    return found


def _terrain(stem: Path, files: Layers) -> Found:
    location = (surface := files.surface(files.main)).location.at(PIXEL_SIZE)
    return Found(stem.stem, location, {"dem": heights_on([surface], location)})


def read_layers(found: Found, window: Window) -> dict[str, FloatArray]:
    return {name: read(window) if name == "image" else read(window)[0] for name, read in found.layers.items()}


def _working(location: Location) -> Location:
    return location if min(location.pixel_size) > 0.8 * FINEST else location.at(FINEST)


READERS: dict[Kind, Callable[[Path, Layers], Found]] = {
    "photo": _photo,
    "stereo": _stereo,
    "surface": _surface,
    "scene": _scene,
    "unlabelled": _unlabelled,
    "terrain": _terrain,
}
