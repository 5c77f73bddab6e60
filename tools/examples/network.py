"""Spells out a convolutional network as an ONNX graph, with no framework."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Weights = Mapping[str, NDArray[np.float32]]


class Network:
    """Each method adds a layer and returns its output. Weights are named as in PyTorch."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def op(self, kind: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        name = f"{kind}_{len(self.nodes)}"
        names = [f"{name}.{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, name, **attributes))
        return names[0]

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        """Unlike a weight, it is never trained."""
        return self.op("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def conv(self, x: str, name: str, stride: int = 1) -> str:
        padding = self.weights[f"{name}.weight"].shape[-1] // 2
        return self.op("Conv", x, f"{name}.weight", strides=[stride] * 2, pads=[padding] * 4)

    def norm(self, x: str, name: str, training: bool = False) -> str:
        inputs = [f"{name}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        outputs = 3 if training else 1
        return self.op("BatchNormalization", x, *inputs, outputs=outputs, training_mode=training)

    def linear(self, x: str, name: str) -> str:
        return self.op("Gemm", self.op("Flatten", x), f"{name}.weight", f"{name}.bias", transB=1)

    def save(self, path: Path, batch: int | str, classes: int) -> None:
        """The input is `image`, grey pixels from 0 to 255, and the last layer gives `logits`."""
        self.nodes[-1].output[0] = "logits"
        used = {name for node in self.nodes for name in node.input}
        graph = helper.make_graph(
            self.nodes,
            path.stem,
            [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [batch, 1, 28, 28])],
            [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [batch, classes])],
            [numpy_helper.from_array(v, name) for name, v in self.weights.items() if name in used],
        )
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        onnx.checker.check_model(model, full_check=True)
        onnx.save(model, path)
