"""How long and how fast to train."""

from __future__ import annotations

from typing import Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator


class Schedule(BaseModel, frozen=True, extra="forbid"):
    """Training ends at `steps` or after `minutes`, whichever comes first, and the rate falls to fit."""

    crop: PositiveInt
    batch: PositiveInt
    """Crops at once, in each process."""
    accumulate: PositiveInt = 1
    """Batches whose gradients are added up for one step."""
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    learning_rate: PositiveFloat = 1e-3
    weight_decay: float = 0.05
    muon: bool = True
    """Weight matrices are trained with Muon. Otherwise AdamW trains everything."""
    checkpoint_minutes: PositiveFloat = 1.0
    validations: NonNegativeInt = 3
    """How many times to log scores on the way."""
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

    @property
    def work(self) -> int | None:
        """Pixels seen."""
        return self.steps and self.steps * self.accumulate * self.batch * self.crop**2

    def progress(self, step: int, seconds: float) -> float:
        return max(step / self.steps if self.steps else 0, seconds / 60 / self.minutes if self.minutes else 0)

    def rate(self, step: int, seconds: float) -> float:
        """A short warm-up, a plateau, and a straight fall to zero."""
        done = self.progress(step, seconds)
        warm_up = min(max((step + 1) / 40, done / 0.05), 1)
        return self.learning_rate * warm_up * min((1 - done) / 0.7, 1)
