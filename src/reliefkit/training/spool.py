"""Arrays kept on disk and paged in as they are used, so that a data set may be larger than memory."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reliefkit.arrays import Array

SEGMENT = 2**28  # bytes. A map for each array would run out of file handles.


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._room: Array = np.empty(0, np.uint8)

    def keep[Record](self, record: Record) -> Record:
        """A dataclass, with its arrays moved to disk."""
        fields: Any = record
        return replace(fields, **{k: self._kept(v) for k, v in vars(record).items() if isinstance(v, np.ndarray)})  # type: ignore[no-any-return]

    def _kept(self, values: Array) -> Array:
        if values.nbytes > len(self._room):
            with tempfile.TemporaryFile(dir=self.folder) as file:
                self._room = np.asarray(np.memmap(file, np.uint8, "w+", shape=max(SEGMENT, values.nbytes)))
        kept = self._room[: values.nbytes].view(values.dtype).reshape(values.shape)
        kept[:] = values
        self._room = self._room[values.nbytes + -values.nbytes % 64 :]
        return kept
