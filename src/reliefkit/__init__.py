"""Measurable elevation from cheap overhead data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reliefkit.errors import BatchError, InputError, ModelError, OutputError, ReliefkitError
from reliefkit.version import __version__

if TYPE_CHECKING:
    from reliefkit.api.demo import DemoResult, demo
    from reliefkit.api.height import HeightResult, height
    from reliefkit.api.info import ImageInfo, SurfaceInfo, info, models
    from reliefkit.api.refine import RefineResult, refine
    from reliefkit.api.train import train
    from reliefkit.raster.reading import Raster

__all__ = [
    "BatchError",
    "DemoResult",
    "HeightResult",
    "ImageInfo",
    "InputError",
    "ModelError",
    "OutputError",
    "Raster",
    "RefineResult",
    "ReliefkitError",
    "SurfaceInfo",
    "__version__",
    "demo",
    "height",
    "info",
    "models",
    "refine",
    "train",
]

# Imported on first use, so that `--help` does not wait for GDAL.
_MODULES = {
    "api.demo": ("DemoResult", "demo"),
    "api.height": ("HeightResult", "height"),
    "api.info": ("ImageInfo", "SurfaceInfo", "info", "models"),
    "api.refine": ("RefineResult", "refine"),
    "api.train": ("train",),
    "raster.reading": ("Raster",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"reliefkit.{module}"), name)
    raise AttributeError(f"module 'reliefkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
