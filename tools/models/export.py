"""Exports models from PyTorch, as DIR/NAME.EXPORTER/{model.onnx,inputs.npz,outputs.npz}.

Folders that exist already are kept, so an interrupted export can be resumed.
"""

import argparse
import shutil
import sys
import traceback
import warnings
from collections.abc import Mapping
from pathlib import Path

import huggingface_hub
import numpy as np
import torch
import transformers

import catalog
import folders
import pretrained
import weights

OPSETS = {"torchscript": 17, "dynamo": 20}
# Not exported here but downloaded, as its users have it.
PUBLISHED = "minilm_published"
CHECKED = {
    "suite": list(catalog.SUITE),
    "others": list(catalog.OTHERS),
    "pretrained": list(pretrained.MODELS),
    "published": [PUBLISHED],
}
GROUPS = CHECKED | {"scaled": list(catalog.SCALED), "unseen": list(catalog.UNSEEN)}


def save(path: Path, tensors: Mapping[str, torch.Tensor]) -> None:
    np.savez(path, **{name: tensor.contiguous().numpy() for name, tensor in tensors.items()})


def write_onnx(case: catalog.Case, exporter: str, path: Path) -> None:
    axes = dict(enumerate(case.symbols))
    options: dict[str, object] = {}
    if exporter == "dynamo":
        options["external_data"] = False
        options["dynamic_shapes"] = [axes for _ in case.inputs] if axes else None
    elif axes:
        options["dynamic_axes"] = dict.fromkeys(case.inputs, axes)
    torch.onnx.export(
        case.module,
        tuple(case.inputs.values()),
        path,
        input_names=list(case.inputs),
        output_names=case.outputs,
        opset_version=OPSETS[exporter],
        dynamo=exporter == "dynamo",
        verbose=False,
        **options,
    )


def export(name: str, exporter: str, folder: Path, pt2: bool) -> None:
    torch.manual_seed(0)
    case = (catalog.SUITE | catalog.OTHERS | catalog.SCALED | catalog.UNSEEN | pretrained.MODELS)[
        name
    ]()
    case.module.eval()
    if name not in pretrained.MODELS:
        weights.randomize(case.module, case.inputs)
    inputs = case.other_inputs or case.inputs
    with torch.no_grad():
        result = case.module(*inputs.values())
    results = result if isinstance(result, tuple) else (result,)
    outputs = dict(zip(case.outputs, results, strict=True))
    for output_name, output in outputs.items():
        if not 1e-2 < output.std() < 1e2:
            raise ValueError(f"output {output_name} has a standard deviation of {output.std()}")
    write_onnx(case, exporter, folder / "model.onnx")
    if pt2:
        program = torch.export.export(case.module, tuple(inputs.values()))
        torch.export.save(program, folder / "model.pt2")
    save(folder / "inputs.npz", inputs)
    save(folder / "outputs.npz", outputs)


def download_published(folder: Path) -> None:
    source = "sentence-transformers/all-MiniLM-L6-v2"
    sentences = [
        "A thimble keeps the needle out of your finger.",
        "Short one.",
        "The model is compiled ahead of time, and then it runs at any batch size and length.",
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    inputs = dict(tokenizer(sentences, padding=True, return_tensors="pt"))
    with torch.no_grad():
        hidden = transformers.AutoModel.from_pretrained(source)(**inputs).last_hidden_state
    model = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copyfile(model, folder / "model.onnx")
    save(folder / "inputs.npz", inputs)
    save(folder / "outputs.npz", {"last_hidden_state": hidden})


def main() -> int:
    known = [name for names in GROUPS.values() for name in names]
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Models: {', '.join(known)}.")
    parser.add_argument("directory", type=Path)
    parser.add_argument("models", nargs="*", help=f"models or groups ({', '.join(GROUPS)})")
    parser.add_argument("--exporter", choices=OPSETS, help="default: both")
    parser.add_argument("--pt2", action="store_true", help="also write model.pt2, for PyTorch")
    arguments = parser.parse_args()
    names = [name for word in arguments.models or CHECKED for name in GROUPS.get(word, [word])]
    if unknown := [name for name in names if name not in known]:
        parser.error(f"unknown models: {', '.join(unknown)}")
    exporters = [arguments.exporter] if arguments.exporter else list(OPSETS)

    warnings.simplefilter("ignore")  # The tracer warns of every size that it turns into a number.
    failed = []
    for name in names:
        for exporter in ["hub"] if name == PUBLISHED else exporters:
            folder = arguments.directory / f"{name}.{exporter}"
            if folder.exists():
                continue
            try:
                with folders.whole_folder(folder) as staging:
                    if name == PUBLISHED:
                        download_published(staging)
                    else:
                        export(name, exporter, staging, arguments.pt2)
                print(folder, flush=True)
            except Exception:  # One model's failure should not cost the others.
                traceback.print_exc()
                failed.append(folder.name)
    if failed:
        print(f"could not export: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
