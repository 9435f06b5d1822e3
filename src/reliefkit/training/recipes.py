"""What every job's recipe is made of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, field_validator

from reliefkit.training.schedule import Schedule
from reliefkit.training.sites import Wanted

Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel, frozen=True, extra="forbid"):
    pass


class BaseSource(Section, frozen=True):
    share: PositiveFloat = 1.0
    """How often to draw from it, relative to the other sources."""

    @property
    def wanted(self) -> Wanted | None:
        """What it reads from the data folder."""
        raise NotImplementedError


class BaseRecipe(Section, frozen=True):
    presets: ClassVar[Mapping[str, object]]

    architecture: Any
    """A preset's name, or a table of sizes."""
    seed: int = 0
    credits: tuple[str, ...] = ()
    buffer: NonNegativeFloat = 20.0
    """Metres around the validation ground that are not trained on, where the recipe does not name that ground."""
    sources: tuple[BaseSource, ...]
    stages: tuple[Schedule, ...]

    @field_validator("architecture", mode="before")
    @classmethod
    def _look_up_preset(cls, value: object) -> object:
        if isinstance(value, str) and value not in cls.presets:
            raise ValueError(f"choose from {', '.join(cls.presets)}")
        return cls.presets[value] if isinstance(value, str) else value

    @property
    def names_its_validation(self) -> bool:
        raise NotImplementedError

    def lasting(self, minutes: float) -> Self:
        """With its stages sharing this much time, in proportion to their own minutes, or else to their work."""
        timed = all(stage.minutes for stage in self.stages)
        lengths = [stage.minutes or 0 if timed else stage.work or 0 for stage in self.stages]
        lengths = lengths if all(lengths) else [1] * len(lengths)
        updates = ({"steps": None, "minutes": minutes * length / sum(lengths)} for length in lengths)
        stages = tuple(stage.model_copy(update=update) for stage, update in zip(self.stages, updates, strict=True))
        return self.model_copy(update={"stages": stages})


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)
