"""Print the error that each format leaves in the weights of a real model."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from model import NAME, load_weights
from timing import print_table

import pyscalar as ps

MX = ("float8_e4m3fn", "float8_e5m2", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn")


def formats() -> Iterator[tuple[str, float, Callable[[np.ndarray], ps.Tensor]]]:
    for dtype in ps.dtypes:
        if dtype.kind == "f" and dtype.bits <= 16 and dtype.min < 0:
            yield dtype.name, dtype.bits, partial(ps.from_literal, dtype=dtype, overflow="saturate")
    for name in MX:
        for rule in ("floor", "rceil"):
            yield (
                f"MX {name}, {rule}",
                ps.dtype(name).bits + 8 / 32,
                partial(ps.quantize_mx, dtype=name, scale_rule=rule),
            )


def rows(weights: list[np.ndarray]) -> Iterator[list[object]]:
    power = sum(np.square(x, dtype=np.float64).sum() for x in weights)
    for name, bits, convert in formats():
        noise = worst = flushed = 0.0
        for x in weights:
            kept = ps.from_literal(convert(x), "float64").numpy()
            flushed += np.count_nonzero(x) - np.count_nonzero(kept)
            error = np.abs(kept - x)
            noise, worst = noise + np.vdot(error, error), max(worst, error.max())
        share = flushed / sum(x.size for x in weights)
        yield [name, f"{bits:g}", f"{np.sqrt(noise / power):.2%}", f"{worst:.3g}", f"{share:.2%}"]


def main() -> None:
    # The attention masks are stored beside the weights, but are not learned.
    weights = [x for name, x in load_weights().items() if not name.endswith(".attn.bias")]
    header = ["format", "bits a value", "relative RMS error", "largest error", "became zero"]
    print_table(f"{NAME}: {sum(x.size for x in weights):,} weights", header, rows(weights))


if __name__ == "__main__":
    main()
