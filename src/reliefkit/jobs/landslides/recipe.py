"""How a landslide model is trained: a TOML file, checked."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from reliefkit.jobs.landslides.architecture import PRESETS, Architecture
from reliefkit.jobs.landslides.features import MULTIPLE
from reliefkit.training.recipes import BaseRecipe, BaseSource, Share, matches
from reliefkit.training.schedule import Schedule
from reliefkit.training.sites import EVERYTHING, Wanted


class Source(BaseSource, frozen=True):
    """Some scenes, and how often to draw from them, relative to the other sources."""

    scenes: str | None = None
    """A pattern under the data folder, without the layer: `landslides/full/train/*`."""
    labels: Literal["mask", "clear", "none"] = "mask"
    """Each has a `_mask` layer; or holds no landslide; or is unlabelled, and has slides generated on it."""
    zoom: float = Field(default=1.0, ge=1, le=8)
    """Enlarge clear scenes, so that their small fields stand in for other countries' large ones."""
    terrain: str | None = None
    """Or generate whole scenes on these DEMs: a pattern with its ending."""
    generated: PositiveInt = 1
    """How many."""

    @property
    def wanted(self) -> Wanted:
        if self.terrain:
            return Wanted("terrain", self.terrain)
        return Wanted("scene" if self.labels == "mask" else "unlabelled", str(self.scenes))

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.scenes is None) == (self.terrain is None):
            raise ValueError("give either scenes or terrain")
        if self.zoom > 1 and self.labels != "clear":
            raise ValueError("only clear scenes can have a zoom")
        return self


class Stage(Schedule, frozen=True):
    crop: int = Field(gt=0, multiple_of=MULTIPLE)


class Recipe(BaseRecipe, frozen=True):
    presets = PRESETS

    architecture: Architecture
    hold_out: tuple[str, ...] = ()
    """Patterns of the scenes to validate on and set the threshold by, and not train on."""
    look_alikes: Share = 0.25
    """Of the crops, those that get generated fields, roofs, roads, rivers or cloud."""
    farmland: Share = 0.0
    """Of the crops, those that get a generated patchwork of fields."""
    borrowed_dem: Share = 0.3
    """Of the crops with no DEM, those that get another scene's."""
    guessed_bands: Share = 0.4
    """Of the crops that lack infrared, those that get it guessed from their colours."""
    sources: tuple[Source, ...] = Field((Source(scenes=EVERYTHING),), min_length=1)
    stages: tuple[Stage, ...] = Field(min_length=1)

    def holds_out(self, name: str) -> bool:
        return matches(name, self.hold_out)

    @property
    def names_its_validation(self) -> bool:
        return bool(self.hold_out)
