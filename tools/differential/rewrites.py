"""The patterns that optimisers look for, and their near misses."""

import math

import numpy as np

import layers
from draft import Draft, Value, element_type


def _near(d: Draft, x: Value, number: float) -> Value:
    """Mostly that scalar, and otherwise one of another rank, sign or value."""
    shape = d.mostly([], [1], [1] * (x.rank + 1), d.broadcasting_to(x.shape))
    values = np.full(shape, d.mostly(number, number * 1.02, -number, number + 0.5))
    if values.size > 1 and d.chance(0.5):
        values.flat[-1] += 0.25
    return d.like(x, values)


def _either_way(d: Draft, op: str, a: Value, b: Value) -> Value:
    return d.op(op, *d.sample([a, b], 2))


def _twin(d: Draft, x: Value) -> Value:
    """Mostly `x`, and otherwise another value of its shape."""
    return x if d.chance(0.9) else d.input(d.floats(x.shape))


def gelu(d: Draft) -> None:
    x = d.input(d.floats(d.shape(1, 3)))
    if d.chance(0.5):
        op, factor = d.choice([("Div", math.sqrt(2)), ("Mul", math.sqrt(0.5))])
        curve = d.op(d.mostly("Erf", "Tanh"), d.op(op, _twin(d, x), _near(d, x, factor)))
    else:
        cube = d.op("Pow", _twin(d, x), d.like(x, d.mostly(3, 2, 4)))
        inner = _either_way(d, "Add", x, _either_way(d, "Mul", cube, _near(d, x, 0.044715)))
        curve = d.op("Tanh", _either_way(d, "Mul", inner, _near(d, x, math.sqrt(2 / math.pi))))
    gate = _either_way(d, d.mostly("Add", "Sub"), curve, _near(d, x, 1))
    a, b, c = d.sample([x, gate, _near(d, x, 0.5)], 3)
    _either_way(d, "Mul", d.op("Mul", a, b), c)


def _reduced(d: Draft, kind: str, x: Value, axis: int) -> Value:
    axes = d.const(d.mostly([axis], d.axes(x)))
    return d.op(f"Reduce{kind}", x, axes, keepdims=d.mostly(1, 0))


def softmax(d: Draft) -> None:
    x = d.input(d.floats([d.choice([3, 4])] * d.randint(1, 3)))
    axis = d.axis(x)
    if d.chance(0.7):
        x = d.op(d.mostly("Sub", "Add"), x, _reduced(d, d.mostly("Max", "Min"), _twin(d, x), axis))
    powers = d.op("Exp", x)
    total = _reduced(d, d.mostly("Sum", "Mean", "Max"), powers, axis)
    d.op("Div", *d.mostly([powers, total], [total, powers]))


def norm(d: Draft) -> None:
    x = d.input(d.floats([d.choice([3, 4, 7])] * d.randint(1, 3)))
    axis = d.choice([-1, d.axis(x)])
    centred = x
    if d.chance(0.7):
        mean = _reduced(d, d.mostly("Mean", "Sum"), _twin(d, x), axis)
        centred = d.op("Sub", *d.mostly([x, mean], [mean, x]))
    spread = d.mostly(centred, x)
    if d.chance(0.5):
        squares = d.op("Mul", spread, spread)
    else:
        squares = d.op("Pow", spread, d.like(x, d.mostly(2, 4)))
    variance = _reduced(d, d.mostly("Mean", "Sum"), squares, axis)
    epsilon = d.like(x, np.full(d.mostly([], [1], x.shape[-1:]), d.choice([1e-2, 0.5])))
    root = d.op("Sqrt", _either_way(d, "Add", variance, epsilon))
    if d.chance(0.5):
        y = d.op("Div", d.mostly(centred, x), root)
    else:
        y = _either_way(d, "Mul", centred, d.op("Div", _near(d, x, 1), root))
    layers.binary(d, layers.binary(d, y))


