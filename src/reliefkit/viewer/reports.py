"""`report.html`: one file, with its maps inside it, that can be handed on."""

from __future__ import annotations

import base64
import math
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from reliefkit.arrays import FloatArray
from reliefkit.raster.vectors import layer_names, read_features
from reliefkit.viewer.preview import PREVIEW, round_top

PAGE = "report.html"
BARS, MOST_ROWS = 41, 25

templates = Environment(loader=PackageLoader("reliefkit.viewer"), autoescape=True, undefined=StrictUndefined)


def number(value: object) -> object:
    """With about three significant figures, and no exponent. Text stays as it is."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if not isinstance(value, float):
        return value
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2 if abs(value) >= 1 else 3}f}"


templates.filters["number"] = number


def histogram(metres: FloatArray) -> dict[str, Any]:
    """Counts in equal bars from minus `limit_m` to plus it. The end bars also hold what lies beyond."""
    known = metres[~np.isnan(metres)]
    limit = round_top(abs(known), 95)
    return {"limit_m": limit, "counts": np.histogram(known.clip(-limit, limit), BARS, (-limit, limit))[0].tolist()}


def write_change(folder: Path, report: dict[str, Any]) -> None:
    tables = {}
    for layer in layer_names(folder / "changes.gpkg"):
        features = read_features(folder / "changes.gpkg", layer)
        columns = {name: values[:MOST_ROWS].tolist() for name, values in features.attributes.items()}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        tables[layer] = {"rows": dict(enumerate(rows, 1)), "count": len(features)}
    _write(folder, "change.html", report, tables=tables)


def write_evaluation(folder: Path, report: dict[str, Any]) -> None:
    _write(folder, "evaluation.html", report)


def _write(folder: Path, template: str, report: dict[str, Any], **more: object) -> None:
    maps = base64.b64encode((folder / PREVIEW).read_bytes()).decode()
    (folder / PAGE).write_text(templates.get_template(template).render(**report, maps=maps, **more), encoding="utf-8")
