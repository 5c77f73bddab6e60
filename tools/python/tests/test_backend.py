"""thimble.backend, driven by ONNX's own test runner."""

import contextlib
import re
import unittest
import warnings
from pathlib import Path

import numpy as np
import onnx.backend.test
import pytest

from models import linear, random
from thimble import backend

LISTED = (Path(__file__).parents[2] / "conformance/unsupported.txt").read_text().splitlines()
UNSUPPORTED = {line.split("/")[1] for line in LISTED if line and not line.startswith("#")}
# The first two kinds expect the very numbers that NumPy draws. On the third the runner fails: it
# takes the length of each tensor of a sequence, of which one is a scalar. The inverse DFT expects
# the rounding noise of NumPy where the answer is zero, within 1e-7.
LEFT_OUT = re.compile(
    "test_(bernoulli|training_dropout(?!.*zero_ratio)|loop16_seq_none|dft_inverse)"
)

with warnings.catch_warnings(action="ignore"):
    RUNNER = onnx.backend.test.BackendTest(backend, __name__)  # type: ignore[arg-type]
SUITES = RUNNER.test_cases
del SUITES["OnnxBackendRealModelTest"]  # These write to the home folder, or download.


@pytest.mark.parametrize("suite", SUITES)
def test_passes_the_standards_cases(suite: str) -> None:
    names = unittest.defaultTestLoader.getTestCaseNames(SUITES[suite])
    cases = [name for name in names if name.endswith("_cpu") and not LEFT_OUT.match(name)]
    assert cases
    failures = {}
    for case in cases:
        allowed = [NotImplementedError] if case.removesuffix("_cpu") in UNSUPPORTED else []
        try:
            with contextlib.suppress(*allowed):
                SUITES[suite](case).debug()
        except Exception as error:
            failures[case] = repr(error)[:300]
    assert failures == {}


@pytest.mark.parametrize("device", ["CPU", "OPENCL:0"])
def test_takes_inputs_in_each_form(device: str) -> None:
    weights, x = random(3, 2), random(4, 3)
    prepared = backend.prepare(linear(weights), device)
    for inputs in (x, [x], {"x": x}):
        outputs = prepared.run(inputs)
        np.testing.assert_allclose(outputs[0], x @ weights, atol=1e-6)
        assert outputs["y"] is outputs[0]  # type: ignore[call-overload]
    with pytest.raises(ValueError, match="takes 1 inputs, but got 2"):
        prepared.run([x, x])


def test_runs_one_node() -> None:
    node = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    (y,) = backend.run_node(node, [np.array([1, 5]), np.array(3)])
    assert y.tolist() == [1, 3]


def test_refuses_other_devices() -> None:
    assert not backend.supports_device("CUDA")
    with pytest.raises(ValueError, match="CUDA"):
        backend.prepare(linear(random(1, 1)), "CUDA")
