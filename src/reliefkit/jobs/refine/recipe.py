"""How a refine model is trained: a TOML file, checked."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from reliefkit.jobs.refine.architecture import PRESETS, Architecture
from reliefkit.jobs.refine.flow import Timing
from reliefkit.jobs.refine.patch import MULTIPLE
from reliefkit.training.recipes import BaseRecipe, BaseSource, Section, Share, matches
from reliefkit.training.schedule import Schedule
from reliefkit.training.sites import EVERYTHING, Wanted

Side = Annotated[int, Field(gt=0, multiple_of=MULTIPLE)]


class Source(BaseSource, frozen=True):
    """Some stereo DSMs with their references, and how often to draw from them, relative to the other sources."""

    pairs: str | None = None
    """Real stereo. A pattern under the data folder, without the `_stereo.tif`."""
    surfaces: str | None = None
    """Real surfaces and images to simulate stereo from. A pattern without the `_ndsm.tif`."""
    generated: Literal["town", "city", "forest"] | None = None
    scenes: PositiveInt = 1
    """How many to simulate."""

    @property
    def name(self) -> str:
        return self.pairs or f"simulated {self.surfaces or self.generated}"

    @property
    def wanted(self) -> Wanted | None:
        if self.pairs:
            return Wanted("stereo", self.pairs)
        return Wanted("surface", self.surfaces) if self.surfaces else None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(origin is not None for origin in (self.pairs, self.surfaces, self.generated)) != 1:
            raise ValueError("give one of pairs, surfaces and generated")
        return self


class Preparation(Section, frozen=True):
    """The defaults are the paper's."""

    patch: PositiveInt = 512
    keep_percentile: float = Field(default=90, gt=0, le=100)
    split: tuple[PositiveFloat, NonNegativeFloat, NonNegativeFloat] = (70, 10, 20)
    """Of each real site's patches: for training, for validation, and for a test at the end."""
    hold_out: tuple[str, ...] = ()
    """Patterns of the sites to validate on whole, and not train on."""

    def holds_out(self, site: str) -> bool:
        return matches(site, self.hold_out)


class Mix(Section, frozen=True):
    """Shares of the crops."""

    noise_end: Share = 0.5
    """At t = 0, which is all that one step uses."""
    clean: Share = 0.1
    """Whose input is the reference itself."""
    fused: Share = 0.0
    """Whose input is the reference, fattened and rounded as by a fusion of many pairs."""
    bare: Share = 0.0
    """Of generated, rugged ground with nothing on it."""
    image: Share = 0.5


class LossWeights(Section, frozen=True):
    velocity: NonNegativeFloat = 1.0
    rmse: NonNegativeFloat = 0.0
    mae: NonNegativeFloat = 0.0
    sigma: NonNegativeFloat = 0.1


class Stage(Schedule, frozen=True):
    trains: Literal["backbone", "image", "dsm", "joint"]
    crop: Side
    mix: Mix | None = None
    """In place of the recipe's."""

    @property
    def sees_dsm(self) -> bool:
        return self.trains in ("dsm", "joint")


class Recipe(BaseRecipe, frozen=True):
    presets = PRESETS

    architecture: Architecture
    window: Side = 512
    overlap: PositiveInt = 64
    scene: int = Field(384, ge=96)
    """The side of a simulated scene, in pixels."""
    timing: Timing = Timing()
    preparation: Preparation = Preparation()
    mix: Mix = Mix()
    loss: LossWeights = LossWeights()
    frechet_samples: NonNegativeInt = 0
    """How many of the backbone's own surfaces to compare with real ones, at the end."""
    sources: tuple[Source, ...] = Field((Source(pairs=EVERYTHING),), min_length=1)
    stages: tuple[Stage, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if 2 * self.overlap > self.window:
            raise ValueError("overlap must be at most half the window")
        if not self.stages[-1].sees_dsm:
            raise ValueError("the last stage must train dsm or joint")
        return self

    @property
    def names_its_validation(self) -> bool:
        return bool(self.preparation.hold_out or self.preparation.split[1])
