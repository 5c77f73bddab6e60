"""InferenceSession, with ONNX Runtime as the judge."""

import pickle
import types
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest

import thimble
from models import DIGIT, DIGITS, linear, make_model, make_proto, random
from thimble import errors

TWO_OUTPUTS = make_model("""
    g (float[n, 3] a, int64[n] b) => (float[n, 3] doubled, int64[n] negated) {
        doubled = Add(a, a)
        negated = Neg(b)
    }""")
FEEDS: dict[str, Any] = {"a": random(2, 3), "b": np.array([4, -5])}


@pytest.mark.parametrize("source", [DIGITS, str(DIGITS), DIGITS.read_bytes()], ids=type)
def test_opens_a_path_or_bytes(source: Any) -> None:
    feeds = {"image": np.load(DIGIT)}
    (expected,) = onnxruntime.InferenceSession(source).run(None, feeds)
    (actual,) = thimble.InferenceSession(source).run(None, feeds)
    np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("names", [None, [], ["negated"], ("negated", "doubled")])
def test_gives_the_named_outputs_in_order(names: Any) -> None:
    expected = onnxruntime.InferenceSession(TWO_OUTPUTS).run(names, FEEDS)
    actual = thimble.InferenceSession(TWO_OUTPUTS).run(names, FEEDS)
    assert isinstance(actual, list)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_takes_any_mapping_and_lists_in_the_inputs_type() -> None:
    session = thimble.InferenceSession(TWO_OUTPUTS)
    feeds = {"b": [7], "a": [[1, 2, 0.5]]}
    for mapping in (feeds, types.MappingProxyType(feeds)):
        doubled, negated = session.run(None, mapping)
        assert (doubled.dtype, doubled.tolist(), negated.tolist()) == (
            np.float32,
            [[2, 4, 1]],
            [-7],
        )
    with pytest.raises(ValueError, match="'b'"):
        session.run(None, feeds | {"b": [7.5]})


def test_describes_ports_and_metadata() -> None:
    model = make_proto(
        """g (float[batch, ?, 3] x, int64 k, bool[2] flags, float16["a b"] h, float[3] w)
            => (float[batch, ?, 3] y) { y = Add(x, w) }""",
        w=random(3),
    )
    model.producer_name, model.domain, model.doc_string = "maker", "org.example", "über"
    model.model_version, model.graph.doc_string = 7, "the graph"
    onnx.helper.set_model_props(model, {"labels": "a,b"})
    ours = thimble.InferenceSession(model.SerializeToString())
    theirs = onnxruntime.InferenceSession(model.SerializeToString())

    def ports(session: Any) -> list[tuple[str, str, object]]:
        return [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]

    assert ports(ours) == ports(theirs)
    assert ports(ours)[0] == ("x", "tensor(float)", ["batch", None, 3])
    for field in dir(theirs.get_modelmeta()):
        if not field.startswith("_"):
            assert getattr(ours.get_modelmeta(), field) == getattr(theirs.get_modelmeta(), field)


def test_compiles_once_for_all_sizes_and_at_once() -> None:
    weights = random(8, 4)
    session = thimble.Session(linear(weights))
    session.prepare()
    assert session.compilations == 1
    for batch in (1, 17, 0, 3):
        x = random(batch, 8)
        np.testing.assert_allclose(session.run(None, {"x": x})[0], x @ weights, atol=1e-5)
    assert session.compilations == 1


def test_waits_for_inputs_that_decide_the_plan() -> None:
    graph = (
        "g (float[2, 3] x, int64[1] axes) => (float[?] y) { y = ReduceSum<keepdims=0>(x, axes) }"
    )
    session = thimble.InferenceSession(make_model(graph))
    x = random(2, 3)
    for axis in (0, 1, 0):
        (y,) = session.run(None, {"x": x, "axes": np.array([axis])})
        np.testing.assert_allclose(y, x.sum(axis), atol=1e-6)


def test_a_file_that_is_overwritten_gives_no_wrong_answer(tmp_path: Path) -> None:
    path = tmp_path / "model.onnx"
    weights, x = random(64, 64), random(1, 64)
    path.write_bytes(linear(weights))
    compiled, waiting = thimble.InferenceSession(path), thimble.Session(path)
    path.write_bytes(linear(random(64, 65)))
    np.testing.assert_allclose(compiled.run(None, {"x": x})[0], x @ weights, atol=1e-4)
    with pytest.raises(errors.DataLoss, match="has changed"):
        waiting.run(None, {"x": x})


