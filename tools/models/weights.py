"""Random weights under which a fault anywhere in a model reaches its output.

The libraries' own initial values hide faults: norms are identities, biases are zero, some branches
are scaled to nothing, and an untrained network's activations fade or blow up with depth.
"""

import math
from collections.abc import Mapping

import torch
from torch import nn


def randomize(model: nn.Module, inputs: Mapping[str, torch.Tensor]) -> None:
    """Draws every parameter anew, then scales each layer to the activations that reach it."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            _draw(name, parameter)
        _calibrate(model, inputs)


def _draw(name: str, parameter: torch.Tensor) -> None:
    if name.endswith("bias"):
        parameter.normal_(0.0, 0.3)
    elif parameter.ndim == 1 or "scale" in name:
        parameter.uniform_(0.4, 1.2)
    elif name.endswith("weight"):
        parameter.normal_(0.0, 1 / math.sqrt(parameter[0].numel()))
    else:  # Class tokens and tables of positions.
        parameter.normal_(0.0, 0.5)


def _calibrate(model: nn.Module, inputs: Mapping[str, torch.Tensor]) -> None:
    scaled: set[nn.Module] = set()

    def scale_to_unit(layer: nn.Module, _: object, output: torch.Tensor) -> torch.Tensor:
        if layer in scaled:  # ALBERT runs one layer many times.
            return output
        scaled.add(layer)
        factor = 1 / output.square().mean().sqrt().clamp(min=1e-6)
        for parameter in layer.parameters(recurse=False):
            parameter.mul_(factor)
        return output * factor

    def estimate_statistics(norm: nn.Module, arguments: tuple[torch.Tensor, ...]) -> None:
        # Removing all of each channel's mean makes a deep random network chaotic, and then
        # rounding alone parts two correct implementations. So only a share of it goes.
        x = arguments[0]
        mean = x.mean((0, 2, 3))
        mean *= torch.empty_like(mean).uniform_(0.2, 0.8)
        variance = (x - mean[:, None, None]).square().mean((0, 2, 3))
        norm.get_buffer("running_mean").copy_(mean)
        norm.get_buffer("running_var").copy_((variance + variance.mean()) / 2)

    hooks = []
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            hooks.append(module.register_forward_pre_hook(estimate_statistics))
        elif isinstance(module, nn.Conv2d | nn.Linear) or type(module).__name__ == "Conv1D":
            hooks.append(module.register_forward_hook(scale_to_unit))
    model(*inputs.values())
    for hook in hooks:
        hook.remove()
