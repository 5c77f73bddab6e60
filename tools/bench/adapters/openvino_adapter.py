"""OpenVINO, tuned for latency and held to fp32. Its precompiled form is its model cache."""

import importlib
import sys
from typing import Any

import measurement
from measurement import Run, Test

# Importing the package would import its converter, which reports that over the network. A module
# that is None cannot be imported, and the package does without.
sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"]))  # type: ignore[arg-type]
openvino = importlib.import_module("openvino")


def compile_model(test: Test) -> Any:
    core = openvino.Core()
    # Left alone, it computes in 16 bits wherever the hardware can.
    settings: dict[str, object] = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    if test.device == "cpu":
        settings["INFERENCE_NUM_THREADS"] = test.threads
    if test.precompiled:
        # Given a path, it finds the cached form without reading the model.
        core.set_property({"CACHE_DIR": str(test.cache)})
        return core.compile_model(test.model, test.device.upper(), settings)
    model = core.read_model(test.model)
    if model.is_dynamic():
        model.reshape({name: list(array.shape) for name, array in test.inputs.items()})
    return core.compile_model(model, test.device.upper(), settings)


def load(test: Test) -> Run:
    compiled = compile_model(test)
    request = compiled.create_infer_request()
    for name, array in test.inputs.items():
        request.set_tensor(name, openvino.Tensor(array))
    test.output_names = test.output_names or [port.any_name for port in compiled.outputs]
    return lambda: request.infer(share_outputs=True).to_tuple()


if __name__ == "__main__":
    measurement.main(openvino.get_version, load, compile_model)
