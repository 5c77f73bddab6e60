"""Exports GPT-2 with a key-value cache, as FOLDER/model.onnx, and its tokenizer beside it.

The inputs and outputs have the names that Hugging Face's Optimum gives them.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

MODEL = "openai-community/gpt2"


class Decoder(torch.nn.Module):
    """Takes the cache as plain tensors, and gives the logits and the longer cache."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        input_ids, attention_mask, position_ids, *past = inputs
        cache: Any = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(
            input_ids=input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=cache,
            use_cache=True,
        ).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def export(model: Any, path: Path) -> None:
    config = model.config
    parts = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    batch, past, sequence = 2, 5, 3
    inputs = {
        "input_ids": torch.zeros(batch, sequence, dtype=torch.int64),
        "attention_mask": torch.ones(batch, past + sequence, dtype=torch.int64),
        "position_ids": torch.arange(past, past + sequence).repeat(batch, 1),
    }
    axes = {name: {0: "batch", 1: "sequence"} for name in ("input_ids", "position_ids", "logits")}
    axes["attention_mask"] = {0: "batch", 1: "total"}
    for part in parts:
        shape = (batch, config.n_head, past, config.n_embd // config.n_head)
        inputs[f"past_key_values.{part}"] = torch.zeros(shape)
        axes[f"past_key_values.{part}"] = {0: "batch", 2: "past"}
        axes[f"present.{part}"] = {0: "batch", 2: "total"}
    torch.onnx.export(
        Decoder(model).eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["logits", *(f"present.{part}" for part in parts)],
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    export(transformers.AutoModelForCausalLM.from_pretrained(MODEL), folder / "model.onnx")


if __name__ == "__main__":
    main()
