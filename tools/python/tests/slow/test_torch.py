"""Thimble in one process with PyTorch."""

import itertools

import pytest
import torch

import thimble
from models import make_model, run_python


@pytest.mark.parametrize(
    "order",
    [
        order
        for order in itertools.permutations(["onnx", "onnxruntime", "thimble", "torch"])
        if order.index("onnx") < order.index("onnxruntime")  # test_wheel.py swaps those two.
    ],
    ids="-".join,
)
def test_runs_an_export_in_any_import_order(order: tuple[str, ...]) -> None:
    code = f"""
        import io, {", ".join(order)}
        network = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.GELU()).eval()
        x, file = torch.randn(2, 4), io.BytesIO()
        torch.onnx.export(network, (x,), file, input_names=["x"], dynamo=False)
        onnx.checker.check_model(file.getvalue())
        for runtime in thimble, onnxruntime:
            (y,) = runtime.InferenceSession(file.getvalue()).run(None, {{"x": x.numpy()}})
            print(torch.allclose(torch.from_numpy(y), network(x), atol=1e-5))
    """
    assert run_python(code).split() == ["True", "True"]


@pytest.mark.parametrize(
    ("name", "dtype"), [("float", torch.float32), ("bfloat16", torch.bfloat16)]
)
def test_takes_tensors_by_dlpack(name: str, dtype: torch.dtype) -> None:
    graph = f"g ({name}[m, n] x) => (float[m, n] y) {{ y = Cast<to=1>(x) }}"
    session = thimble.InferenceSession(make_model(graph))
    dense = torch.randn(5, 7).to(dtype)
    for x in (dense, dense.T, dense[1:, ::2], dense[:0], dense.clone().requires_grad_()):
        assert torch.equal(torch.from_numpy(session.run(None, {"x": x})[0]), x.float())
