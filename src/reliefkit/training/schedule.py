"""How long and how fast to train."""

from __future__ import annotations

from typing import Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, model_validator


class Schedule(BaseModel, frozen=True, extra="forbid"):
    """Training ends at `steps` or after `minutes`, whichever comes first, and the rate falls to fit."""

    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    learning_rate: PositiveFloat = 1e-3
    weight_decay: float = 0.05
    checkpoint_minutes: PositiveFloat = 10.0
    keep: float = Field(default=0.0, ge=0, lt=1)
    """The share of its starting weights to blend back in at the end, so that less of the old is forgotten."""
    fixed_statistics: bool = False
    """Batch normalisation keeps the statistics that it has, and so behaves as it will in use."""
    compile: bool = False
    """Use torch.compile, which needs a C++ compiler and a few minutes to start."""

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.steps is None and self.minutes is None:
            raise ValueError("give steps or minutes")
        return self

    def progress(self, step: int, seconds: float) -> float:
        return max(step / self.steps if self.steps else 0, seconds / 60 / self.minutes if self.minutes else 0)

    def rate(self, step: int, seconds: float) -> float:
        """A short warm-up, a plateau, and a straight fall to zero."""
        warm_up = min((step + 1) / 40, 1)
        return self.learning_rate * warm_up * min((1 - self.progress(step, seconds)) / 0.7, 1)
