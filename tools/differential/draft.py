"""Builds an ONNX model at random, and has ONNX Runtime compute each node as it is added.

So a generator knows every shape, and no rewrite of ONNX Runtime's takes part in the answers.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Shape = Sequence[int]

OPSET = 21


class RejectedError(Exception):
    """ONNX Runtime does not run the node, so there is no answer to compare with."""


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    array: Array

    @property
    def shape(self) -> list[int]:
        return list(self.array.shape)

    @property
    def rank(self) -> int:
        return self.array.ndim


def element_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _port(value: Value, symbolic: bool = False) -> onnx.ValueInfoProto:
    shape = [f"n{size}" if symbolic and size != 1 else size for size in value.shape]
    return helper.make_tensor_value_info(value.name, element_type(value.array.dtype), shape)


def _open_port(value: Value) -> onnx.ValueInfoProto:
    shape = [None] * value.rank
    return helper.make_tensor_value_info(value.name, element_type(value.array.dtype), shape)


def _model(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


def _reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its bodies take from around it, each once."""
    names = set(node.input) - {""}
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {value.name for value in [*body.input, *body.initializer]}
        own |= {name for inner in body.node for name in inner.output}
        names |= {name for inner in body.node for name in _reads(inner)} - own
    return sorted(names)


def _run(node: onnx.NodeProto, operands: Sequence[Value]) -> list[Array]:
    graph = helper.make_graph(
        [node],
        "node",
        [_port(operand) for operand in operands],
        [helper.make_empty_tensor_value_info(name) for name in node.output],
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            _model(graph).SerializeToString(), options, enable_fallback=0
        )
        return list(session.run(None, {operand.name: operand.array for operand in operands}))
    except Exception as error:  # Its errors share no narrower base.
        raise RejectedError(f"{node.op_type}: {error}") from error


class Draft(random.Random):
    """A model under construction, and the seeded source of its choices."""

    def __init__(self, seed: str, outer: "Draft | None" = None) -> None:
        """With `outer`, it is the body of a branch or a loop, and may use the values of that."""
        super().__init__(seed)
        self._outer = outer
        self._values: dict[str, Value] = outer._values if outer else {}
        self._numbers = np.random.default_rng(self.getrandbits(64))
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self.inputs: list[Value] = []
        self.results: list[Value] = []

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def mostly(self, usual: Any, *others: Any) -> Any:
        """Near misses are rare enough that a pattern of many parts often has just one."""
        return usual if self.chance(0.92) else self.choice(others)

    def shape(self, least_rank: int, most_rank: int, sizes: Shape = (1, 2, 3, 4, 5)) -> list[int]:
        return [self.choice(sizes) for _ in range(self.randint(least_rank, most_rank))]

    def broadcasting_to(self, shape: Shape) -> list[int]:
        return [self.choice([1, size]) for size in shape[self.randint(0, len(shape)) :]]

    def axis(self, value: Value) -> int:
        if value.rank == 0:
            raise RejectedError("a scalar has no axis")
        return self.randrange(-value.rank, value.rank)

    def axes(self, value: Value, least: int = 1) -> list[int]:
        chosen = self.sample(range(value.rank), self.randint(min(least, value.rank), value.rank))
        return [axis - self.choice([0, value.rank]) for axis in chosen]

    def integers(self, shape: Shape, low: int, high: int, dtype: DTypeLike = np.int64) -> Array:
        return np.asarray(self._numbers.integers(low, high, shape, endpoint=True), dtype)

    def floats(self, shape: Shape, dtype: DTypeLike = np.float32) -> Array:
        """Multiples of 1/16 from -2 to 2, so that short sums are exact and ties occur."""
        return np.asarray(self.integers(shape, -32, 32) / 16, dtype)

    def picks(self, shape: Shape, choices: ArrayLike, dtype: DTypeLike) -> Array:
        pool = np.asarray(choices, dtype)
        return np.asarray(pool[self.integers(shape, 0, len(pool) - 1)])

    def _name(self, array: Array) -> Value:
        value = Value(f"v{len(self._values)}", array)
        self._values[value.name] = value
        return value

    def input(self, array: Array) -> Value:
        """Of the whole model."""
        return self._outer.input(array) if self._outer else self.parameter(array)

    def parameter(self, array: Array) -> Value:
        """An input of this graph."""
        self.inputs.append(self._name(np.asarray(array)))
        return self.inputs[-1]

    def const(self, values: ArrayLike, dtype: DTypeLike = np.int64) -> Value:
        """An initializer or a Constant node, which runtimes treat differently."""
        value = self._name(np.asarray(values, dtype))
        tensor = numpy_helper.from_array(value.array, value.name)
        if self.chance(0.5):
            self._weights.append(tensor)
        else:
            self._nodes.append(helper.make_node("Constant", [], [value.name], value=tensor))
        return value

    def operand(self, array: Array) -> Value:
        return self.input(array) if self.chance(0.35) else self.const(array, array.dtype)

    def like(self, value: Value, number: ArrayLike) -> Value:
        return self.const(number, value.array.dtype)

    def ops(self, op: str, count: int, *operands: Value | None, **attributes: Any) -> list[Value]:
        """A node with `count` outputs. An operand or an attribute that is None is left out."""
        names = [f"v{len(self._values) + i}" for i in range(count)]
        node = helper.make_node(
            op,
            [operand.name if operand else "" for operand in operands],
            names,
            name=f"{op}_{names[0]}",
            **attributes,
        )
        results = [
            self._name(array) for array in _run(node, [self._values[x] for x in _reads(node)])
        ]
        self._nodes.append(node)
        self.results += results
        return results

    def op(self, op: str, *operands: Value | None, **attributes: Any) -> Value:
        return self.ops(op, 1, *operands, **attributes)[0]

    def unused(self) -> list[Value]:
        read = {name for node in self._nodes for name in _reads(node)}
        return [value for value in self.results if value.name not in read]

    def body(self, outputs: Sequence[Value]) -> onnx.GraphProto:
        """Its ports have ranks, but no sizes."""
        results = [_open_port(self.op("Identity", value)) for value in outputs]
        inputs = [_open_port(value) for value in self.inputs]
        return helper.make_graph(self._nodes, "body", inputs, results, self._weights)

    def model(self, outputs: Sequence[Value], symbolic: bool) -> onnx.ModelProto:
        """With `symbolic`, each size N of an input, other than 1, is the symbol nN."""
        results = [_open_port(value) for value in outputs]
        inputs = [_port(value, symbolic) for value in self.inputs]
        return _model(helper.make_graph(self._nodes, "case", inputs, results, self._weights))
