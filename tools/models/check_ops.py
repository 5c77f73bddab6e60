"""Runs small seeded models through Thimble and ONNX Runtime, and compares every output.

Where the two differ, ONNX's reference implementation decides. Odd seeds keep their sizes symbolic.
"""

import argparse
import collections
import fnmatch
import importlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

import folders
from random_net import GENERATORS, Array, Net

TOLERANCE = 1e-4


def difference(actual: Array, expected: Array) -> str:
    """Empty if they agree."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind == "f":
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        wrong = ~np.isclose(actual, expected, 0, TOLERANCE * largest + 1e-7, equal_nan=True)
    else:
        wrong = actual != expected
    return f"has {actual[wrong][0]} for {expected[wrong][0]}" if wrong.any() else ""


def first_difference(net: Net, actual: dict[str, Array], *answers: list[Array]) -> str:
    """Of an output that agrees with none of the answers."""
    for name, *expected in zip(net.outputs, *answers, strict=True):
        faults = [difference(actual[name], np.asarray(each)) for each in expected]
        if all(faults):
            return f"output {name} {faults[0]}"
    return ""


def peer_answer(net: Net, model: onnx.ModelProto) -> list[Array] | None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return list(session.run(None, net.inputs))
    except Exception:  # Its errors share no other base.
        return None


def reference_answers(net: Net, model: onnx.ModelProto) -> list[list[Array]]:
    try:
        with np.errstate(all="ignore"):
            return [list(ReferenceEvaluator(model).run(None, net.inputs))]
    except Exception:  # It lacks many ops, and says so in many ways.
        return []


def check(arguments: argparse.Namespace, net: Net, symbolic: bool, folder: Path) -> str:
    """Gives the outcome, or raises RunError."""
    model = net.model(symbolic)
    expected = peer_answer(net, model)
    if expected is None:
        return "no answer"
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", allow_pickle=False, **net.inputs)
    sizes = {size for array in net.inputs.values() for size in array.shape if symbolic and size > 1}
    bounds = [f"--max-dim=d{size}={size + 3}" for size in sizes]
    folders.run_thimble(arguments, folder, "--output", folder / "outputs.npz", *bounds)
    with np.load(folder / "outputs.npz") as saved:
        actual = dict(saved)
    if not first_difference(net, actual, expected):
        return "agree"
    if fault := first_difference(net, actual, expected, *reference_answers(net, model)):
        raise folders.RunError(fault)
    return "by the reference"


def main() -> int:
    parser = folders.argument_parser(__doc__, directory="where to keep the models that fail")
    parser.add_argument("--seeds", type=int, default=100, help="for each generator")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    for module in ["cases_control", "cases_faults", "cases_fused", "cases_rare"]:
        importlib.import_module(module)
    names = [name for each in arguments.patterns for name in fnmatch.filter(GENERATORS, each)]
    passed = bool(names)
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            outcomes: collections.Counter[str] = collections.Counter()
            for seed in range(arguments.seeds):
                net = Net(seed)
                GENERATORS[name](net)
                try:
                    outcomes[check(arguments, net, seed % 2 == 1, Path(scratch))] += 1
                except folders.RunError as error:
                    outcomes["FAILED"] += 1
                    kept = arguments.directory / f"{name}.{seed}"
                    shutil.copytree(scratch, kept, dirs_exist_ok=True)
                    print(f"{kept}: {error}")
            # A generator whose models the peer refuses checks nothing.
            passed &= not outcomes["FAILED"] and 2 * outcomes["no answer"] < arguments.seeds
            counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
            print(f"{name:24}{counts}", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