def attention(d: Draft) -> None:
    size = d.choice([2, 3, 4])
    shape = [d.choice([size, size, 1, 5]) for _ in range(d.mostly(4, 3, 2))]
    q, k, v = (d.input(d.floats(d.mostly(shape, [1, *shape[1:]]))) for _ in range(3))
    rank = len(shape)
    if rank == 4 and d.chance(0.5):
        q, k, v = (d.op("Transpose", x, perm=[0, 2, 1, 3]) for x in (q, k, v))
    if d.chance(0.3):
        q, k = (d.op("Mul", x, _near(d, x, 0.6)) for x in (q, k))
    scores = d.op("MatMul", q, d.op("Transpose", k, perm=[*range(rank - 2), rank - 1, rank - 2]))
    for step in d.sample(["scale", "add", "where"], d.randint(0, 3)):
        spread = d.broadcasting_to(scores.shape)
        if step == "scale":
            scores = d.op(d.choice(["Mul", "Div"]), scores, _near(d, scores, 2))
        elif step == "add":
            mask = d.operand(d.picks(spread, [0, 0, 0, 1, -30, -np.inf], np.float32))
            scores = _either_way(d, d.mostly("Add", "Min"), scores, mask)
        else:
            hidden = d.like(q, d.choice([-np.inf, -1e30, -3, 0]))
            keep = d.operand(d.picks(spread, [True, True, False], np.bool_))
            scores = d.op("Where", keep, *d.sample([scores, hidden], 2))
    weights = d.op("Softmax", scores, axis=d.mostly(-1, -2, 0))
    if d.chance(0.3):
        weights = d.op("Where", d.op("IsNaN", weights), d.like(q, d.mostly(0, 1)), weights)
    layers.attempt(d, layers.MOVES, d.op("MatMul", weights, v))


def batch_norm(d: Draft) -> None:
    size = d.choice([2, 3, 4])
    x = d.input(d.floats([d.choice([1, size])] + [size] * d.randint(1, 3)))
    if d.chance(0.3):
        x = layers.binary(d, x)
    y = layers.conv(d, x) if x.rank > 2 and d.chance(0.7) else layers.matmul(d, x)
    for _ in range(d.randint(1, 3)):
        if y.rank > 1 and d.chance(0.4):
            scale, bias, mean, spread = (d.floats(y.shape[1:2]) for _ in range(4))
            parameters = [d.operand(array) for array in (scale, bias, mean, np.abs(spread) + 0.25)]
            y = d.op("BatchNormalization", y, *parameters, epsilon=0.125)
        elif d.chance(0.3):
            y = d.op("Div", y, d.like(y, d.picks(d.broadcasting_to(y.shape), [-2, 0.5, 3], "f4")))
        else:
            y = layers.attempt(d, [layers.binary] * 4 + [layers.unary, layers.transpose], y)


def _narrow_weight(d: Draft, shape: list[int]) -> Value:
    """A float weight of that shape, which the model holds in fewer bits."""
    perm = d.sample(range(len(shape)), len(shape)) if d.chance(0.3) else None
    if perm:
        shape = [shape[perm.index(axis)] for axis in range(len(shape))]
    if d.chance(0.25):
        weight = d.op("Cast", d.const(d.floats(shape), np.float16), to=element_type(np.float32))
    else:
        dtype = d.choice([np.int8, np.uint8])
        limits = np.iinfo(dtype)
        axis = d.randrange(len(shape))
        block = d.choice([0, 0, 2, 16, 32])
        per = d.choice([[], [shape[axis]]])
        if block:
            per = [*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :]]
        codes = d.const(d.integers(shape, limits.min, limits.max), dtype)
        scale = d.const(d.picks(per, [2**-7, 2**-8, 3 * 2**-9, -(2**-7), 0], "f4"), np.float32)
        zero = d.const(d.integers(per, limits.min, limits.max), dtype) if d.chance(0.6) else None
        weight = d.op("DequantizeLinear", codes, scale, zero, axis=axis, block_size=block)
    if d.chance(0.15):
        weight = d.op("Mul", weight, d.like(weight, d.floats(d.broadcasting_to(shape))))
    return d.op("Transpose", weight, perm=perm) if perm else weight


