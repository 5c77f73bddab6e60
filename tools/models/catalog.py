"""The models that Thimble is checked on, each with sample inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
import torchvision
import transformers
from torch import nn


@dataclass
class Case:
    """A module that takes `inputs` in order, and gives a tensor for each name in `outputs`."""

    module: nn.Module
    inputs: dict[str, torch.Tensor]
    outputs: list[str]
    # The symbols of the leading axes of every input.
    symbols: list[str] = field(default_factory=list)
    # Inputs of other sizes to check with, so that a size frozen by mistake shows.
    other_inputs: dict[str, torch.Tensor] | None = None


class Transformer(nn.Module):
    """Gives a Hugging Face model positional inputs and a tuple of outputs."""

    def __init__(self, model: nn.Module, outputs: list[str]) -> None:
        super().__init__()
        self.model = model
        self.outputs = outputs

    def forward(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        token_type_ids: torch.Tensor | None = None,
    ) -> tuple[torch.Tensor, ...]:
        extra = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        result = self.model(input_ids=input_ids, attention_mask=attention_mask, **extra)
        return tuple(result[name] for name in self.outputs)


class CachedDecoder(nn.Module):
    """Takes tokens and each layer's past keys and values; gives logits and the longer cache."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        input_ids, *past = inputs
        cache: Any = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids=input_ids, past_key_values=cache, use_cache=True).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def tokens(vocabulary: int, batch: int, length: int, types: bool) -> dict[str, torch.Tensor]:
    """Random token sequences. Each after the first ends in more padding than the one before."""
    positions = torch.arange(length).expand(batch, length)
    lengths = length - torch.arange(batch)[:, None] * (length // (batch + 1))
    inputs = {
        "input_ids": torch.randint(5, vocabulary, (batch, length)),
        "attention_mask": (positions < lengths).long(),
    }
    if types:
        inputs["token_type_ids"] = (positions >= length // 2).long()
    return inputs


def classifier(name: str, symbolic: bool = False, batch: int = 1, **options: Any) -> Case:
    module = torchvision.models.get_model(name, **options)
    if not symbolic:
        return Case(module, {"image": torch.randn(batch, 3, 224, 224)}, ["logits"])
    inputs, other_inputs = ({"image": torch.randn(size, 3, 224, 224)} for size in (2, 3))
    return Case(module, inputs, ["logits"], ["batch"], other_inputs)


def text_model(
    kind: str,
    outputs: list[str],
    symbolic: bool = False,
    batch: int = 1,
    length: int = 128,
    **options: Any,
) -> Case:
    """`kind` is a class of transformers, and `options` are those of its configuration."""
    model_class = getattr(transformers, kind)
    config = model_class.config_class(**options)
    config.use_cache = False
    module = Transformer(model_class(config), outputs)
    sample = partial(tokens, config.vocab_size, types=kind in ("BertModel", "AlbertModel"))
    if not symbolic:
        return Case(module, sample(batch, length), outputs)
    return Case(module, sample(2, 24), outputs, ["batch", "sequence"], sample(3, 37))


def gpt2_decode() -> Case:
    config = transformers.GPT2Config()
    names = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    past_shape = (1, config.n_head, 128, config.n_embd // config.n_head)
    inputs = {"input_ids": torch.randint(config.vocab_size, (1, 1))}
    inputs |= {f"past.{name}": torch.randn(past_shape) for name in names}
    module = CachedDecoder(transformers.GPT2LMHeadModel(config))
    return Case(module, inputs, ["logits", *(f"present.{name}" for name in names)])


_HIDDEN = ["last_hidden_state"]
_POOLED = ["last_hidden_state", "pooler_output"]
_LOGITS = ["logits"]
_SMALL: dict[str, Any] = {
    "vocab_size": 1000,
    "hidden_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


def small(kind: str, outputs: list[str], symbolic: bool, **options: Any) -> Callable[[], Case]:
    return partial(text_model, kind, outputs, symbolic, **_SMALL, **options)


# The models whose speed is measured: full size, batch 1.
SUITE: dict[str, Callable[..., Case]] = {
    "resnet50": partial(classifier, "resnet50"),
    "minilm": partial(
        text_model,
        "BertModel",
        _POOLED,
        hidden_size=384,
        num_hidden_layers=6,
        intermediate_size=1536,
    ),
    "resnet18": partial(classifier, "resnet18"),
    "mobilenet_v2": partial(classifier, "mobilenet_v2"),
    "efficientnet_b0": partial(classifier, "efficientnet_b0"),
    "vit_b_16": partial(classifier, "vit_b_16"),
    "bert_base": partial(text_model, "BertModel", _POOLED),
    "gpt2_prefill": partial(text_model, "GPT2LMHeadModel", _LOGITS),
    "gpt2_decode": gpt2_decode,
}


def resized(name: str, **sizes: int) -> Callable[[], Case]:
    return partial(SUITE[name], **sizes)


def with_symbols(name: str, symbols: list[str]) -> Callable[[], Case]:
    """Exported with symbolic sizes, and given inputs of the suite's."""

    def make() -> Case:
        case = resized(name, batch=2)()
        first = {key: value[:1] for key, value in case.inputs.items()}
        return replace(case, symbols=symbols, other_inputs=first)

    return make


# The suite's models at other sizes.
SCALED: dict[str, Callable[[], Case]] = {
    "resnet50_batch16": resized("resnet50", batch=16),
    "mobilenet_v2_batch16": resized("mobilenet_v2", batch=16),
    "minilm_batch16": resized("minilm", batch=16),
    "minilm_512": resized("minilm", length=512),
    "bert_base_512": resized("bert_base", length=512),
    "gpt2_prefill_512": resized("gpt2_prefill", length=512),
    "resnet18_symbolic": with_symbols("resnet18", ["batch"]),
    "mobilenet_v2_symbolic": with_symbols("mobilenet_v2", ["batch"]),
    "minilm_symbolic": with_symbols("minilm", ["batch", "sequence"]),
    "gpt2_prefill_symbolic": with_symbols("gpt2_prefill", ["batch", "sequence"]),
}

# Timed at full size only to report it. Nothing is tuned on these.
UNSEEN: dict[str, Callable[[], Case]] = {
    "convnext_small": partial(classifier, "convnext_small"),
    "mobilenet_v3_large": partial(classifier, "mobilenet_v3_large"),
    "regnet_x_1_6gf": partial(classifier, "regnet_x_1_6gf"),
    "efficientnet_v2_s": partial(classifier, "efficientnet_v2_s"),
    "swin_v2_t": partial(classifier, "swin_v2_t"),
    "mpnet_base": partial(text_model, "MPNetModel", _POOLED),
    "t5_small_encoder": partial(text_model, "T5EncoderModel", _HIDDEN, attn_implementation="eager"),
    "llama_135m": partial(
        text_model,
        "LlamaForCausalLM",
        _LOGITS,
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    ),
}

# Other families, which show that nothing depends on the suite's spellings and shapes.
OTHERS: dict[str, Callable[[], Case]] = {
    "distilbert": small("DistilBertModel", _HIDDEN, True, hidden_dim=256),
    "llama": small("LlamaForCausalLM", _LOGITS, True, intermediate_size=256, num_key_value_heads=2),
    "squeezenet": partial(classifier, "squeezenet1_1", symbolic=True),
    "shufflenet_v2": partial(classifier, "shufflenet_v2_x1_0", symbolic=True),
    "mobilenet_v3": partial(classifier, "mobilenet_v3_small", symbolic=True),
    "roberta": small("RobertaModel", _POOLED, True, intermediate_size=256),
    "albert": small("AlbertModel", _POOLED, False, intermediate_size=256, embedding_size=64),
    "deberta_v2": small(
        "DebertaV2Model",
        _HIDDEN,
        False,
        intermediate_size=256,
        relative_attention=True,
        position_buckets=32,
        pos_att_type=["p2c", "c2p"],
    ),
    "mpnet": small("MPNetModel", _POOLED, True, intermediate_size=256),
    # The dynamo exporter fails on T5's default attention.
    "t5_encoder": small(
        "T5EncoderModel", _HIDDEN, True, d_ff=256, d_kv=32, attn_implementation="eager"
    ),
    "qwen3": small(
        "Qwen3ForCausalLM",
        _LOGITS,
        False,
        intermediate_size=256,
        num_key_value_heads=2,
        head_dim=32,
    ),
    "gpt_neox": small("GPTNeoXForCausalLM", _LOGITS, True, intermediate_size=256),
    "opt": small("OPTForCausalLM", _LOGITS, True, ffn_dim=256, word_embed_proj_dim=128),
    "googlenet": partial(classifier, "googlenet", aux_logits=False, init_weights=False),
    "regnet_y": partial(classifier, "regnet_y_400mf"),
    "alexnet": partial(classifier, "alexnet"),
    "resnext50": partial(classifier, "resnext50_32x4d"),
    "convnext": partial(classifier, "convnext_tiny"),
    "densenet121": partial(classifier, "densenet121"),
    "swin": partial(classifier, "swin_t"),
    "maxvit": partial(classifier, "maxvit_t"),
}
