"""Thimble as an `onnx.backend`. Importing it needs the package `onnx`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from thimble._providers import CPU, OPENCL, get_available_providers
from thimble._session import InferenceSession
from thimble.errors import InvalidArgument


class BackendRep(base.BackendRep):
    """A prepared model."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._inputs = [port.name for port in session.get_inputs()]
        self._outputs = base.namedtupledict(
            "Outputs", [port.name for port in session.get_outputs()]
        )

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name, in order, or one alone. The outputs go by position or name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._inputs):
                raise InvalidArgument(
                    f"the model takes {len(self._inputs)} inputs, but got {len(values)}"
                )
            inputs = dict(zip(self._inputs, values, strict=True))
        return self._outputs(*self.session.run(None, inputs))


class Backend(base.Backend):
    """Its devices are "CPU", "OPENCL" and "OPENCL:N"."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind = device.partition(":")[0]
        return kind == "CPU" or (kind == "OPENCL" and OPENCL in get_available_providers())

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Takes a ModelProto or what InferenceSession takes, and that class's keywords."""
        if not cls.supports_device(device):
            raise InvalidArgument(f"the device {device!r} is not available")
        kind, _, index = device.partition(":")
        provider = CPU if kind == "CPU" else (OPENCL, {"device_id": index or "0"})
        if isinstance(model, onnx.ModelProto):
            model = model.SerializeToString()
        # ONNX's runner passes on the tolerances of its own comparison.
        options = {key: value for key, value in kwargs.items() if key not in ("atol", "rtol")}
        return BackendRep(InferenceSession(model, providers=[provider], **options))

    @classmethod
    def run_model(
        cls, model: Any, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, at `opset_version` or else the newest."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        feeds = {name: np.asarray(value) for name, value in inputs.items()}
        helper = onnx.helper
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], node.op_type, ports, results)
        return cls.run_model(
            helper.make_model(graph, opset_imports=[opset]), feeds, device, **kwargs
        )


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run = run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
