"""Writes models with narrow weights, as DIR/NAME.narrow/{model.onnx,inputs.npz,outputs.npz}.

They are Xenova/all-MiniLM-L6-v2 as published in f32 and in int8, and what ONNX Runtime's own tools
make of it and of the suite's ResNet-18. The outputs are ONNX Runtime's. Existing folders are kept.
"""

import argparse
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import huggingface_hub
import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

import folders

Inputs = dict[str, npt.NDArray[np.generic]]
# Writes the variant of the first file to the second.
Maker = Callable[[Path, Path, Inputs], None]


def published(name: str) -> Path:
    return Path(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))


def as_it_is(source: Path, path: Path, _: Inputs) -> None:
    shutil.copyfile(source, path)


def published_int8(_: Path, path: Path, inputs: Inputs) -> None:
    as_it_is(published("model_quantized"), path, inputs)


def half(source: Path, path: Path, _: Inputs) -> None:
    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), path)


def four_bits(form: quantization.QuantFormat, source: Path, path: Path, _: Inputs) -> None:
    model = onnx.load(source)
    if form == quantization.QuantFormat.QDQ:
        model = onnx.version_converter.convert_version(model, 21)
    quantizer = MatMulNBitsQuantizer(model, block_size=32, quant_format=form)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


class OneExample(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Inputs) -> None:
        self.examples: Iterator[Inputs] = iter([inputs])

    def get_next(self) -> Inputs | None:
        return next(self.examples, None)


def calibrated(form: quantization.QuantFormat, source: Path, path: Path, inputs: Inputs) -> None:
    # With all 8 bits of the weights, ONNX Runtime's sums saturate on a CPU without VNNI.
    quantization.quantize_static(
        source,
        path,
        OneExample(inputs),
        quant_format=form,
        op_types_to_quantize=["Conv"],
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )


MINILM: dict[str, Maker] = {
    "f32": as_it_is,
    "f16": half,
    "int8": published_int8,
    "nbits": partial(four_bits, quantization.QuantFormat.QOperator),
    "int4": partial(four_bits, quantization.QuantFormat.QDQ),
}
RESNET: dict[str, Maker] = {
    "f32": as_it_is,
    "f16": half,
    "qlinear": partial(calibrated, quantization.QuantFormat.QOperator),
    "qdq": partial(calibrated, quantization.QuantFormat.QDQ),
}


def write(folder: Path, make: Maker, source: Path, inputs: Inputs) -> None:
    make(source, folder / "model.onnx", inputs)
    options = onnxruntime.SessionOptions()
    # Its rewrites would quantise the activations of a model that has only 4-bit weights.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    names = [output.name for output in session.get_outputs()]
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
    np.savez(folder / "outputs.npz", **dict(zip(names, session.run(names, inputs), strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("resnet18", type=Path, help="that model's folder, from export.py")
    arguments = parser.parse_args()

    tokens = np.random.default_rng(0).integers(1000, 30000, (1, 128))
    text: Inputs = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }
    with np.load(arguments.resnet18 / "inputs.npz") as file:
        image: Inputs = dict(file)
    for name, variants, source, inputs in [
        ("minilm", MINILM, published("model"), text),
        ("resnet18", RESNET, arguments.resnet18 / "model.onnx", image),
    ]:
        for variant, make in variants.items():
            folder = arguments.directory / f"{name}_{variant}.narrow"
            if not folder.exists():
                with folders.whole_folder(folder) as staging:
                    write(staging, make, source, inputs)
                print(folder, flush=True)


if __name__ == "__main__":
    main()
