"""Tells by name and shape which tensors of a model are the weights of linear layers."""

import re
from collections.abc import Mapping
from typing import Any

# Matrices that are no linear layer's, or that quantization tools leave alone.
_LEFT_ALONE = re.compile(
    r"(^|\.)("
    r"[^.]*emb[^.]*|wte|wpe|shared|relative_attention_bias"  # embeddings
    r"|lm_head(\..*)?|head|output_layer|predictions\.decoder|score|classifier"  # output heads
    r"|gate|router(\.\w+)?|ffn_gate_inp"  # the routers of mixtures of experts
    r")\.weight$"
    r"|^(output|proj_out)\.weight$"
)
# In these models' blocks, transformers has Conv1D layers, which it cannot load quantized.
_CONV1D_MODELS = ("gpt2", "openai-gpt", "imagegpt", "decision_transformer")
# The output heads that are not called lm_head, and the model types that have each.
_HEADS = {
    "cls.predictions.decoder": "bert big_bird deberta deberta-v2 ernie fnet layoutlm lxmert "
    "megatron-bert mobilebert mra nomic_bert nystromformer roc_bert roformer squeezebert tapas "
    "visual_bert yoso",
    "lm_head.decoder": "bert-generation camembert data2vec-text esm gte ibert longformer mpnet "
    "roberta roberta-prelayernorm xlm-roberta xlm-roberta-xl xmod",
    "proj_out": "canary cohere_asr moonshine moonshine_streaming whisper",
    "decoder": "modernbert modernbert-decoder",
    "generator_lm_head": "convbert electra",
    "lm_head.out_proj": "t5gemma t5gemma2",
    "output_projection": "biogpt trocr",
    "pred_layer.proj": "flaubert xlm",
    "predictions.decoder": "albert",
    "vocab_projector": "distilbert",
}


def output_head(config: Mapping[str, Any]) -> str:
    """The layer that may share the embedding's weights, and is then not stored."""
    model_type = config.get("model_type")
    return next((head for head, types in _HEADS.items() if model_type in types.split()), "lm_head")


def linear_weights(shapes: Mapping[str, tuple[int, ...]], config: Mapping[str, Any]) -> list[str]:
    """Where nothing is named as a layer's weight, every matrix counts."""
    if config.get("model_type") in _CONV1D_MODELS:
        raise ValueError(
            f"a {config['model_type']} model has Conv1D layers in place of linear ones, "
            "and transformers cannot load those quantized"
        )
    weights = [name for name in shapes if name.rpartition(".")[2] == "weight"] or shapes
    return [name for name in weights if len(shapes[name]) == 2 and not _LEFT_ALONE.search(name)]
