"""Checks files that other people's tools made against ONNX Runtime.

It downloads a Piper voice and Whisper-tiny, and exports DETR with Optimum. Each is compiled once
with bounds, and every case runs from ONNX and from that export in the small runner. The error is
the largest difference over the largest value, of the worst output.
"""

import argparse
import fnmatch
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import check_ops
import folders
from random_net import Array

Arrays = dict[str, Array]
Peer = Callable[[Arrays], Arrays]


def utterances(_: Peer) -> Iterator[Arrays]:
    """With no noise."""
    random = np.random.default_rng(0)
    for count in [17, 41]:
        phonemes = random.integers(1, 100, (1, count))
        scales = np.array([0, 1, 0], np.float32)
        yield {"input": phonemes, "input_lengths": np.array([count]), "scales": scales}


def decoding(peer: Peer) -> Iterator[Arrays]:
    """The prompt with no cache, and then tokens with one."""
    audio = np.random.default_rng(0).standard_normal((1, 1500, 384), np.float32)
    inputs: Arrays = {
        f"past_key_values.{layer}.{side}.{part}": np.zeros((1, 6, 0, 64), np.float32)
        for layer in range(4)
        for side in ["decoder", "encoder"]
        for part in ["key", "value"]
    }
    inputs["encoder_hidden_states"] = audio
    inputs["input_ids"] = np.array([[50258, 50259, 50359, 50363]])
    for step in range(3):
        inputs["use_cache_branch"] = np.array([step > 0])
        yield inputs
        outputs = peer(inputs)
        inputs["input_ids"] = outputs["logits"][:, -1:].argmax(-1)
        for name, value in outputs.items():
            if name.startswith("present") and value.size > 0:
                inputs[name.replace("present", "past_key_values")] = value


def normal(name: str, *shapes: tuple[int, ...]) -> Callable[[Peer], Iterator[Arrays]]:
    random = np.random.default_rng(0)
    return lambda _: ({name: random.standard_normal(shape, np.float32)} for shape in shapes)


def downloaded(repository: str, file: str) -> Callable[[Path], Path]:
    return lambda _: Path(hf_hub_download(repository, file))


def exported_by_optimum(repository: str, task: str) -> Callable[[Path], Path]:
    def fetch(folder: Path) -> Path:
        if not (folder / "optimum").exists():
            prefix = folders.stdout_of(folders.ROOT / "third_party/toolchain/provision", "optimum")
            command = [Path(prefix.strip()) / "bin/optimum-cli", "export", "onnx"]
            with folders.whole_folder(folder / "optimum") as staging:
                folders.stdout_of(*command, "--model", repository, "--task", task, staging)
        return folder / "optimum/model.onnx"

    return fetch


@dataclass
class Published:
    # Gives the ONNX file, which it may write in the folder that it is given.
    fetch: Callable[[Path], Path]
    bounds: dict[str, int]
    cases: Callable[[Peer], Iterator[Arrays]]
    tolerance: float


MODELS = {
    # ONNX Runtime differs from itself by 4e-5 on this one when its optimiser is off.
    "piper": Published(
        downloaded("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        {"batch_size": 1, "phonemes": 128},
        utterances,
        5e-4,
    ),
    "detr": Published(
        exported_by_optimum("facebook/detr-resnet-50", "object-detection"),
        {"batch_size": 2, "num_channels": 3, "height": 640, "width": 640},
        normal("pixel_values", (1, 3, 480, 640), (2, 3, 333, 250)),
        check_ops.TOLERANCE,
    ),
    "whisper_encoder": Published(
        downloaded("Xenova/whisper-tiny", "onnx/encoder_model.onnx"),
        {"batch_size": 1, "feature_size": 80, "encoder_sequence_length": 3000},
        normal("input_features", (1, 80, 3000)),
        check_ops.TOLERANCE,
    ),
    "whisper_decoder": Published(
        downloaded("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"),
        {
            "batch_size": 1,
            "decoder_sequence_length": 16,
            "past_decoder_sequence_length": 432,
            "encoder_sequence_length / 2": 1500,
            "encoder_sequence_length_out": 1500,
        },
        decoding,
        check_ops.TOLERANCE,
    ),
}


def largest_error(file: Path, expected: Arrays) -> float:
    with np.load(file) as actual:
        if {k: v.shape for k, v in actual.items()} != {k: v.shape for k, v in expected.items()}:
            raise folders.RunError("the outputs have other names or shapes")
        errors = [abs(actual[k] - v).max() / abs(v).max() for k, v in expected.items() if v.size]
    return float(np.max(errors))


def measure(arguments: argparse.Namespace, model: Published, folder: Path) -> Iterator[float]:
    path = model.fetch(folder)
    session = onnxruntime.InferenceSession(path)

    def peer(inputs: Arrays) -> Arrays:
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, inputs), strict=True))

    bounds = [f"--max-dim={symbol}={bound}" for symbol, bound in model.bounds.items()]
    export = folder / "export"
    places = ["--executable-dir", export, "--weights-dir", export, "--target", arguments.device]
    folders.stdout_of(arguments.thimble, "compile", path, *places, *bounds)
    given, output = folder / "inputs.npz", folder / "outputs.npz"
    flags = ["--inputs", given, "--output", output, "--device", arguments.device]
    small = arguments.thimble.with_name("thimble-run")
    for inputs in model.cases(peer):
        np.savez(given, allow_pickle=False, **inputs)
        expected = peer(inputs)
        for command in [[arguments.thimble, "run", path], [small, export]]:
            folders.stdout_of(*command, *flags, "--threads", arguments.threads)
            yield largest_error(output, expected)


def main() -> int:
    arguments = folders.argument_parser(__doc__, directory="where to export").parse_args()
    names = [name for each in arguments.patterns for name in fnmatch.filter(MODELS, each)]
    passed = bool(names)
    for name in names:
        folder = arguments.directory / name
        folder.mkdir(parents=True, exist_ok=True)
        try:
            errors = list(measure(arguments, MODELS[name], folder))
        except folders.RunError as error:
            print(f"{name:18}FAILED: {error}", flush=True)
            passed = False
            continue
        is_close = all(error <= MODELS[name].tolerance for error in errors)
        passed &= is_close
        cells = " ".join(f"{error:.1e}" for error in errors)
        print(f"{name:18}{cells}  {'ok' if is_close else 'FAILED'}", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
