"""What every job's recipe is made of."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, Field

Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel, frozen=True, extra="forbid"):
    pass


def preset(value: object, presets: Mapping[str, object]) -> object:
    """The preset that `value` names, or `value` itself if it is a table of settings."""
    if isinstance(value, str) and value not in presets:
        raise ValueError(f"choose from {', '.join(presets)}")
    return presets[value] if isinstance(value, str) else value
