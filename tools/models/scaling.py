"""Measures how the time and the memory of compiling grow with the number of nodes.

It fails if either grows more than twice as fast as the model.
"""

import json
import sys
from collections.abc import Callable

import numpy as np
import onnx

import folders
from random_net import Net

WIDTH = 8


def chain(n: Net, nodes: int) -> str:
    """Elementwise ops, which all fuse."""
    x = n.data(2, WIDTH)
    for _ in range(nodes // 2):
        x = n.op("Tanh", n.op("Add", x, n.weight(WIDTH)))
    return x


def blocks(n: Net, nodes: int) -> str:
    """Residual layers, each with shape arithmetic."""
    x = n.data(2, WIDTH)
    for _ in range(nodes // 8):
        y = n.op("LayerNormalization", x, n.weight(WIDTH))
        y = n.op("Relu", n.op("Add", n.op("MatMul", y, n.weight(WIDTH, WIDTH)), n.weight(WIDTH)))
        x = n.op("Add", x, n.op("Reshape", n.op("Transpose", y), n.op("Shape", x)))
    return x


def fan(n: Net, nodes: int) -> str:
    """One value with many readers, whose results all live at once."""
    x = n.data(2, WIDTH)
    parts = [n.op("Softmax", n.op("MatMul", x, n.weight(WIDTH, 2))) for _ in range(nodes // 2)]
    return n.op("Concat", *parts, axis=1)


def views(n: Net, nodes: int) -> str:
    """Ops that cancel, so that one value stands for all."""
    x = n.data(2, WIDTH)
    for _ in range(nodes // 4):
        x = n.op("Identity", n.op("Transpose", n.op("Cast", n.op("Transpose", x), to=1)))
    return n.op("Relu", x)


KINDS: list[Callable[[Net, int], str]] = [chain, blocks, fan, views]


def main() -> int:
    parser = folders.argument_parser(__doc__, directory="where to write the models")
    parser.add_argument("--nodes", type=int, nargs=2, default=[10_000, 100_000])
    arguments = parser.parse_args()
    few, many = arguments.nodes
    passed = True
    for kind in KINDS:
        if not {"*", kind.__name__} & set(arguments.patterns):
            continue
        costs = []
        for nodes in few, many:
            net = Net(0)
            net.show(kind(net, nodes))
            folder = arguments.directory / f"{kind.__name__}.{nodes}"
            folder.mkdir(parents=True, exist_ok=True)
            onnx.save(net.model(symbolic=False), folder / "model.onnx")
            np.savez(folder / "inputs.npz", allow_pickle=False, **net.inputs)
            report = json.loads(folders.run_thimble(arguments, folder, "--json"))
            seconds, mib = report["load_ms"] / 1000, report["peak_rss_bytes"] / 2**20
            print(f"{kind.__name__:8}{nodes:8} nodes {seconds:8.2f} s {mib:8.0f} MiB", flush=True)
            costs.append(np.array([seconds, mib]))
        passed &= bool((costs[1] / costs[0] <= 2 * many / few).all())
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
