"""Exports models for training, with data and with what PyTorch makes of them, to DIR/NAME.

model.onnx      the model before training
data.npz        its inputs and `labels`; the run takes them in order, and wraps around
settings.json   the batch size, the optimiser and so on
losses.npy      PyTorch's loss at each step, before the update
weights.npz     its weights and running statistics after the last step, if the file names them
logits.npy      what it then gives for the first example, in inference mode

Folders that exist already are kept.
"""

import argparse
import dataclasses
import fnmatch
import itertools
import json
import math
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

import export
import folders
import training_catalog
from training_catalog import Case
from training_settings import Settings

CASES = training_catalog.LARGE | training_catalog.SMALL | training_catalog.UNCHECKED


def write_onnx(case: Case, path: Path) -> None:
    options: dict[str, object] = {}
    if case.exporter == "torchscript":
        modes = torch.onnx.TrainingMode
        options["training"] = modes.TRAINING if case.training_mode else modes.EVAL
        options["dynamic_axes"] = dict.fromkeys(case.inputs, case.symbols)
        # Folding merges batch norms into convolutions, and renames the weights that it transposes.
        options["do_constant_folding"] = False
    torch.onnx.export(
        case.module,  # Tracing moves its running statistics, and the file gets the moved ones.
        tuple(tensor[: 2 if case.symbols else 1] for tensor in case.inputs.values()),
        path,
        input_names=list(case.inputs),
        output_names=["logits"],
        opset_version=export.OPSETS[case.exporter],
        dynamo=case.exporter == "dynamo",
        verbose=False,
        **options,
    )


def keep_biased_variances(module: nn.Module) -> None:
    """Makes each batch norm average the biased variance as ONNX does, not the unbiased one."""
    kept: dict[nn.Module, torch.Tensor] = {}

    def before(norm: nn.Module, _: object) -> None:
        kept[norm] = norm.get_buffer("running_var") * (1 - norm.momentum)

    def after(norm: nn.Module, _: object, output: torch.Tensor) -> None:
        count = output.numel() // output.shape[1]
        variance = norm.get_buffer("running_var").data
        variance.copy_(kept[norm] + (variance - kept[norm]) * (count - 1) / count)

    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d) and norm.training:
            norm.register_forward_pre_hook(before)
            norm.register_forward_hook(after)


def rate_factor(settings: Settings, done: int) -> float:
    """What the learning rate is multiplied by, after `done` updates."""
    if done < settings.warmup_steps:
        return (done + 1) / settings.warmup_steps
    if settings.schedule == "constant":
        return 1.0
    progress = (done - settings.warmup_steps) / (settings.steps - settings.warmup_steps)
    return (1 + math.cos(math.pi * progress)) / 2


def make_optimizer(parameters: list[nn.Parameter], settings: Settings) -> torch.optim.Optimizer:
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(parameters, settings.lr, weight_decay=settings.weight_decay)
    return torch.optim.SGD(
        parameters, settings.lr, settings.momentum, weight_decay=settings.weight_decay
    )


def logits_of(case: Case, batch: torch.Tensor) -> torch.Tensor:
    result = case.module(*(x[batch] for x in case.inputs.values()))
    return result[0] if isinstance(result, tuple) else result


def loss_of(case: Case, batches: list[torch.Tensor]) -> torch.Tensor:
    """The mean over all of `batches`, each of which goes through the model on its own."""
    results = [logits_of(case, batch) for batch in batches]
    outputs = torch.cat(results)
    labels = case.labels[torch.cat(batches)]
    if case.settings.loss == "mse":
        return nn.functional.mse_loss(outputs, labels)
    ignored = -100 if case.settings.ignore_index is None else case.settings.ignore_index
    return nn.functional.cross_entropy(
        outputs.flatten(end_dim=-2), labels.flatten(), ignore_index=ignored
    )


def train(case: Case) -> list[float]:
    settings = case.settings
    keep_biased_variances(case.module)
    parameters = [
        parameter
        for name, parameter in case.module.named_parameters()
        if not any(fnmatch.fnmatchcase(name, pattern) for pattern in settings.freeze)
    ]
    optimizer = make_optimizer(parameters, settings)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: rate_factor(settings, n))
    batches = itertools.cycle(torch.arange(len(case.labels)).split(settings.batch))
    losses = []
    for _ in range(settings.steps):
        optimizer.zero_grad()
        loss = loss_of(case, list(itertools.islice(batches, settings.accumulate)))
        loss.backward()
        if settings.clip_norm is not None:
            nn.utils.clip_grad_norm_(parameters, settings.clip_norm)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def write_case(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    case = CASES[name]()
    case.module.train(case.training_mode)
    write_onnx(case, folder / "model.onnx")
    export.save(folder / "data.npz", case.inputs | {"labels": case.labels})
    (folder / "settings.json").write_text(json.dumps(dataclasses.asdict(case.settings), indent=2))
    np.save(folder / "losses.npy", train(case))
    state = {k: v for k, v in case.module.state_dict().items() if v.is_floating_point()}
    if case.exporter == "dynamo":  # It renames the weights that it folds, transposed or sliced.
        named = {tensor.name for tensor in onnx.load(folder / "model.onnx").graph.initializer}
        state = {name: tensor for name, tensor in state.items() if name in named}
    export.save(folder / "weights.npz", state)
    case.module.eval()
    with torch.no_grad():
        np.save(folder / "logits.npy", logits_of(case, torch.arange(1)).numpy())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"Cases: {', '.join(CASES)}.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("cases", nargs="*", help="default: all that check_training.py checks")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f"unknown cases: {', '.join(unknown)}")

    warnings.simplefilter("ignore")  # The tracer warns of every size that it turns into a number.
    torch.set_num_threads(1)
    for name in arguments.cases or training_catalog.LARGE | training_catalog.SMALL:
        folder = arguments.directory / name
        if not folder.exists():
            with folders.whole_folder(folder) as staging:
                write_case(name, staging)
            print(folder, flush=True)


if __name__ == "__main__":
    main()
