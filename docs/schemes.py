"""Shows how much each quantization recipe hurts a matrix of weights."""

import numpy as np

import pyscalar as ps

weights = np.random.default_rng(0).standard_normal((1024, 1024), np.float32)
quantized = {scheme: ps.quantize(weights, scheme) for scheme in ps.schemes}
print(ps.compare(quantized, dict.fromkeys(quantized, weights)))
