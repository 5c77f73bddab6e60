"""Models that aim at the kinds of fault that runtimes tend to ship."""

import math

import numpy as np

from random_net import Net, generator


def nearly(n: Net, value: float) -> str:
    """A constant of a pattern, or now and then one that only looks like it."""
    return n.real(n.pick(value, value, value, value, value * 1.02, -value))


@generator
def rewrite_norm(n: Net) -> None:
    size = n.pick(3, 8, 19)
    x = n.data(2, size, size)

    def mean(value: str) -> str:
        axes = n.pick([-1], [-1], [2], [2], [1], [1, 2])
        return n.leak(n.op("ReduceMean", value, n.ints(axes)))

    centered = n.leak(n.op("Sub", x, mean(x))) if n.flip() else x
    square = n.op("Pow", centered, n.real(n.pick(2, 2, 4))) if n.flip() else n.op("Mul", x, x)
    deviation = n.op("Sqrt", n.op("Add", mean(n.leak(square)), n.real(n.pick(1e-5, 0.5))))
    y = n.leak(n.op("Div", n.pick(centered, centered, x), n.leak(deviation)))
    y = n.op("Mul", y, n.weight(*n.pick([size], [size, 1], [], [3, 1, 1, size])))
    n.show(n.op("Add", n.leak(y), n.weight(*n.pick([size], [2, 1, 1]))))


@generator
def rewrite_gelu(n: Net) -> None:
    x = n.op("MatMul", n.data(3, 5), n.weight(5, 7))
    if n.flip():
        curve = n.op("Erf", n.leak(n.op("Div", x, nearly(n, math.sqrt(2)))))
    else:
        cube = n.op("Mul", n.op("Pow", x, n.real(n.pick(3, 3, 2))), nearly(n, 0.044715))
        curve = n.op("Tanh", n.op("Mul", n.leak(n.op("Add", x, cube)), nearly(n, 0.7978845608)))
    gate = n.leak(n.op("Add", n.leak(curve), nearly(n, 1)))
    n.show(n.op("Mul", n.op("Mul", n.pick(x, x, x, n.data(3, 7)), gate), nearly(n, 0.5)))


@generator
def rewrite_attention(n: Net) -> None:
    size = n.pick(3, 8)
    q, k, v = (n.data(2, n.pick(2, 2, 1), size, size) for _ in range(3))
    keys = n.op("Transpose", k, perm=[0, 1, 3, 2]) if n.number(0, 3) else k
    scores = n.op(n.pick("Mul", "Div"), n.leak(n.op("MatMul", q, keys)), nearly(n, 0.5))
    if n.flip():
        mask = n.floats(*n.pick([size], [size, 1], [2, 1, 1, size], [2, 2, size, size]))
        hidden = np.where(mask > 0.5, n.pick(-30.0, float(np.finfo(np.float32).min)), 0)
        scores = n.op("Add", n.leak(scores), n.input(hidden.astype(np.float32)))
    weights = n.leak(n.op("Softmax", n.leak(scores), axis=n.pick(-1, -1, 3, 2)))
    n.show(n.op("MatMul", *n.pick([weights, v], [weights, v], [v, weights])))


@generator
def rewrite_conv(n: Net) -> None:
    x = n.op("Conv", n.data(2, 4, 4, 4), n.weight(4, 4, 3, 3), pads=[1] * 4)
    for _ in range(n.number(1, 4)):
        x = n.leak(x)
        kind = n.pick("Add", "Mul", "Sub", "Max", "Relu", "BatchNormalization")
        if kind == "BatchNormalization":
            variance = n.const(n.floats(4) + 1.5)
            x = n.op(kind, x, n.weight(4), n.weight(4), n.weight(4), variance)
        elif kind == "Relu":
            x = n.op(kind, x)
        else:
            other = n.pick(n.weight, n.data)(*n.pick([4], [4, 1], [4, 1, 1], [], [2, 1, 1, 1]))
            x = n.op(kind, *n.pick([x, other], [other, x]))
    n.show(x)


@generator
def neighbours(n: Net) -> None:
    x = n.input(np.round(n.floats(4, 4, 4, 4) * 2400) / np.float32(8))
    for _ in range(n.number(2, 5)):
        kind = n.pick("pad", "pad", "cast", "reshape", "transpose", "transpose", "map")
        if kind == "pad":
            mode = n.pick("constant", "constant", "edge", "reflect")
            fill = n.real(n.pick(0, 0, -1, 500))
            x = n.leak(n.op("Pad", x, n.ints([0, 0, 1, 0, 0, 0, 0, 1]), fill, mode=mode))
            reader = n.pick("Conv", "MaxPool", "AveragePool", "Slice")
            if reader == "Slice":
                x = n.op(reader, x, n.ints([0, 1]), n.ints([4, 5]), n.ints([2, 3]))
            else:
                weights = n.const(np.round(n.floats(4, 4, 2, 2))) if reader == "Conv" else ""
                x = n.op(reader, x, weights, kernel_shape=[2, 2])
        elif kind == "cast":
            # Through i64, as a float that is out of range becomes any integer.
            x = n.op("Cast", n.op("Cast", x, to=7), to=n.pick(2, 3, 6, 9, 11))
            x = n.op("Cast", x, to=1)
        elif kind == "reshape":
            x = n.op("Reshape", x, n.ints(n.pick([16, -1], [0, -1, 2], [2, 2, 0, 16], [-1])))
            x = n.op("Reshape", n.op("Transpose", x) if n.flip() else x, n.ints([4] * 4))
        elif kind == "transpose":
            x = n.op("Transpose", x, perm=n.random.permutation(4).tolist())
        else:
            x = n.op("Add", x, n.const(np.round(n.floats(*n.pick([4], [4, 1, 1], [4, 1, 4])) * 9)))
        x = n.leak(x)
    n.show(x)


