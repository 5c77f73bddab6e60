"""Tensors, remote contexts and remote tensors, with PyOpenCL's own objects."""

import gc
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
import pytest

import thimble
from models import make_model, random
from thimble import RemoteContext, RemoteTensor, Tensor

DOUBLE = make_model("g (float[m, n] x) => (float[m, n] y) { y = Add(x, x) }")
CUBE = np.arange(64, dtype=np.float32).reshape(4, 4, 4)


@pytest.fixture(scope="module")
def queue() -> Any:
    return cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))


@pytest.fixture(scope="module")
def context(queue: Any) -> RemoteContext:
    return RemoteContext.from_queue(queue)


def upload(context: RemoteContext, array: Any) -> RemoteTensor:
    tensor = context.create_tensor(array.dtype, array.shape)
    tensor.copy_from(array)
    return tensor


def runner_on(context: RemoteContext, model: bytes = DOUBLE) -> thimble.Runner:
    return thimble.Runner(thimble.compile(model, thimble.CompileOptions(device=context)))


def test_cpu_has_no_context() -> None:
    message = "Not Implemented: remote contexts are not supported by the CPU backend"
    with pytest.raises(RuntimeError, match=message):
        RemoteContext.default("cpu")


def test_default_context() -> None:
    context = RemoteContext.default("GPU")
    assert "GPU" in context.device_name
    assert list(context.parameters) == ["CONTEXT_TYPE", "OCL_CONTEXT", "OCL_QUEUE"]
    tensor = context.create_tensor(np.float32, [1, 2, 3])
    assert isinstance(tensor, Tensor)
    assert "GPU" in tensor.device_name
    assert list(tensor.parameters) == ["MEM_HANDLE", "OCL_CONTEXT", "SHARED_MEM_TYPE"]
    assert (tensor.size, tensor.byte_size, tensor.strides) == (6, 24, [24, 12, 4])


@pytest.mark.parametrize("null", [None, 0])
@pytest.mark.parametrize("source", ["from_context", "from_queue", "from_va_display"])
def test_null_handles(source: str, null: object) -> None:
    with pytest.raises(RuntimeError, match="user handle is nullptr!"):
        getattr(RemoteContext, source)(null)


def test_handles_of_the_wrong_kind(queue: Any, context: RemoteContext) -> None:
    for wrong in (queue, "context", -1, 1.5):
        with pytest.raises(TypeError, match="expected a Context"):
            RemoteContext.from_context(wrong)
    with pytest.raises(TypeError):
        RemoteContext.from_va_display(queue)
    with pytest.raises(TypeError):
        context.wrap_buffer(queue, np.float32, [1])
    with pytest.raises(RuntimeError):
        context.wrap_nv12_surface(1)


def test_retains_and_releases_the_callers_handles(queue: Any) -> None:
    own = cl.CommandQueue(queue.context)
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 24)
    before = (own.reference_count, buffer.reference_count)
    context = RemoteContext.from_queue(own)
    assert context.parameters["OCL_QUEUE"] == own.int_ptr
    tensor = context.wrap_buffer(buffer.int_ptr, np.float32, [6])
    del context
    assert own.reference_count > before[0]
    assert buffer.reference_count > before[1]
    del tensor
    gc.collect()
    assert (own.reference_count, buffer.reference_count) == before
    wrapped = RemoteContext.from_context(queue.context, queue.device)
    assert wrapped.parameters["OCL_CONTEXT"] == queue.context.int_ptr


def test_only_a_context_makes_a_remote_tensor() -> None:
    for arguments in [(CUBE,), (), (np.float32, [2]), (Tensor(CUBE), [0, 0, 0], [1, 1, 1])]:
        with pytest.raises(TypeError, match=r"^No constructor defined!$"):
            RemoteTensor(*arguments)


@pytest.mark.parametrize("attribute", ["data", "bytes_data", "str_data"])
def test_the_host_cannot_reach_remote_elements(context: RemoteContext, attribute: str) -> None:
    tensor = upload(context, CUBE)
    for each in (
        tensor,
        RemoteTensor(tensor, [1, 1, 1], [2, 3, 3]),
        Tensor(tensor, [0] * 3, [1] * 3),
    ):
        with pytest.raises(RuntimeError, match=r"This function is not implemented\."):
            getattr(each, attribute)


def test_host_tensors(context: RemoteContext) -> None:
    pinned = context.create_host_tensor(np.float32, [2, 3])
    assert type(pinned) is Tensor
    pinned.data[:] = 7
    assert pinned.bytes_data == np.full(6, 7, np.float32).tobytes()
    array = CUBE.copy()
    assert not np.shares_memory(Tensor(array).data, array)
    view = Tensor(Tensor(array, shared_memory=True), [1, 2, 1], [3, 4, 4])
    view.data[:] = -1
    assert (array == -1).sum() == 12
    assert len(view.bytes_data) == 48
    with pytest.raises(ValueError, match="writable"):
        Tensor(np.broadcast_to(array, array.shape), shared_memory=True)
    with pytest.raises(ValueError, match="no strings"):
        _ = pinned.str_data


