import json
import subprocess
import sys

import numpy as np
import pytest

import reliefkit
from reliefkit.api.training.train import pack, read_recipe
from reliefkit.jobs.height import dataset, labels, synthetic
from reliefkit.jobs.height.model import HeightModel, load_network
from reliefkit.jobs.height.samples import Samples
from reliefkit.jobs.height.tiles import Tile
from reliefkit.measure.calibration import calibrate
from reliefkit.measure.metrics import coverage
from reliefkit.raster.classes import Cover
from reliefkit.runtime.pytorch import runner
from reliefkit.simulate.scenes import generate


@pytest.fixture
def recipe(tmp_path, write, tiny):
    """A recipe beside tiles with only heights, only classes, and both."""
    for seed, layers in enumerate((["ndsm"], ["classes"], ["ndsm", "classes"])):
        scene = generate(seed=seed, size=128)
        write(scene.image, f"data/site{seed}_rgb.tif")
        for layer in layers:
            write(getattr(scene, layer), f"data/site{seed}_{layer}.tif")
    sizes = tiny.model_dump(exclude={"encoder", "encoder_config"})
    lines = [f"architecture.{key} = {json.dumps(value)}" for key, value in sizes.items()]
    lines += [f"architecture.encoder_config.{key} = {json.dumps(value)}" for key, value in tiny.encoder_config.items()]
    lines += [
        "pixel_size = 1.0\nwindow = 56\noverlap = 14",
        'sources = [{share = 3, tiles = "site*"}, {share = 1, tiles = "site*", relit = 1}]',
        'stages = [{crop = 56, batch = 2, steps = 6, hold_out = ["site2"]}]',
    ]
    (path := tmp_path / "recipe.toml").write_text("\n".join(lines))
    return path


def test_a_trained_model_runs_and_onnx_agrees_with_pytorch(recipe, tmp_path):
    model = reliefkit.train("height", tmp_path / "data", tmp_path / "model", recipe=recipe, device="cpu")
    assert {path.name for path in model.folder.iterdir()} == {
        "card.md",
        "contact_sheet.png",
        "tensorboard",
        "model.json",
        "model.onnx",
        "weights.safetensors",
    }
    assert list(model.manifest.scores) == ["all", "site2"]
    assert model.manifest.scores["site2"]["coverage"] == pytest.approx(0.9, abs=0.01)
    assert b".py" not in model.file("model.onnx").read_bytes()

    image = np.random.default_rng(0).random((1, 3, 56, 56), np.float32)
    np.testing.assert_allclose(HeightModel.load(model).network(image), runner(load_network(model))(image), atol=0.2)
    result = reliefkit.height(tmp_path / "data/site2_rgb.tif", tmp_path / "out", model=model.folder)
    error = np.asarray(result.ndsm) - np.asarray(reliefkit.Raster.open(tmp_path / "data/site2_ndsm.tif"))
    assert np.sqrt(np.mean(error**2)) == pytest.approx(model.manifest.scores["site2"]["rmse"], abs=0.01)


def test_training_runs_from_packed_arrays_without_gdal(recipe, tmp_path):
    pack("height", tmp_path / "data", tmp_path / "packed", recipe=recipe, trust_data=True)
    script = (
        "import sys; sys.modules['rasterio'] = sys.modules['pyproj'] = None; import reliefkit\n"
        "reliefkit.train('height', 'packed', 'model', recipe='recipe.toml', device='cpu')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "model/model.json").read_text())["training"]["steps"] == [6]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("window = 56", "window = 60", "multiple of the encoder's patch"),
        ("steps = 6", "step = 6", "step: Extra inputs"),
        ('"site2"', '"site1"', "Sigma is calibrated on heights"),
        ('"site*"', '"town*"', r"holds no town\*_rgb.tif"),
        ("overlap = 14", "overlap 14", "cannot be read"),
    ],
)
def test_a_wrong_recipe_is_refused_before_training(old, new, cause, recipe, tmp_path):
    recipe.write_text(recipe.read_text().replace(old, new))
    with pytest.raises(reliefkit.InputError, match=cause):
        reliefkit.train("height", tmp_path / "data", tmp_path / "model", recipe=recipe, trust_data=True)
    assert not (tmp_path / "model/model.json").exists()


