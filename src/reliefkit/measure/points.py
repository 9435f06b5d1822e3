"""Surveyed points, from a CSV as a spreadsheet saves it or from a vector file."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from rasterio.crs import CRS

from reliefkit.arrays import FloatArray
from reliefkit.errors import InputError
from reliefkit.raster import datums
from reliefkit.raster.grid import Grid
from reliefkit.raster.interpolation import sample
from reliefkit.raster.resampling import Reader, padded
from reliefkit.raster.tiling import Shape, Window
from reliefkit.raster.units import ZUnit, height_unit, is_length
from reliefkit.raster.vectors import is_vector, read_features
from reliefkit.raster.warping import to_crs

LARGEST_TABLE = 500 * 2**20  # bytes
WGS84 = CRS.from_epsg(4326)

_HEIGHTS = "z|h|height|elev|elevation|alt|altitude|(ortho|orthometric|ellipsoid|ellipsoidal) height|h te best fit"
_COLUMNS = {
    "x": "x|e|east|easting",
    "y": "y|n|north|northing",
    "lon": "lon|long|lng|longitude",
    "lat": "lat|latitude",
    "z": _HEIGHTS,
    "name": "id|name|label|point|point id|point name|gcp",
}
_HEADING = re.compile(rf"(^|[\t;,])\W*({_COLUMNS['y']}|{_COLUMNS['lat']})(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Points:
    """On a grid: positions count from the corner of its first pixel, and heights are metres on its datum."""

    names: list[str]
    rows: FloatArray
    cols: FloatArray
    heights: FloatArray

    def values(self, read: Reader, shape: Shape, order: int = 1) -> FloatArray:
        """A layer's first band at each point, and NaN outside it."""
        found = np.full(len(self.names), np.nan, np.float32)
        inside = np.flatnonzero((self.rows >= 0) & (self.rows < shape[0]) & (self.cols >= 0) & (self.cols < shape[1]))
        blocks = np.stack([self.rows[inside], self.cols[inside]], axis=1).astype(int) // 512
        for top, left in np.unique(blocks, axis=0).tolist():
            at, window = inside[(blocks == (top, left)).all(axis=1)], Window(top, left, top + 1, left + 1)
            window = Window(*(512 * edge for edge in window)).grown(2)
            values = padded(lambda area: read(area)[:1], shape, 1)(window)
            found[at] = sample(values, self.rows[at] - 0.5 - window.top, self.cols[at] - 0.5 - window.left, order)[0]
        return found


def is_table(path: object) -> bool:
    return isinstance(path, str | Path) and Path(path).suffix.lower() in (
        ".csv",
        ".tsv",
        ".txt",
        ".xlsx",
        ".xls",
        ".ods",
    )


def read_points(path: Path, grid: Grid, crs: CRS | None = None, z_unit: ZUnit | None = None) -> Points:
    """A table is in `crs`, or else in the grid's own, or in WGS 84 if it has longitudes and latitudes."""
    names, x, y, z, unit, declared = _from_vector(path) if is_vector(path) else _from_table(path)
    crs = crs or declared
    if crs is None:
        # Small numbers far from the grid can only be degrees.
        small = (abs(x) <= 180).all() and (abs(y) <= 90).all()
        crs = WGS84 if small and grid.crs and max(map(abs, grid.transform @ (0, 0))) > 1000 else grid.crs
    elif grid.crs is None and crs.is_geographic:
        raise InputError(f"{path.name} is in degrees, and the raster has no CRS. Give x and y on the raster's grid.")
    x, y = to_crs(crs, grid.crs)(x, y)
    heights = z * height_unit(path.name, z_unit or unit, crs) + datums.datum_change(crs, grid.crs, x, y)
    cols, rows = ~grid.transform @ (x, y)
    if not ((rows >= 0) & (rows < grid.shape[0]) & (cols >= 0) & (cols < grid.shape[1])).any():
        raise InputError(
            f"No point of {path.name} lies on the raster. Check for swapped x and y, or pass --points-crs."
        )
    return Points(names, rows, cols, heights)


Raw = tuple[list[str], FloatArray, FloatArray, FloatArray, str, CRS | None]


