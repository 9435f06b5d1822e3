"""Telling cheaply whether files have changed."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path


def file_states(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """The path, size and time of each that exists."""
    stats = {ascii(str(file.resolve())): file.stat() for file in files if file.exists()}
    return sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items())
