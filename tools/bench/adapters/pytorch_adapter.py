"""PyTorch in fp32, on a test's `torch_model`: a .pt2 file, or `module:function` for a module.

The module takes the inputs in the ONNX model's order, and gives the outputs in that order.
"""

import importlib
import os
from collections.abc import Callable, Iterable
from typing import Any

import torch

import measurement
from measurement import Run, Step, Test


def find_module(training: bool) -> Callable[[], Any]:
    """Does the imports, and gives what builds the module. A .pt2 file has its mode fixed."""
    form = measurement.parameter("torch_model")
    if "/" in form:
        return lambda: torch.export.load(form).module()
    module, function = form.split(":")
    factory = getattr(importlib.import_module(module), function)
    return lambda: factory().train(training)


def configure(test: Test) -> None:
    torch.set_num_threads(test.threads)
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True


def lay_out_images(inputs: list[Any], layout: Any) -> list[Any]:
    return [x.contiguous(memory_format=layout) if x.dim() == 4 else x for x in inputs]


def lay_out(module: Any, inputs: list[Any], layout: Any) -> list[Any]:
    """Changes the layout of the module's filters, and gives the inputs with their images in it."""
    for weight in module.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.clone(memory_format=layout)
    return lay_out_images(inputs, layout)


def load(test: Test) -> Run:
    configure(test)
    torch.set_grad_enabled(False)
    module = find_module(training=False)().to(test.device)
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


def make_optimizer(parameters: Iterable[Any]) -> Any:
    rate, momentum = (float(measurement.parameter(name)) for name in ("lr", "momentum"))
    return torch.optim.SGD(parameters, rate, momentum)


def prepare_training(test: Test) -> Callable[[], Step]:
    configure(test)
    make_module = find_module(training=True)
    # The first optimiser imports much of PyTorch, which belongs to its start-up.
    make_optimizer([torch.zeros(1, requires_grad=True)]).step()

    def build() -> Step:
        module = make_module().to(test.device)
        lay_out(module, [], torch.channels_last)
        optimizer = make_optimizer(module.parameters())

        def step(arrays: list[Any], labels: Any) -> float:
            inputs = [torch.from_numpy(array).to(test.device) for array in arrays]
            optimizer.zero_grad()
            result = module(*lay_out_images(inputs, torch.channels_last))
            logits = result if torch.is_tensor(result) else result[0]
            targets = torch.from_numpy(labels).to(test.device, torch.int64)
            loss: Any = torch.nn.functional.cross_entropy(
                logits.flatten(end_dim=-2), targets.flatten()
            )
            loss.backward()
            optimizer.step()
            return float(loss.item())

        return step

    return build


if __name__ == "__main__":
    measurement.main(
        lambda: f"{torch.__version__}\n{torch.__config__.show()}",
        load,
        lambda test: load(test)(),
        prepare_training,
    )
