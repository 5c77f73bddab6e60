"""Builds a model in code."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from thimble import _core
from thimble.errors import InvalidArgument

# A number, or an expression such as "batch" or "past + 1".
Size = int | str


class Value:
    """A tensor of a graph that is being built. Its operators broadcast as NumPy's do."""

    __array_ufunc__ = None  # So that `array * value` comes to __rmul__.

    def __init__(self, builder: "Builder", number: int) -> None:
        self._builder = builder
        self._number = number

    @property
    def shape(self) -> list[Size]:
        return self._builder._graph.shape(self._number)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._builder._graph.dtype(self._number)

    def __repr__(self) -> str:
        return f"<thimble.Value {self.dtype}{self.shape}>"

    def __bool__(self) -> bool:
        raise TypeError("a value is not known until the model runs; use map('select', ...)")

    def __neg__(self) -> "Value":
        return self._builder.map("neg", self)

    def __add__(self, other: "Operand") -> "Value":
        return self._builder.map("add", self, other)

    def __radd__(self, other: "Operand") -> "Value":
        return self._builder.map("add", other, self)

    def __sub__(self, other: "Operand") -> "Value":
        return self._builder.map("sub", self, other)

    def __rsub__(self, other: "Operand") -> "Value":
        return self._builder.map("sub", other, self)

    def __mul__(self, other: "Operand") -> "Value":
        return self._builder.map("mul", self, other)

    def __rmul__(self, other: "Operand") -> "Value":
        return self._builder.map("mul", other, self)

    def __truediv__(self, other: "Operand") -> "Value":
        return self._builder.map("div", self, other)

    def __rtruediv__(self, other: "Operand") -> "Value":
        return self._builder.map("div", other, self)

    def __matmul__(self, other: "Operand") -> "Value":
        return self._builder.matmul(self, other)

    def __rmatmul__(self, other: "Operand") -> "Value":
        return self._builder.matmul(other, self)


# An array or a number becomes a constant.
Operand = Value | NDArray[Any] | np.generic | float


def _axis(x: Value, axis: int) -> int:
    return axis + len(x.shape) if -len(x.shape) <= axis < 0 else axis


def _window(
    size: Sequence[int],
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    padding: Sequence[tuple[int, int]] | None,
) -> _core.Window:
    ones = [1] * len(size)
    pairs = padding or [(0, 0)] * len(size)
    low, high = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    return _core.Window(size, strides or ones, dilations or ones, low, high)