def test_set_shape(queue: Any, context: RemoteContext) -> None:
    tensor = context.create_tensor(np.float32, [1, 2, 3])
    handle = tensor.parameters["MEM_HANDLE"]
    tensor.set_shape([1, 1, 1])
    assert (tensor.size, tensor.byte_size, tensor.strides) == (1, 4, [4, 4, 4])
    assert tensor.parameters["MEM_HANDLE"] == handle
    tensor.set_shape([64, 64])
    assert tensor.parameters["MEM_HANDLE"] != handle
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 8)
    for fixed in (context.wrap_buffer(buffer, np.float32, [1, 2]), Tensor(tensor, [0, 0], [1, 2])):
        with pytest.raises(ValueError, match=r"cannot grow|only shrink"):
            fixed.set_shape([1, 3])
    with pytest.raises(ValueError, match="-1"):
        tensor.set_shape([-1])


@pytest.mark.parametrize("call", ["copy_to", "copy_from"])
@pytest.mark.parametrize(("from_device", "to_device"), [(False, True), (True, False), (True, True)])
def test_copies(context: RemoteContext, call: str, from_device: bool, to_device: bool) -> None:
    def place(array: Any, on_device: bool) -> Tensor:
        return upload(context, array) if on_device else Tensor(array)

    def copy(source: Tensor, destination: Tensor) -> None:
        source.copy_to(destination) if call == "copy_to" else destination.copy_from(source)

    source = place(random(1, 2, 3), from_device)
    destination = place(random(1, 1, 1), to_device)
    copy(source, destination)
    assert destination.is_remote == to_device
    np.testing.assert_array_equal(destination.numpy(), random(1, 2, 3))
    with pytest.raises(ValueError, match="f32 into one of i32"):
        copy(source, place(np.zeros((1, 2, 3), np.int32), to_device))


def test_regions_touch_nothing_outside(context: RemoteContext) -> None:
    corners = np.sort(np.random.default_rng(0).integers(0, 5, (20, 2, 3)), axis=1).tolist()
    for begin, end in [([0, 0, 0], [3, 4, 4]), ([1, 2, 1], [3, 4, 4]), *corners]:
        region = tuple(map(slice, begin, end))
        source = RemoteTensor(upload(context, CUBE), begin, end)  # It keeps its parent alive.
        np.testing.assert_array_equal(source.numpy(), CUBE[region])
        whole = upload(context, -CUBE)
        source.copy_to(RemoteTensor(whole, begin, end))
        expected = -CUBE
        expected[region] = CUBE[region]
        np.testing.assert_array_equal(whole.numpy(), expected)
    outer = RemoteTensor(upload(context, CUBE), [1, 1, 0], [4, 4, 4])
    nested = RemoteTensor(outer, [1, 0, 2], [2, 3, 3])
    np.testing.assert_array_equal(nested.numpy(), CUBE[2:3, 1:4, 2:3])
    with pytest.raises(ValueError, match="no region"):
        RemoteTensor(outer, [0, 0, 0], [4, 4, 4])


def test_a_model_runs_between_the_callers_kernels(queue: Any, context: RemoteContext) -> None:
    source = "kernel void ramp(global float* x) { x[get_global_id(0)] += get_global_id(0); }"
    ramp = cl.Kernel(cl.Program(queue.context, source).build(), "ramp")
    x = random(2, 3)
    flags = cl.mem_flags.READ_WRITE
    before = cl.Buffer(queue.context, flags | cl.mem_flags.COPY_HOST_PTR, hostbuf=x)
    after = cl.Buffer(queue.context, flags, x.nbytes)
    ramp(queue, (6,), None, before)
    runner_on(context).run_into(
        {"x": context.wrap_buffer(before, np.float32, [2, 3])},
        {"y": context.wrap_buffer(after, np.float32, [2, 3])},
    )
    ramp(queue, (6,), None, after)
    y = np.empty_like(x)
    cl.enqueue_copy(queue, y, after)
    np.testing.assert_allclose(y, 2 * x + 3 * np.arange(6).reshape(2, 3), rtol=1e-6)


def test_an_image_binds_as_an_input(queue: Any, context: RemoteContext) -> None:
    rows = random(3, 8, 4)
    image = cl.create_image(
        queue.context,
        cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR,
        cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT),
        shape=(5, 3),
        pitches=(rows.strides[0],),
        hostbuf=rows,
    )
    model = make_model("g (float[1, h, w, 4] x) => (float[1, h, w, 4] y) { y = Add(x, x) }")
    y = runner_on(context, model).run({"x": context.wrap_image(image)})["y"]
    np.testing.assert_array_equal(y[0], 2 * rows[:, :5])


def test_an_export_loads_into_a_context(context: RemoteContext, tmp_path: Path) -> None:
    thimble.export(
        DOUBLE, tmp_path, thimble.CompileOptions(device=thimble.offline_device("opencl"))
    )
    runner = thimble.Runner(thimble.Executable.load(tmp_path, device=context))
    y = context.create_tensor(np.float32, [0])
    runner.run_into({"x": upload(context, CUBE[0])}, {"y": y})
    np.testing.assert_array_equal(y.numpy(), 2 * CUBE[0])
    with pytest.raises(ValueError, match="another context"):
        runner.run({"x": upload(RemoteContext.default("opencl"), CUBE[0])})
    with pytest.raises(ValueError, match="remote tensor"):
        thimble.InferenceSession(DOUBLE).run(None, {"x": y})
