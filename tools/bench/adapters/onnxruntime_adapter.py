"""ONNX Runtime, with every graph optimisation on. Its precompiled form is an .ort file."""

from functools import partial
from typing import Any

import onnxruntime

import measurement
from measurement import Run, Test

PROVIDERS = {
    "cpu": ("CPUExecutionProvider", {}),
    "cuda": ("CUDAExecutionProvider", {"use_tf32": "0"}),
}


def open_session(test: Test, path: str, options: Any) -> Any:
    if test.device not in PROVIDERS:
        raise SystemExit(f"expected the device cpu or cuda, but got '{test.device}'")
    options.intra_op_num_threads = test.threads
    provider = PROVIDERS[test.device]
    session = onnxruntime.InferenceSession(path, options, providers=[provider])
    # It would fall back to the CPU with only a warning.
    if session.get_providers()[0] != provider[0]:
        raise SystemExit(f"this ONNX Runtime cannot use {provider[0]}")
    return session


def precompile(test: Test) -> None:
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(test.cache / "model.ort")
    open_session(test, test.model, options)


def load(test: Test) -> Run:
    options = onnxruntime.SessionOptions()
    path = test.model
    if test.precompiled:
        path = str(test.cache / "model.ort")
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = open_session(test, path, options)
    test.output_names = [output.name for output in session.get_outputs()]
    return partial(session.run, test.output_names, test.inputs)


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    measurement.main(
        lambda: f"{onnxruntime.__version__}\n{onnxruntime.get_build_info()}", load, precompile
    )
