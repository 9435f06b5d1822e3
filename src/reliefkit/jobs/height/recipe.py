"""How a height model is trained: a TOML file, checked."""

from __future__ import annotations

from fnmatch import fnmatch
from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from reliefkit.jobs.height.architecture import PRESETS, Architecture
from reliefkit.training.recipes import Section, preset
from reliefkit.training.schedule import Schedule


class LossWeights(Section, frozen=True):
    """The defaults are the source system's."""

    balanced_l1: NonNegativeFloat = 1.0
    scale_invariant: NonNegativeFloat = 1.0
    gradient: NonNegativeFloat = 1.0
    rmse: NonNegativeFloat = 0.0
    heads: NonNegativeFloat = 0.3
    normals: NonNegativeFloat = 0.5
    flatness: NonNegativeFloat = 0.2
    bins: NonNegativeFloat = 0.5
    cover: NonNegativeFloat = 0.2
    implied_height: NonNegativeFloat = 0.0


class Source(Section, frozen=True):
    """Some tiles, and how often to draw from them, relative to the other sources."""

    share: PositiveFloat
    tiles: str | None = None
    """A pattern under the data folder, without the layer: `height/train/forest_*`."""
    relit: int = Field(0, ge=0)
    """Use this many copies of each tile, under new suns, instead of the tile."""
    rough_outlines: bool = False
    """Buildings are outlined as whole blocks."""
    generated: Literal["town", "city", "forest"] | None = None
    scenes: PositiveInt = 1

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.tiles is None) == (self.generated is None):
            raise ValueError("give either tiles or generated")
        return self


class Stage(Schedule, frozen=True):
    crop: PositiveInt
    batch: PositiveInt
    hold_out: tuple[str, ...]
    """Patterns of the tile names to validate on, and not train on. The last stage's also calibrate sigma."""
    loss: LossWeights | None = None
    """In place of the recipe's."""

    def holds_out(self, name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in self.hold_out)


class Recipe(Section, frozen=True):
    architecture: Architecture
    """A preset's name, or a table of sizes."""
    pixel_size: PositiveFloat
    window: PositiveInt
    overlap: PositiveInt
    seed: int = 0
    credits: tuple[str, ...] = ()
    loss: LossWeights = LossWeights()
    sources: tuple[Source, ...] = Field(min_length=1)
    stages: tuple[Stage, ...] = Field(min_length=1)

    @field_validator("architecture", mode="before")
    @classmethod
    def _look_up_preset(cls, value: object) -> object:
        return preset(value, PRESETS)

    @model_validator(mode="after")
    def _fits_the_encoder(self) -> Self:
        patch = self.architecture.encoder_config["patch_size"]
        if any(size % patch for size in (self.window, *(stage.crop for stage in self.stages))):
            raise ValueError(f"window and crop must be multiples of the encoder's patch, {patch}")
        if 2 * self.overlap > self.window:
            raise ValueError("overlap must be at most half the window")
        return self
