"""Running a network on ONNX Runtime."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import onnxruntime

from reliefkit.arrays import FloatArray


def runner(graph: Path) -> Callable[..., FloatArray]:
    """The graph as a function that threads may share. Each call uses one core: windows are what runs in parallel."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    names = [argument.name for argument in session.get_inputs()]

    def run(*inputs: FloatArray) -> FloatArray:
        answer: FloatArray = session.run(None, dict(zip(names, inputs, strict=True)))[0]
        return answer

    return run
