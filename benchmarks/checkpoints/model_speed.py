"""Convert every tensor of a real model, check the bits against ml_dtypes, and time the peers."""

from collections.abc import Iterator

import numpy as np
from peers import PEERS, contenders, fastest_peer
from timing import duration, interleaved, print_table

import pyscalar as ps

from .model import NAME, load_weights


def rows(stored: list[np.ndarray]) -> Iterator[list[object]]:
    for dtype in ("float32", "float16", "float8_e4m3fn"):
        for label, tensors in (("as stored", stored), ("transposed", [x.T for x in stored])):
            for x in tensors:
                if ps.from_literal(x, dtype).tobytes() != x.astype(dtype, order="C").tobytes():
                    raise AssertionError(f"the bits of {dtype} differ from ml_dtypes'")
            each = [contenders(x, dtype) for x in tensors]
            whole = {
                name: lambda name=name, each=each: [c[name]() for c in each] for name in each[0]
            }
            times = interleaved(whole, rounds=3)
            yield [
                f"{dtype}, {label}",
                *map(duration, times.values()),
                f"{fastest_peer(times) / times['pyscalar']:.2f}",
            ]


def model_speed() -> None:
    stored = list(load_weights().values())
    title = f"{NAME}: {len(stored)} tensors, {sum(x.size for x in stored):,} elements"
    print_table(title, ["to", "pyscalar", *PEERS, "lead"], rows(stored))
    print("\nEvery result has the bits that ml_dtypes gives.")
