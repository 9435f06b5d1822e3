import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.crs import CRS

from reliefkit.jobs.height.architecture import Architecture
from reliefkit.jobs.refine.architecture import SD3Sizes
from reliefkit.raster.reading import ungeoreferenced_allowed
from reliefkit.raster.vectors import Features, write_features
from reliefkit.simulate import slides, stereo
from reliefkit.simulate.scenes import generate

UTM = Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)


@pytest.fixture(scope="session")
def town():
    return generate("town", seed=3, size=320)


@pytest.fixture
def write(tmp_path):
    """Saves (bands, rows, cols) values, by default as a GeoTIFF with 0.5 m pixels."""

    def save(values, name="image.tif", *, names=(), roles=(), mask=None, palette=None, **profile):
        values = values[None] if values.ndim == 2 else values
        count, height, width = values.shape
        profile = {"driver": "GTiff", "transform": UTM, "crs": "EPSG:32633"} | profile
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        size = {"count": count, "height": height, "width": width, "dtype": values.dtype}
        with ungeoreferenced_allowed(), rasterio.open(path, "w", **size, **profile) as file:
            if roles:
                file.colorinterp = [rasterio.enums.ColorInterp[role] for role in roles]
            file.write(values)
            if names:
                file.descriptions = names
            if mask is not None:
                file.write_mask(mask.astype(np.uint8) * 255)
            if palette:
                file.write_colormap(1, palette)
        return path

    return save


@pytest.fixture(scope="session")
def tiny():
    """The height network at toy size, with a random encoder."""
    return Architecture(
        encoder=None,
        encoder_config={
            "model_type": "dinov2",
            "patch_size": 14,
            "image_size": 56,
            "hidden_size": 32,
            "num_hidden_layers": 4,
            "num_attention_heads": 2,
        },
        taps=(1, 2, 3, 4),
        adapter_rank=2,
        reassembly=(8, 8, 16, 16),
        decoder_dim=32,
        detail_dim=16,
        regression_unit=10,
    )


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("RELIEFKIT_DATA")):
        pytest.skip("RELIEFKIT_DATA does not name a folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_sd3():
    """Stable Diffusion 3 and its VAE at toy size, with random weights."""
    transformer = {"sample_size": 16, "in_channels": 4, "out_channels": 4, "num_layers": 4, "pos_embed_max_size": 64}
    transformer |= {"attention_head_dim": 8, "num_attention_heads": 2, "joint_attention_dim": 8}
    transformer |= {"caption_projection_dim": 16, "pooled_projection_dim": 8}
    vae = {"latent_channels": 4, "block_out_channels": [8, 8, 8], "norm_num_groups": 4, "shift_factor": 0.06}
    vae |= {"down_block_types": ["DownEncoderBlock2D"] * 3, "up_block_types": ["UpDecoderBlock2D"] * 3}
    return SD3Sizes(checkpoint=None, transformer=transformer, vae=vae, control_blocks=2)


@pytest.fixture(scope="session")
def matched(town):
    """The town's surface, and a simulated stereo DSM of it."""
    pipeline = stereo.Pipeline(
        blur=0.8, noise=0.008, block=7, smoothness=1, uniqueness=5, speckle=50, distrust=1, gridding=0.45
    )
    return town.dtm + town.ndsm, stereo.stereo_dsm(stereo.Site.of(town), pipeline, np.random.default_rng(1))


@pytest.fixture(scope="session")
def hills():
    return slides.generate(seed=1, size=192)


@pytest.fixture
def polygons(tmp_path):
    """Saves shapely geometries and their attributes, given in UTM zone 33, in any CRS."""

    def save(geometries, name="polygons.gpkg", crs="EPSG:32633", kind="MultiPolygon", **attributes):
        columns = {key: np.array(v, object if isinstance(v[0], str) else None) for key, v in attributes.items()}
        features = Features(np.array(geometries), columns, CRS.from_epsg(32633)).to(CRS.from_user_input(crs))
        write_features(tmp_path / name, "drawn", features, kind)
        return tmp_path / name

    return save
