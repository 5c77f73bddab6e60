"""One generator for each kind of fault that runtimes have shipped."""

from collections.abc import Callable

import numpy as np

import layers
import rewrites
from draft import Draft, Value, element_type


def neighbours(d: Draft) -> None:
    """Padding, casts, reshapes and transposes, next to each other and to other ops."""
    y = d.input(d.floats(d.shape(2, 4, [1, 2, 3, 4, 6])))
    for _ in range(d.randint(1, 4)):
        y = layers.attempt(d, [*layers.MOVES, layers.cast_and_back, layers.cast_and_back], y)
    for _ in range(d.randint(0, 2)):
        y = layers.attempt(d, layers.ARITHMETIC + [layers.conv, layers.pool] * 3, y)
        for _ in range(d.randint(0, 2)):
            y = layers.attempt(d, layers.MOVES, y)


def _alike(d: Draft, values: list[Value], depth: int) -> list[Value]:
    """`values`, which are square matrices, and more of their shape."""
    values = list(values)
    for _ in range(d.randint(0, 3)):
        x, other = d.choices(values, k=2)
        form = d.randrange(7 if depth < 2 else 5)
        if form == 0:
            values.append(d.op("Transpose", x))
        elif form == 1:
            values.append(d.op("Tanh", d.op("MatMul", x, other)))
        elif form == 2:
            values.append(d.op(d.choice(["Add", "Sub", "Max"]), x, other))
        elif form < 5:
            values.append(layers.attempt(d, [layers.unary, layers.scatter, layers.along_axis], x))
        else:
            values += d.choice([_branch, _loop])(d, values, depth + 1)
    return values


def _branch(d: Draft, values: list[Value], depth: int) -> list[Value]:
    bodies = {}
    for key in ("then_branch", "else_branch"):
        body = Draft(str(d.random()), d)
        results = d.choices(_alike(body, values, depth)[-3:], k=2)
        bodies[key] = body.body([*results, layers.attempt(body, [layers.slice_], results[0])])
    return d.ops("If", 3, d.operand(d.picks([], [0, 1], np.bool_)), **bodies)[:2]


def _loop(d: Draft, values: list[Value], depth: int) -> list[Value]:
    """Its carried values may change places, and one of them grows."""
    starts = d.choices(values, k=3)
    body = Draft(str(d.random()), d)
    trip = body.parameter(np.array(0, np.int64))
    go = body.parameter(np.array(True))
    *carried, grown = (body.parameter(start.array) for start in starts)
    *results, stacked = d.choices(_alike(body, [d.choice(values), *carried], depth), k=3)
    if d.chance(0.5):
        grown = body.op("Concat", *d.sample([grown, stacked], 2), axis=0)
    stops = d.chance(0.4)
    if stops:
        go = body.op("Less", trip, body.operand(d.integers([], 0, 2)))
    graph = body.body([go, *results, grown, stacked])
    # After no trip, ONNX Runtime does not know the sizes of what is stacked.
    trips = d.operand(d.integers([], 1, 4))
    condition = d.const(True, np.bool_) if stops else None
    return d.ops("Loop", 4, trips, condition, *starts, body=graph)[:2]


def buffers(d: Draft) -> None:
    """Values with many readers, views, and ops that can work in place, also in bodies."""
    shape = [d.choice([2, 3, 17])] * 2
    values = [d.input(d.floats(shape)) for _ in range(2)]
    if d.chance(0.5):
        values = _alike(d, values, 2)
        _alike(d, values + d.choice([_branch, _loop, _loop])(d, values, 1), 2)
        return
    in_place: list[layers.Layer] = [layers.unary, layers.along_axis, layers.scatter, layers.binary]
    for _ in range(d.randint(4, 12)):
        x = d.choice(values[-4:] if d.chance(0.6) else values)
        if d.chance(0.4):
            other = d.choice([value for value in values if value.shape == x.shape])
            is_square = x.shape == shape and d.chance(0.3)
            y = d.op("MatMul" if is_square else d.choice(["Add", "Sub", "Max"]), x, other)
            values.append(d.op("Tanh", y) if is_square else y)
        else:
            values.append(layers.attempt(d, in_place * 2 + layers.MOVES, x))


def empty(d: Draft) -> None:
    """Sizes of zero and one, also where data decides them, and scalars."""
    if d.chance(0.4):
        y = layers.attempt(d, [layers.select], d.input(d.floats(d.shape(1, 4, [1, 2, 3]))))
    else:
        y = d.input(d.floats(d.shape(0, 4, [0, 1, 1, 2, 3])))
    for _ in range(d.randint(1, 4)):
        y = layers.attempt(d, layers.MOVES + layers.ARITHMETIC * 2 + [layers.conv, layers.pool], y)
    if d.chance(0.2):
        d.op(d.choice(["Shape", "Size"]), y)


