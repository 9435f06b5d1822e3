"""A scene's surface as triangles, in metres east, north and up from a round origin nearby."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import trimesh
from PIL import Image
from pydelatin import Delatin
from trimesh.exchange.obj import export_obj
from trimesh.visual import ColorVisuals, TextureVisuals
from trimesh.visual.material import PBRMaterial, SimpleMaterial

from reliefkit.arrays import Array, FloatArray
from reliefkit.errors import InputError
from reliefkit.raster.location import Location
from reliefkit.viewer.preview import hillshade
from reliefkit.viewer.scene import Scene, as_picture

TEXTURE = 4096  # pixels a side, at most


@dataclass(frozen=True)
class Mesh:
    vertices: FloatArray
    faces: Array
    uv: FloatArray
    picture: Array
    """(rows, cols, 3) bytes."""
    origin: tuple[float, float, float]
    """In the scene's CRS. A float32 holds a northing of millions to only half a metre."""

    def files(self, name: str) -> dict[str, bytes]:
        """The file of this name, by its ending, and any that go with it."""
        stem, _, ending = name.rpartition(".")
        mesh = trimesh.Trimesh(self.vertices, self.faces, process=False)
        image = Image.fromarray(self.picture)
        image.format = "JPEG"
        if ending.lower() == "glb":
            material = PBRMaterial(baseColorTexture=image, metallicFactor=0.0, roughnessFactor=1.0, doubleSided=True)
            mesh.visual = TextureVisuals(self.uv, material)
            mesh.vertices = self.vertices[:, [0, 2, 1]] * (1, 1, -1)  # glTF's up is y
            mesh.metadata["origin"] = self.origin
        elif ending.lower() == "obj":
            label = "_".join(stem.split())  # many readers end a name at its first space
            mesh.visual = TextureVisuals(self.uv, SimpleMaterial(image, diffuse=(255,) * 4, name=f"{label}_texture"))
            header = "origin {} {} {}".format(*self.origin)
            text, others = export_obj(mesh, return_texture=True, mtl_name=f"{label}.mtl", digits=6, header=header)
            return {**others, name: text.encode()}
        elif ending.lower() == "ply":
            rows, cols = ((self.uv[:, ::-1] * (-1, 1) + (1, 0)) * self.picture.shape[:2]).astype(int).T
            mesh.visual = ColorVisuals(mesh, vertex_colors=self.picture[rows, cols])
        return {name: mesh.export(file_type=ending.lower())}  # type: ignore[dict-item]


def triangulate(scene: Scene, location: Location, error: float, *, solid: bool) -> Mesh:
    """Within `error` metres of every pixel of `location`. Nodata is a hole or, in a `solid`, its thin base."""
    heights = scene.surface(location)[0]
    if min(heights.shape) < 2 or (void := np.isnan(heights)).all():
        raise InputError(f"{scene.title} has too few heights to make a mesh of. It needs 2 by 2 pixels.")
    level = float(np.floor(np.nanmin(heights)))
    base = max(0.01 * max(location.extent), 3 * error)
    # So far below the rest, voids get vertices of their own all along their edges.
    floor = -base / 2 if solid else -1e4 * error - 10 * (np.nanmax(heights) - level)
    found = Delatin(np.where(void, floor, heights - level).astype(np.float32), max_error=error)
    cols, rows = found.vertices[:, 0].astype(float), len(heights) - 1.0 - found.vertices[:, 1]
    faces = found.triangles.astype(np.int64)
    if not solid:
        faces = faces[~void[rows.astype(int), cols.astype(int)][faces].any(axis=1)]
    if not len(faces):
        raise InputError(f"{scene.title} has no neighbouring heights to make a mesh of. Pass a coarser --resolution.")
    used, faces = np.unique(faces, return_inverse=True)
    places, faces = np.column_stack([rows[used], cols[used]]) + 0.5, faces.reshape(-1, 3)
    middle = np.array(heights.shape) // 2
    vertices = np.column_stack([(places - middle) @ np.array(location.ground_steps), found.vertices[used, 2]])
    first, second, third = vertices[faces[0]]
    faces = faces if np.cross(second - first, third - first)[2] > 0 else faces[:, ::-1]
    if solid:
        vertices, faces = _closed(vertices, faces, -base)
    uv = np.column_stack([places[:, 1] / heights.shape[1], 1 - places[:, 0] / heights.shape[0]])
    x, y = location.grid.transform @ tuple(middle[::-1].tolist())
    return Mesh(vertices, faces, uv, _picture(scene, location, heights), (x, y, level))


def _closed(vertices: FloatArray, faces: Array, depth: float) -> tuple[FloatArray, Array]:
    """With walls down from the rim, and a floor that fans out from its middle."""
    edges = faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    start, end = edges[trimesh.grouping.group_rows(np.sort(edges), require_count=1)].T
    rim = np.unique(start)
    below = np.vstack([vertices[rim], vertices[rim].mean(axis=0)]) * (1, 1, 0) + (0, 0, depth)
    under_start, under_end = (len(vertices) + np.searchsorted(rim, at) for at in (start, end))
    middle = np.full_like(start, len(vertices) + len(rim))
    added = [(end, start, under_start), (end, under_start, under_end), (under_end, under_start, middle)]
    return np.vstack([vertices, below]), np.vstack([faces, *map(np.column_stack, added)])


def _picture(scene: Scene, location: Location, heights: FloatArray) -> Array:
    """The photo, or else a hillshade, over exactly the ground of `location`."""
    if scene.photo is None:
        return np.ascontiguousarray(hillshade(heights, location).transpose(1, 2, 0))
    finer = min(location.pixel_size[0] / scene.location.pixel_size[0], TEXTURE / max(heights.shape))
    rows, cols = (side / max(round(side * finer), 1) for side in heights.shape)
    colours = scene.photo(location.coarsened((rows, cols)))
    return as_picture(colours)
