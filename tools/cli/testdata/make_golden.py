"""Writes the golden exports: make_golden.py THIMBLE FOLDER.

Each version of the formats has a folder, which later releases must still run. The expected outputs
come from ONNX's reference evaluator.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

MODEL = """
<ir_version: 9, opset_import: ["" : 20]>
golden (float[batch, 2, 4, 4] x) => (float[batch, 3] y) <int64[2] shape = {0, 48}> {
  features = Conv<pads = [1, 1, 1, 1]>(x, filters, bias)
  active = Relu(features)
  rows = Reshape(active, shape)
  scores = MatMul(rows, matrix)
  y = Softmax(scores)
}
"""


def main(thimble: str, folder: Path) -> None:
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(MODEL)
    for name, shape in [("filters", [3, 2, 3, 3]), ("bias", [3]), ("matrix", [48, 3])]:
        values = random.uniform(-0.5, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    items = random.uniform(-1, 1, [3, 2, 2, 4, 4]).astype(np.float32)
    reference = ReferenceEvaluator(model)
    np.save(folder / "expected.npy", np.stack([reference.run(None, {"x": x})[0] for x in items]))

    # The model is kept, so that later releases are also tried at packing for this executable.
    source = folder / "golden.onnx"
    onnx.save(model, source)
    folders: list[str | Path] = ["--executable-dir", folder, "--weights-dir", folder]
    subprocess.run([thimble, "compile", source, "--max-dim", "batch=4", *folders], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(scratch) / "items.npz"
        np.savez(inputs, x=items)
        files: list[str | Path] = ["--inputs", inputs, "--output", folder / "items.bin"]
        subprocess.run([thimble, "dataset", source, "--count", "3", *files], check=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
