"""Writes scale.onnx and scale.data beside this file. Run it with the `testdata` prefix."""

from pathlib import Path

import numpy as np
import onnx

TEXT = """
<ir_version: 8, opset_import: ["" : 17]>
scale (float[rows, 2] x) => (float[rows, 2] y) { y = Mul(x, factors) }
"""

folder = Path(__file__).parent
model = onnx.parser.parse_model(TEXT)
model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([2, 3], "f4"), "factors"))
(folder / "scale.data").unlink(missing_ok=True)
onnx.save(
    model,
    folder / "scale.onnx",
    save_as_external_data=True,
    location="scale.data",
    size_threshold=0,
)
