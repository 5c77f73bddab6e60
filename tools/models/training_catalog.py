"""The training runs that Thimble is checked on: a model, its data, and the optimiser's settings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torchvision
import transformers
from torch import nn

import catalog
import weights
from training_settings import Settings


@dataclass
class Case:
    """The first axis of `inputs` and `labels` counts examples."""

    module: nn.Module
    inputs: dict[str, torch.Tensor]
    labels: torch.Tensor
    settings: Settings
    # The symbolic axes of every input. With none, the export's batch is fixed at 1.
    symbols: dict[int, str] = field(default_factory=lambda: {0: "batch"})
    # Whether batch norms use each batch's statistics, or act as in inference.
    training_mode: bool = True
    exporter: str = "torchscript"


def resnet(name: str) -> Case:
    inputs = {"image": torch.randn(40, 3, 64, 64)}
    # A random ResNet amplifies rounding. At a rate of 1e-3, ten steps of PyTorch in f32 end 3e-2
    # from its own in f64, and at 1e-4 they end 3e-4 from them.
    settings = Settings(batch=8, lr=5e-5, momentum=0.9)
    symbols = {0: "batch", 2: "height", 3: "width"}
    module = torchvision.models.get_model(name)
    return Case(module, inputs, torch.randint(1000, (40,)), settings, symbols)


def bert(kind: str, classes: int, **options: Any) -> nn.Module:
    config = transformers.BertConfig(
        num_labels=classes, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0, **options
    )
    return catalog.Transformer(getattr(transformers, kind)(config), ["logits"])


def minilm() -> Case:
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    module = bert("BertForSequenceClassification", 4, **sizes)
    inputs = catalog.tokens(30522, 20, 24, types=True)
    settings = Settings(batch=4, lr=2e-3, momentum=0.9)
    return Case(module, inputs, torch.randint(4, (20,)), settings, {0: "batch", 1: "sequence"})


# Full-size models, on small batches of small examples.
LARGE: dict[str, Callable[[], Case]] = {
    "resnet18": partial(resnet, "resnet18"),
    "minilm": minilm,
}

# For timing alone: over ten steps, rounding parts two correct runs of so deep a random network.
UNCHECKED: dict[str, Callable[[], Case]] = {"resnet50": partial(resnet, "resnet50")}


def convolutions() -> nn.Module:
    """A stem, a depthwise block with squeeze and excitation, and a pooled head."""
    layer = torchvision.ops.Conv2dNormActivation
    return nn.Sequential(
        layer(3, 8, stride=2, activation_layer=nn.Hardswish),
        layer(8, 8, groups=8, activation_layer=nn.SiLU),
        torchvision.ops.SqueezeExcitation(8, 4),
        nn.AvgPool2d(2),
        layer(8, 12, kernel_size=1, activation_layer=nn.ReLU6),
        nn.Flatten(),
        nn.Linear(12 * 4 * 4, 5),
    )


def small_images(module: nn.Module, settings: Settings, **options: Any) -> Case:
    """22 examples, so that the last batch is short."""
    inputs = {"image": torch.randn(22, 3, 16, 16)}
    return Case(module, inputs, torch.randint(5, (22,)), settings, **options)


def adamw() -> Case:
    settings = Settings(
        4,
        3e-3,
        optimizer="adamw",
        weight_decay=0.1,
        clip_norm=0.5,
        warmup_steps=3,
        schedule="cosine",
    )
    return small_images(convolutions(), settings)


def inference_export() -> Case:
    """Its fresh norms are all equal, so the exporter merges their weights and statistics."""
    settings = Settings(4, 0.05, momentum=0.9, weight_decay=0.01, freeze=["0.0.*"])
    return small_images(convolutions(), settings, symbols={}, training_mode=False)


def vit(exporter: str) -> Case:
    module = torchvision.models.VisionTransformer(16, 8, 2, 2, 16, 32, num_classes=5)
    settings = Settings(4, 0.02, momentum=0.9)
    case = small_images(module, settings, symbols={}, training_mode=False, exporter=exporter)
    weights.randomize(module, case.inputs)
    return case


def bert_tagger(exporter: str) -> Case:
    """Fresh from its constructor, and so with many equal parameters, at a batch of 1."""
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    module = bert("BertForTokenClassification", 5, vocab_size=40, intermediate_size=32, **sizes)
    inputs = catalog.tokens(40, 8, 18, types=True)
    labels = torch.randint(5, (8, 18)).where(inputs["attention_mask"] == 1, -100)
    if exporter == "dynamo":  # It drops a bias of zeros, and folds the table of positions.
        weights.randomize(module, inputs)
    return Case(module, inputs, labels, Settings(4, 0.02), {}, False, exporter)


def tied_gpt2() -> Case:
    dropouts = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    sizes = {"vocab_size": 40, "n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 20}
    config = transformers.GPT2Config(
        use_cache=False, bos_token_id=0, eos_token_id=0, **sizes, **dropouts
    )
    module = catalog.Transformer(transformers.GPT2LMHeadModel(config), ["logits"])
    inputs = catalog.tokens(40, 12, 13, types=False)
    labels = inputs["input_ids"].roll(-1, 1).where(inputs["attention_mask"] == 1, 0)
    settings = Settings(3, 0.1, momentum=0.9, accumulate=2, ignore_index=0)
    return Case(module, inputs, labels, settings, {0: "batch", 1: "sequence"})


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(3, 8, batch_first=True)
        self.head = nn.Linear(8, 2)

    def forward(self, series: torch.Tensor) -> Any:
        return self.head(self.lstm(series)[0][:, -1])


def forecaster() -> Case:
    settings = Settings(4, 0.1, loss="mse", momentum=0.9)
    inputs = {"series": torch.randn(10, 6, 3)}
    return Case(Forecaster(), inputs, torch.randn(10, 2), settings, {}, training_mode=False)


class Kinks(nn.Module):
    """A layer of zeros before each activation, so the first step needs its slope at exactly 0."""

    def __init__(self) -> None:
        super().__init__()
        kinds = [nn.Softplus, nn.Mish, nn.LeakyReLU, nn.PReLU, nn.SELU, nn.Hardswish, nn.Hardtanh]
        self.branches = nn.ModuleList(nn.Sequential(nn.Linear(3, 5), kind()) for kind in kinds)
        for branch in self.branches:
            nn.init.zeros_(branch[0].weight)
            nn.init.zeros_(branch[0].bias)

    def forward(self, x: torch.Tensor) -> Any:
        return sum(branch(x) for branch in self.branches)


def kinks() -> Case:
    return Case(
        Kinks(), {"x": torch.randn(8, 3)}, torch.randint(5, (8,)), Settings(4, 0.1, steps=3)
    )


# What exporters and optimisers do, on models that take no time.
SMALL: dict[str, Callable[[], Case]] = {
    "adamw": adamw,
    "inference_export": inference_export,
    "vit": partial(vit, "torchscript"),
    "vit_dynamo": partial(vit, "dynamo"),
    "bert_tagger": partial(bert_tagger, "torchscript"),
    "bert_tagger_dynamo": partial(bert_tagger, "dynamo"),
    "tied_gpt2": tied_gpt2,
    "forecaster": forecaster,
    "kinks": kinks,
}
