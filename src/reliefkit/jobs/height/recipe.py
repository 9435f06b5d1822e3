"""How a height model is trained: a TOML file, checked."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from reliefkit.jobs.height.architecture import PRESETS, Sizes, StudentSizes
from reliefkit.jobs.height.predict import InputRecipe
from reliefkit.jobs.height.tiles import Tile
from reliefkit.training.recipes import BaseRecipe, BaseSource, Section, Share, matches
from reliefkit.training.schedule import Schedule
from reliefkit.training.sites import EVERYTHING, Wanted


class LossWeights(Section, frozen=True):
    """The defaults are the source system's."""

    balanced_l1: NonNegativeFloat = 1.0
    scale_invariant: NonNegativeFloat = 1.0
    gradient: NonNegativeFloat = 1.0
    rmse: NonNegativeFloat = 0.0
    pooled_rmse: NonNegativeFloat = 0.0
    heads: NonNegativeFloat = 0.3
    normals: NonNegativeFloat = 0.5
    flatness: NonNegativeFloat = 0.2
    bins: NonNegativeFloat = 0.5
    cover: NonNegativeFloat = 0.2
    implied_height: NonNegativeFloat = 0.0


class Source(BaseSource, frozen=True):
    """Some tiles, and how often to draw from them, relative to the other sources."""

    tiles: str | None = None
    """A pattern under the data folder, without the layer: `height/train/forest_*`."""
    relit: int = Field(default=0, ge=0)
    """Use this many copies of each tile, under new suns, instead of the tile."""
    rough_outlines: bool = False
    """Buildings are outlined as whole blocks."""
    generated: Literal["town", "city", "forest"] | None = None
    scenes: PositiveInt = 1

    @property
    def wanted(self) -> Wanted | None:
        return Wanted("photo", self.tiles) if self.tiles else None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.tiles is None) == (self.generated is None):
            raise ValueError("give either tiles or generated")
        return self


class Stage(Schedule, frozen=True):
    hold_out: tuple[str, ...] = ()
    """Patterns of the tile names to validate on, and not train on. The last stage's also calibrate sigma."""
    loss: LossWeights | None = None
    """In place of the recipe's."""

    def holds_out(self, tile: Tile) -> bool:
        return tile.held_out or matches(tile.name, self.hold_out)


class Recipe(BaseRecipe, frozen=True):
    presets = PRESETS

    architecture: Sizes
    pixel_size: PositiveFloat
    window: PositiveInt
    overlap: PositiveInt
    teacher: str | None = None
    """A height model, whose estimates stand in for the heights and classes that real tiles lack."""
    untouched: Share = 0.0
    """Of the crops, those that are not turned, zoomed or recoloured."""
    loss: LossWeights = LossWeights()
    sources: tuple[Source, ...] = Field((Source(tiles=EVERYTHING),), min_length=1)
    stages: tuple[Stage, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _fits_the_encoder(self) -> Self:
        patch = self.architecture.multiple
        if self.window % patch:
            raise ValueError(f"window must be a multiple of the encoder's patch, {patch}")
        if 2 * self.overlap > self.window:
            raise ValueError("overlap must be at most half the window")
        return self

    @property
    def input(self) -> InputRecipe:
        """A ViT's graph has one size. A convolutional one has any, so less is lost to overlaps."""
        multiple = self.architecture.multiple if isinstance(self.architecture, StudentSizes) else None
        return InputRecipe(pixel_size=self.pixel_size, window=self.window, overlap=self.overlap, multiple=multiple)

    @property
    def names_its_validation(self) -> bool:
        return any(stage.hold_out for stage in self.stages)
