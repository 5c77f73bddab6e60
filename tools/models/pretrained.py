"""The suite's architectures with published weights, on a photograph and on prose.

Trained weights have outliers that random ones lack, and those are what rounding suffers from.
"""

from collections.abc import Callable
from functools import partial

import huggingface_hub
import safetensors.torch
import sklearn.datasets
import torch
import torchvision
import transformers
from torch import nn

from catalog import Case, Transformer

TEXT = (
    "A thimble is a small cap, worn on a finger, that pushes a needle through cloth. Sailmakers"
    " used a leather palm instead; tailors, in 1850 as now, preferred one with an open top!"
)


class Logits(nn.Module):
    """Gives the one tensor of a Hugging Face classifier."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(image).logits
        return logits


def on_photograph(module: nn.Module) -> Case:
    pixels = torch.tensor(sklearn.datasets.load_sample_image("china.jpg")).permute(2, 0, 1)
    prepare = torchvision.models.ResNet18_Weights.DEFAULT.transforms()
    return Case(module, {"image": prepare(pixels)[None]}, ["logits"])


def resnet(name: str) -> Case:
    module = torchvision.models.get_model(name)
    file = huggingface_hub.hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")
    module.load_state_dict(safetensors.torch.load_file(file))
    return on_photograph(module)


def classifier(source: str) -> Case:
    return on_photograph(
        Logits(transformers.AutoModelForImageClassification.from_pretrained(source))
    )


def text_model(source: str, kind: str, outputs: list[str]) -> Case:
    model = getattr(transformers, kind).from_pretrained(source)
    model.config.use_cache = False
    tokens = transformers.AutoTokenizer.from_pretrained(source)(TEXT, return_tensors="pt")
    names = [name for name in ("input_ids", "attention_mask", "token_type_ids") if name in tokens]
    return Case(Transformer(model, outputs), {name: tokens[name] for name in names}, outputs)


MODELS: dict[str, Callable[[], Case]] = {
    "resnet18_pretrained": partial(resnet, "resnet18"),
    "resnet50_pretrained": partial(resnet, "resnet50"),
    "vit_b_16_pretrained": partial(classifier, "google/vit-base-patch16-224"),
    "bert_base_pretrained": partial(
        text_model,
        "google-bert/bert-base-uncased",
        "BertModel",
        ["last_hidden_state", "pooler_output"],
    ),
    "gpt2_pretrained": partial(text_model, "openai-community/gpt2", "GPT2LMHeadModel", ["logits"]),
}
