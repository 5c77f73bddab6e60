"""Generates text greedily from GPT-2, with a key-value cache that stays in place on the device.

It needs the tokenizer of transformers, and the folder that export_gpt2.py writes.
"""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

import thimble

CONTEXT = 1024  # The positions that GPT-2 has.
END_OF_TEXT = 50256


class Generator:
    def __init__(self, path: Path, device: str = "cpu") -> None:
        model = thimble.Model(path)
        caches = [port.name for port in model.inputs if port.name.startswith("past_key_values.")]
        model = model.with_state(
            {name: name.replace("past_key_values", "present") for name in caches}
        )
        # The bound lets OpenCL allocate the cache once.
        options = thimble.CompileOptions(device=device, max_dims={"past": CONTEXT})
        self.session = thimble.Session(model, options)
        self.state = self.session.create_state()

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        """The likeliest next token, again and again. The first run reads the whole prompt."""
        self.state.reset()
        tokens, seen = list(prompt), 0
        while (total := seen + len(tokens)) <= CONTEXT:
            feeds = {
                "input_ids": np.array([tokens], np.int64),
                "attention_mask": np.ones((1, total), np.int64),
                "position_ids": np.arange(seen, total)[None],
            }
            logits = self.session.run_with_state(feeds, self.state)["logits"]
            tokens, seen = [int(logits[0, -1].argmax())], total
            yield tokens[0]
            if tokens[0] == END_OF_TEXT:
                return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(arguments.folder)
    prompt = tokenizer.encode(arguments.prompt) or [END_OF_TEXT]
    generator = Generator(arguments.folder / "model.onnx", arguments.device)
    print(
        tokenizer.decode([*prompt, *itertools.islice(generator.generate(prompt), arguments.tokens)])
    )


if __name__ == "__main__":
    main()