@pytest.mark.parametrize(
    ("names", "feeds", "kind", "message"),
    [
        (None, {"a": FEEDS["a"]}, ValueError, "'b'.*missing"),
        (None, FEEDS | {"c": FEEDS["b"]}, ValueError, "no input 'c'"),
        (None, {"a": FEEDS["a"], "c": FEEDS["b"]}, ValueError, "no input 'c'"),
        (None, FEEDS | {"a": np.zeros((2, 3))}, ValueError, "'a'.*f64"),
        (None, FEEDS | {"a": random(2, 4)}, ValueError, r"'a'.*\[2, 4\]"),
        (None, FEEDS | {"a": np.array(["text"])}, ValueError, "'a'.*not supported"),
        (None, FEEDS | {"a": None}, ValueError, "'a'"),
        (None, [FEEDS["a"], FEEDS["b"]], TypeError, "mapping"),
        (["tripled"], FEEDS, ValueError, "no output 'tripled'; it has doubled, negated"),
        ("doubled", FEEDS, TypeError, "list of output names"),
    ],
)
def test_a_bad_run_raises_and_does_no_harm(
    names: Any, feeds: Any, kind: type[Exception], message: str
) -> None:
    session = thimble.InferenceSession(TWO_OUTPUTS)
    with pytest.raises(kind, match=message):
        session.run(names, feeds)
    assert session.run(["negated"], FEEDS)[0].tolist() == [-4, 5]


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("no such file.onnx", FileNotFoundError, "^no such file.onnx"),
        (b"\x80 not a model", ValueError, "ONNX"),
        (TWO_OUTPUTS[:40], ValueError, "ONNX"),
        (make_model("g (float x) => (float y) { y = my.Op(x) }"), NotImplementedError, "my.Op"),
    ],
    ids=["missing", "garbage", "cut", "unsupported"],
)
def test_a_bad_model_raises_at_once(source: Any, kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=message) as caught:
        thimble.InferenceSession(source)
    assert isinstance(caught.value, thimble.Error)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_has_every_option_of_onnx_runtime_that_is_a_value() -> None:
    for theirs, ours in [
        (onnxruntime.SessionOptions(), thimble.SessionOptions()),
        (onnxruntime.RunOptions(), thimble.RunOptions()),
    ]:
        names = [n for n in dir(theirs) if n[0] != "_" and not callable(getattr(theirs, n))]
        assert [name for name in names if not hasattr(ours, name)] == []
    with pytest.raises(AttributeError):
        ours.intra_op_threads = 1  # type: ignore[attr-defined]


def test_accepts_harmless_options_and_refuses_the_others() -> None:
    options = thimble.SessionOptions()
    options.graph_optimization_level = thimble.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("n", 2)
    options.add_free_dimension_override_by_name("unused", 9)
    session = thimble.InferenceSession(TWO_OUTPUTS, options)
    assert session.run(["negated"], FEEDS, thimble.RunOptions())[0].tolist() == [-4, 5]
    with pytest.raises(ValueError, match="fixed at 2"):
        session.run(None, {"a": random(1, 3), "b": [1]})
    with pytest.raises(RuntimeError, match="terminate"):
        session.run(None, FEEDS, thimble.RunOptions(terminate=True))
    with pytest.raises(NotImplementedError, match="load_model_format"):
        options.add_session_config_entry("session.load_model_format", "ORT")
    options.optimized_model_filepath = "out.onnx"
    with pytest.raises(NotImplementedError, match="optimized_model_filepath"):
        thimble.InferenceSession(TWO_OUTPUTS, options)
    with pytest.raises(ValueError, match="threads"):
        thimble.InferenceSession(TWO_OUTPUTS, thimble.SessionOptions(intra_op_num_threads=-2))


def test_skips_a_provider_that_is_not_available() -> None:
    with pytest.warns(UserWarning, match="CUDAExecutionProvider") as warned:
        session = thimble.InferenceSession(
            TWO_OUTPUTS,
            providers=[("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"],
        )
    assert warned[0].filename == __file__
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_runs_on_opencl() -> None:
    assert thimble.get_available_providers() == ["CPUExecutionProvider", "OpenCLExecutionProvider"]
    session = thimble.InferenceSession(TWO_OUTPUTS, providers=["OpenCLExecutionProvider"])
    assert session.get_providers() == ["OpenCLExecutionProvider", "CPUExecutionProvider"]
    np.testing.assert_array_equal(session.run(None, FEEDS)[0], 2 * FEEDS["a"])
    with pytest.raises(errors.NotFound, match="opencl:99"):
        session.set_providers(["OpenCLExecutionProvider"], [{"device_id": 99}])


def test_holds_a_memory_budget_or_says_what_it_needs(tmp_path: Path) -> None:
    weights, x = random(2048, 2048), random(2, 2048)
    path = tmp_path / "model.onnx"
    path.write_bytes(linear(weights))
    session = thimble.InferenceSession(path, memory_budget="12MiB")
    np.testing.assert_allclose(session.run(None, {"x": x})[0], x @ weights, atol=1e-3)
    with pytest.raises(MemoryError, match="budget"):
        thimble.InferenceSession(path, memory_budget=1000, max_dims={"batch": 2})
    with pytest.raises(ValueError, match="'lots'"):
        thimble.InferenceSession(path, memory_budget="lots")
