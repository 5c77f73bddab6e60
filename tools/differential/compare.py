"""Runs seeded random ONNX models through Thimble, and compares the answers with ONNX Runtime's.

Each kind of model aims at one kind of fault. Where the two runtimes differ, ONNX's reference
implementation decides. A failing case is kept as a folder that `thimble check` can take.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from draft import Array, Draft, RejectedError
from kinds import KINDS

Tensors = dict[str, Array]

# Of the largest finite magnitude in a tensor, or of 1 if that is more.
TOLERANCE = 1e-4
# Masks do not count for that magnitude.
MASK = 1e20
SECONDS = 120


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    inputs: Tensors
    expected: Tensors
    flags: list[str]


def make_case(kind: str, seed: int) -> Case:
    d = Draft(f"{kind} {seed}")
    KINDS[kind](d)
    if not d.results:
        raise RejectedError("no node")
    # What is inside a pattern, or an input, may also be an output or have a second user.
    last = d.results[-1]
    outputs = [value for value in d.unused() if value is last or d.chance(0.8)]
    for value in d.choices(d.results + d.inputs, k=d.choice([0, 0, 1, 2])):
        is_float = value.array.dtype == np.float32
        outputs.append(d.op("Neg", value) if is_float and d.chance(0.5) else value)
    outputs = list(dict.fromkeys(outputs))
    symbolic = d.chance(0.4)
    sizes = {size for value in d.inputs for size in value.shape if symbolic and size != 1}
    return Case(
        d.model(outputs, symbolic),
        {value.name: value.array for value in d.inputs},
        {value.name: value.array for value in outputs},
        [f"--threads={d.choice([1, 3])}"] + [f"--max-dim=n{n}={n + 2}" for n in sorted(sizes)],
    )


class CaseMaker:
    """Makes cases in a process of its own, since ONNX Runtime crashes on some valid nodes."""

    def __init__(self) -> None:
        self._worker = ProcessPoolExecutor(1)

    def make(self, kind: str, seed: int) -> Case | None:
        try:
            return self._worker.submit(make_case, kind, seed).result()
        except BrokenProcessPool:
            self._worker = ProcessPoolExecutor(1)
        except RejectedError:
            pass
        return None


def difference(actual: Array, expected: Array) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind == "f":
        scale = np.abs(expected).max(initial=1, where=np.abs(expected) < np.float64(MASK))
        agrees = np.isclose(actual, expected, TOLERANCE, TOLERANCE * scale, equal_nan=True)
    else:
        agrees = actual == expected
    if np.all(agrees):
        return None
    place = tuple(int(index) for index in np.argwhere(~np.asarray(agrees))[0])
    return f"has {actual[place]} at {list(place)}, not {expected[place]}"


def reference_outputs(case: Case) -> Tensors:
    try:
        arrays = ReferenceEvaluator(case.model).run(None, case.inputs)
    except Exception:  # It fails on some valid models, in any way, and then has no vote.
        return {}
    return {name: np.asarray(array) for name, array in zip(case.expected, arrays, strict=True)}


def judge(case: Case, folder: Path, arguments: argparse.Namespace) -> tuple[str, str]:
    """The verdict, and what is wrong."""
    onnx.save(case.model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", allow_pickle=False, **case.inputs)
    np.savez(folder / "expected.npz", allow_pickle=False, **case.expected)
    flags = ["model.onnx", "--inputs=inputs.npz", f"--device={arguments.device}", *case.flags]
    commands = [["run", *flags, "--output=actual.npz"]]
    if arguments.check:
        commands.append(["check", *flags, "--no-reproducer"])
    for command in commands:
        try:
            done = subprocess.run(
                [arguments.thimble, *command], cwd=folder, capture_output=True, timeout=SECONDS
            )
        except subprocess.TimeoutExpired:
            return "failed", f"`{' '.join(command)}` hangs"
        if done.returncode != 0:
            message = done.stderr.decode(errors="replace").strip()
            return "failed", f"`{' '.join(command)}` gives {done.returncode}: {message}"

    with np.load(folder / "actual.npz") as archive:
        actual = dict(archive)
    faults = {
        name: fault
        for name, expected in case.expected.items()
        if (fault := difference(actual[name], expected))
    }
    if not faults:
        return "agreed", ""
    reference = reference_outputs(case)
    for name, fault in faults.items():
        if name not in reference or difference(actual[name], reference[name]):
            return "failed", f"{name} {fault} ({' '.join(case.flags)})"
    return "disputed", ""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"default: {' '.join(KINDS)}")
    parser.add_argument("--thimble", type=Path, default=Path("bazel-bin/tools/thimble"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=300, help="the seeds for each kind")
    parser.add_argument("--check", action="store_true", help="also run `thimble check` on each")
    parser.add_argument("--keep", type=Path, help="a folder for the cases that fail")
    arguments = parser.parse_args()
    if unknown := set(arguments.kinds) - set(KINDS):
        parser.error(f"there is no kind {', '.join(sorted(unknown))}")
    arguments.thimble = arguments.thimble.absolute()
    return arguments


def main() -> int:
    arguments = parse_arguments()
    warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, on infinities and NaN.
    maker = CaseMaker()
    passed = True
    for kind in arguments.kinds or KINDS:
        verdicts: Counter[str] = Counter()
        for seed in range(arguments.first, arguments.first + arguments.count):
            case = maker.make(kind, seed)
            if case is None:
                verdicts["rejected"] += 1
                continue
            with tempfile.TemporaryDirectory() as folder:
                verdict, fault = judge(case, Path(folder), arguments)
                verdicts[verdict] += 1
                if fault:
                    print(f"{kind} {seed}: {fault}", flush=True)
                if fault and arguments.keep:
                    shutil.copytree(folder, arguments.keep / f"{kind}_{seed}", dirs_exist_ok=True)
        print(
            f"{kind}: {verdicts['agreed']} agree with ONNX Runtime, {verdicts['disputed']} with the"
            f" reference instead, {verdicts['failed']} fail; ONNX Runtime cannot run"
            f" {verdicts['rejected']}",
            flush=True,
        )
        passed &= verdicts["failed"] == 0 and verdicts["agreed"] > 0
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
