"""Real weights for the two suites that use them."""

import numpy as np

import pyscalar as ps

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


def load_weights() -> dict[str, np.ndarray]:
    """By name, in bfloat16."""
    from huggingface_hub import hf_hub_download

    checkpoint = ps.load(hf_hub_download(NAME, "model.safetensors"))
    return {name: tensor.numpy() for name, tensor in checkpoint.items()}
