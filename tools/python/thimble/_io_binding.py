"""OrtValue and IOBinding, as ONNX Runtime's users know them."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from thimble._core import RemoteContext, RemoteTensor, Tensor
from thimble.errors import Error, InvalidArgument

if TYPE_CHECKING:
    from thimble._session import InferenceSession

# ONNX's number and name, and the name in NumPy or ml_dtypes.
_ELEMENT_TYPES = [
    (1, "float", "float32"),
    (2, "uint8", "uint8"),
    (3, "int8", "int8"),
    (4, "uint16", "uint16"),
    (5, "int16", "int16"),
    (6, "int32", "int32"),
    (7, "int64", "int64"),
    (9, "bool", "bool"),
    (10, "float16", "float16"),
    (11, "double", "float64"),
    (12, "uint32", "uint32"),
    (13, "uint64", "uint64"),
    (16, "bfloat16", "bfloat16"),
    (17, "float8e4m3fn", "float8_e4m3fn"),
    (18, "float8e4m3fnuz", "float8_e4m3fnuz"),
    (19, "float8e5m2", "float8_e5m2"),
    (20, "float8e5m2fnuz", "float8_e5m2fnuz"),
    (21, "uint4", "uint4"),
    (22, "int4", "int4"),
    (23, "float4e2m1", "float4_e2m1fn"),
    (24, "float8e8m0", "float8_e8m0fnu"),
    (25, "uint2", "uint2"),
    (26, "int2", "int2"),
]
_NUMPY_NAMES: dict[int | str, str] = {
    key: name for number, onnx, name in _ELEMENT_TYPES for key in (number, f"tensor({onnx})")
}
_ONNX_TYPES = {name: (number, f"tensor({onnx})") for number, onnx, name in _ELEMENT_TYPES}


def _from_onnx(element_type: int | str) -> np.dtype[Any]:
    if element_type not in _NUMPY_NAMES:
        raise InvalidArgument(f"a value of type {element_type} cannot be bound")
    name = _NUMPY_NAMES[element_type]
    dtype: np.dtype[Any] = np.dtype(
        getattr(np, name, None) or getattr(__import__("ml_dtypes"), name)
    )
    return dtype


def _to_dtype(element_type: DTypeLike | int) -> np.dtype[Any]:
    return _from_onnx(element_type) if isinstance(element_type, int) else np.dtype(element_type)


def _is_host(device_type: str) -> bool:
    if device_type.lower() not in ("cpu", "opencl", "gpu"):
        raise InvalidArgument(f"the device type must be 'cpu' or 'opencl', but got '{device_type}'")
    return device_type.lower() == "cpu"


def _context(device_type: str, device_id: int) -> RemoteContext | None:
    return None if _is_host(device_type) else RemoteContext.default(f"opencl:{device_id}")


def _zeros(context: RemoteContext | None, dtype: DTypeLike, shape: Sequence[int]) -> Tensor:
    return context.create_tensor(dtype, shape) if context else Tensor(dtype, shape)


def _at(
    context: RemoteContext | None, dtype: np.dtype[Any], shape: Sequence[int], at: int
) -> Tensor:
    """Over the caller's memory, which on OpenCL is a cl_mem."""
    if context:
        return context.wrap_buffer(at, dtype, shape)
    if min(shape, default=1) <= 0:
        return Tensor(dtype, shape)
    if at == 0:
        raise InvalidArgument("buffer_ptr is null")
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(at)
    return Tensor(np.frombuffer(memoryview(memory), dtype).reshape(shape), shared_memory=True)