def _from_vector(path: Path) -> Raw:
    features = read_features(path)
    points = features.geometries
    if (
        not len(points)
        or not (np.isin(shapely.get_type_id(points), (0, 4)) & (shapely.get_num_coordinates(points) == 1)).all()
    ):
        raise InputError(f"{path.name} does not hold a single point in every feature. Pass a layer of points.")
    x, y, z = shapely.get_coordinates(points, include_z=True).T
    (columns, unit), values = _match(path, list(features.attributes)), list(features.attributes.values())
    if "z" in columns:
        z = _numbers(path, [str(value) for value in values[columns["z"]]], "feature", range(1, len(x) + 1))
    elif np.isnan(z).any():
        raise InputError(f"{path.name} has no heights. Give its points a Z, or an attribute called z or height.")
    names = values[columns["name"]] if "name" in columns else range(1, len(x) + 1)
    return list(map(str, names)), x, y, z, unit, features.crs


def _from_table(path: Path) -> Raw:
    try:
        if path.stat().st_size > LARGEST_TABLE:
            raise InputError(f"{path.name} is over the limit of 500 MB. Keep only the points in your area.")
        rows = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        # A title, or Excel's "sep=;", may stand above the headings.
        above = next(
            (at for at, row in enumerate(rows[:30]) if _HEADING.search(row) and len(re.findall("[\t;,]", row)) > 1), 0
        )
        delimiter = max("\t;,", key="".join(rows[above : above + 1]).count)
        reader = csv.reader(rows[above:], delimiter=delimiter, skipinitialspace=True)
        table = [(above + reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(
            f"{path.name} is not a UTF-8 text table. Save it from the spreadsheet as CSV UTF-8."
        ) from error
    header = table[0][1] if table else []
    columns, unit = _match(path, header)
    axes = ("x", "y") if {"x", "y"} <= set(columns) else ("lon", "lat")
    if not {*axes, "z"} <= set(columns) or len(table) < 2:
        raise InputError(
            f"{path.name} needs a first row that names x, y and z (or lon, lat and z), and a row for each point. "
            "Save it as CSV UTF-8, with those headings."
        )
    for line, cells in table[1:]:
        if len(cells) <= max(columns[key] for key in (*axes, "z")) or any(map(str.strip, cells[len(header) :])):
            raise InputError(
                f"Line {line} of {path.name} has {len(cells)} cells, and its heading {len(header)}. Mend it."
            )
    lines = [line for line, _ in table[1:]]
    x, y, z = (_numbers(path, [cells[columns[key]] for _, cells in table[1:]], "line", lines) for key in (*axes, "z"))
    named = columns.get("name", math.inf)
    names = [cells[int(named)].strip() if named < len(cells) else f"line {line}" for line, cells in table[1:]]
    return names, x, y, z, unit, WGS84 if axes[0] == "lon" else None


def _match(path: Path, headings: Sequence[str]) -> tuple[dict[str, int], str]:
    """The place of each column that is understood, and the unit in the heading of the heights."""
    columns: dict[str, int] = {}
    unit = ""
    for place, heading in enumerate(headings):
        words = re.findall("[a-z]+", heading.lower())
        split = next(
            (at for at in range(1, len(words)) if is_length(" ".join(words[at:])) or words[at] == "deg"), len(words)
        )
        for key in (key for key, pattern in _COLUMNS.items() if re.fullmatch(pattern, " ".join(words[:split]))):
            if key in columns and key != "name":
                raise InputError(f"{path.name} has both {headings[columns[key]]} and {heading}. Remove or rename one.")
            columns.setdefault(key, place)
            unit = " ".join(words[split:]) if key == "z" else unit
    return columns, unit


def _numbers(path: Path, cells: Sequence[str], kind: str, places: Sequence[int]) -> FloatArray:
    """With a decimal point or a decimal comma, and maybe the other one between thousands."""
    cells = [re.sub(r"[\s']", "", cell).replace("\N{MINUS SIGN}", "-") for cell in cells]
    grouped = {
        mark: rf"[-+]?(\d+|[1-9]\d{{0,2}}(\{mark}\d{{3}})+)(\{other}\d*)?([eE][-+]?\d+)?"
        for mark, other in (",.", ".,")
    }
    fitting = [mark for mark, pattern in grouped.items() if all(re.fullmatch(pattern, cell) for cell in cells)]
    if not fitting:
        place, cell = next(
            (p, c)
            for p, c in zip(places, cells, strict=True)
            if not re.fullmatch(grouped[","], c) and (not re.fullmatch(grouped["."], c) or "," in c)
        )
        raise InputError(
            f"{path.name} has {cell[:40]!r} where a number should be, at {kind} {place}. Mend or remove it."
        )
    if len(fitting) == 2 and (cell := next((cell for cell in cells if "," in cell), "")):
        raise InputError(
            f"The comma of {cell} in {path.name} may mark decimals or thousands. Save it with a decimal point."
        )
    return np.array([float(cell.replace(fitting[0], "").replace(",", ".")) for cell in cells])
