"""From a PyTorch network to a small, fast ONNX file."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static
from torch import nn

from reliefkit.arrays import FloatArray

Feed = Mapping[str, FloatArray]


def export_onnx(
    network: nn.Module,
    inputs: Mapping[str, tuple[int, ...]],
    path: Path,
    *,
    any_size: bool = False,
    typical: Sequence[Feed] = (),
) -> None:
    """For inputs of these names and shapes. Linear layers run at 8 bits, and convolutions are stored at 16.

    Given `typical` inputs to set their ranges by, convolutions run at 8 bits instead.
    With `any_size`, the rows and columns of the inputs that have them are left open.
    """
    examples = tuple(torch.rand(shape) for shape in inputs.values())
    open_sizes = [dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC) if len(s) == 4 else None for s in inputs.values()]
    logging.disable(logging.WARNING)  # both libraries advise at length on things that do not apply
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                network.eval(),
                examples,
                input_names=list(inputs),
                dynamic_shapes=open_sizes if any_size else None,
                opset_version=21,
                verbose=False,
            )
        assert program is not None
        model = program.model_proto
        _strip_notes(model)
        _quantise(model, path, typical)
    finally:
        logging.disable(logging.NOTSET)
    model = onnx.load(path)
    _store_at_half_precision(model.graph)
    onnx.save(model, path)


def _quantise(model: onnx.ModelProto, path: Path, typical: Sequence[Feed]) -> None:
    # At their full range, 8-bit products overflow on x86 processors that lack VNNI.
    weights: dict[str, Any] = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
    if not typical:
        quantize_dynamic(model, path, ["MatMul"], **weights)
        return
    feeds = iter(typical)
    # The last convolution, and all after it, stay in floats: 256 levels are too few for an answer.
    last = max(index for index, node in enumerate(model.graph.node) if node.op_type == "Conv")
    quantize_static(
        model,
        path,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool", "Resize"],
        nodes_to_exclude=[node.name for node in model.graph.node[last:]],
        activation_type=QuantType.QUInt8,
        extra_options={"CalibMovingAverage": True},  # or one glint would set a range
        **weights,
    )


def _strip_notes(model: onnx.ModelProto) -> None:
    """The exporter notes a stack trace on every node, with the paths of the machine that it ran on."""
    graph = model.graph
    del graph.value_info[:]
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def _store_at_half_precision(graph: onnx.GraphProto) -> None:
    """The runtime folds the casts away when it loads the file."""
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size > 4096:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}_half"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
