"""Writes Fashion-MNIST as train.npz and test.npz, and an untrained network as cnn.onnx.

The data is by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research). Needs numpy and onnx.
"""

import argparse
import gzip
import itertools
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from network import Network, Weights

CHANNELS = [1, 16, 32, 64]
CLASSES = 10


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("directory", type=Path, help="where to write")
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="the four *-ubyte.gz files (default: where Debian's dataset-fashion-mnist has them)",
    )
    arguments = parser.parse_args()
    if not (arguments.data / "train-images-idx3-ubyte.gz").exists():
        parser.error(f"no data in {arguments.data}: install dataset-fashion-mnist, or give --data")
    arguments.directory.mkdir(parents=True, exist_ok=True)
    return arguments


def read_idx(path: Path) -> NDArray[np.uint8]:
    """An array of bytes, after a header whose fourth byte is its rank."""
    data = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def write_examples(data: Path, part: str, path: Path, count: int | None = None) -> None:
    """Thimble converts the bytes to the types that the model and the loss take."""
    images = read_idx(data / f"{part}-images-idx3-ubyte.gz")[:count, np.newaxis]
    np.savez(path, image=images, label=read_idx(data / f"{part}-labels-idx1-ubyte.gz")[:count])


def fresh_weights() -> Weights:
    random = np.random.default_rng(0)

    def draw(*shape: int) -> NDArray[np.float32]:
        bound = 1 / math.sqrt(math.prod(shape[1:]))
        return random.uniform(-bound, bound, shape).astype(np.float32)

    weights = {"fc.weight": draw(CLASSES, CHANNELS[-1] * 7 * 7)}
    weights["fc.bias"] = np.zeros(CLASSES, np.float32)
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(CHANNELS), start=1):
        weights[f"conv{layer}.weight"] = draw(outputs, inputs, 3, 3)
        for part, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            weights[f"bn{layer}.{part}"] = np.full(outputs, value, np.float32)
    return weights


def write_model(path: Path) -> None:
    net = Network(fresh_weights())
    x = net.op("Mul", "image", net.constant(1 / 255))
    for layer in (1, 2, 3):
        x = net.op("Relu", net.norm(net.conv(x, f"conv{layer}"), f"bn{layer}", training=True))
        if layer < 3:
            x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.op("Dropout", x, net.constant(0.2), net.constant(True, np.bool_))
    net.linear(x, "fc")
    net.save(path, "batch", CLASSES)


def main() -> None:
    arguments = parse_arguments(__doc__)
    write_examples(arguments.data, "train", arguments.directory / "train.npz")
    write_examples(arguments.data, "t10k", arguments.directory / "test.npz")
    write_model(arguments.directory / "cnn.onnx")


if __name__ == "__main__":
    main()
