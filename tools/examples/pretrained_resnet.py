"""Writes an ImageNet classifier as resnet18.onnx, and a little of Fashion-MNIST to fine-tune it on.

The weights are timm/resnet18.a1_in1k from Hugging Face. Like most published files, the model is in
inference mode and takes one image at a time. Needs numpy, onnx, huggingface_hub and safetensors.
"""

from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.numpy

import fashion_mnist
from network import Network

# Of the red, green and blue of ImageNet, on a scale of 0 to 1.
MEAN = np.array([0.485, 0.456, 0.406]).reshape(3, 1, 1)
DEVIATION = np.array([0.229, 0.224, 0.225]).reshape(3, 1, 1)


def block(net: Network, x: str, name: str, stride: int) -> str:
    y = net.op("Relu", net.norm(net.conv(x, f"{name}.conv1", stride), f"{name}.bn1"))
    y = net.norm(net.conv(y, f"{name}.conv2"), f"{name}.bn2")
    if stride > 1:
        x = net.norm(net.conv(x, f"{name}.downsample.0", stride), f"{name}.downsample.1")
    return net.op("Relu", net.op("Add", x, y))


def write_model(path: Path) -> None:
    weights = huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    net = Network(safetensors.numpy.load_file(weights))
    # Small grey images become 112 pixels wide, in the three channels that the network knows.
    x = net.op("Resize", "image", "", net.constant([1, 1, 4, 4]), mode="linear")
    x = net.op("Div", net.op("Sub", x, net.constant(255 * MEAN)), net.constant(255 * DEVIATION))
    x = net.op("Relu", net.norm(net.conv(x, "conv1", 2), "bn1"))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer in (1, 2, 3, 4):
        x = block(net, x, f"layer{layer}.0", 1 if layer == 1 else 2)
        x = block(net, x, f"layer{layer}.1", 1)
    net.linear(net.op("GlobalAveragePool", x), "fc")
    net.save(path, batch=1, classes=1000)


def main() -> None:
    arguments = fashion_mnist.parse_arguments(__doc__)
    fashion_mnist.write_examples(arguments.data, "train", arguments.directory / "few.npz", 2000)
    fashion_mnist.write_examples(arguments.data, "t10k", arguments.directory / "held_out.npz", 500)
    write_model(arguments.directory / "resnet18.onnx")


if __name__ == "__main__":
    main()
