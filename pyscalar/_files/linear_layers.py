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


def linear_weights(shapes: Mapping[str, tuple[int, ...]], config: Mapping[str, Any]) -> list[str]:
    """Where nothing is named as a layer's weight, every matrix counts."""
    if config.get("model_type") in _CONV1D_MODELS:
        raise ValueError(
            f"a {config['model_type']} model has Conv1D layers in place of linear ones, "
            "and transformers cannot load those quantized"
        )
    weights = [name for name in shapes if name.rpartition(".")[2] == "weight"] or shapes
    return [name for name in weights if len(shapes[name]) == 2 and not _LEFT_ALONE.search(name)]
