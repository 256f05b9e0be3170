"""Tells by name and shape which tensors of a model are the weights of linear layers."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

# Matrices that are no linear layer's, or that quantization tools leave alone.
_LEFT_ALONE = re.compile(
    r"(^|\.)("
    r"[^.]*emb[^.]*|wte|wpe|shared|relative_attention_bias|[^.]*(norm|conv)[^.]*"
    r"|lm_head(\..*)?|head|output_layer|predictions\.decoder|score|classifier"  # output heads
    r"|(gate|router)(\.\w+)?|ffn_gate_inp|shared_experts?_gate"  # the routers of experts
    r")\.weight$"
    r"|^(output|proj_out)\.weight$"
    # What lets a language model see or hear is small, and suffers more.
    r"|(^|[._])(vision|visual|audio|image|projector|connector)[._]"
)
_FUSED_EXPERTS = re.compile(r"expert|moe|_exps")
# The layers of one module that vLLM and SGLang multiply as one, which then has one global scale.
_FUSED = (
    "q_proj k_proj v_proj",
    "query key value",
    "q k v",
    "wq wk wv",
    "to_q to_k to_v",
    "add_q_proj add_k_proj add_v_proj",
    "q_a_proj kv_a_proj_with_mqa",
    "wq_a wkv",
    "gate_proj up_proj",
    "w1 w3",
    "fc1 fc3",
    "wi_0 wi_1",
    "in_proj_qkv in_proj_z",
    "in_proj_b in_proj_a",
)
# The output heads that are not called lm_head, and the model types that have each.
_HEADS = {
    "cls.predictions.decoder": "bert big_bird deberta deberta-v2 ernie fnet layoutlm lxmert "
    "megatron-bert mobilebert mra nomic_bert nystromformer rembert roc_bert roformer squeezebert "
    "tapas visual_bert yoso",
    "lm_head.decoder": "bert-generation camembert data2vec-text esm gte ibert longformer mpnet "
    "roberta roberta-prelayernorm xlm-roberta xlm-roberta-xl xmod",
    "proj_out": "canary cohere_asr moonshine moonshine_streaming whisper",
    "decoder": "modernbert modernbert-decoder",
    "embed_out": "gpt_neox gpt_neox_japanese",
    "generator_lm_head": "convbert electra",
    "head": "rwkv",
    "output": "git",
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
    weights = [name for name in shapes if name.rpartition(".")[2] == "weight"] or shapes
    head = f"{output_head(config)}.weight"
    return [n for n in weights if len(shapes[n]) == 2 and not _LEFT_ALONE.search(n) and n != head]


def fused_experts(shapes: Mapping[str, tuple[int, ...]]) -> list[str]:
    """The tensors that hold one matrix for each expert."""
    return [
        name
        for name, shape in shapes.items()
        if (len(shape) == 3 and _FUSED_EXPERTS.search(name))
        or (len(shape) == 2 and ".experts." in name and not name.endswith(("weight", "bias")))
    ]


def fused_groups(names: Iterable[str]) -> list[list[str]]:
    """The weights, in the groups that engines fuse. Most are alone in theirs."""
    group_of = {layer: group for group in _FUSED for layer in group.split()}
    groups: dict[tuple[str, str], list[str]] = {}
    for name in names:
        parent, _, layer = name.removesuffix(".weight").rpartition(".")
        groups.setdefault((parent, group_of.get(layer, layer)), []).append(name)
    return list(groups.values())
