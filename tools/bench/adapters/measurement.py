"""What the adapters share: the test that the harness describes, and the timing of it.

An adapter is run with one word: `version`, `precompile`, `measure` or `train`. It has imported its
framework by then, so no time counts the interpreter's start or the imports.
"""

import itertools
import json
import os
import signal
import statistics
import sys
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
# Runs the model once, and gives its outputs in the model's order.
Run = Callable[[], Sequence[Any]]
# Makes one update from the inputs, in the model's order, and the labels, and gives the loss.
Step = Callable[[list[NDArray[Any]], NDArray[Any]], float]
# Imports all that training needs, and gives the function that then builds the model.
Prepare = Callable[["Test"], Callable[[], Step]]


def parameter(name: str) -> str:
    return os.environ[f"THIMBLE_BENCH_{name.upper()}"]


@dataclass
class Test:
    model: str
    inputs: Arrays  # In the model's order.
    output_names: list[str]
    device: str
    threads: int
    cache: Path
    precompiled: bool


def read_test() -> Test:
    if not parameter("inputs"):
        sys.exit("a model that is not an .onnx file needs 'inputs'")
    with np.load(parameter("inputs")) as archive:
        inputs = {name: archive[name] for name in parameter("input_names").splitlines() or archive}
    return Test(
        model=parameter("model"),
        inputs=inputs,
        output_names=parameter("output_names").splitlines(),
        device=parameter("device"),
        threads=int(parameter("threads")),
        cache=Path(parameter("cache")),
        precompiled=parameter("precompile") == "1",
    )


def save_outputs(names: Sequence[str], outputs: Sequence[Any]) -> None:
    # numpy.savez cannot take an array that is named like one of its parameters.
    with zipfile.ZipFile(parameter("outputs"), "w") as archive:
        for name, output in zip(names, outputs, strict=True):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(output))


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def measure_training(prepare: Prepare) -> None:
    test = read_test()
    with np.load(parameter("inputs")) as archive:
        labels = archive[parameter("labels")]
    build = prepare(test)
    baseline = resident_bytes()
    start = perf_counter()
    step = build()
    load_ms = (perf_counter() - start) * 1e3

    batch = int(parameter("batch"))
    firsts = itertools.cycle(range(0, len(labels), batch))
    losses: list[float] = []
    times: list[float] = []
    for first in itertools.islice(firsts, int(parameter("steps"))):
        part = slice(first, first + batch)
        before = perf_counter()
        losses.append(step([array[part] for array in test.inputs.values()], labels[part]))
        times.append((perf_counter() - before) * 1e3)
    report = {"load_ms": load_ms, "losses": losses, "step_ms": times}
    print(json.dumps(report | {"baseline_rss_bytes": baseline}))


def measure(load: Callable[[Test], Run]) -> None:
    test = read_test()
    baseline = resident_bytes()
    start = perf_counter()
    run = load(test)
    loaded = perf_counter()
    outputs = run()
    first = perf_counter()

    samples: list[float] = []
    turns, iterations = int(parameter("turns")), int(parameter("iterations"))
    for _ in range(turns):
        if len(samples) == iterations:
            break
        if turns > 1:
            os.kill(os.getpid(), signal.SIGSTOP)
        deadline = perf_counter() + float(parameter("warmup"))
        while perf_counter() < deadline:
            run()
        deadline = perf_counter() + float(parameter("seconds")) / turns
        while len(samples) < iterations:
            before = perf_counter()
            outputs = run()
            after = perf_counter()
            samples.append((after - before) * 1e3)
            if after >= deadline:
                break

    save_outputs(test.output_names, outputs)
    report = {
        "load_ms": (loaded - start) * 1e3,
        "first_run_ms": (first - loaded) * 1e3,
        "median_ms": statistics.median(samples),
        "samples_ms": samples,
        "baseline_rss_bytes": baseline,
    }
    print(json.dumps(report))


def main(
    description: Callable[[], str],
    load: Callable[[Test], Run],
    precompile: Callable[[Test], object],
    prepare_training: Prepare | None = None,
) -> None:
    """The first line of the description is the version."""
    match sys.argv[1:]:
        case ["version"]:
            print(description())
        case ["precompile"]:
            precompile(read_test())
        case ["measure"]:
            measure(load)
        case ["train"] if prepare_training:
            measure_training(prepare_training)
        case _:
            sys.exit("expected one of version, precompile, measure and train")
