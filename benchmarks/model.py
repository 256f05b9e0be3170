"""Real weights for the two scripts that use them."""

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

NAME = "distilbert/distilgpt2"


def load_weights() -> dict[str, np.ndarray]:
    return load_file(hf_hub_download(NAME, "model.safetensors"))
