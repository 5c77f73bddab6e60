"""Runs each exported model through Thimble, and compares every output with PyTorch's.

The error is the largest difference over the largest value. A model with symbolic dimensions runs
twice: compiled for the sizes of its inputs, and compiled with the symbols kept. Every step must
run on the device.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import folders

TOLERANCE = 1e-4


def largest_error(actual_file: Path, expected_file: Path) -> float:
    errors = []
    with np.load(actual_file) as actuals, np.load(expected_file) as expecteds:
        for name, expected in expecteds.items():
            if name not in actuals:
                raise folders.RunError(f"output {name} is missing")
            actual = actuals[name]
            if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
                raise folders.RunError(
                    f"output {name} is {actual.dtype}{list(actual.shape)},"
                    f" but PyTorch's is {expected.dtype}{list(expected.shape)}"
                )
            errors.append(np.abs(actual - expected).max() / np.abs(expected).max())
    return float(np.max(errors))  # Unlike max(), it lets NaN through.


def symbolic_flags(arguments: argparse.Namespace, folder: Path) -> list[str]:
    report = folders.stdout_of(arguments.thimble, "inspect", folder / "model.onnx", "--json")
    bounds = {}
    with np.load(folder / "inputs.npz") as inputs:
        for port in json.loads(report)["inputs"]:
            for declared, size in zip(port["shape"], inputs[port["name"]].shape, strict=True):
                if isinstance(declared, str):
                    bounds[declared] = size + 3
    return [f"--max-dim={symbol}={bound}" for symbol, bound in bounds.items()]


def check(arguments: argparse.Namespace, folder: Path) -> list[float]:
    """The error with fixed sizes, and then with symbolic ones if the model has any."""
    symbolic = symbolic_flags(arguments, folder)
    errors = []
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "outputs.npz"
        for flags in [[], symbolic] if symbolic else [[]]:
            report = folders.run_thimble(arguments, folder, "--output", output, "--json", *flags)
            if steps := json.loads(report).get("host_steps"):
                raise folders.RunError(f"{len(steps)} steps ran on the host")
            errors.append(largest_error(output, folder / "outputs.npz"))
    return errors


def main() -> int:
    arguments = folders.argument_parser(__doc__).parse_args()
    chosen = folders.select(arguments.directory, arguments.patterns)
    print(f"{'model':34}{'fixed':>9}{'symbolic':>10}")
    passed = 0
    for folder in chosen:
        try:
            errors = check(arguments, folder)
        except folders.RunError as error:
            print(f"{folder.name:55}FAILED: {error}", flush=True)
            continue
        is_close = all(error <= TOLERANCE for error in errors)
        passed += is_close
        cells = " ".join(f"{error:9.1e}" for error in errors)
        print(f"{folder.name:34}{cells:21}{'ok' if is_close else 'FAILED'}", flush=True)
    print(f"{passed} of {len(chosen)} models are within {TOLERANCE:.0e} of PyTorch")
    return 0 if passed == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
