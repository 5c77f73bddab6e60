"""Executables, runners, exports, datasets and memory plans."""

import html
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import thimble
from models import linear, make_model, random

W = random(4, 3)
X = random(5, 4, seed=1)
MODEL = linear(W)


def test_a_runner_gives_outputs_by_name() -> None:
    executable = thimble.compile(MODEL, thimble.CompileOptions(max_dims={"batch": 5}))
    assert [(port.name, port.shape) for port in executable.inputs] == [("x", ["batch", 4])]
    assert executable.max_dims == {"batch": 5}
    runner = thimble.Runner(executable, threads=1)
    runner.set_profiling(True)
    first = runner.run({"x": X})
    runner.run({"x": -X})
    np.testing.assert_allclose(first["y"], X @ W, atol=1e-5)
    assert [node.op_type for step in runner.profile() for node in step.nodes] == ["MatMul"]
    assert runner.planned_bytes >= executable.weight_bytes >= W.nbytes
    with pytest.raises(ValueError, match="at most 5"):
        runner.run({"x": random(6, 4)})
    with pytest.raises(ValueError, match=r"f32\[5, 4\]"):
        thimble.Runner(thimble.compile(MODEL, inputs={"x": X})).run({"x": X[:1]})


def test_a_runner_writes_into_arrays_and_tensors() -> None:
    runner = thimble.Runner(thimble.compile(MODEL))
    array, tensor = np.empty((5, 3), np.float32), thimble.Tensor(np.float32, [0])
    for y in (array, tensor):
        runner.run_into({"x": X}, {"y": y})
    np.testing.assert_allclose([array, tensor.data], [X @ W] * 2, atol=1e-5)
    for outputs in [{}, {"y": array, "z": array}, {"y": array.T}, {"y": array.reshape(3, 5)}]:
        with pytest.raises(ValueError, match=r"output|contiguous"):
            runner.run_into({"x": X}, outputs)


def test_threads_take_turns_with_a_runner() -> None:
    runner = thimble.Runner(thimble.compile(MODEL))

    def check(seed: int) -> None:
        x = random(1 + seed % 50, 4, seed=seed)
        np.testing.assert_allclose(runner.run({"x": x})["y"], x @ W, atol=1e-5)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(300)))


def test_an_export_loads_with_newer_weights(tmp_path: Path) -> None:
    offline = thimble.offline_device()
    files = thimble.export(MODEL, tmp_path / "out", thimble.CompileOptions(device=offline))
    assert sorted(Path(file).name for file in files) == [
        "model.bin",
        "model.json",
        "model.weights.bin",
    ]
    thimble.export_weights(linear(2 * W), tmp_path / "out", tmp_path / "new")
    for factor, weights in [(1, None), (2, tmp_path / "new")]:
        executable = thimble.Executable.load(tmp_path / "out", weights=weights, verify_weights=True)
        y = thimble.Runner(executable).run({"x": X})["y"]
        np.testing.assert_allclose(y, factor * X @ W, atol=1e-5)
    with pytest.raises(RuntimeError, match="Cannot run on an offline device"):
        thimble.Runner(executable, device=offline)
    with pytest.raises(FileNotFoundError):
        thimble.Executable.load(tmp_path / "none")


def test_a_dataset_comes_from_any_iterable(tmp_path: Path) -> None:
    items = random(3, 2, 4)
    endless = itertools.cycle(items)
    for source in (items, list(items), (item.astype(">f4") for item in items), endless):
        thimble.export_dataset(MODEL, {"x": source}, 3, tmp_path / "items.bin")
        reader = thimble.DatasetReader(tmp_path / "items.bin")
        assert reader.count == 3
        np.testing.assert_array_equal([item["x"] for item in reader], items)
    np.testing.assert_array_equal(next(endless), items[0])  # It took no more than three.


def test_a_source_that_fails_leaves_no_dataset(tmp_path: Path) -> None:
    def broken() -> Iterator[Any]:
        yield X
        raise KeyError("mine")

    for source, error in [
        (broken(), KeyError),
        ([X], RuntimeError),
        ([X, X.T], ValueError),
        (["a"], ValueError),
    ]:
        with pytest.raises(error):
            thimble.export_dataset(MODEL, {"x": source}, 2, tmp_path / "items.bin")
    assert list(tmp_path.iterdir()) == []


def test_a_memory_plan_is_what_a_runner_takes_and_draws_itself() -> None:
    model = make_model(
        'g (float[1, 1024] x) => (float[1, 1024] y) { "<b>" = MatMul(x, v) y = MatMul("<b>", w) }',
        v=random(1024, 1024),
        w=random(1024, 1024, seed=1),
    )
    least = thimble.plan_memory(model).minimum_budget_bytes
    options = thimble.CompileOptions(memory_budget=least)
    plan = thimble.plan_memory(model, options, curve_points=3)
    assert plan.peak_bytes <= least == plan.budget_bytes == min(plan.curve)
    assert plan.bytes_read > 0
    assert thimble.Runner(thimble.compile(model, options)).planned_bytes == plan.planned_bytes
    frame = plan._repr_html_()
    assert frame.count("<") == 2
    assert plan.to_html() in html.unescape(frame)
    assert "<svg" in plan.to_html()
    with pytest.raises(MemoryError):
        thimble.compile(model, thimble.CompileOptions(memory_budget=least // 2))
