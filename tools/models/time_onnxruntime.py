"""Times ONNX Runtime on a model folder as `thimble run --repeat N --json` times Thimble."""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np
import onnxruntime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--repeat", type=int, required=True)
    arguments = parser.parse_args()

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    session = onnxruntime.InferenceSession(
        arguments.folder / "model.onnx", options, providers=["CPUExecutionProvider"]
    )
    inputs = dict(np.load(arguments.folder / "inputs.npz"))
    times = []
    for _ in range(1 + arguments.repeat):
        start = time.perf_counter()
        session.run(None, inputs)
        times.append((time.perf_counter() - start) * 1e3)
    print(json.dumps({"median_ms": statistics.median(times[1:])}))


if __name__ == "__main__":
    main()
