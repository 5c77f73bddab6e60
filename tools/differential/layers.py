"""Single ops with random attributes that fit a given value, for the generators to combine."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from draft import Draft, RejectedError, Value, element_type

Layer = Callable[[Draft, Value], Value]

INT64 = np.iinfo(np.int64)


def transpose(d: Draft, x: Value) -> Value:
    return d.op("Transpose", x, perm=d.sample(range(x.rank), x.rank) or None)


def reshape(d: Draft, x: Value) -> Value:
    shape = x.shape
    if x.rank > 1 and d.chance(0.5):
        at = d.randrange(x.rank - 1)
        shape[at : at + 2] = d.choice([[shape[at] * shape[at + 1]], [shape[at + 1], shape[at]]])
    elif x.rank > 0:
        at = d.randrange(x.rank)
        factor = d.choice([n for n in range(1, 6) if shape[at] % n == 0])
        shape[at : at + 1] = [factor, shape[at] // factor]
    else:
        shape = [1] * d.randint(0, 2)
    if 0 in shape:
        return d.op("Reshape", x, d.const(shape), allowzero=1)
    shape = [0 if x.shape[i : i + 1] == [n] and d.chance(0.5) else n for i, n in enumerate(shape)]
    if shape and d.chance(0.5):
        shape[d.randrange(len(shape))] = -1
    return d.op("Reshape", x, d.const(shape))


def squeeze(d: Draft, x: Value) -> Value:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if ones and d.chance(0.6):
        return d.op("Squeeze", x, d.const([d.choice(ones)]) if d.chance(0.7) else None)
    if d.chance(0.3):
        return d.op("Flatten", x, axis=d.randint(-x.rank, x.rank))
    return d.op("Unsqueeze", x, d.const([d.randint(-x.rank - 1, x.rank)]))


def slice_(d: Draft, x: Value) -> Value:
    axes = d.axes(x)
    starts, ends, steps = [], [], []
    for size in (x.shape[axis] for axis in axes):
        step = d.choice([1, 1, 1, 2, -1, -1, -2, 3, -3])
        low, high = sorted(d.randint(0, size) for _ in range(2))
        start, end = (low, high + 1) if step > 0 else (high, low - 1 - size)
        starts.append(d.mostly(start, start - size, -size - 2, size + 2, INT64.max, INT64.min))
        # ONNX Runtime reads the largest end as "to the end" also for a negative step.
        ends.append(d.mostly(end, INT64.max if step > 0 else 0, INT64.min, -1, size + 2))
        steps.append(step)
    return d.op("Slice", x, d.const(starts), d.const(ends), d.const(axes), d.const(steps))


def pad(d: Draft, x: Value) -> Value:
    mode = d.choice(["constant"] * 4 + ["edge", "reflect", "wrap"]) if x.array.size else "constant"
    axes = d.axes(x) if x.rank < 4 or d.chance(0.3) else [-2, -1]
    sizes = [x.shape[axis] for axis in axes] * 2
    if mode != "constant":
        pads = [d.randint(0, min(2, size - 1)) for size in sizes]
        return d.op("Pad", x, d.const(pads), None, d.const(axes), mode=mode)
    pads = [d.randint(-1 if size > 2 and d.chance(0.3) else 0, 2) for size in sizes]
    fill = d.choice([None, None, 0, 1.5, -3]) if x.array.dtype.kind == "f" else None
    return d.op("Pad", x, d.const(pads), None if fill is None else d.like(x, fill), d.const(axes))


def concat(d: Draft, x: Value) -> Value:
    axis, shape = d.axis(x), x.shape
    shape[axis] = d.randint(0, 2)
    parts = [x, *d.choices([x, d.operand(d.floats(shape, x.array.dtype))], k=d.randint(0, 2))]
    return d.op("Concat", *d.sample(parts, len(parts)), axis=axis)


def split(d: Draft, x: Value) -> Value:
    axis = d.axis(x)
    first = d.randint(0, x.shape[axis])
    return d.choice(d.ops("Split", 2, x, d.const([first, x.shape[axis] - first]), axis=axis))


def expand(d: Draft, x: Value) -> Value:
    if d.chance(0.4):
        return d.op("Tile", x, d.const([d.choice([1, 1, 2]) for _ in x.shape]))
    sizes = [d.choice([1, 3 if size == 1 else size]) for size in x.shape]
    return d.op("Expand", x, d.const(d.shape(0, 1, [1, 2]) + sizes))


def gather(d: Draft, x: Value) -> Value:
    axis = d.axis(x)
    size = x.shape[axis]
    shape = d.shape(0, 2, [1, 2, 3]) if size else [0]
    indices = d.integers(shape, -size, max(size - 1, 0), d.choice([np.int32, np.int64]))
    return d.op("Gather", x, d.operand(indices), axis=axis)


def scatter(d: Draft, x: Value) -> Value:
    if x.array.size == 0:
        raise RejectedError("nothing to scatter into")
    axis = d.axis(x)
    size, shape = x.shape[axis], [d.randint(1, size) for size in x.shape]
    reduction = d.choice(["none", "add", "mul", "min", "max"])
    if reduction == "none":
        shape[axis] = 1  # Which of two updates wins is left open.
    indices = d.operand(d.integers(shape, -size, size - 1))
    updates = d.operand(d.floats(shape, x.array.dtype))
    return d.op("ScatterElements", x, indices, updates, axis=axis, reduction=reduction)


def cast_and_back(d: Draft, x: Value) -> Value:
    """For values that are exact so far, since it has thresholds."""
    types = [np.float16, np.float64, np.int32, np.int64, np.int8, np.bool_]
    y = x
    for dtype in d.choices(types, k=d.randint(1, 2)):
        y = d.op("Cast", y, to=element_type(dtype))
    return d.op("Cast", y, to=element_type(x.array.dtype))


def unary(d: Draft, x: Value) -> Value:
    name = d.choice(
        [
            "Relu",
            "Neg",
            "Abs",
            "Tanh",
            "Sigmoid",
            "Identity",
            "LeakyRelu",
            "HardSwish",
            "Softsign",
            "Clip",
        ]
    )
    if name != "Clip":
        return d.op(name, x)
    low, high = (d.like(x, d.floats([])) if d.chance(0.7) else None for _ in range(2))
    return d.op("Clip", x, low, high)


def binary(d: Draft, x: Value) -> Value:
    other = x if d.chance(0.2) else d.operand(d.floats(d.broadcasting_to(x.shape), x.array.dtype))
    return d.op(d.choice(["Add", "Sub", "Mul", "Min", "Max"]), *d.sample([x, other], 2))


def reduce(d: Draft, x: Value) -> Value:
    # The mean of nothing is left open.
    kinds = ["Sum", "Max", "Min", "L1", "SumSquare", "L2"] + (["Mean"] if x.array.size else [])
    # ONNX Runtime overlooks a negative axis of an empty tensor.
    chosen = [axis if x.array.size else axis % x.rank for axis in d.axes(x, least=0)]
    axes = d.const(chosen) if d.chance(0.8) else None
    kind = d.choice(kinds)
    noop = d.randint(0, 1) if kind in ("Sum", "Max", "Min", "Mean") else 0
    return d.op(f"Reduce{kind}", x, axes, keepdims=d.randint(0, 1), noop_with_empty_axes=noop)


def along_axis(d: Draft, x: Value) -> Value:
    if d.chance(0.5):
        return d.op(d.choice(["Softmax", "LogSoftmax"]), x, axis=d.axis(x))
    flags = {"exclusive": d.randint(0, 1), "reverse": d.randint(0, 1)}
    return d.op("CumSum", x, d.const(d.axis(x)), **flags)


def matmul(d: Draft, x: Value) -> Value:
    if x.rank == 0:
        raise RejectedError("a scalar is no matrix")
    batch, size = d.broadcasting_to(x.shape[:-2]), d.choice([1, 2, 3, 17])
    if x.rank > 1 and d.chance(0.3):
        left = d.mostly([*batch, size, x.shape[-2]], [x.shape[-2]])
        return d.op("MatMul", d.operand(d.floats(left)), x)
    right = d.mostly([*batch, x.shape[-1], size], [x.shape[-1]])
    return d.op("MatMul", x, d.operand(d.floats(right)))


def _window(d: Draft, x: Value, most_dilation: int) -> dict[str, list[int] | str]:
    rank = x.rank - 2
    if not 1 <= rank <= 3 or 0 in x.shape[1:]:
        raise RejectedError("no image")
    padding = d.choice(["NOTSET"] * 4 + ["SAME_UPPER", "SAME_LOWER", "VALID"])
    # ONNX Runtime leaves dilation out of automatic padding.
    dilations = [d.randint(1, 1 if "SAME" in padding else most_dilation) for _ in range(rank)]
    kernel = [
        d.randint(1, min(4, (size - 1) // dilation + 1))
        for size, dilation in zip(x.shape[2:], dilations, strict=True)
    ]
    # With SAME, a stride past the kernel would ask for negative padding.
    strides = [d.randint(1, min(3, size) if "SAME" in padding else 3) for size in kernel]
    window: dict[str, list[int] | str] = {"kernel_shape": kernel, "strides": strides}
    window["dilations"] = dilations
    if padding == "NOTSET":
        return window | {"pads": [d.randint(0, size - 1) for size in kernel * 2]}
    return window | {"auto_pad": padding}


def conv(d: Draft, x: Value, op: str = "Conv") -> Value:
    window = _window(d, x, 2)
    kernel, channels = [int(size) for size in window["kernel_shape"]], x.shape[1]
    groups = d.choice([1] + [n for n in range(1, channels + 1) if channels % n == 0])
    each = d.choice([1, 1, 2, 3, 5, 17])
    if op == "Conv":
        filters = [groups * each, channels // groups, *kernel]
    else:
        filters = [channels, each, *kernel]
        if "pads" in window:
            window["output_padding"] = [d.randrange(int(stride)) for stride in window["strides"]]
    weights = d.floats(filters) / 2 ** int(math.log2(math.prod(filters[1:])) / 2)
    bias = d.operand(d.floats([groups * each])) if d.chance(0.6) else None
    return d.op(op, x, d.operand(weights), bias, group=groups, **window)


def pool(d: Draft, x: Value) -> Value:
    window = _window(d, x, 2)
    ceil_mode = d.randint(0, 1) if "pads" in window else 0
    op = d.choice(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"])
    if op == "MaxPool" and d.chance(0.3):
        order = d.randint(0, 1) if x.rank == 4 else 0
        return d.ops(op, 2, x, ceil_mode=ceil_mode, storage_order=order, **window)[0]
    counts_pad = d.randint(0, 1) if op == "AveragePool" else None
    return d.op(op, x, ceil_mode=ceil_mode, count_include_pad=counts_pad, **window)


def resize(d: Draft, x: Value) -> Value:
    mode = d.choice(["nearest", "linear", "cubic"])
    frames = "half_pixel asymmetric align_corners pytorch_half_pixel half_pixel_symmetric"
    roundings = "round_prefer_floor round_prefer_ceil floor ceil"
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": d.choice(frames.split()),
        "nearest_mode": d.choice(roundings.split()),
        "exclude_outside": d.randint(0, 1) if mode == "cubic" else 0,
    }
    if d.chance(0.5):
        sizes = x.shape[:2] + [d.randint(1, 9) for _ in x.shape[2:]]
        return d.op("Resize", x, None, None, d.const(sizes), **attributes)
    scales = [1, 1] + [d.choice([0.5, 0.75, 1, 1.5, 2, 3]) for _ in x.shape[2:]]
    return d.op("Resize", x, None, d.const(scales, np.float32), **attributes)


def select(d: Draft, x: Value) -> Value:
    """A result whose size depends on data."""
    axis = d.axis(x)
    if d.chance(0.3):
        mask = d.input(d.picks(x.shape[: d.randint(1, x.rank)], [0, 1], np.bool_))
        return d.op("GatherND", x, d.op("Transpose", d.op("NonZero", mask)))
    if d.chance(0.4):
        start, end = (d.input(d.integers([1], -4, 5)) for _ in range(2))
        return d.op("Slice", x, start, end, d.const([axis]), d.const([d.choice([1, 2, -1])]))
    return d.op("Compress", x, d.input(d.picks([x.shape[axis]], [0, 1, 1], np.bool_)), axis=axis)


MOVES: list[Layer] = [transpose, transpose, reshape, reshape, squeeze, slice_, slice_, pad, pad]
MOVES += [concat, split, expand, gather]
ARITHMETIC: list[Layer] = [unary, binary, binary, reduce, along_axis, matmul, scatter]


def attempt(d: Draft, layers: Sequence[Layer], x: Value) -> Value:
    """One of `layers` that applies to `x`, or else `x` itself."""
    for layer in d.choices(layers, k=4):
        try:
            return layer(d, x) if x.array.size < 20000 and x.rank < 7 else x
        except RejectedError:
            continue
    return x