class OrtValue:
    """A tensor on the host or on a device. Its constructor takes a thimble.Tensor."""

    def __init__(self, tensor: Tensor) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError("expected a Tensor; for an array, use OrtValue.ortvalue_from_numpy")
        self._tensor = tensor

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """On the host, it shares an array that is contiguous and writable."""
        if context := _context(device_type, device_id):
            tensor = context.create_tensor(numpy_obj.dtype, numpy_obj.shape)
            tensor.copy_from(numpy_obj)
            return cls(tensor)
        shared = numpy_obj.flags.carray and numpy_obj.dtype.isnative
        return cls(Tensor(numpy_obj, shared_memory=shared))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        return cls(_zeros(_context(device_type, device_id), _to_dtype(element_type), shape))

    def data_ptr(self) -> int:
        """On OpenCL, the cl_mem."""
        if isinstance(self._tensor, RemoteTensor):
            return int(self._tensor.parameters["MEM_HANDLE"])
        return int(self._tensor.data.ctypes.data)

    def device_name(self) -> str:
        return "opencl" if self._tensor.is_remote else "cpu"

    def shape(self) -> list[int]:
        return self._tensor.shape

    def data_type(self) -> str:
        return _ONNX_TYPES[self._tensor.dtype.name][1]

    def element_type(self) -> int:
        return _ONNX_TYPES[self._tensor.dtype.name][0]

    def tensor_size_in_bytes(self) -> int:
        return self._tensor.byte_size

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def numpy(self) -> NDArray[Any]:
        """Shares the elements on the host, and copies them from a device."""
        return self._tensor.numpy() if self._tensor.is_remote else self._tensor.data

    def update_inplace(self, np_arr: "NDArray[Any] | OrtValue") -> None:
        """Writes over the elements, of which there must be as many as before."""
        source = np_arr.numpy() if isinstance(np_arr, OrtValue) else np_arr
        if source.size != self._tensor.size:
            raise InvalidArgument(f"expected {self._tensor.size} elements, but got {source.size}")
        self._tensor.copy_from(source.reshape(self.shape()))


class IOBinding:
    """The inputs of a session's runs, and the places for their outputs."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, object] = {}
        # The value to write, or else where each run is to make one.
        self._places: dict[str, OrtValue | RemoteContext | None] = {}
        self._results: dict[str, OrtValue] = {}

    def _context(self, device_type: str) -> RemoteContext | None:
        return (
            None if _is_host(device_type) else RemoteContext.default(self._session._session.device)
        )

    def _bind_input(self, name: str, value: object) -> None:
        if all(port.name != name for port in self._session.get_inputs()):
            raise InvalidArgument(f"the model has no input '{name}'")
        self._inputs[name] = value

    def _bind_output(self, name: str, place: OrtValue | RemoteContext | None) -> None:
        if all(port.name != name for port in self._session.get_outputs()):
            raise InvalidArgument(f"the model has no output '{name}'")
        self._places[name] = place
        self._results.pop(name, None)
        if isinstance(place, OrtValue):
            self._results[name] = place

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._bind_input(name, arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Reads your memory in place. A device other than the CPU is the session's."""
        tensor = _at(self._context(device_type), _to_dtype(element_type), shape, buffer_ptr)
        self._bind_input(name, OrtValue(tensor))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new value on that device."""
        context = self._context(device_type)
        if buffer_ptr is None:
            self._bind_output(name, context)
        elif element_type is None or shape is None:
            raise InvalidArgument("with buffer_ptr, element_type and shape must be given")
        else:
            tensor = _at(context, _to_dtype(element_type), shape, buffer_ptr)
            self._bind_output(name, OrtValue(tensor))

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Has no effect: every copy is done when its call returns."""

    def synchronize_outputs(self) -> None:
        """Has no effect: every run is done when its call returns."""

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        if missing := [name for name in self._places if name not in self._results]:
            raise Error(f"output '{missing[0]}' has no value before a run")
        return [self._results[name] for name in self._places]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value._tensor.numpy() for value in self.get_outputs()]

    def _is_also_input(self, value: OrtValue) -> bool:
        tensor = value._tensor
        for given in self._inputs.values():
            if not isinstance(given, OrtValue):
                shared = not tensor.is_remote and np.may_share_memory(
                    np.asarray(given), tensor.data
                )
            elif tensor.is_remote or given._tensor.is_remote:
                shared = given.data_ptr() == value.data_ptr()
            else:
                shared = np.may_share_memory(given.numpy(), tensor.data)
            if shared:
                return True
        return False

    def _run(self) -> None:
        if not self._places:
            raise InvalidArgument("at least one output must be bound")
        written: dict[str, OrtValue] = {}
        for port in self._session.get_outputs():
            place = self._places.get(port.name)
            if isinstance(place, OrtValue):
                if not self._is_also_input(place):
                    written[port.name] = place
                    continue
                place = self._context(place.device_name())
            written[port.name] = OrtValue(_zeros(place, _from_onnx(port.type), [0]))
        # A Tensor takes its result's shape, while a value that was bound must have it.
        self._session._session.run_into(
            self._inputs,
            {
                name: value if value is self._places.get(name) else value._tensor
                for name, value in written.items()
            },
        )
        for name, place in self._places.items():
            result = written[name]
            if not isinstance(place, OrtValue):
                self._results[name] = result
            elif place.shape() != result.shape():
                raise InvalidArgument(
                    f"output '{name}' has shape {result.shape()}, not {place.shape()}"
                )
            elif place is not result:
                place._tensor.copy_from(result)
