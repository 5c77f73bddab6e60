"""The graph builder, against NumPy."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import thimble
from models import random
from thimble import Builder, Value

X = random(2, 3, 4)
W = random(4, 5, seed=1)
FILTERS = random(5, 3, 2, seed=2)
WINDOWS = np.lib.stride_tricks.sliding_window_view(np.pad(X, [(0, 0), (0, 0), (1, 0)]), 2, axis=2)


def softmax(x: Any) -> Any:
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def attend(b: Builder, x: Value) -> Value:
    heads = b.reshape(x, ["n", 3, 1, 4])
    mask = np.triu(np.full((3, 3), -np.inf, np.float32), 1)
    return b.reshape(b.attention(heads, heads, heads, scale=0.5, mask=mask), x.shape)


CASES: dict[str, tuple[Callable[[Builder, Value], Value], Any]] = {
    "operators": (
        lambda b, x: (1 - x) * 2 + -x / 4 - 3 / (9 + x),
        (1 - X) * 2 - X / 4 - 3 / (9 + X),
    ),
    "arrays": (lambda b, x: W[0, :3] @ (W[:, 0] * x), W[0, :3] @ (W[:, 0] * X)),
    "select": (lambda b, x: b.map("select", b.map("less", x, 0), 0.5, x), np.where(X < 0, 0.5, X)),
    "cast": (lambda b, x: b.cast(x * 9, np.int32), (X * 9).astype(np.int32)),
    "matmul": (lambda b, x: b.map("tanh", x @ b.weight("w", W)), np.tanh(X @ W)),
    "reshape": (lambda b, x: b.reshape(x, ["2*n", 6]), X.reshape(4, 6)),
    "transpose": (lambda b, x: b.transpose(x, [2, 0, 1]), X.transpose(2, 0, 1)),
    "broadcast": (lambda b, x: b.broadcast(x, [2, "n", 3, 4]), np.stack([X, X])),
    "slice": (lambda b, x: b.slice(x, -1, 3, 2, step=-2), X[..., ::-2]),
    "pad": (lambda b, x: b.pad(x, [0, 1, 0], [0, 0, 2]), np.pad(X, [(0, 0), (1, 0), (0, 2)])),
    "concat": (lambda b, x: b.concat([x, -x], 0), np.concatenate([X, -X])),
    "gather": (lambda b, x: b.gather(x, np.array([2, 0]), axis=1), X[:, [2, 0]]),
    "scatter": (
        lambda b, x: b.scatter(x, b.slice(x, 2, 1, 1), np.array([1]), axis=2, combine="add"),
        X * np.array([1, 2, 1, 1], np.float32),
    ),
    "sizes": (lambda b, x: b.dims(x.shape) + b.iota(3), np.array([2, 4, 6])),
    "reduce": (lambda b, x: b.reduce("max", x, [0, -1]), X.max((0, 2), keepdims=True)),
    "scan": (lambda b, x: b.scan("sum", x, 1), X.cumsum(1)),
    "argsort": (lambda b, x: b.argsort(x, descending=True), (-X).argsort()),
    "conv": (
        lambda b, x: b.conv(x, b.constant(FILTERS), strides=[2], padding=[(1, 0)]),
        np.einsum("ncik,mck->nmi", WINDOWS[:, :, ::2], FILTERS),
    ),
    "pool": (lambda b, x: b.pool("sum", x, [2], padding=[(1, 0)]), WINDOWS.sum(-1)),
    "softmax": (lambda b, x: b.softmax(x), softmax(X)),
    "norm": (
        lambda b, x: b.norm(x, epsilon=0),
        (X - X.mean(-1, keepdims=True)) / X.std(-1, keepdims=True),
    ),
    "attention": (
        attend,
        softmax(np.where(np.tri(3, dtype=bool), X @ X.transpose(0, 2, 1) / 2, -np.inf)) @ X,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_numpy(name: str) -> None:
    build, expected = CASES[name]
    b = Builder()
    y = build(b, b.input("x", np.float32, ["n", 3, 4]))
    assert y.dtype == expected.dtype
    b.output("y", y)
    (actual,) = thimble.InferenceSession(b.build()).run(None, {"x": X})
    np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


def test_copies_its_constants() -> None:
    b = Builder()
    array = X.copy()
    b.output("y", b.weight("w", array))
    array[:] = 0
    np.testing.assert_array_equal(thimble.Session(b.build()).run(None, {})[0], X)


def test_a_call_that_raises_changes_nothing() -> None:
    b = Builder()
    x, other = b.input("x", np.float32, ["n", 3]), b.input("other", np.float32, ["m", 4])
    assert b.concat([x, x], 0).shape == ["2*n", 3]
    with pytest.raises(ValueError, match="do not broadcast"):
        x + other  # On its way, this has required n and m to be equal.
    with pytest.raises(ValueError, match="another builder"):
        Builder().softmax(x)
    with pytest.raises(ValueError, match="'tan h'"):
        b.map("tan h", x)
    with pytest.raises(ValueError, match="beside int64"):
        b.iota(3) * 0.5
    with pytest.raises(TypeError):
        b.reshape(x, ["n +"])
    b.output("y", -x)
    (y,) = thimble.Session(b.build()).run(None, {"x": random(1, 3), "other": random(2, 4)})
    np.testing.assert_array_equal(y, -random(1, 3))


def test_random_calls_raise_and_never_abort() -> None:
    rng: Any = np.random.default_rng(0)
    outcomes = [0, 0]
    for _ in range(60):
        b = Builder()
        values = [
            b.input("x", np.float32, ["n", 2, 3, 2]),
            b.input("i", np.int64, [2]),
            b.constant(random(2, 2, 1, 1)),
            b.constant(np.float32(1)),
        ]

        def value(values: list[Value] = values) -> Value:
            return values[int(rng.integers(len(values)))]

        def number() -> Any:
            return int(rng.choice([-5, -1, 0, 0, 1, 1, 2, 3, 2**62]))

        def numbers() -> Any:
            return [number() for _ in range(rng.integers(5))]

        def window() -> Any:
            return {"strides": numbers(), "padding": [(n, number()) for n in numbers()]}

        calls: list[tuple[Any, Callable[[], Any]]] = [
            (b.map, lambda: (rng.choice(["add", "select", "cast"]), *[value() for _ in numbers()])),
            (b.reshape, lambda: (value(), numbers())),
            (b.transpose, lambda: (value(), numbers())),
            (b.broadcast, lambda: (value(), numbers())),
            (b.slice, lambda: (value(), number(), number(), number(), number())),
            (b.pad, lambda: (value(), numbers(), numbers(), value())),
            (b.concat, lambda: ([value() for _ in numbers()], number())),
            (b.gather, lambda: (value(), *[value() for _ in numbers()], {"axis": number()})),
            (
                b.scatter,
                lambda: (value(), value(), *[value() for _ in numbers()], {"axis": number()}),
            ),
            (b.reduce, lambda: (rng.choice(["sum", "argmax", "arg"]), value(), numbers())),
            (b.scan, lambda: ("sum", value(), number())),
            (b.argsort, lambda: (value(), number())),
            (b.matmul, lambda: (value(), value())),
            (b.conv, lambda: (value(), value(), window() | {"groups": number()})),
            (b.pool, lambda: ("max", value(), numbers(), window())),
            (b.softmax, lambda: (value(), number())),
            (b.norm, lambda: (value(),)),
            (b.iota, lambda: (number(),)),
            (b.attention, lambda: (value(), value(), value(), {"scale": 1, "mask": value()})),
        ]
        for call, make_arguments in calls * 3:
            arguments = list(make_arguments())
            keywords = arguments.pop() if isinstance(arguments[-1], dict) else {}
            outcomes[0] += 1
            with contextlib.suppress(ValueError):
                values.append(call(*arguments, **keywords))
                b.output(f"y{len(values)}", values[-1])
                outcomes[1] += 1
        with contextlib.suppress(thimble.Error):
            thimble.compile(b.build())
    assert outcomes[0] / 20 < outcomes[1] < outcomes[0] / 2
