"""Models with branches, loops, sequences and sizes that depend on data."""

import numpy as np
from onnx import TensorProto

from random_net import Net, Port, generator

FLOATS: Port = (TensorProto.FLOAT, None)
COUNTER_AND_CONDITION: list[Port] = [(TensorProto.INT64, []), (TensorProto.BOOL, [])]


def few_values(n: Net, *shape: int) -> str:
    """Whole numbers that repeat. A large tensor of them is data, and never compiled in."""
    return n.input(np.round(n.floats(*shape) * n.pick(0.4, 1, 3)) + np.float32(0))


def from_data(n: Net, low: int, high: int) -> str:
    """An i64 vector of one element."""
    return n.op("ReduceMax", n.input(np.full(70, n.number(low, high))))


@generator
def selections(n: Net) -> None:
    shape = n.numbers(1, 5, n.number(1, 3))
    x = few_values(n, *shape)
    n.show(n.op("NonZero", x))
    axis = n.pick(None, 0, -1)
    n.show(*n.many(4, "Unique", x, axis=axis, sorted=n.number(0, 1)))
    length = int(np.prod(shape)) if axis is None else shape[axis]
    n.show(n.op("Compress", x, n.input(n.floats(n.number(1, length)) > 0), axis=axis))


@generator
def suppression(n: Net) -> None:
    images, classes, count = n.number(1, 2), n.number(1, 3), n.pick(1, 7, 40)
    boxes = n.input(n.random.integers(0, 8, (images, count, 4)).astype(np.float32))
    most = n.input(np.array([n.pick(0, 1, 3, 2**62)]))
    overlap = n.const([n.pick(0, 0.25, 0.5)], np.float32)
    least = n.maybe(lambda: n.const([n.pick(-2, 0, 0.8, 2)], np.float32))
    inputs = [boxes, n.data(images, classes, count), most, overlap, least]
    n.show(n.op("NonMaxSuppression", *inputs, center_point_box=n.number(0, 1)))


@generator
def computed_sizes(n: Net) -> None:
    x = n.data(n.number(2, 6), 7)
    bounds = [from_data(n, -9, 9), from_data(n, -9, 9)]
    n.show(n.op("Slice", x, *bounds, n.ints([n.pick(0, 1)]), n.ints([n.pick(1, 2, -1, -3)])))
    first, last = (n.op("Squeeze", bound) for bound in bounds)
    n.show(n.op("Range", first, last, n.ints(n.pick(1, 2, -3))))
    reals = [n.op("Cast", bound, to=TensorProto.FLOAT) for bound in (first, last)]
    n.show(n.op("Range", *reals, n.real(n.pick(0.5, -0.75))))
    count = from_data(n, 0, 7)
    n.show(*n.many(2, "TopK", x, count))
    n.show(n.op("Expand", n.weight(3), n.op("Concat", count, n.ints([1]), axis=0)))


@generator
def scans(n: Net) -> None:
    length, axis = n.pick(1, 4, 19), n.number(0, 2)
    shape = [2, 3]
    shape.insert(axis, length)
    first = n.data(2, 3)

    def step(state: str, one: str, other: str) -> list[str]:
        after = n.op("Tanh", n.op("Add", state, n.op("Mul", one, other)))
        return [after, state, n.op("Sub", after, first)]

    outputs = n.many(
        3,
        "Scan",
        *[first, n.data(*shape), n.data(length, 2, 3)],
        body=n.body([FLOATS] * 3, step),
        num_scan_inputs=2,
        scan_input_axes=[axis, 0],
        scan_input_directions=n.numbers(0, 1, 2),
        scan_output_axes=n.numbers(-3, 2, 2),
        scan_output_directions=n.numbers(0, 1, 2),
    )
    n.show(*outputs)


@generator
def loops_and_branches(n: Net) -> None:
    x = few_values(n, 6, 3)
    limit = n.real(n.pick(1, 1000))

    def total(value: str) -> str:
        return n.op("ReduceSum", value, keepdims=0)

    def trip(index: str, _: str, rows: str) -> list[str]:
        def filtered() -> list[str]:
            sums = n.op("ReduceSum", rows, n.ints([1]), keepdims=0)
            return [n.op("Compress", rows, n.op("GreaterOrEqual", sums, n.real(0)), axis=0)]

        after = n.op(
            "If",
            n.op("Greater", total(n.op("Gather", x, index)), n.real(0)),
            then_branch=n.body([], filtered),
            else_branch=n.body([], lambda: [n.op("Concat", rows, n.op("Neg", x), axis=0)]),
        )
        return [n.op("Less", total(after), limit), after, total(rows)]

    body = n.body([*COUNTER_AND_CONDITION, (TensorProto.FLOAT, [None, 3])], trip)
    trips = n.input(np.array(n.number(1, 6)))
    n.show(*n.many(2, "Loop", trips, n.const(values=True), x, body=body))


@generator
def long_recurrences(n: Net) -> None:
    op, gates, count = n.pick(("RNN", 1, 2), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction = n.pick("forward", "reverse", "bidirectional")
    ways, length = 1 + (direction == "bidirectional"), n.pick(3, 17, 30)
    weights = [n.const(n.floats(ways, 4 * gates, size) / 2) for size in (5, 4)]
    lengths = n.maybe(lambda: n.input(np.array([length, n.number(1, length)], np.int32)))
    inputs = [n.data(length, 2, 5), *weights, n.weight(ways, 8 * gates), lengths]
    n.show(*n.many(count, op, *inputs, direction=direction, hidden_size=4))
