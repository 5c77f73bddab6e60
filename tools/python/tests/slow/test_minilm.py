"""The example on the published model, with its own import and with ONNX Runtime's."""

from pathlib import Path
from typing import Any

import numpy as np

SOURCE = (Path(__file__).parents[2] / "examples/embed_sentences.py").read_text()
TEXT = "a small compiler runs large models within a fixed budget of memory on any device"


def load(runtime: str) -> Any:
    assert SOURCE.count("thimble") == 1
    names: dict[str, Any] = {"__name__": "example"}
    exec(SOURCE.replace("import thimble as ort", f"import {runtime} as ort"), names)
    return names["Embedder"]()


def test_gives_the_same_vectors_over_changing_batches() -> None:
    ours, theirs = load("thimble"), load("onnxruntime")
    assert type(theirs.session).__module__.startswith("onnxruntime")
    random = np.random.default_rng(0)
    for batch, longest in [(1, 1), (4, 12), (2, 300), (9, 5), (1, 40), (4, 12)]:
        lengths = [longest, *random.integers(0, longest, batch - 1)]
        sentences = [" ".join(random.choice(TEXT.split(), length)) for length in lengths]
        np.testing.assert_allclose(ours.embed(sentences), theirs.embed(sentences), atol=1e-5)
    assert ours.session._session.compilations == 1
