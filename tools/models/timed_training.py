"""The models of tools/bench/configs/training.yaml, for Thimble and for PyTorch.

It exports each to DIR/NAME as export_training.py does, unless that is there, and adds timed.npz:
examples of the usual size, 224 by 224 pixels or 128 tokens. The harness gets the same models as
PyTorch modules from this file.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import torch
from torch import nn

# Importing it takes memory, which belongs to PyTorch's start-up and not to the model.
from transformers.models.bert import modeling_bert  # noqa: F401

import catalog
import export
import export_training
import folders


def module_of(name: str) -> nn.Module:
    torch.manual_seed(0)
    return export_training.CASES[name]().module


resnet18 = partial(module_of, "resnet18")
resnet50 = partial(module_of, "resnet50")
minilm = partial(module_of, "minilm")


def examples_for(name: str, count: int) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    if name == "minilm":
        inputs = catalog.tokens(30522, count, 128, types=True)
        return inputs | {"labels": torch.randint(4, (count,))}
    return {"image": torch.randn(count, 3, 224, 224), "labels": torch.randint(1000, (count,))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--examples", type=int, default=32)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # The tracer warns of every size that it turns into a number.
    for name in ("resnet18", "resnet50", "minilm"):
        folder = arguments.directory / name
        if not folder.exists():
            with folders.whole_folder(folder) as staging:
                export_training.write_case(name, staging)
        export.save(folder / "timed.npz", examples_for(name, arguments.examples))
        print(folder, flush=True)


if __name__ == "__main__":
    main()
