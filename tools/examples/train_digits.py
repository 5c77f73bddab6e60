"""Trains the example model, and writes digits.onnx and digit.npy beside this script.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository), in the copy of 1,797 images that ships with scikit-learn.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

HELD_OUT = 300
EPOCHS = 20
BATCH = 32


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
        nn.MaxPool2d(2),
    )


def train(images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    network = nn.Sequential(block(1, 16), block(16, 32), nn.Flatten(), nn.Linear(32 * 2 * 2, 10))
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
    return nn.Sequential(network, nn.Softmax(dim=1)).eval()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32)[:, None]
    labels = torch.tensor(digits.target)
    model = train(images[:-HELD_OUT], labels[:-HELD_OUT])

    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    with torch.no_grad():
        probabilities = model(images)
    right = (probabilities.argmax(1) == labels).sum()
    print(f"{right} of {HELD_OUT} held-out images are classified correctly")
    print(f"the sample is a {labels[0]}, and PyTorch gives {probabilities[0].tolist()}")

    here = Path(__file__).parent
    np.save(here / "digit.npy", images[:1].numpy())
    torch.onnx.export(
        model,
        (images[:1],),
        here / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
