"""PyTorch in fp32, on a test's `torch_model`: a .pt2 file, or `module:function` for a module.

The module takes the inputs in the ONNX model's order, and gives the outputs in that order.
"""

import importlib
import os
from typing import Any

import torch

import measurement
from measurement import Run, Test


def read_module() -> Any:
    form = measurement.parameter("torch_model")
    if "/" in form:
        return torch.export.load(form).module()
    module, function = form.split(":")
    return getattr(importlib.import_module(module), function)().eval()


def load(test: Test) -> Run:
    torch.set_num_threads(test.threads)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    module = read_module().to(test.device)
    inputs = [torch.from_numpy(array) for array in test.inputs.values()]
    if test.precompiled:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(test.cache)
        module = torch.compile(module, options={"freezing": True})

    def run() -> list[Any]:
        result = module(*(tensor.to(test.device) for tensor in inputs))
        return [tensor.cpu() for tensor in ([result] if torch.is_tensor(result) else result)]

    return run


if __name__ == "__main__":
    measurement.main(
        lambda: f"{torch.__version__}\n{torch.__config__.show()}", load, lambda test: load(test)()
    )