class Builder:
    """Each call adds to one graph, or raises and changes nothing. docs/ir.md defines the ops."""

    def __init__(self) -> None:
        self._graph = _core.Graph()

    def _of(self, x: Operand, like: Value | None = None) -> int:
        if isinstance(x, Value):
            if x._builder is not self:
                raise InvalidArgument("the value belongs to another builder")
            return x._number
        if like is not None and type(x) in (int, float):
            if isinstance(x, float) and like.dtype.kind in "iub":
                raise InvalidArgument(f"{x} cannot be an operand beside {like.dtype}")
            x = np.array(x, like.dtype)
        return self.constant(x)._number

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[Size]) -> Value:
        return Value(self, self._graph.input(name, dtype, shape))

    def output(self, name: str, x: Operand) -> None:
        self._graph.output(name, self._of(x))

    def build(self, name: str = "graph") -> _core.Model:
        """The model so far. `name` stands for it in messages, and names its exported files."""
        return self._graph.build(name)

    def constant(self, value: object) -> Value:
        """A copy of `value`, which is part of the architecture."""
        return self.weight("", value)

    def weight(self, name: str, value: object) -> Value:
        """A copy of `value`, which export_weights can replace."""
        return Value(self, self._graph.constant(name, _core.Tensor(value)))

    def dims(self, sizes: Sequence[Size]) -> Value:
        """The sizes as a vector of int64."""
        return Value(self, self._graph.dims(sizes))

    def iota(self, size: Size) -> Value:
        return Value(self, self._graph.iota(size))

    def map(self, function: str, *operands: Operand) -> Value:
        """Such as "tanh", "max" or "select". A Python number takes the type of the last value."""
        typed = operands[1:] if function == "select" else operands
        like = next((x for x in reversed(typed) if isinstance(x, Value)), None)
        return Value(self, self._graph.map(function, [self._of(x, like) for x in operands]))

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        return Value(self, self._graph.cast(self._of(x), dtype))

    def reshape(self, x: Value, shape: Sequence[Size]) -> Value:
        return Value(self, self._graph.reshape(self._of(x), shape))

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        return Value(self, self._graph.transpose(self._of(x), perm))

    def broadcast(self, x: Operand, shape: Sequence[Size]) -> Value:
        return Value(self, self._graph.broadcast(self._of(x), shape))

    def slice(self, x: Value, axis: int, start: Size, size: Size, step: int = 1) -> Value:
        return Value(self, self._graph.slice(self._of(x), _axis(x, axis), start, size, step))

    def pad(self, x: Value, low: Sequence[Size], high: Sequence[Size], fill: Operand = 0) -> Value:
        return Value(self, self._graph.pad(self._of(x), self._of(fill, x), low, high))

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        numbers = [self._of(part) for part in parts]
        return Value(self, self._graph.concat(numbers, _axis(parts[0], axis) if parts else axis))

    def gather(self, x: Value, *indices: Operand, axis: int = 0) -> Value:
        """Indexes the axes from `axis` on, as x[:, i, j] does in NumPy."""
        numbers = [self._of(index) for index in indices]
        return Value(self, self._graph.gather(self._of(x), numbers, _axis(x, axis)))

    def scatter(
        self, x: Value, updates: Operand, *indices: Operand, axis: int = 0, combine: str = "replace"
    ) -> Value:
        """`combine` is replace, add, mul, min or max."""
        numbers = [self._of(index) for index in indices]
        result = self._graph.scatter(
            self._of(x), self._of(updates), numbers, _axis(x, axis), combine
        )
        return Value(self, result)

    def reduce(self, kind: str, x: Value, axes: Sequence[int]) -> Value:
        """`kind` is sum, mean, prod, min, max, argmin or argmax. The axes keep a size of 1."""
        return Value(self, self._graph.reduce(kind, self._of(x), [_axis(x, axis) for axis in axes]))

    def scan(self, kind: str, x: Value, axis: int) -> Value:
        """The running sum or prod."""
        return Value(self, self._graph.scan(kind, self._of(x), _axis(x, axis)))

    def argsort(self, x: Value, axis: int = -1, *, descending: bool = False) -> Value:
        return Value(self, self._graph.sort(self._of(x), _axis(x, axis), descending))

    def matmul(self, a: Operand, b: Operand) -> Value:
        return Value(self, self._graph.matmul(self._of(a), self._of(b)))

    def conv(
        self,
        x: Value,
        filters: Value,
        *,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        padding: Sequence[tuple[int, int]] | None = None,
        groups: int = 1,
    ) -> Value:
        """`x` is [N, C, spatial...], and `filters` [M, C / groups, window...]."""
        window = _window([int(size) for size in filters.shape[2:]], strides, dilations, padding)
        return Value(self, self._graph.conv(self._of(x), self._of(filters), window, groups))

    def pool(
        self,
        kind: str,
        x: Value,
        size: Sequence[int],
        *,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        padding: Sequence[tuple[int, int]] | None = None,
    ) -> Value:
        """The max or sum of each window."""
        window = _window(size, strides, dilations, padding)
        return Value(self, self._graph.pool(kind, self._of(x), window))

    def softmax(self, x: Value, axis: int = -1) -> Value:
        return Value(self, self._graph.softmax(self._of(x), _axis(x, axis)))

    def norm(self, x: Value, *, epsilon: float = 1e-5, center: bool = True) -> Value:
        """Over the last axis: layer normalisation with `center`, RMS normalisation without."""
        return Value(self, self._graph.norm(self._of(x), epsilon, center))

    def attention(
        self, q: Value, k: Value, v: Value, *, scale: float, mask: Operand | None = None
    ) -> Value:
        """Each is [batch, length, heads, size]. The mask is added to the scores."""
        added = None if mask is None else self._of(mask)
        return Value(
            self, self._graph.attention(self._of(q), self._of(k), self._of(v), added, scale)
        )
