"""From a result folder, or any DEM, to the scene that is viewed or exported."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from reliefkit.api.companions import Companions
from reliefkit.api.inputs import Inputs
from reliefkit.api.options import listed
from reliefkit.api.results import read_report
from reliefkit.api.sources import folder_of
from reliefkit.errors import InputError
from reliefkit.jobs.landslides.scene import survey_scene
from reliefkit.jobs.landslides.sentinel2 import open_product
from reliefkit.raster.classes import COLOURS, NO_AND_YES, Cover
from reliefkit.raster.imagery import Imagery, survey
from reliefkit.raster.location import Location, locate
from reliefkit.raster.radiometry import Stretch
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.surface import Surface, survey_surface
from reliefkit.raster.vectors import layer_names, read_features
from reliefkit.raster.warping import shared_ground
from reliefkit.viewer.ramps import MAGMA, RED_TO_BLUE
from reliefkit.viewer.scene import Drape, Scene, Source, heights_of, mosaic, source_of, summed

_COVER = {int(cover): (cover.label, COLOURS[cover]) for cover in list(Cover)[1:-1]}
_PLAIN, _MARKED = NO_AND_YES.values()
_DRAPES: dict[str, dict[str, Any]] = {
    "ndsm.tif": {"name": "Above ground"},
    "classes.tif": {"name": "Land cover", "classes": _COVER},
    "sigma.tif": {"name": "Uncertainty", "ramp": MAGMA},
    "spread.tif": {"name": "Spread", "ramp": MAGMA},
    "filled.tif": {"name": "Filled voids", "classes": {0: ("measured", _PLAIN), 1: ("filled", _MARKED)}},
    "probability.tif": {"name": "Landslide probability", "unit": "", "ramp": MAGMA, "span": (0, 1)},
    "change.tif": {"name": "Change", "ramp": RED_TO_BLUE, "signed": True},
    "difference.tif": {"name": "Difference", "ramp": RED_TO_BLUE, "signed": True},
    "detection.tif": {"name": "Level of detection", "ramp": MAGMA},
    "error.tif": {"name": "Error", "ramp": RED_TO_BLUE, "signed": True},
}
_OBJECTS = ("objects.gpkg", "landslides.gpkg", "changes.gpkg")
_FIRST = {"change": "Change", "evaluate": "Error", "refine": "Hillshade"}


def open_scene(
    source: RasterLike, inputs: Inputs, image: RasterLike | None = None, compare: RasterLike | None = None
) -> Scene:
    if folder := folder_of(source):
        scene = _Folder(folder.absolute(), inputs).scene()
    else:
        surface = inputs.surface(source)
        scene = Scene(surface.raster.name, surface.location, {"Surface": heights_of(surface)})
    if image is not None:
        companions = Companions.images(image, None)
        scene.photo = _photo(inputs.enter_context(companions.covering(scene.title, scene.location)))
        inputs.files += companions.files
    if compare is not None:
        other = inputs.surface(compare)
        if not shared_ground(other.location.grid, scene.location.grid):
            raise InputError(f"{other.raster.name} does not overlap {scene.title}. Check the georeferencing of both.")
        scene.surfaces[other.raster.name] = heights_of(other)
    return scene


def _photo(images: list[Imagery]) -> Source:
    def stretched(imagery: Imagery) -> Source:
        source = source_of(imagery.photo.read, imagery.location, 3)
        return lambda target: imagery.stretch(source(target))

    return mosaic(list(map(stretched, images)))


class _Folder:
    """A result, and those of its inputs that are still where its report says."""

    def __init__(self, folder: Path, inputs: Inputs) -> None:
        self.folder, self.inputs, self.report = folder, inputs, read_report(folder)
        self.job: str = self.report["job"]

    def scene(self) -> Scene:
        scene = self._under_objects() if self.job == "objects" else self._rasters()
        for path in filter(Path.exists, (self.folder / name for name in _OBJECTS)):
            scene.objects |= {name: read_features(path, name) for name in layer_names(path)}
        return scene

    def _under_objects(self) -> Scene:
        """Objects stand on the bare ground of the result that they were found in."""
        if not (found := self._surfaces("ndsm")):
            raise InputError(f"The heights that {self.folder} was made from have moved. Run `reliefkit objects` again.")
        (ndsm,), path = found, found[0].raster.path
        scene = Scene("", ndsm.location, {"Above ground": heights_of(ndsm)})
        if path and path.name == "ndsm.tif" and path.parent != self.folder:
            with suppress(InputError):
                scene = _Folder(path.parent, self.inputs)._rasters()
        above = heights_of(ndsm)
        ground = scene.surfaces.get("Ground") or (lambda target: 0 * above(target))
        return replace(scene, title=f"{self.folder.name}: objects", surfaces={"Ground": ground} | scene.surfaces)

    def _rasters(self) -> Scene:
        own = {path.name: self.inputs.raster(path) for path in sorted(self.folder.glob("*.tif"))}
        if not (main := next((own[name] for name in (*_DRAPES, "dsm.tif", "aligned.tif") if name in own), None)):
            raise InputError(f"{self.folder} holds none of its rasters. Run `reliefkit {self.job}` again.")
        location = locate(main, None if main.grid.is_georeferenced else 1)
        if size := self.report.get("options", {}).get("pixel_size"):
            location = locate(main, self.report["options"].get("resolution") or size)
        layers = {name: self._source(raster, location) for name, raster in own.items() if raster.grid == main.grid}
        drapes = [Drape(source=layers[name], **style) for name, style in _DRAPES.items() if name in layers]
        if "error.tif" in layers and own["error.tif"].dtype == "uint8":
            drapes = [Drape("Error", layers["error.tif"], classes={0: ("right", _PLAIN), 1: ("wrong", _MARKED)})]
        surfaces = self._own_surfaces(layers)
        for role, name in (("dems", "DEM"), ("result", "Result"), ("dsm", "Input"), ("reference", "Reference")):
            if self.job != "terrain" and (found := self._surfaces(role)):
                surfaces[name] = mosaic(list(map(heights_of, found)))
        surfaces = surfaces or {"Level": lambda target: 0 * drapes[0].source(target)}
        drapes = [drape for drape in drapes if drape.name not in surfaces]
        photo = (lambda target: layers["rgb.tif"](target) / 255) if "rgb.tif" in layers else self._photo(location)
        return Scene(f"{self.folder.name}: {self.job}", location, surfaces, photo, drapes, first=_FIRST.get(self.job))

    def _own_surfaces(self, layers: dict[str, Source]) -> dict[str, Source]:
        if {"before.tif", "difference.tif"} <= set(layers):
            return {"After": summed(layers["before.tif"], layers["difference.tif"]), "Before": layers["before.tif"]}
        if {"dtm.tif", "ndsm.tif"} <= set(layers):
            return {
                "Surface": layers.get("dsm.tif") or summed(layers["dtm.tif"], layers["ndsm.tif"]),
                "Ground": layers["dtm.tif"],
            }
        names = {"dsm.tif": "Surface", "aligned.tif": "Aligned", "ndsm.tif": "Above ground"}
        return {name: layers[file] for file, name in names.items() if file in layers}

    def _source(self, raster: Raster, location: Location) -> Source:
        order = int(len(raster.names) == 3)
        return source_of(lambda window, shape: raster.read(window, None, shape), location, len(raster.names), order)

    def _recorded(self, *roles: str) -> list[dict[str, Any]]:
        records = [record for role in roles for record in listed(self.report["inputs"].get(role))]
        return [record for record in records if record.get("path") and Path(record["path"]).exists()]

    def _surfaces(self, role: str) -> list[Surface]:
        surfaces = []
        for record in self._recorded(role):
            with suppress(InputError):
                raster = self.inputs.raster(record["path"])
                size = None if raster.grid.is_georeferenced else max(record.get("pixel_size_m", [1]))
                surface = survey_surface(raster, pixel_size=size, z_unit="m" if "z_unit_m" in record else None)
                surfaces.append(replace(surface, unit=record.get("z_unit_m", surface.unit)))
        return surfaces

    def _photo(self, location: Location) -> Source | None:
        """Only a raster of the recorded shape is drawn, so a report cannot bring in just any picture on this disk."""
        images = []
        for record in self._recorded("image", "images"):
            with suppress(InputError):
                raster = self.inputs.raster(record["path"], bounds=self.report["options"].get("bounds"))
                if raster.grid.shape == tuple(record["shape"]):
                    size = None if raster.grid.is_georeferenced else max(record["pixel_size_m"])
                    images.append(survey(raster, bands=record["bands"], pixel_size=size))
        for record in self._recorded("scene"):
            with suppress(InputError):
                return self._scene_photo(record)
        return _photo(images) if images else None

    def _scene_photo(self, record: dict[str, Any]) -> Source | None:
        options = self.report["options"]
        product = self.inputs.enter_context(open_product(record["path"], options["bands"])).within(
            options.get("bounds")
        )
        scene = survey_scene(product, pixel_size=options["pixel_size"], offset=record["offset"])
        if scene.location.grid.shape != tuple(record["shape"]):
            return None
        stretch = Stretch.fit(scene.sample, balance=1)  # or haze would turn it blue
        source = source_of(scene.colours, scene.location, 3)
        return lambda target: stretch(source(target))
