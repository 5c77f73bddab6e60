"""The example on the published GPT-2, against PyTorch."""

import itertools
import runpy
from pathlib import Path
from typing import Any

import pytest
import torch
import transformers

EXAMPLES = Path(__file__).parents[2] / "examples"
EXPORT = runpy.run_path(str(EXAMPLES / "export_gpt2.py"))
PROMPTS = ["The best way to learn a language is", "In", "def fibonacci(n):\n    if n < 2:"]


@pytest.fixture(scope="module")
def network() -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(EXPORT["MODEL"])


@pytest.fixture(scope="module")
def exported(network: Any, tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("gpt2") / "model.onnx"
    EXPORT["export"](network, path)
    return path


@pytest.mark.parametrize(("device", "count"), [("cpu", 40), ("opencl", 6)])
def test_generates_what_pytorch_does(network: Any, exported: Path, device: str, count: int) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(EXPORT["MODEL"])
    generator = runpy.run_path(str(EXAMPLES / "generate_text.py"))["Generator"](exported, device)
    for text in PROMPTS:
        prompt = tokenizer.encode(text)
        expected = network.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
        assert (
            prompt + list(itertools.islice(generator.generate(prompt), count))
            == expected[0].tolist()
        )
    assert generator.session.compilations == 1
    assert generator.state.copied_bytes == 0
