"""IOBinding and OrtValue. On the CPU, each test also runs on ONNX Runtime."""

from typing import Any

import numpy as np
import onnxruntime
import pytest

import thimble
from models import make_model, random

MODEL = make_model("""
    g (float[n, 3] x, float[n, 3] h) => (float[n, 3] sum, float[n, 3] product) {
        sum = Add(x, h)
        product = Mul(x, h)
    }""")
X, H = random(2, 3), random(2, 3, seed=1)
REFUSED = (RuntimeError, onnxruntime.capi.onnxruntime_pybind11_state.Fail)


@pytest.fixture(params=[thimble, onnxruntime], ids=lambda module: module.__name__)
def ort(request: pytest.FixtureRequest) -> Any:
    return request.param


def bound(ort: Any, session: Any = None, **keywords: Any) -> tuple[Any, Any]:
    session = session or ort.InferenceSession(MODEL, **keywords)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_cpu_input("h", H)
    return session, binding


def test_gives_the_bound_outputs_in_their_order(ort: Any) -> None:
    session, binding = bound(ort)
    binding.bind_output("product")
    binding.bind_output("sum", "cpu")
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [X * H, X + H])
    product = binding.get_outputs()[0]
    _, second = bound(ort, session)
    second.bind_output("product")
    second.clear_binding_outputs()
    second.bind_output("sum")
    second.bind_ortvalue_input("h", product)
    session.run_with_iobinding(second)
    np.testing.assert_array_equal(second.copy_outputs_to_cpu(), [X + X * H])
    np.testing.assert_array_equal(product.numpy(), X * H)


def test_reads_and_writes_memory_by_address(ort: Any) -> None:
    session, binding = bound(ort)
    x, y = np.empty_like(X), np.empty_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("sum", "cpu", 0, 1, y.shape, y.ctypes.data)
    for factor in (2, 3):
        x[:] = factor * X
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(y, x + H)


def test_an_output_may_be_bound_to_its_input(ort: Any) -> None:
    session, binding = bound(ort)
    h = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    h.update_inplace(H)
    binding.bind_ortvalue_input("h", h)
    binding.bind_ortvalue_output("sum", h)
    for _ in range(2):
        session.run_with_iobinding(binding)
    np.testing.assert_array_equal(h.numpy(), H + X + X)


def test_describes_a_value(ort: Any) -> None:
    array = np.arange(6).reshape(2, 3)
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert value.data_ptr() == array.ctypes.data
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(int64)", 7)
    assert (value.device_name(), value.is_tensor(), value.tensor_size_in_bytes()) == (
        "cpu",
        True,
        48,
    )
    np.testing.assert_array_equal(ort.OrtValue.ortvalue_from_numpy(array.T).numpy(), array.T)
    with pytest.raises(RuntimeError):
        value.update_inplace(array[0])


def test_refuses_what_does_not_fit(ort: Any) -> None:
    session, binding = bound(ort)
    with pytest.raises(REFUSED):
        session.run_with_iobinding(binding)
    for shape, dtype in [([1, 3], np.float32), ([3, 3], np.float32), ([2, 3], np.int32)]:
        binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_shape_and_type(shape, dtype))
        with pytest.raises(REFUSED):
            session.run_with_iobinding(binding)
    binding.bind_output("sum")
    binding.clear_binding_inputs()
    with pytest.raises(REFUSED):
        session.run_with_iobinding(binding)


def test_names_a_wrong_name_or_device() -> None:
    _, binding = bound(thimble)
    with pytest.raises(ValueError, match="no input 'z'"):
        binding.bind_cpu_input("z", X)
    with pytest.raises(ValueError, match="no output 'z'"):
        binding.bind_output("z")
    with pytest.raises(ValueError, match="'cuda'"):
        binding.bind_output("sum", "cuda")
    with pytest.raises(ValueError, match="null"):
        binding.bind_input("x", "cpu", 0, np.float32, [2, 3], 0)


def test_values_stay_on_the_device() -> None:
    session, binding = bound(thimble, providers=["OpenCLExecutionProvider"])
    x = thimble.OrtValue.ortvalue_from_numpy(X, "opencl", 0)
    binding.bind_input("x", "opencl", 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_output("sum", "opencl")
    for _ in range(2):
        session.run_with_iobinding(binding)
        (h,) = binding.get_outputs()
        assert h.device_name() == "opencl"
        binding.bind_ortvalue_input("h", h)
    binding.bind_ortvalue_output("sum", h)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(h.numpy(), H + X + X + X)
