"""Times OpenCV's dnn module for `thimble bench`: run_opencv.py MODEL INPUTS OUTPUTS THREADS."""

import json
import statistics
import sys
from time import perf_counter

import cv2
import numpy as np

WARMUP_RUNS = 3
TIMED_RUNS = 20


def main(model: str, inputs_file: str, outputs_file: str, threads: str) -> None:
    cv2.setNumThreads(int(threads))
    inputs = dict(np.load(inputs_file))
    start = perf_counter()
    net = cv2.dnn.readNetFromONNX(model)
    names = net.getUnconnectedOutLayersNames()
    load_ms = (perf_counter() - start) * 1e3

    times = []
    for _ in range(WARMUP_RUNS + TIMED_RUNS):
        start = perf_counter()
        for name, array in inputs.items():
            net.setInput(array, name)
        outputs = net.forward(names)
        times.append((perf_counter() - start) * 1e3)

    np.savez(outputs_file, **dict(zip(names, outputs, strict=True)))
    report = {
        "median_ms": statistics.median(times[WARMUP_RUNS:]),
        "samples_ms": times[WARMUP_RUNS:],
        "load_ms": load_ms,
        "first_run_ms": times[0],
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
