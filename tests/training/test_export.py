import numpy as np
import onnx
import pytest

from reliefkit.jobs.height.model import load_network
from reliefkit.raster.radiometry import Stretch
from reliefkit.runtime import pytorch
from reliefkit.runtime.folder import find_model
from reliefkit.runtime.onnx import Runner
from reliefkit.simulate.scenes import generate
from reliefkit.training.export import export_onnx


@pytest.mark.parametrize(("calibrated", "tolerance"), [(False, 0.01), (True, 0.3)])
def test_an_export_answers_as_its_network_does_at_any_size(calibrated, tolerance, tmp_path):
    photos = (generate(seed=seed, size=192, pixel_size=0.9).image.astype(np.float32) for seed in range(5))
    unseen, *others = (Stretch.fit(photo)(photo)[None] for photo in photos)
    network, path = load_network(find_model("height", "fast")), tmp_path / "model.onnx"
    typical = [{"input": image} for image in others if calibrated]
    export_onnx(network, {"input": (1, 3, 64, 64)}, path, any_size=True, typical=typical)
    operations = {node.op_type for node in onnx.load(path).graph.node}
    assert ("QuantizeLinear" in operations) == calibrated
    assert not operations & {"Softmax", "MatMul"}  # both are far slower than what stands in for them
    wide = np.ascontiguousarray(unseen[..., :128, :])
    gap = abs(Runner(path)(wide) - pytorch.runner(network)(wide))[0]
    assert gap[0].mean() < tolerance and gap[2:].mean() < tolerance / 20
