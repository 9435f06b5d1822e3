"""Time each shipped network on ONNX Runtime, OpenVINO and PyTorch, with 8-bit layers and without. Use an idle machine.

It needs `pip install openvino`. Each runs one window on one thread, as the jobs do. The input is random, so the
difference from PyTorch's answer only shows that the same network ran.
"""

import sys
import tempfile
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static
from timing import repeats_asked, seconds

import reliefkit
from reliefkit.runtime import onnx, pytorch

sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports the fact to its makers
openvino = import_module("openvino")


def inputs_for(model):
    side = model.manifest.input.get("window", 512)
    shapes = {
        "height": [(1, 3, side, side)],
        "refine": [(1, 1, side, side), (1,), (1, 2), (1, 10, side, side), (1, 4, side, side)],
        "landslides": [(1, 6, side, side), (1, 4, side, side)],
    }[model.manifest.job]
    return [np.random.default_rng(0).random(shape, np.float32) for shape in shapes]


def on_openvino(graph, inputs):
    core = openvino.Core()
    network = core.read_model(graph)
    network.reshape({index: list(values.shape) for index, values in enumerate(inputs)})
    compiled = core.compile_model(network, "CPU", {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"})
    return lambda *arrays: compiled(arrays)[0]


def with_8_bit_convolutions(graph, inputs):
    class Once(CalibrationDataReader):
        feeds = iter([dict(zip((i.any_name for i in openvino.Core().read_model(graph).inputs), inputs, strict=True))])

        def get_next(self):
            return next(self.feeds, None)

    options = {"activation_type": QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    quantize_static(graph, small := graph.with_stem("small"), Once(), QuantFormat.QDQ, **options)
    return small


def main():
    repeats = repeats_asked(__doc__)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print("| Model | Runtime | Numbers | ms a window | Mean difference |\n|---|---|---|---|---|")
    for model in reliefkit.models():
        job, inputs = model.manifest.job, inputs_for(model)
        network = import_module(f"reliefkit.jobs.{job}.model").load_network(model)
        getattr(network, "finish", lambda: None)()
        with tempfile.TemporaryDirectory() as folder:
            graph = Path(folder, "float.onnx")
            torch.onnx.export(network, tuple(map(torch.from_numpy, inputs)), graph, external_data=False, verbose=False)
            is_transformer = "encoder" in model.manifest.architecture
            small = model.file("model.onnx") if is_transformer else with_8_bit_convolutions(graph, inputs)
            runs = {("PyTorch", "float"): pytorch.runner(network.to(memory_format=torch.channels_last))}
            for numbers, path in (("float", graph), ("8-bit", small)):
                runs["ONNX Runtime", numbers] = onnx.Runner(path)
            runs["OpenVINO", "float"] = on_openvino(graph, inputs)
            if not is_transformer:  # given that graph, the run ended in a segmentation fault
                runs["OpenVINO", "8-bit"] = on_openvino(small, inputs)
            truth = runs["PyTorch", "float"](*inputs)[:, 0]
            for (runtime, numbers), run in runs.items():
                gap, took = abs(run(*inputs)[:, 0] - truth).mean(), seconds(partial(run, *inputs), repeats)
                print(f"| {job} {model.name} | {runtime} | {numbers} | {1000 * took:.0f} | {gap:.2g} |", flush=True)


if __name__ == "__main__":
    main()
