"""From a building's ragged outline to straight walls and square corners. Coordinates are metres."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np
import shapely

from reliefkit.arrays import FloatArray

SNAP = math.radians(22)  # a wall this near the building's axes is put on them
SMALLEST_YARD = 25.0  # square metres
LEAST_OVERLAP = 0.8


def squared(outline: shapely.Polygon, tolerance: float) -> shapely.Polygon:
    """Walls that really run askew stay so. An outline that squaring would distort is only simplified."""
    yards = [ring for ring in outline.interiors if shapely.Polygon(ring).area >= SMALLEST_YARD]
    outline = shapely.Polygon(outline.exterior, yards)
    simple = shapely.simplify(outline, tolerance)
    rings = [_walls(ring, tolerance) for ring in (outline.exterior, *yards)]
    if len(rings[0]) < 3:
        return shapely.oriented_envelope(outline)
    axis = _main_axis(rings[0])
    corners = [_corners(_snapped(walls, axis, tolerance), tolerance) for walls in rings if len(walls) >= 3]
    if len(corners[0]) >= 3:
        square = shapely.Polygon(corners[0], [ring for ring in corners[1:] if len(ring) >= 3])
        if square.is_valid and square.intersection(outline).area > LEAST_OVERLAP * square.union(outline).area:
            return square
    box = shapely.oriented_envelope(outline)
    return box if outline.area > LEAST_OVERLAP * box.area else simple


def _walls(ring: shapely.LinearRing, tolerance: float) -> list[FloatArray]:
    """The points along each stretch of a ring that is straight to within `tolerance`."""
    points = shapely.get_coordinates(shapely.segmentize(ring, tolerance / 3))[:-1]
    # Simplifying keeps the first point, so start at a true corner.
    points = np.roll(points, -np.linalg.norm(points - points.mean(axis=0), axis=1).argmax(), axis=0)
    points = np.vstack([points, points[:1]])
    numbered = shapely.linestrings(np.column_stack([points, np.arange(len(points))]))
    kept = shapely.get_coordinates(shapely.simplify(numbered, tolerance, preserve_topology=False), include_z=True)
    return [points[start : end + 1] for start, end in pairwise(kept[:, 2].astype(int))]


def _bearing(wall: FloatArray) -> float:
    """Of the line that fits its points best, which a rounded corner at either end hardly turns."""
    trim = len(wall) // 8
    x, y = (wall[trim : len(wall) - trim] - wall[trim : len(wall) - trim].mean(axis=0)).T
    return math.atan2(2 * x @ y, x @ x - y @ y) / 2


def _main_axis(walls: list[FloatArray]) -> float:
    return float(np.angle(sum(len(wall) ** 2 * np.exp(4j * _bearing(wall)) for wall in walls)) / 4)


def _snapped(walls: list[FloatArray], axis: float, tolerance: float) -> list[tuple[FloatArray, float]]:
    """Each wall's points and bearing. Neighbours on one line are joined, and a corner's short bevel is dropped."""
    lines: list[tuple[FloatArray, float]] = []
    for wall in walls:
        bearing = _bearing(wall)
        off = (bearing - axis + math.pi / 4) % (math.pi / 2) - math.pi / 4
        if abs(off) > SNAP and math.dist(wall[0], wall[-1]) < 4 * tolerance:
            continue
        bearing -= off * (abs(off) <= SNAP)
        if lines and _in_line(lines[-1], (wall, bearing), tolerance):
            wall = np.vstack([lines.pop()[0], wall])
        lines.append((wall, bearing))
    if len(lines) > 1 and _in_line(lines[-1], lines[0], tolerance):
        lines[0] = np.vstack([lines.pop()[0], lines[0][0]]), lines[0][1]
    return lines


def _normal(bearing: float) -> FloatArray:
    return np.array([-math.sin(bearing), math.cos(bearing)])


def _in_line(first: tuple[FloatArray, float], second: tuple[FloatArray, float], tolerance: float) -> bool:
    apart = (first[0].mean(axis=0) - second[0].mean(axis=0)) @ _normal(first[1])
    return abs(math.sin(first[1] - second[1])) < 1e-6 and abs(apart) < tolerance


def _corners(lines: list[tuple[FloatArray, float]], tolerance: float) -> list[FloatArray]:
    corners = []
    for pair in pairwise([*lines, *lines[:1]]):
        normals = np.array([_normal(bearing) for _, bearing in pair])
        distances = np.array([np.median(wall @ normal) for (wall, _), normal in zip(pair, normals, strict=True)])
        joint = (pair[0][0][-1] + pair[1][0][0]) / 2
        if (
            abs(np.linalg.det(normals)) > 0.1
            and math.dist(meeting := np.linalg.solve(normals, distances), joint) < 6 * tolerance
        ):
            corners.append(meeting)
        else:  # a step between two walls that are nearly parallel
            corners += list(joint + (distances - normals @ joint)[:, None] * normals)
    return corners
