"""Measurable elevation from cheap overhead data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reliefkit.errors import BatchError, InputError, ModelError, OutputError, ReliefkitError
from reliefkit.version import __version__

if TYPE_CHECKING:
    from reliefkit.api.align import AlignResult, align
    from reliefkit.api.change import ChangeResult, change
    from reliefkit.api.demo import DemoResult, demo
    from reliefkit.api.evaluate import EvaluateResult, evaluate
    from reliefkit.api.export import ExportResult, export
    from reliefkit.api.grid import GridResult, grid
    from reliefkit.api.height import HeightResult, height
    from reliefkit.api.info import ImageInfo, SceneInfo, SurfaceInfo, info, models
    from reliefkit.api.landslides import LandslidesResult, landslides
    from reliefkit.api.objects import ObjectsResult, objects
    from reliefkit.api.refine import RefineResult, refine
    from reliefkit.api.results import Result
    from reliefkit.api.terrain import TerrainResult, terrain
    from reliefkit.api.training.score import score
    from reliefkit.api.training.train import train
    from reliefkit.api.view import Page, Viewer, view
    from reliefkit.raster.reading import Raster

__all__ = [
    "AlignResult",
    "BatchError",
    "ChangeResult",
    "DemoResult",
    "EvaluateResult",
    "ExportResult",
    "GridResult",
    "HeightResult",
    "ImageInfo",
    "InputError",
    "LandslidesResult",
    "ModelError",
    "ObjectsResult",
    "OutputError",
    "Page",
    "Raster",
    "RefineResult",
    "ReliefkitError",
    "Result",
    "SceneInfo",
    "SurfaceInfo",
    "TerrainResult",
    "Viewer",
    "__version__",
    "align",
    "change",
    "demo",
    "evaluate",
    "export",
    "grid",
    "height",
    "info",
    "landslides",
    "models",
    "objects",
    "refine",
    "score",
    "terrain",
    "train",
    "view",
]

# Imported on first use, so that `--help` does not wait for GDAL.
_MODULES = {
    "api.demo": ("DemoResult", "demo"),
    "api.height": ("HeightResult", "height"),
    "api.info": ("ImageInfo", "SceneInfo", "SurfaceInfo", "info", "models"),
    "api.landslides": ("LandslidesResult", "landslides"),
    "api.refine": ("RefineResult", "refine"),
    "api.terrain": ("TerrainResult", "terrain"),
    "api.objects": ("ObjectsResult", "objects"),
    "api.align": ("AlignResult", "align"),
    "api.change": ("ChangeResult", "change"),
    "api.evaluate": ("EvaluateResult", "evaluate"),
    "api.grid": ("GridResult", "grid"),
    "api.results": ("Result",),
    "api.export": ("ExportResult", "export"),
    "api.training.train": ("train",),
    "api.training.score": ("score",),
    "api.view": ("Page", "Viewer", "view"),
    "raster.reading": ("Raster",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"reliefkit.{module}"), name)
    raise AttributeError(f"module 'reliefkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