def test_a_student_learns_from_its_teacher_where_there_are_no_heights(recipe, tmp_path):
    lines = [line for line in recipe.read_text().splitlines() if not line.startswith("architecture")]
    text = "\n".join(["architecture.widths = [8, 8, 8, 8]", 'teacher = "default"', *lines])
    recipe.write_text(text.replace("56", "64"))
    pack("height", tmp_path / "data", tmp_path / "packed", recipe=recipe, trust_data=True)
    plan = read_recipe("height", recipe)
    tile = list(dataset.real_tiles(plan.sources[0], tmp_path / "packed"))[1]
    (taught,) = dataset.for_training(tile, plan.sources[0], plan)
    truth = generate(seed=1, size=128).ndsm[::2, ::2]
    assert np.isnan(tile.height).all() and np.corrcoef(taught.height.ravel(), truth.ravel())[0, 1] > 0.5
    model = reliefkit.train("height", tmp_path / "packed", tmp_path / "model", recipe=recipe, device="cpu")
    assert model.manifest.scores["all"]["coverage"] == pytest.approx(0.9, abs=0.01)
    loaded = HeightModel.load(model)
    assert loaded.recipe.lattice((40, 30)).size == 48
    assert loaded.network(np.zeros((1, 3, 48, 48), np.float32)).shape == (1, 9, 48, 48)


def test_a_teacher_only_chooses_among_the_classes_that_a_label_allows():
    tree, lawn, roof = (labels.bits(cover) for cover in (Cover.TREE, Cover.LOW_VEGETATION, Cover.BUILDING))
    allowed = np.array([[tree | lawn, tree | lawn, 0, roof | labels.ROUGH]], np.uint8)
    probabilities = np.full((7, 1, 4), 1e-3, np.float32)
    probabilities[Cover.TREE] = 0.1, 0.5, 0.9, 0.9
    probabilities[Cover.LOW_VEGETATION, 0, 1], probabilities[Cover.ROAD, 0, 0] = 0.5, 0.9
    assert labels.narrowed(allowed, probabilities).tolist() == [[tree, tree | lawn, tree, roof | labels.ROUGH]]


def test_crops_keep_image_height_and_class_together():
    height = np.zeros((90, 90), np.float32)
    height[20:45, 30:70] = 10
    ids = np.where(height > 0, Cover.BUILDING, Cover.GROUND)
    tile = Tile("block", (1, 1), np.stack([40 + 15 * height] * 3), height, labels.from_ids(ids, "ids"))
    batch = next(iter(Samples([(1, [tile])], size=112, batch=20, seed=0)))
    for image, heights, allowed in zip(*batch.values(), strict=True):
        known = heights[0].isfinite()
        assert image.isfinite().all() and not known.all()
        assert np.corrcoef(image[1][known], heights[0][known])[0, 1] > 0.9
        roof = heights[allowed == labels.bits(Cover.BUILDING)]
        # Zooming scales a building's height with its footprint.
        assert roof.median() / len(roof) ** 0.5 == pytest.approx(10 / 1000**0.5, rel=0.04)


def test_labels_from_heights_never_rule_out_the_truth_for_long(town):
    allowed = labels.from_heights(town.image.astype(np.float32), town.ndsm, town.pixel_size)
    assert (allowed > 0).mean() > 0.6
    assert ((allowed >> town.classes) & 1)[allowed > 0].mean() > 0.9


def test_relighting_darkens_the_ground_beside_a_tower_only():
    height = np.zeros((200, 200), np.float32)
    height[95:105, 95:105] = 20
    tile = Tile("tower", (1, 1), np.ones((3, 200, 200), np.float32), height, np.zeros((200, 200), np.uint8))
    shadow = synthetic.relit(tile, seed=0).image[1] < 0.8
    assert shadow.sum() > 50
    assert not shadow[97:103, 97:103].any() and not shadow[:15].any()


def test_calibration_recovers_the_true_sigma():
    random = np.random.default_rng(0)
    spread = random.uniform(0, 5, 100_000)
    error = random.normal(0, 0.5 + 2 * spread)
    calibration = calibrate([(error, spread)])
    assert (calibration.offset, calibration.scale) == pytest.approx((0.5, 2), abs=0.12)
    assert coverage(error, calibration.sigma(spread)) == pytest.approx(0.9, abs=0.005)