def narrow_weights(d: Draft) -> None:
    depth, width = (d.choice([1, 3, 16, 17, 40, 64]) for _ in range(2))
    form = d.randrange(5)
    if form < 2:
        x = d.input(d.floats([*d.shape(0, 2, [1, 2, 7, 13]), depth]))
        y = d.op("MatMul", x, _narrow_weight(d, d.mostly([depth, width], [1, depth, width])))
    elif form == 2:
        x = d.input(d.floats([d.choice([1, 9]), depth]))
        y = d.op("Gemm", x, _narrow_weight(d, [width, depth]), transB=1, alpha=d.mostly(1.0, -0.5))
    elif form == 3:
        groups, kernel = d.choice([1, 1, 2]), d.shape(1, 2, [1, 3])
        x = d.input(d.floats([1, groups * depth, *[5] * len(kernel)]))
        weight = _narrow_weight(d, [groups * width, depth, *kernel])
        y = d.op("Conv", x, weight, group=groups, pads=[d.randint(0, 1) for _ in kernel * 2])
    else:
        table = _narrow_weight(d, [depth, width])
        y = d.op("Gather", table, d.input(d.integers(d.shape(0, 2), -depth, depth - 1)))
        if d.chance(0.5):
            y = d.op("MatMul", y, d.op("Transpose", table))
    for _ in range(d.randint(0, 2)):
        y = layers.attempt(d, [layers.binary, layers.binary, layers.slice_, layers.transpose], y)


def slice_of_result(d: Draft) -> None:
    y = d.input(d.floats([d.choice([3, 4])] * d.randint(2, 4)))
    for _ in range(d.randint(1, 3)):
        y = layers.attempt(d, [*layers.ARITHMETIC, layers.matmul, layers.conv], y)
    layers.attempt(d, [layers.slice_, layers.gather, layers.split], y)


def identities(d: Draft) -> None:
    y = d.input(d.picks(d.shape(0, 3), [-2, -0.5, 0, 1, 3, np.inf, -np.inf, np.nan], np.float32))
    for _ in range(d.randint(1, 3)):
        op = d.choice(["Add", "Sub", "Mul", "Div"])
        form = d.randrange(4)
        if form == 0:
            y = _either_way(d, op, y, _near(d, y, d.choice([0, 1, -1])))
        elif form == 1:
            y = d.op(d.choice(["Sub", "Div", "Min"]), y, y)
        elif form == 2:
            # C and NumPy disagree on the roots of -infinity.
            roots = [] if np.isneginf(y.array).any() else [0.5, -0.5]
            y = d.op("Pow", y, d.like(y, d.choice([0, 1, 2, 3, -1, 2.04, -2, *roots])))
        else:
            pairs = "Neg,Neg Sqrt,Abs Log,Exp Abs,Neg Reciprocal,Reciprocal Relu,Neg Neg,Abs"
            for name in d.choice(pairs.split()).split(","):
                y = d.op(name, y)


def near_twins(d: Draft) -> None:
    """Two nodes of one op on one value, which may be merged only if all else is equal too."""
    x = d.input(d.floats([3] * d.randint(1, 4)))
    layer = d.choice([*layers.MOVES, *layers.ARITHMETIC, layers.pool])
    for _ in range(3):
        layers.attempt(d, [layer], x)


def generate(d: Draft) -> None:
    patterns = [gelu, softmax, norm, attention, attention, batch_norm, batch_norm]
    patterns += [narrow_weights] * 2
    d.choice([*patterns, slice_of_result, identities, near_twins])(d)
