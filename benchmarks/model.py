"""Real weights for the two scripts that use them."""

import numpy as np
from huggingface_hub import hf_hub_download

import pyscalar as ps

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


def load_weights() -> dict[str, np.ndarray]:
    """By name, in bfloat16."""
    checkpoint = ps.load(hf_hub_download(NAME, "model.safetensors"))
    return {name: tensor.numpy() for name, tensor in checkpoint.items()}
