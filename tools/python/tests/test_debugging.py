"""Dumps, diff and check."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import thimble
from models import linear, make_model, random

GRAPH = """g (float[1, 3, 6, 5] x) => (float[1, 4, 3, 2] y) {
    [first] hidden = Conv(x, v)
    [second] y = Conv(hidden, w)
}"""
WEIGHTS = {"v": random(8, 3, 3, 3), "w": random(4, 8, 2, 2, seed=1)}
MODEL = make_model(GRAPH, 21, **WEIGHTS)
X = random(1, 3, 6, 5, seed=2)


def dump(model: bytes, folder: Path) -> Path:
    thimble.Session(model, dump=thimble.Dumper(folder)).run(None, {"x": X})
    return folder


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_reader_gives_arrays_by_onnx_name(tmp_path: Path, asynchronous: bool) -> None:
    dumper = thimble.Dumper(tmp_path, asynchronous=asynchronous, iterations=[2, 3])
    runner = thimble.Runner(thimble.compile(MODEL), dump=dumper)
    for factor in (1, 2, 3, 4):
        runner.run({"x": factor * X})
    dumper.flush()
    first = make_model(
        "g (float[1, 3, 6, 5] x) => (float[1, 8, 4, 3] y) { y = Conv(x, v) }", v=WEIGHTS["v"]
    )
    (hidden,) = onnxruntime.InferenceSession(first).run(None, {"x": X})
    reader = thimble.DumpReader(tmp_path)
    assert reader.iterations == [2, 3]
    assert [name for name in reader.names() if name not in WEIGHTS][-2:] == ["hidden", "y"]
    np.testing.assert_allclose(reader.read("hidden"), 2 * hidden, atol=1e-4)
    np.testing.assert_allclose(reader.read("hidden", 3), 3 * hidden, atol=1e-4)
    with pytest.raises(RuntimeError, match="no iteration 4"):
        reader.read("hidden", 4)
    with pytest.raises(RuntimeError, match="nothing"):
        reader.read("nothing")


def test_names_the_first_kernel_that_is_not_finite(tmp_path: Path) -> None:
    dumper = thimble.Dumper(tmp_path, only_non_finite=True)
    model = make_model(GRAPH, v=WEIGHTS["v"], w=WEIGHTS["w"] * np.float32(5e37))
    thimble.Session(model, dump=dumper).run(None, {"x": 100 * X})
    assert "'second'" in str(dumper.first_non_finite)


def test_a_trainer_dumps_by_a_file_of_settings(tmp_path: Path) -> None:
    settings = {
        "common_dump_settings": {
            "path": str(tmp_path / "dump"),
        },
        "e2e_dump_settings": {"enable": True},
    }
    (tmp_path / "dump.json").write_text(json.dumps(settings))
    dumper = thimble.Dumper.from_config(tmp_path / "dump.json")
    step = thimble.compile_training(linear(random(4, 3)), thimble.TrainingOptions(max_batch=2))
    thimble.Trainer(step, dump=dumper).step({"x": random(2, 4)}, [0, 1])
    dumper.flush()
    np.testing.assert_array_equal(thimble.DumpReader(tmp_path / "dump").read("x"), random(2, 4))


def test_diff_finds_a_changed_weight(tmp_path: Path) -> None:
    reference = dump(MODEL, tmp_path / "reference")
    assert thimble.diff(dump(MODEL, tmp_path / "same"), reference).first_divergence is None
    changed = dump(
        make_model(GRAPH, v=WEIGHTS["v"], w=WEIGHTS["w"] * np.float32(1.1)), tmp_path / "changed"
    )
    report = thimble.diff(changed, reference)
    assert report.first_divergence is not None
    assert [node.name for node in report.first_divergence.nodes] == ["second"]
    assert report.differing_weights == ["w"]
    assert "second" in report._repr_html_()
    assert thimble.diff(changed, reference, rtol=0.2).first_divergence is None


def test_check_judges_each_step() -> None:
    report = thimble.check(MODEL, {"x": X})
    assert report.first_divergence is None
    assert {node.name for step in report.steps for node in step.nodes} == {"first", "second"}
    fault = thimble.check(MODEL, {"x": X}, rtol=0, atol=0).first_divergence
    assert fault is not None
    assert (fault.cause, fault.tensor.nodes[0].name) == ("kernel", "first")
