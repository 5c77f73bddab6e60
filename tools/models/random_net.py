"""Builds one small ONNX model and its inputs from a seed, for check_ops.py."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

Array = npt.NDArray[Any]
# An element type, and a shape unless the rank is open.
Port = tuple[int, Sequence[int | None] | None]
T = TypeVar("T")


class Net:
    """Tensors are known by name, and the empty name leaves an input out."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.opset = 21
        self.inputs: dict[str, Array] = {}
        self.outputs: list[str] = []
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self._count = 0

    def number(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def numbers(self, low: int, high: int, count: int) -> list[int]:
        return [self.number(low, high) for _ in range(count)]

    def pick(self, *choices: T) -> T:
        return choices[self.number(0, len(choices) - 1)]

    def flip(self) -> bool:
        return self.pick(False, True)

    def floats(self, *shape: int) -> Array:
        return self.random.uniform(-1, 1, shape).astype(np.float32)

    def input(self, array: Array) -> str:
        name = self._name()
        self.inputs[name] = np.asarray(array)
        return name

    def const(self, values: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> str:
        name = self._name()
        self._weights.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def data(self, *shape: int) -> str:
        return self.input(self.floats(*shape))

    def weight(self, *shape: int) -> str:
        return self.const(self.floats(*shape))

    def real(self, value: float) -> str:
        return self.const(value, np.float32)

    def ints(self, values: int | Sequence[int]) -> str:
        return self.const(values, np.int64)

    def maybe(self, make: Callable[[], str]) -> str:
        return make() if self.flip() else ""

    def many(self, count: int, op: str, *inputs: str, **attributes: object) -> list[str]:
        """Adds a node of `count` outputs. An op of another domain is spelled `domain.Op`."""
        domain, _, kind = op.rpartition(".")
        outputs = [self._name() for _ in range(count)]
        given = list(inputs)
        while given and not given[-1]:
            given.pop()
        node = helper.make_node(kind, given, outputs, domain=domain)
        node.attribute.extend(
            helper.make_attribute(key, value)
            for key, value in attributes.items()
            if value is not None
        )
        self._nodes.append(node)
        return outputs

    def body(self, inputs: Sequence[Port], build: Callable[..., Sequence[str]]) -> onnx.GraphProto:
        """A subgraph of the nodes that `build` adds, given a name for each input."""
        outer, self._nodes = self._nodes, []
        names = [self._name() for _ in inputs]
        outputs = [self.op("Identity", name) for name in build(*names)]
        nodes, self._nodes = self._nodes, outer
        ports = [
            helper.make_tensor_value_info(name, *port)
            for name, port in zip(names, inputs, strict=True)
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(nodes, self._name(), ports, results)

    def omit(self, *positions: int) -> None:
        """Leaves these outputs of the last node out."""
        for position in positions:
            self._nodes[-1].output[position] = ""

    def op(self, op: str, *inputs: str, **attributes: object) -> str:
        return self.many(1, op, *inputs, **attributes)[0]

    def show(self, *names: str) -> None:
        self.outputs = list(dict.fromkeys([*self.outputs, *names]))

    def leak(self, name: str) -> str:
        """Now and then makes an inner value an output, or gives it a second reader."""
        if self.number(0, 7) == 0:
            self.show(name if self.flip() else self.op("Neg", name))
        return name

    def model(self, symbolic: bool) -> onnx.ModelProto:
        """If `symbolic`, each size N past 1 is declared as the symbol `dN`."""
        ports = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
                [f"d{size}" if symbolic and size > 1 else size for size in array.shape],
            )
            for name, array in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph(self._nodes, "case", ports, outputs, self._weights)
        used = {node.domain for node in self._nodes}
        trees = 5 if any(node.op_type == "TreeEnsemble" for node in self._nodes) else 3
        others = {"com.microsoft": 1, "ai.onnx.ml": trees}
        versions = {"": self.opset} | {key: others[key] for key in others.keys() & used}
        opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def _name(self) -> str:
        self._count += 1
        return f"t{self._count}"


Generator = Callable[[Net], None]
GENERATORS: dict[str, Generator] = {}


def generator(function: Generator) -> Generator:
    GENERATORS[function.__name__] = function
    return function
