"""Trains each model that export_training.py wrote, and compares the run with PyTorch's.

losses    the largest difference of a step's loss
changes   the worst weight or running statistic: how far its change is from PyTorch's, over that
logits    what ONNX Runtime makes of the saved file, against the model that PyTorch trained
runtime   the same, against what Thimble makes of that file
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

import folders
from training_settings import Settings

# Rounding moves a few activations across the kink of a ReLU or a pool, which changes their whole
# gradient. A layer that is frozen by mistake is off by 1.
LIMITS = {"losses": 2e-3, "changes": 5e-2, "logits": 5e-3, "runtime": 1e-4}

Array = NDArray[np.float64]


def read_weights(path: Path) -> dict[str, Array]:
    """The initializers, also under the names that Identity nodes give them."""
    graph = onnx.load(path).graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]]
    return weights


def worst_change(folder: Path, saved: Path) -> tuple[float, str]:
    before, after = read_weights(folder / "model.onnx"), read_weights(saved)
    with np.load(folder / "weights.npz") as arrays:
        expected = dict(arrays)
    for name in expected.keys() - after.keys():
        # The file holds tied weights once.
        if not any(np.array_equal(expected[name], expected.get(other, ())) for other in after):
            raise folders.RunError(f"weight {name} is missing")

    def size(x: Array) -> float:
        return float(np.sqrt(np.mean(np.square(x, dtype=np.float64))))

    changes = {name: size(expected[name] - before[name]) for name in expected.keys() & after.keys()}
    # A weight whose true gradient is 0, such as the bias of attention's keys, moves by rounding.
    noise = 1e-4 * float(np.median(list(changes.values())))
    errors = {
        name: size(after[name] - expected[name]) / (change + noise + 1e-6 * size(before[name]))
        for name, change in changes.items()
    }
    worst = max(errors, key=lambda name: np.nan_to_num(errors[name], nan=np.inf))
    return errors[worst], worst


def relative_error(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape:
        raise folders.RunError(f"logits of shape {actual.shape}, where {expected.shape} is right")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def check(arguments: argparse.Namespace, folder: Path, scratch: Path) -> tuple[list[float], str]:
    """The figures of LIMITS, and the name of the worst weight."""
    settings = Settings(**json.loads((folder / "settings.json").read_text()))
    saved = scratch / "trained.onnx"
    where = ["--device", arguments.device, "--threads", arguments.threads]
    data = ["--inputs", folder / "data.npz", "--labels", "labels", "--no-shuffle"]
    flags = [*data, *settings.flags(), *where, "--save", saved, "--json"]
    report = folders.stdout_of(arguments.thimble, "train", folder / "model.onnx", *flags)
    losses = np.array(json.loads(report)["losses"])
    if len(losses) != settings.steps:
        raise folders.RunError(f"{len(losses)} losses for {settings.steps} steps")
    change, worst = worst_change(folder, saved)

    with np.load(folder / "data.npz") as arrays:
        example = {name: array[:1] for name, array in arrays.items() if name != "labels"}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    logits = onnxruntime.InferenceSession(saved, options).run(["logits"], example)[0]
    np.savez(scratch / "example.npz", **example)
    files = ["--inputs", scratch / "example.npz", "--output", scratch / "outputs.npz"]
    folders.stdout_of(arguments.thimble, "run", saved, *files, *where)
    with np.load(scratch / "outputs.npz") as outputs:
        return [
            float(np.abs(losses - np.load(folder / "losses.npy")).max()),
            change,
            relative_error(logits, np.load(folder / "logits.npy")),
            relative_error(outputs["logits"], logits),
        ], worst


def main() -> int:
    parser = folders.argument_parser(__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    arguments = parser.parse_args()
    chosen = folders.select(arguments.directory, arguments.patterns)
    print(f"{'model':20}" + "".join(f"{name:>9}" for name in LIMITS))
    print(f"{'(limit)':20}" + "".join(f"{limit:9.1e}" for limit in LIMITS.values()))
    passed = 0
    for folder in chosen:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                errors, worst = check(arguments, folder, Path(scratch))
        except folders.RunError as error:
            print(f"{folder.name:58}FAILED: {error}", flush=True)
            continue
        is_close = all(error <= limit for error, limit in zip(errors, LIMITS.values(), strict=True))
        passed += is_close
        verdict = "ok" if is_close else f"FAILED (the worst weight is {worst})"
        cells = "".join(f"{error:9.1e}" for error in errors)
        print(f"{folder.name:20}{cells}  {verdict}", flush=True)
    print(f"{passed} of {len(chosen)} runs follow PyTorch's")
    return 0 if passed == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
