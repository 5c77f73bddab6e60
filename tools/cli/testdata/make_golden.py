"""Writes one of each file that users store: make_golden.py THIMBLE FOLDER.

Each version of the formats has a folder, which later releases must still open. The expected outputs
come from ONNX's reference evaluator.
"""

import json
import shutil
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


DUMP = {"common_dump_settings": {"path": "dump"}, "e2e_dump_settings": {"enable": True}}
BENCH = {
    "track": True,
    "tests": [{"name": "a", "framework": "f", "command": ["echo", '{"median_ms": 1}']}],
}
TRAINING = "--inputs examples.npz --labels y --batch 2 --loss mse --optimizer adamw --lr 0.01"
COMMANDS = [
    "compile golden.onnx --max-dim batch=4 --executable-dir . --weights-dir .",
    "compile golden.onnx --max-dim batch=4 --memory-budget 1GiB --threads 2"
    " --executable-dir budget --weights-dir budget",
    "dataset golden.onnx --count 3 --inputs {scratch}/items.npz --output items.bin",
    f"train golden.onnx {TRAINING} --steps 2 --checkpoint checkpoint",
    "train golden.onnx --batch 2 --loss mse --optimizer adamw --export step",
    "run . --input x={scratch}/x.npy --dump {scratch}/dump.json",
    "bench bench.yaml --workspace {scratch}/workspace",
]


def main(thimble: Path, folder: Path) -> None:
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(MODEL)
    for name, shape in [("filters", [3, 2, 3, 3]), ("bias", [3]), ("matrix", [48, 3])]:
        values = random.uniform(-0.5, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    items = random.uniform(-1, 1, [3, 2, 2, 4, 4]).astype(np.float32)
    reference = ReferenceEvaluator(model)
    expected = np.stack([reference.run(None, {"x": x})[0] for x in items])

    (folder / "workspace").mkdir(parents=True)
    np.save(folder / "expected.npy", expected)
    np.savez(folder / "dumped.npz", x=items[0], y=expected[0])
    np.savez(folder / "examples.npz", x=items.reshape(6, 2, 4, 4), y=np.eye(6, 3, dtype=np.float32))
    # The model is kept, so that later releases are also tried at packing for this executable.
    onnx.save(model, folder / "golden.onnx")
    (folder / "bench.yaml").write_text(json.dumps(BENCH))
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(Path(scratch) / "items.npz", x=items)
        np.save(Path(scratch) / "x.npy", items[0])
        (Path(scratch) / "dump.json").write_text(json.dumps(DUMP))
        for command in COMMANDS:
            words = [word.format(scratch=scratch) for word in command.split()]
            subprocess.run([thimble, *words], cwd=folder, check=True)
        for name in ["test_tracker.yaml", "results.jsonl"]:
            shutil.copy(Path(scratch) / "workspace" / name, folder / "workspace")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
