"""State between runs, against ONNX Runtime with the outputs fed back by hand."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import thimble
from models import make_model, random

DECODER = make_model("""
    g (float[b, 2, s, 4] x, float[b, 2, p, 4] past) => (float[b, 2, s, 4] y, float[b, 2, t, 4] all)
    {
        all = Concat<axis=2>(past, x)
        keys = Transpose<perm=[0, 1, 3, 2]>(all)
        scores = MatMul(x, keys)
        shares = Softmax(scores)
        y = MatMul(shares, all)
    }""")
STATEFUL = thimble.Model(DECODER).with_state({"past": "all"})
COUNTER = thimble.Model(
    make_model("g (float[2] x, float[2] h) => (float[2] next) { next = Add(h, x) }")
).with_state({"h": "next"})


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("exported", [False, True])
def test_a_cache_grows_in_place_and_resets(device: str, exported: bool, tmp_path: Path) -> None:
    options = thimble.CompileOptions(device=device, max_dims={"p": 16})
    session = thimble.Session(STATEFUL, options)
    runner = None
    if exported:
        thimble.export(STATEFUL, tmp_path, options)
        executable = thimble.Executable.load(tmp_path, device=device)
        assert executable.state == STATEFUL.state == {"past": "all"}
        runner = thimble.Runner(executable)
    state = (runner or session).create_state()
    reference = onnxruntime.InferenceSession(DECODER)
    for batch in (2, 1):
        past = np.zeros((batch, 2, 0, 4), np.float32)
        for seed, length in enumerate([3, 1, 1, 2]):
            feeds = {"x": random(batch, 2, length, 4, seed=seed)}
            y, past = reference.run(None, {**feeds, "past": past})
            outputs = (
                runner.run(feeds, state=state) if runner else session.run_with_state(feeds, state)
            )
            assert list(outputs) == ["y"]
            np.testing.assert_allclose(outputs["y"], y, atol=1e-5)
        assert state.shape("past") == [batch, 2, 7, 4]
        np.testing.assert_array_equal(state.get("past"), past)
        state.reset()
    assert state.copied_bytes == 0


def test_set_gives_the_first_value() -> None:
    runner = thimble.Runner(thimble.compile(STATEFUL))
    state = runner.create_state()
    feeds = {"x": random(2, 2, 1, 4), "past": random(2, 2, 5, 4, seed=1)}
    state.set("past", feeds["past"])
    y = np.empty_like(feeds["x"])
    runner.run_into({"x": feeds["x"]}, {"y": y}, state=state)
    np.testing.assert_allclose(
        y, onnxruntime.InferenceSession(DECODER).run(None, feeds)[0], atol=1e-5
    )


def test_threads_take_turns_with_a_state() -> None:
    session = thimble.Session(COUNTER)
    state = session.create_state()
    feeds = {"x": np.ones(2, np.float32)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: session.run_with_state(feeds, state), range(400)))
    assert state.names == ["h"]
    assert state.get("h").tolist() == [400, 400]


def test_never_writes_over_what_it_is_fed() -> None:
    feeds = {"x": np.ones(2, np.float32), "h": np.ones(2, np.float32)}
    with pytest.raises(ValueError, match="create_state"):
        thimble.Session(COUNTER).run(None, feeds)
    with pytest.raises(ValueError, match="create_state"):
        thimble.Runner(thimble.compile(COUNTER)).run(feeds)
    assert feeds["h"].tolist() == [1, 1]


CONTROLLED = {
    "kept by value": """
        positive = Greater(x, zero)
        kept = Compress(x, positive)
        next = Concat<axis=0>(past, kept)
        y = ReduceSum(next)""",
    "grown in a branch": """
        total = ReduceSum<keepdims=0>(x)
        positive = Greater(total, zero)
        next = If(positive) <
            then_branch = a () => (float[i] longer) { longer = Concat<axis=0>(past, x) },
            else_branch = b () => (float[j] same) { same = Identity(past) }>
        y = ReduceSum(next)""",
    "read in a branch": """
        next = Concat<axis=0>(past, x)
        total = ReduceSum<keepdims=0>(x)
        positive = Greater(total, zero)
        y = If(positive) <
            then_branch = a () => (float[1] all) { all = ReduceSum(next) },
            else_branch = b () => (float[1] old) { old = ReduceSum(past) }>""",
    "with a part from a branch": """
        total = ReduceSum<keepdims=0>(x)
        positive = Greater(total, zero)
        part = If(positive) <
            then_branch = a () => (float[n] plus) { plus = Abs(x) },
            else_branch = b () => (float[n] minus) { minus = Neg(x) }>
        next = Concat<axis=0>(past, part)
        y = ReduceSum(next)""",
    "a sliding window": """
        all = Concat<axis=0>(past, x)
        start = Constant<value = int64[1] {-5}>()
        end = Constant<value = int64[1] {1000}>()
        next = Slice(all, start, end)
        y = ReduceSum(all)""",
}


@pytest.mark.parametrize("name", CONTROLLED)
def test_state_whose_update_the_run_decides(name: str) -> None:
    head = "g (float[n] x, float[p] past) => (float[1] y, float[q] next)"
    model = make_model(f"{head} {{ {CONTROLLED[name]} }}", zero=np.zeros((), np.float32))
    session = thimble.Session(thimble.Model(model).with_state({"past": "next"}))
    state = session.create_state()
    reference = onnxruntime.InferenceSession(model)
    past = np.zeros(0, np.float32)
    for seed in range(8):
        feeds = {"x": random(1 + seed % 4, seed=seed)}
        y, past = reference.run(None, {**feeds, "past": past})
        np.testing.assert_allclose(session.run_with_state(feeds, state)["y"], y, atol=1e-5)
        np.testing.assert_array_equal(state.get("past"), past)
