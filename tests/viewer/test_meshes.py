import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import shapely
import trimesh
from affine import Affine

import reliefkit

ROOT = Path(__file__).parents[2]
VALIDATE = "require('gltf-validator').validateBytes(new Uint8Array(require('fs').readFileSync(process.argv[1])))"
ROWS, COLS = np.indices((50, 60)) + 0.5
HEIGHTS = 2000 + 3 * np.sin(COLS / 6) + 0.1 * ROWS + 8 * ((abs(ROWS - 20) < 5) & (abs(COLS - 15) < 5))
HOLED = np.where((abs(ROWS - 35) < 4) & (abs(COLS - 40) < 4), np.nan, HEIGHTS)


@pytest.fixture
def photo(write):
    """Red in the west, and green in the north."""
    return write(np.stack([200 * (COLS < 30) + 20, 200 * (ROWS < 25) + 20, ROWS + COLS]).astype("uint8"), "photo.tif")


@pytest.mark.parametrize("south_up", [False, True])
@pytest.mark.parametrize("ending", ["glb", "obj", "ply"])
def test_a_mesh_is_within_its_error_at_every_pixel(write, photo, tmp_path, ending, south_up):
    dem = write(HOLED[::-1], transform=Affine(0.5, 0, 500_000, 0, 0.5, 4_999_975)) if south_up else write(HOLED)
    result = reliefkit.export(dem, tmp_path / f"my mesh.{ending}", error=0.1, image=photo)
    mesh = trimesh.load_mesh(result.path, process=False)
    vertices = mesh.vertices[:, [0, 2, 1]] * (1, -1, 1) if ending == "glb" else mesh.vertices
    assert abs(vertices).max() < 100
    assert len(mesh.faces) == result.triangles < HOLED.size / 2
    corners = vertices[mesh.faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    assert (normals[:, 2] > 0).all()

    places = np.column_stack([500_000 + COLS.ravel() / 2, 5_000_000 - ROWS.ravel() / 2, HOLED.ravel()]) - result.origin
    pixel, face = shapely.STRtree(shapely.polygons(corners)).query(shapely.points(places[:, :2]), "dwithin", 1e-4)
    assert set(pixel) == set(np.flatnonzero(~np.isnan(HOLED)))
    assert abs(((places[pixel] - corners[face, 0]) * normals[face]).sum(axis=1) / normals[face, 2]).max() < 0.101

    colours = (mesh.visual if ending == "ply" else mesh.visual.to_color()).vertex_colors
    assert colours[vertices[:, 0] < -2, 0].min() > colours[vertices[:, 0] > 2, 0].max()
    assert colours[vertices[:, 1] > 2, 1].min() > colours[vertices[:, 1] < -2, 1].max()


@pytest.mark.parametrize("heights", [HEIGHTS, HOLED, 0 * HEIGHTS + 5])
def test_an_stl_is_a_solid(write, tmp_path, heights):
    assert trimesh.load_mesh(reliefkit.export(write(heights), tmp_path / "solid.stl").path).is_volume


@pytest.mark.skipif(not (ROOT / "node_modules/gltf-validator").exists(), reason="`npm install` has not been run")
def test_a_glb_passes_the_khronos_validator(write, photo, tmp_path):
    path = reliefkit.export(write(HOLED), tmp_path / "mesh.glb", image=photo).path
    script = f"{VALIDATE}.then(report => console.log(JSON.stringify(report.issues)))"
    issues = json.loads(subprocess.check_output(["node", "--input-type=commonjs", "-e", script, path], cwd=ROOT))
    assert (issues["numErrors"], issues["numWarnings"]) == (0, 0), issues["messages"]


def test_an_unknown_ending_is_refused(write, tmp_path):
    with pytest.raises(reliefkit.InputError, match=r"\.glb"):
        reliefkit.export(write(HEIGHTS), tmp_path / "mesh.fbx")
