"""Saves every tensor of one run in ONNX Runtime, by its ONNX name, for `thimble diff`.

Usage: onnxruntime_tensors.py MODEL.onnx INPUTS.npz TENSORS.npz
"""

import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def main(model_path: str, inputs_path: str, tensors_path: str) -> None:
    model = onnx.load(model_path, load_external_data=False)
    declared = {output.name for output in model.graph.output}
    for node in model.graph.node:
        for name in node.output:
            if name and name not in declared:
                model.graph.output.add().name = name

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path",
        str(Path(model_path).absolute().parent),
    )
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    with np.load(inputs_path) as archive:
        inputs = dict(archive)
    names = [output.name for output in session.get_outputs()]
    tensors = inputs | dict(zip(names, session.run(names, inputs), strict=True))

    # numpy.savez takes names as keywords, and so cannot save a tensor that is called "file".
    with zipfile.ZipFile(tensors_path, "w") as file:
        for name, tensor in tensors.items():
            if isinstance(tensor, np.ndarray) and tensor.dtype.kind in "biuf":
                with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, tensor)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
