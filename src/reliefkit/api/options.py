"""The options and settings that every job shares."""

from __future__ import annotations

from typing import Any, Literal

from reliefkit.errors import InputError

type Several = list[Any] | tuple[Any, ...]
type Device = Literal["auto", "cpu", "cuda", "mps"]


def listed(sources: object) -> list[Any]:
    return [] if sources is None else list(sources) if isinstance(sources, list | tuple) else [sources]


def device_for(device: Device, scheduler: str | None) -> Device:
    if scheduler and device not in ("auto", "cpu"):
        raise InputError(f"A cluster's workers run on their CPUs. Leave out --device {device}, or --scheduler.")
    return "cpu" if scheduler else device


def check_options(workers: int | None, resolution: float | None = None, min_area: float = 0) -> None:
    if not min_area >= 0:
        raise InputError(f"--min-area is {min_area:g}. Pass 0 or more square metres.")
    if workers is not None and workers < 1:
        raise InputError(f"--workers is {workers}. Pass 1 or more.")
    if resolution is not None and not 0.01 <= resolution <= 1000:
        raise InputError(f"--resolution is {resolution:g}. Pass 0.01 to 1000 metres, e.g. --resolution 1.")
