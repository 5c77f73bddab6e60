"""Small models, and fresh interpreters, for the tests."""

import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

DIGITS = Path(__file__).parents[2] / "examples/digits.onnx"
DIGIT = DIGITS.with_name("digit.npy")


def make_proto(graph: str, opset: int = 21, **weights: NDArray[Any]) -> onnx.ModelProto:
    """From a graph in ONNX's text form."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {graph}')
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model


def make_model(graph: str, opset: int = 21, **weights: NDArray[Any]) -> bytes:
    return bytes(make_proto(graph, opset, **weights).SerializeToString())


def random(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def linear(weights: NDArray[np.float32]) -> bytes:
    """y = x @ weights, for any batch."""
    rows, columns = weights.shape
    graph = f"g (float[batch, {rows}] x) => (float[batch, {columns}] y) {{ y = MatMul(x, w) }}"
    return make_model(graph, w=weights)


def run_python(code: str, *arguments: object, env: dict[str, str] | None = None) -> str:
    """What a new interpreter prints. It must succeed, and say nothing on stderr."""
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(code), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()
