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


def lay_out(module: Any, inputs: list[Any], layout: Any) -> list[Any]:
    """Changes the layout of the module's filters, and gives the inputs with their images in it."""
    for weight in module.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.clone(memory_format=layout)
    return [x.contiguous(memory_format=layout) if x.dim() == 4 else x for x in inputs]


def load(test: Test) -> Run:
    torch.set_num_threads(test.threads)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    module = read_module().to(test.device)
    inputs = [torch.from_numpy(array) for array in test.inputs.values()]
    # Convolutions are quickest with the channels last.
    channels_last = any(weight.dim() == 4 for weight in module.parameters())
    if channels_last:
        inputs = lay_out(module, inputs, torch.channels_last)
    if test.precompiled:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(test.cache)
        module = torch.compile(module, options={"freezing": True})

    def run() -> list[Any]:
        nonlocal channels_last, inputs
        try:
            result = module(*(tensor.to(test.device) for tensor in inputs))
        except RuntimeError:
            if not channels_last:
                raise
            # A model that calls view() on an image needs the usual layout.
            channels_last = False
            inputs = lay_out(module, inputs, torch.contiguous_format)
            return run()
        return [tensor.cpu() for tensor in ([result] if torch.is_tensor(result) else result)]

    return run


if __name__ == "__main__":
    measurement.main(
        lambda: f"{torch.__version__}\n{torch.__config__.show()}", load, lambda test: load(test)()
    )
