"""Checks the models that export_narrow.py wrote against ONNX Runtime's answers.

Each runs from ONNX, from an export in the small runner, and on the CPU at its least budget. The
error is the largest difference over the largest value. The exported weights must be hardly larger
than the model's file.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import check
import folders

# By variant. Where activations are rounded to 16 or 8 bits, a last bit of f32 can tip a rounding.
TOLERANCES = {"f16": 5e-3, "int8": 6e-2, "qlinear": 2e-2, "qdq": 2e-2}
# Scales are kept as f32, and each has a zero point.
LARGEST_GROWTH = 1.02


def least_budget(arguments: argparse.Namespace, folder: Path) -> list[object]:
    plan = folders.run_thimble(arguments, folder, "--json", command="plan")
    return ["--memory-budget", json.loads(plan)["minimum_budget_bytes"]]


def measure(
    arguments: argparse.Namespace, folder: Path, scratch: Path
) -> tuple[list[float], float]:
    """The errors of the runs, and the size of the exported weights over that of the model."""
    output = scratch / "outputs.npz"
    errors = []
    for flags in [[], least_budget(arguments, folder)] if arguments.device == "cpu" else [[]]:
        folders.run_thimble(arguments, folder, "--output", output, *flags)
        errors.append(check.largest_error(output, folder / "outputs.npz"))

    model = folder / "model.onnx"
    places = ["--executable-dir", scratch, "--weights-dir", scratch, "--target", arguments.device]
    bounds = check.symbolic_flags(arguments, folder)
    folders.stdout_of(arguments.thimble, "compile", model, *places, *bounds)
    files = ["--inputs", folder / "inputs.npz", "--output", output, "--device", arguments.device]
    folders.stdout_of(arguments.thimble.with_name("thimble-run"), scratch, *files)
    errors.append(check.largest_error(output, folder / "outputs.npz"))
    return errors, (scratch / "model.weights.bin").stat().st_size / model.stat().st_size


def main() -> int:
    arguments = folders.argument_parser(__doc__).parse_args()
    failures = 0
    print(f"{'model':26}{'size':>6}  errors")
    for folder in folders.select(arguments.directory, arguments.patterns):
        try:
            with tempfile.TemporaryDirectory() as scratch:
                errors, growth = measure(arguments, folder, Path(scratch))
        except folders.RunError as error:
            print(f"{folder.name:34}FAILED: {error}", flush=True)
            failures += 1
            continue
        tolerance = TOLERANCES.get(folder.stem.rpartition("_")[2], check.TOLERANCE)
        passed = growth <= LARGEST_GROWTH and all(error <= tolerance for error in errors)
        failures += not passed
        cells = " ".join(f"{error:.1e}" for error in errors)
        print(f"{folder.name:26}{growth:6.2f}  {cells}  {'ok' if passed else 'FAILED'}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
