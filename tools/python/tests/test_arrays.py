"""Arrays of every layout and type, going in and coming out."""

import gc
import sys
import tracemalloc
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.typing import NDArray

import thimble
from models import make_model, random

Array = NDArray[Any]
NEGATE = make_model("g (float[m, n] x) => (float[m, n] y) { y = Neg(x) }")


class Exporter:
    """Offers an array through DLPack alone."""

    def __init__(self, array: Array) -> None:
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def read_only(x: Array) -> Array:
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def unaligned(x: Array) -> Array:
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "dense": lambda x: x,
    "offset": lambda x: x[1:],
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[::2, 1::3],
    "reversed": lambda x: x[::-1, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[:1], (5, x.shape[1])),
    "empty": lambda x: x[:0],
    "read_only": read_only,
}
NUMPY_LAYOUTS: dict[str, Callable[[Array], Array]] = LAYOUTS | {
    "unaligned": unaligned,
    "swapped": lambda x: x.astype(">f4"),
    "swapped_and_strided": lambda x: x.astype(">f4").T[::2],
}


@pytest.mark.parametrize(
    ("layout", "wrap"),
    [(name, np.asarray) for name in NUMPY_LAYOUTS] + [(name, Exporter) for name in LAYOUTS],
)
def test_reads_any_layout(layout: str, wrap: Callable[[Array], object]) -> None:
    x = NUMPY_LAYOUTS[layout](random(6, 35))
    before = x.astype(np.float32)
    (y,) = thimble.InferenceSession(NEGATE).run(None, {"x": wrap(x)})
    np.testing.assert_array_equal(y, -before, strict=True)
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize(
    ("prepare", "copied"),
    [(np.asarray, False), (read_only, False), (Exporter, False), (np.asfortranarray, True)],
)
def test_copies_only_what_is_not_dense(prepare: Callable[[Array], object], copied: bool) -> None:
    x = random(500, 500)
    session, feeds = thimble.InferenceSession(NEGATE), {"x": prepare(x)}
    tracemalloc.start()  # It sees NumPy's memory, in which copies are made.
    session.run(None, feeds)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (peak >= x.nbytes) == copied


@pytest.mark.parametrize(
    "dtype",
    [
        *(np.dtype(code) for code in "?bBhHiIlLqQefd"),
        *(np.dtype(getattr(ml_dtypes, name)) for name in ["bfloat16", "float8_e5m2", "int4"]),
    ],
    ids=lambda dtype: dtype.char + dtype.name,
)
def test_keeps_every_element_type(dtype: np.dtype[Any]) -> None:
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype.name))
    name = onnx.TensorProto.DataType.Name(code).lower()
    model = make_model(f"g ({name}[2, 3] x) => ({name}[3, 2] y) {{ y = Transpose(x) }}")
    x = np.array([[0, 1, -2], [3, 4, -5]]).astype(dtype)
    session = thimble.InferenceSession(model)
    (y,) = session.run(None, {"x": x})
    assert session.get_outputs()[0].type == f"tensor({name})"
    assert (y.dtype, y.tobytes()) == (dtype, x.T.tobytes())


@pytest.mark.parametrize("x", [np.float32(1.5), np.array(1.5, np.float32), 1.5], ids=type)
def test_takes_scalars(x: object) -> None:
    session = thimble.InferenceSession(make_model("g (float x) => (float y) { y = Neg(x) }"))
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], np.float32(-1.5), strict=True)


def test_refuses_too_many_axes() -> None:
    with pytest.raises(ValueError, match="'x'"):
        thimble.InferenceSession(NEGATE).run(None, {"x": np.zeros((1,) * 20, np.float32)})


def test_outputs_outlive_later_runs_and_the_session() -> None:
    session = thimble.InferenceSession(NEGATE)
    inputs = [random(300, 300, seed=seed) for seed in range(4)]
    outputs = [session.run(None, {"x": x})[0][1:] for x in inputs]
    del session
    gc.collect()
    for x, y in zip(inputs, outputs, strict=True):
        y *= 2
        np.testing.assert_array_equal(y, -2 * x[1:])


def test_outputs_share_nothing_with_inputs_or_weights() -> None:
    graph = "g (float[3] x) => (float[3] y, float[3] z) { y = Identity(x) z = Identity(w) }"
    session, x = thimble.InferenceSession(make_model(graph, w=random(3))), random(3, seed=1)
    for _ in range(2):
        y, z = session.run(None, {"x": x})
        np.testing.assert_array_equal([y, z], [random(3, seed=1), random(3)])
        y[:] = z[:] = 0


def test_keeps_no_reference_to_an_input() -> None:
    session, x = thimble.InferenceSession(NEGATE), random(2, 2)
    before = sys.getrefcount(x)
    session.run(None, {"x": x})
    session.run(None, {"x": Exporter(x)})
    with pytest.raises(ValueError, match="no input 'other'"):
        session.run(None, {"x": x, "other": x})
    assert sys.getrefcount(x) == before
