"""Embeds sentences with all-MiniLM-L6-v2. It was written for ONNX Runtime, but for one import.

It needs the package transformers, and downloads the model (90 MB).
"""

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from transformers import AutoTokenizer

import thimble as ort

MODEL = "Xenova/all-MiniLM-L6-v2"


class Embedder:
    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        self.session = ort.InferenceSession(
            hf_hub_download(MODEL, "onnx/model.onnx"), options, providers=["CPUExecutionProvider"]
        )

    def embed(self, sentences: list[str]) -> NDArray[np.float32]:
        """One vector of length 1 for each sentence: the mean over its tokens."""
        tokens = self.tokenizer(
            sentences, padding=True, truncation=True, max_length=256, return_tensors="np"
        )
        feeds = {port.name: tokens[port.name] for port in self.session.get_inputs()}
        (hidden,) = self.session.run(["last_hidden_state"], feeds)
        sums = (hidden * feeds["attention_mask"][:, :, None]).sum(axis=1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def main() -> None:
    embedder = Embedder()
    question = "What should I wear in the rain?"
    answers = [
        "The train leaves at noon.",
        "A waterproof coat and boots will keep you dry.",
        "Knead the dough, and let it rise for an hour in a warm place.",
    ]
    print(question)
    scores = embedder.embed(answers) @ embedder.embed([question])[0]
    for score, answer in sorted(zip(scores, answers, strict=True), reverse=True):
        print(f"{score:6.3f}  {answer}")


if __name__ == "__main__":
    main()
