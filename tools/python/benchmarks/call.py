"""Times InferenceSession.run on a model of one node, in Thimble and in ONNX Runtime."""

import functools
import statistics
import timeit

import numpy as np
import onnx
import onnxruntime

import thimble

ROUNDS = 31
SECONDS_PER_ROUND = 0.01


def compare(declared: str, shape: tuple[int, ...]) -> None:
    graph = f"g (float[{declared}] x) => (float[{declared}] y) {{ y = Relu(x) }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {graph}')
    feeds = {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
    timers = []
    for runtime in (thimble, onnxruntime):
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # An idle pool would spin during the other's round.
        session = runtime.InferenceSession(model.SerializeToString(), options)
        np.testing.assert_array_equal(session.run(None, feeds)[0], np.maximum(feeds["x"], 0))
        timers.append(timeit.Timer(functools.partial(session.run, None, feeds)))
    calls = max(1, round(SECONDS_PER_ROUND * 20 / timers[1].timeit(20)))
    # They take turns, so that a busy machine slows both alike.
    rounds = [[timer.timeit(calls) / calls * 1e6 for timer in timers] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"| `[{declared}]` | {ours:.1f} µs | {theirs:.1f} µs | {ours / theirs:.2f} |")


def main() -> None:
    print(f"| Relu on | Thimble | ONNX Runtime {onnxruntime.__version__} | Ratio |")
    print("| --- | ---: | ---: | ---: |")
    compare("1, 4", (1, 4))
    compare("batch, 4", (1, 4))
    compare("1, 3, 224, 224", (1, 3, 224, 224))


if __name__ == "__main__":
    main()