@generator
def buffers(n: Net) -> None:
    pool = [n.data(4, 4), n.data(4, 4)]
    for _ in range(n.number(3, 10)):
        a, b = n.pick(*pool), n.pick(*pool)
        kind = n.pick("Add", "Mul", "MatMul", "Transpose", "Identity", "Tanh", "Split", "Scatter")
        if kind == "Split":
            parts = n.many(3, kind, n.op("Concat", a, b, a, axis=1), axis=1, num_outputs=3)
            pool += parts[n.number(0, 2) :]
        elif kind == "Scatter":
            pool.append(n.op("ScatterND", a, n.const([[2], [0], [3], [1]]), b))
        else:
            pool.append(n.op(kind, a, b if kind in {"Add", "Mul", "MatMul"} else ""))
    n.show(pool[-1], *(n.pick(*pool) for _ in range(3)))


@generator
def empty_and_tiny(n: Net) -> None:
    shape = [n.pick(0, 1, 1, 3) for _ in range(n.number(0, 3))]
    x = n.data(*shape)
    kind = n.pick("ReduceSum", "ReduceProd", "ReduceMax", "ReduceL2", "Clip", "Where", "Expand")
    if shape:
        kind = n.pick(kind, "Concat", "MatMul", "Softmax", "Gather", "Pad", "Tile", "CumSum")
    axis = n.number(-len(shape), len(shape) - 1) if shape else 0
    if kind.startswith("Reduce"):
        axes = n.pick("", n.ints([]), n.ints([axis % len(shape)] if shape else []))
        y = n.op(kind, x, axes, keepdims=n.number(0, 1), noop_with_empty_axes=n.number(0, 1))
    else:
        y = {
            "Clip": lambda: n.op(kind, x, n.maybe(n.data), n.maybe(n.weight)),
            "Where": lambda: n.op(kind, n.op("Less", x, n.data()), x, n.data(1)),
            "Expand": lambda: n.op(kind, x, n.ints([n.pick(0, 2), 1, 1, 1])),
            "Concat": lambda: n.op(kind, x, n.weight(*shape), x, axis=axis),
            "MatMul": lambda: n.op(kind, x, n.weight(shape[-1], n.pick(0, 1, 5))),
            "Softmax": lambda: n.op(kind, x, axis=axis),
            "Gather": lambda: n.op(kind, x, n.ints([]), axis=axis),
            "Pad": lambda: n.op(kind, x, n.ints(n.numbers(0, 1, 2 * len(shape))), n.real(2)),
            "Tile": lambda: n.op(kind, x, n.ints(n.numbers(0, 2, len(shape)))),
            "CumSum": lambda: n.op(kind, x, n.ints(axis), exclusive=1, reverse=n.number(0, 1)),
        }[kind]()
    n.show(n.op("Neg", y))


@generator
def windows(n: Net) -> None:
    rank = n.pick(1, 2, 2, 3)
    kind = n.pick("Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool")
    size, strides = n.numbers(1, 3, rank), n.numbers(1, 3, rank)
    options: dict[str, object] = {"kernel_shape": size, "strides": strides}
    if n.number(0, 2) == 0:
        options["auto_pad"] = n.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        # ONNX Runtime pads by a negative amount where a stride passes the window.
        options["strides"] = [min(pair) for pair in zip(size, strides, strict=True)]
    else:
        options["pads"] = [n.number(0, each - 1) for each in size * 2]
        options["dilations"] = n.numbers(1, 2, rank)
        options["ceil_mode"] = n.number(0, 1) if "Pool" in kind else None
    groups, depth, filters = n.pick(1, 1, 2, 5), n.pick(1, 3, 17), n.pick(1, 2, 9)
    x = n.data(n.number(1, 2), groups * depth, *n.numbers(5, 9, rank))
    if "Conv" in kind:
        channels = [groups * filters, depth] if kind == "Conv" else [groups * depth, filters]
        bias = n.maybe(lambda: n.weight(groups * filters))
        n.show(n.op(kind, x, n.weight(*channels, *size), bias, group=groups, **options))
    else:
        options["count_include_pad"] = n.number(0, 1) if kind == "AveragePool" else None
        n.show(*n.many(n.number(1, 2) if kind == "MaxPool" else 1, kind, x, **options))