def windows(d: Draft) -> None:
    """Rounding modes, automatic and uneven padding, dilation, and odd groups."""
    channels = d.choice([1, 2, 3, 6, 7, 15, 16, 17, 34])
    y = d.input(d.floats([d.randint(1, 2), channels, *d.shape(1, 3, [1, 2, 4, 5, 7, 8])]))
    if d.chance(0.2):
        y = layers.pad(d, y)
    choices: list[layers.Layer] = [layers.conv, layers.conv, layers.pool, layers.pool]
    choices += [layers.resize, lambda d, x: layers.conv(d, x, "ConvTranspose")]
    y = d.choice(choices)(d, y)
    if d.chance(0.3):
        layers.attempt(d, [layers.unary, layers.binary, layers.conv], y)


def _integer_arithmetic(d: Draft) -> None:
    dtype = d.choice(["i1", "i2", "i4", "i8", "i8", "u1", "u8"])
    limits = np.iinfo(dtype)
    pool = [0, 1, 2, 3, 7, 100, limits.max, limits.max - 1, limits.max // 3]
    pool += [-1, -2, -7, -100, limits.min + 1] if limits.min < 0 else []
    shape = d.shape(1, 2, [1, 3, 19])
    y = d.input(d.picks(shape, pool, dtype))
    for _ in range(d.randint(1, 3)):
        op = d.choice(
            [
                "Div",
                "Mod",
                "Mod",
                "Add",
                "Sub",
                "Mul",
                "Min",
                "Max",
                "BitwiseAnd",
                "BitwiseXor",
                "Cast",
            ]
        )
        # Division by 0, and of the least number by -1, are left open.
        choices = [n for n in pool if n not in (0, -1)] if op in ("Div", "Mod") else pool
        other = d.operand(d.picks(d.broadcasting_to(shape), choices, dtype))
        if op == "Cast":
            via = element_type(d.choice([np.int8, np.uint8, np.int32, np.int64, np.bool_]))
            y = d.op("Cast", d.op("Cast", y, to=via), to=element_type(dtype))
        else:
            # ONNX Runtime takes fmod in double.
            fmod = d.randint(0, 1) if op == "Mod" and limits.bits < 64 else None
            y = d.op(op, y, other, fmod=fmod)
    if d.chance(0.4):
        d.op(d.choice(["Less", "Equal", "GreaterOrEqual"]), y, d.operand(d.picks([], pool, dtype)))


def _sizes(d: Draft, x: Value) -> None:
    """Arithmetic on shapes, which a compiler does symbolically."""
    y = d.op("Shape", x, start=d.randint(-5, 2), end=d.choice([None, None, -1, 9]))
    for _ in range(d.randint(1, 3)):
        op = d.choice(["Sub", "Sub", "Mul", "Div", "Div", "Mod", "Min", "Max"])
        fmod = d.randint(0, 1) if op == "Mod" else None
        y = d.op(op, y, d.const(d.choice([-4, -3, -1, 2, 3, 7])), fmod=fmod)
    if y.array.size:
        limit = d.op("Gather", y, d.const(-1))
        d.op("Range", d.const(d.randint(-4, 4)), limit, d.const(d.choice([-3, -1, 1, 2])))


def indices(d: Draft) -> None:
    """Negative indices and steps, 64-bit values, and the signs of quotients and remainders."""
    form = d.randrange(11)
    if form < 3:
        _integer_arithmetic(d)
        return
    x = d.input(d.floats(d.shape(1, 4), d.choice([np.float32, np.float32, np.int64, np.int32])))
    axis = d.axis(x)
    size = x.shape[axis]
    if form == 3:
        _sizes(d, x)
    elif form == 4:
        shape = [d.randint(1, n) for n in x.shape]
        d.op("GatherElements", x, d.operand(d.integers(shape, -size, size - 1)), axis=axis)
    elif form == 5:
        batch = d.randint(0, x.rank - 1)
        indexed = x.shape[batch : d.randint(batch + 1, x.rank)]
        outer = x.shape[:batch] + d.shape(0, 2)
        places = np.stack([d.integers(outer, -n, n - 1) for n in indexed], axis=-1)
        d.op("GatherND", x, d.operand(places), batch_dims=batch)
    elif form == 6:
        d.ops("TopK", 2, x, d.const([d.randint(1, size)]), axis=axis, largest=d.randint(0, 1))
        flags = {"keepdims": d.randint(0, 1), "select_last_index": d.randint(0, 1)}
        d.op(d.choice(["ArgMax", "ArgMin"]), x, axis=axis, **flags)
    elif form == 7:
        hot = d.operand(d.integers(d.shape(1, 2), -size - 1, size))
        d.op("OneHot", hot, d.const(size), d.const([-1, 2], np.float32), axis=d.randint(-2, 1))
        if x.rank > 1:
            d.op("Trilu", x, d.operand(d.integers([], -6, 6)), upper=d.randint(0, 1))
    else:
        for _ in range(d.randint(1, 3)):
            x = layers.attempt(d, [layers.slice_] * 3 + [layers.gather, layers.scatter], x)


def numerics(d: Draft) -> None:
    """Large means, infinities, NaN, fully masked rows, and rounding to narrow types."""
    shape = d.shape(2, 3, [1, 3, 8, 33])
    form = d.randrange(6)
    if form == 0:
        # The sizes are powers of two, so that the means are exact.
        x = d.input(d.floats(d.shape(3, 3, [2, 4, 32])) + d.choice([256, -1024]))
        ones = d.like(x, np.ones(x.shape[1]))
        d.op("InstanceNormalization", x, ones, ones)
        d.op("LayerNormalization", x, d.like(x, np.ones(x.shape[-1])))
    elif form == 1:
        x = d.input(d.floats(shape) * d.choice([1, 64]) + d.choice([0, 1e4, -1e4]))
        mask = d.picks(d.broadcasting_to(shape), [0, -np.inf, -3.4028234e38], np.float32)
        y = d.op("Add", x, d.operand(mask))
        d.op("Softmax", y, axis=d.axis(y))
        d.op("LogSoftmax", x, axis=d.axis(x))
        d.op("ReduceLogSumExp", x, d.const(d.axes(x)))
    elif form == 2:
        edges = [0, 1e-30, 1e-4, 0.5, 1, 1.5, 2.5, 20, 88, 90, 104, 1e4, 1e30, np.inf, np.nan]
        names = """Exp Log Sqrt Tanh Sigmoid Erf Softplus Elu Selu Round Floor Ceil Sign Atan Asinh
                   Acosh Atanh Sinh Cosh Reciprocal Relu LeakyRelu HardSigmoid IsInf IsNaN"""
        for name in d.sample(names.split(), 2):
            # Each in a tensor of its own, so that a large result hides no other.
            edge = d.choice(edges)
            d.op(name, d.input(d.picks(shape, [edge, -edge], np.float32)))
    elif form == 3:
        x = d.input(d.picks(shape, [-1, 0, 0.5, 2] * 6 + [np.inf, -np.inf, np.nan], np.float32))
        other = d.operand(d.picks(d.broadcasting_to(shape), [0, 1, -np.inf, np.nan], np.float32))
        y = d.op(
            d.choice(["Add", "Mul", "Div", "Min", "Max", "Less", "GreaterOrEqual", "Equal"]),
            x,
            other,
        )
        if y.array.dtype == np.bool_:
            d.op("Where", d.op("Not", y), x, other)
        d.op(d.choice(["ReduceSum", "ReduceMean", "ReduceProd"]), x, d.const([-1]))
        layers.matmul(d, x)
    elif form == 4:
        halves = [1 + 2**-11, 1 + 3 * 2**-11, 2049, 65504, 65519.9, 65520, 2**-25, 3 * 2**-25, 0.1]
        x = d.input(d.picks(shape, halves + [-n for n in halves], np.float32))
        narrow = d.op("Cast", x, to=element_type(np.float16))
        wide = d.op("Cast", narrow, to=element_type(np.float32))
        d.op("Less", wide, x)
        d.op("Equal", wide, x)
    else:
        x = d.input(d.floats(shape) * d.choice([1, 64]))
        axis = d.axis(x)
        per = d.choice([[], [shape[axis]]])
        scale = d.operand(d.picks(per, [0.125, 0.25, 2], np.float32))
        zero = d.operand(d.integers(per, 0, 9, d.choice([np.int8, np.uint8])))
        codes = d.op("QuantizeLinear", x, scale, zero, axis=axis)
        layers.matmul(d, d.op("DequantizeLinear", codes, scale, zero, axis=axis))


KINDS: dict[str, Callable[[Draft], None]] = {
    "rewrites": rewrites.generate,
    "neighbours": neighbours,
    "buffers": buffers,
    "empty": empty,
    "windows": windows,
    "indices": indices,
    "numerics": numerics,
}
