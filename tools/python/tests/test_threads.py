"""Threads, forks and the interpreter's exit. What could hang runs in an interpreter of its own."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import thimble
from models import linear, make_model, random, run_python

PRELUDE = """
        import os, sys, threading, time
        import numpy as np
        import thimble

        x = np.ones((256, 256), np.float32)

        def open_session(**keywords):
            options = thimble.SessionOptions(intra_op_num_threads=3)
            return thimble.InferenceSession(sys.argv[1], options, **keywords)

        def works(session):
            return bool((session.run(None, {"x": x})[0] == 256).all())

        def in_child(function):
            if os.fork() == 0:
                try:
                    print(function(), flush=True)
                except thimble.Error as error:
                    print(error, flush=True)
                sys.exit()  # With every destructor.
            assert os.wait()[1] == 0

        def keep_running(session):
            def loop():
                while True:
                    works(session)
            threading.Thread(target=loop, daemon=True).start()
"""


@pytest.fixture
def ones(tmp_path: Path) -> Path:
    path = tmp_path / "ones.onnx"
    path.write_bytes(linear(np.ones((256, 256), np.float32)))
    return path


def test_one_session_serves_many_threads() -> None:
    weights = random(96, 40)
    session = thimble.InferenceSession(linear(weights))

    def check(seed: int) -> None:
        x = random(1 + seed % 37, 96, seed=seed)
        np.testing.assert_allclose(session.run(None, {"x": x})[0], x @ weights, atol=1e-4)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(400)))


def test_a_run_releases_the_gil() -> None:
    session = thimble.InferenceSession(linear(random(512, 512)))
    feeds = {"x": random(512, 512)}
    seen, running = threading.Event(), False

    def watch() -> None:
        while not seen.is_set():
            time.sleep(0.001)
            if running:
                seen.set()

    # The watcher now gets the GIL only when this thread gives it up.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    threading.Thread(target=watch).start()
    running = True
    released = any(session.run(None, feeds) and seen.is_set() for _ in range(1000))
    seen.set()
    sys.setswitchinterval(interval)
    assert released


def test_the_thread_count_is_the_one_asked_for(ones: Path) -> None:
    code = """
        before = len(os.listdir("/proc/self/task"))
        session = open_session()
        print(works(session), len(os.listdir("/proc/self/task")) - before)
    """
    assert run_python(PRELUDE + code, ones) == "True 2"


@pytest.mark.parametrize("keywords", ["", "memory_budget='32MiB'"])
def test_a_forked_child_runs_its_parents_session(ones: Path, keywords: str) -> None:
    code = f"""
        session, untouched = open_session({keywords}), open_session({keywords})
        assert works(session) and works(untouched)
        in_child(lambda: works(session) and works(open_session()))
        print(works(session))
    """
    assert run_python(PRELUDE + code, ones).split() == ["True", "True"]


def test_a_forked_child_shares_the_compiled_weights(ones: Path) -> None:
    code = """
        session = thimble.Session(sys.argv[1])
        assert works(session)
        in_child(lambda: (works(session), session.compilations))
    """
    assert run_python(PRELUDE + code, ones) == "(True, 0)"


def test_forks_while_other_threads_run(ones: Path) -> None:
    code = """
        session = open_session()
        keep_running(session)
        keep_running(session)
        for _ in range(10):
            in_child(lambda: works(session))
    """
    assert run_python(PRELUDE + code, ones).split() == ["True"] * 10


def test_a_fork_in_the_middle_of_a_long_call_leaves_a_clear_error(ones: Path) -> None:
    endless = ones.with_name("endless.onnx")
    endless.write_bytes(
        make_model("""
            g (int64 trips, bool go, float[256, 256] x) => (float[256, 256] y) {
                y = Loop(trips, go, x) <body = step (int64 i, bool more, float[256, 256] a)
                    => (bool again, float[256, 256] b) { again = Identity(more) b = Sin(a) }>
            }""")
    )
    code = """
        session = open_session()
        endless = thimble.Session(sys.argv[2], threads=1)
        feeds = {"trips": np.array(2**62), "go": np.array(True), "x": x}
        sys.setswitchinterval(1000)  # start() then returns only once the run has begun.
        threading.Thread(target=endless.run, args=(None, feeds), daemon=True).start()
        in_child(lambda: works(session))
        os._exit(0)
    """
    assert "forked while another thread" in run_python(PRELUDE + code, ones, endless)


def test_a_forked_child_is_refused_opencl_and_keeps_the_cpu(ones: Path) -> None:
    code = """
        session = open_session(providers=["OpenCLExecutionProvider"])
        assert works(session)
        in_child(lambda: works(session))
        in_child(lambda: (thimble.get_available_providers(), works(open_session())))
    """
    refused, on_cpu = run_python(PRELUDE + code, ones).splitlines()
    assert "OpenCL cannot be used in the forked child" in refused
    assert on_cpu == "(['CPUExecutionProvider'], True)"


def test_exits_cleanly_while_daemon_threads_run(ones: Path) -> None:
    code = """
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)  # The threads ask for the GIL while the interpreter is ending.

        sys.modules["slow"] = Slow()
        session = open_session()
        for _ in range(3):
            keep_running(session)
        print(works(session))
    """
    assert run_python(PRELUDE + code, ones) == "True"