@generator
def indices(n: Net) -> None:
    x = n.data(5, 6)
    axis = n.number(-2, 1)
    places = n.random.integers(-5, 5, (3, 3)).astype(n.pick(np.int32, np.int64))
    n.show(n.op(n.pick("Gather", "GatherElements"), x, n.input(places), axis=axis))
    combine = n.pick("add", "mul", "min", "max")
    n.show(n.op("ScatterElements", x, n.input(places), n.data(3, 3), axis=axis, reduction=combine))
    start, end = (n.pick(n.number(-8, 8), n.number(-8, 8), 2**62, -(2**63)) for _ in range(2))
    step = n.pick(1, 2, -1, -3, 2**40)
    n.show(n.op("Slice", x, *(n.ints([each]) for each in (start, end, axis, step))))


@generator
def integers(n: Net) -> None:
    dtype = np.dtype(n.pick("int8", "int32", "int64", "uint8", "uint64"))
    limits = np.iinfo(dtype)
    a = n.input(n.random.integers(limits.min + 1, limits.max, 37, dtype))
    divisors = n.random.choice([1, 2, 7, 8, 127, -1, -2, -8, -9], n.pick(1, 37)).astype(dtype)
    b = n.input(divisors) if n.flip() else n.const(divisors)
    n.show(*(n.op(kind, a, b) for kind in ["Div", "Mod", "Mul", "Sub", "Less", "BitwiseXor"]))
    n.show(n.op("Cast", a, to=n.pick(1, 3, 6, 11)), n.op("Abs", a))


@generator
def numerics(n: Net) -> None:
    x = n.floats(4, n.pick(5, 70))
    if n.flip():
        # Halves, so that only the order of a sum rounds.
        large = n.input(np.round(x * 16) / np.float32(2) + np.float32(n.pick(100, -300)))
        n.show(n.op(n.pick("Softmax", "LogSoftmax"), large), n.op("Softplus", large))
        n.show(n.op("ReduceLogSumExp", large), n.op("Sigmoid", large))
        n.show(n.op("LayerNormalization", large, n.weight(x.shape[1])))
        n.show(n.op("Cast", n.op("Cast", n.input(x * 1e-5), to=10), to=1))
        return
    x[0, 1], x[1, 2], x[2, 0], x[3] = np.inf, np.nan, -np.inf, -np.inf
    odd = n.input(x)
    for kind in ["Exp", "Tanh", "Sigmoid", "Erf", "Sqrt", "Floor", "Abs", "IsNaN", "IsInf"]:
        n.show(n.op(kind, odd))
    for kind in ["Add", "Mul", "Div", "Max", "Min", "Less", "Equal"]:
        n.show(n.op(kind, odd, n.pick(odd, n.real(0), n.real(1))))
    n.show(n.op("Sub", odd, odd), n.op("ReduceSum", odd, n.ints([1])))


@generator
def older_opsets(n: Net) -> None:
    n.opset = n.number(7, 22)
    x = n.data(2, 4, 1, 6)

    def moved(since: int, op: str, *inputs: str, count: int = 1, **lists: list[int]) -> list[str]:
        """The lists are attributes before the opset `since`, and then inputs."""
        if n.opset < since:
            return n.many(count, op, *inputs, **lists)
        return n.many(count, op, *inputs, *map(n.ints, lists.values()))

    for kind in ["Softmax", "LogSoftmax", "Hardmax", "Flatten", "ArgMax"]:
        n.show(n.op(kind, x, axis=n.pick(None, None, 0, 1, 3)))
    for kind in ["Selu", "Elu", "LeakyRelu", "HardSigmoid", "ReduceMean", "Squeeze", "Dropout"]:
        n.show(n.op(kind, x))
    n.show(*moved(13, "ReduceSum", x, axes=[1, 3]), *moved(18, "ReduceMax", x, axes=[1]))
    n.show(*moved(13, "Squeeze", x, axes=[2]), *moved(13, "Unsqueeze", x, axes=[4, 0]))
    n.show(*moved(13, "Split", x, count=2, split=[1, 1]))
    n.show(*moved(10, "Slice", x, starts=[1, -3], ends=[9, -1]))
    n.show(*moved(11, "Pad", x, pads=n.numbers(0, 2, 8)))
    n.show(*(n.many(2, "TopK", x, k=2) if n.opset < 10 else n.many(2, "TopK", x, n.ints([2]))))
    n.show(n.op("Clip", x, max=0.5) if n.opset < 11 else n.op("Clip", x, "", n.real(0.5)))
    n.show(n.op("PRelu", x, n.weight(6)), n.op("LRN", x, size=3))
    scales = [1.0, 1.0, 2.0, n.pick(1.5, 3.0) if n.opset < 10 else n.pick(0.5, 0.75, 2.5)]
    mode = n.pick("nearest", "linear")
    if n.opset < 9:
        n.show(n.op("Upsample", x, scales=scales, mode=mode))
    else:
        region = [] if n.opset < 11 else [n.weight(0)]
        kind = "Upsample" if n.opset == 9 else "Resize"
        n.show(n.op(kind, x, *region, n.const(scales, np.float32), mode=mode))
