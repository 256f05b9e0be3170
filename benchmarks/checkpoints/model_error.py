"""Print the error that each recipe leaves in the linear layers of a real model."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from timing import print_table

import pyscalar as ps

from .model import NAME, load_weights

Quantizer = Callable[[np.ndarray], ps.QuantizedTensor]


def quantizers() -> Iterator[tuple[str, Quantizer]]:
    for name in ps.schemes:
        yield f"`{name}`", partial(ps.quantize, dtype=name)
    for name, element in (("mxfp8", "float8_e4m3fn"), ("mxfp4", "float4_e2m1fn")):
        for rule in ("rceil", "even"):
            yield (
                f"`{name}`, `{rule}` scales",
                partial(ps.quantize_mx, dtype=element, scale_rule=rule),
            )


def measure(quantize: Quantizer, weights: list[np.ndarray]) -> tuple[float, float, float, float]:
    """Bits per weight, the error of the median layer and of the worst, and the share lost."""
    n_bytes, comparisons = 0, []
    for x in weights:
        q = quantize(x)
        n_bytes += q.nbytes
        comparisons.append(ps.compare(q, x))
    size, errors = sum(x.size for x in weights), [c.relative_rms for c in comparisons]
    lost = sum(c.became_zero for c in comparisons)
    return 8 * n_bytes / size, statistics.median(errors), max(errors), lost / size


def model_error() -> None:
    weights = [x for name, x in load_weights().items() if name.endswith("_proj.weight")]
    figures = {name: measure(quantize, weights) for name, quantize in quantizers()}
    rows = (
        [name, f"{bits:.2f}", *(f"{share:.2%}" for share in shares)]
        for name, (bits, *shares) in sorted(figures.items(), key=lambda item: item[1][1])
    )
    header = [
        "recipe",
        "bits per weight",
        "error in the median layer",
        "in the worst",
        "became zero",
    ]
    title = f"{NAME}: {sum(x.size for x in weights):,} weights in {len(weights)} linear layers"
    print_table(title, header, rows)
