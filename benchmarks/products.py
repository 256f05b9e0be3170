"""ps.matmul beside NumPy's float64 product, on the same threads."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from timing import duration, interleaved, print_table

import pyscalar as ps

# The inputs, the result and the unit. "ties" stands for small whole numbers in float32.
CASES = [
    ("float32", "float32", None),
    ("bfloat16", "float32", None),
    ("float8_e4m3fn", "bfloat16", None),
    ("ties", "bfloat16", None),
    ("int8", "int32", None),
    ("float64", "float64", None),
    ("float16", "float32", "volta"),
    ("float32", "float32", "ampere"),
    ("bfloat16", "float32", "hopper"),
    ("float8_e4m3fn", "float32", "hopper"),
    ("float8_e4m3fn", "float16", "hopper-mma"),
    ("nvfp4", "float32", "blackwell"),
    ("bfloat16", "float32", "avx512-bf16"),
]


def _shapes(rng: np.random.Generator) -> list[tuple[int, int, int]]:
    def near(n: int) -> int:
        return int(rng.integers(0.9 * n, 1.1 * n))

    return [
        (near(1000), near(1000) // 16 * 16, near(1000)),
        (1, near(4096) // 16 * 16, near(4096)),
        (near(100), 16384, near(100)),
    ]


def _operand(values: np.ndarray, kind: str) -> object:
    if kind in ps.schemes:
        return ps.quantize(values, kind)
    if kind in ("ties", "int8"):
        return np.rint(4 * values).astype("float32" if kind == "ties" else kind)
    return ps.astype(values, kind)


def _rows(shapes: list[tuple[int, int, int]], rng: np.random.Generator) -> Iterator[list[object]]:
    data = [(rng.standard_normal((m, k)), rng.standard_normal((n, k))) for m, k, n in shapes]
    for kind, dtype, unit in CASES:
        cells = []
        for x, w in data:
            a, b = _operand(x, kind), _operand(w, kind).T
            ours, numpys = partial(ps.matmul, a, b, dtype, unit=unit), partial(np.matmul, x, w.T)
            # OpenBLAS's workers spin for long, so each contender's rounds are kept together.
            ours_time = interleaved({"": ours}, rounds=5)[""]
            numpy_time = interleaved({"": numpys}, rounds=5)[""]
            cells.append(f"{duration(ours_time)}, {ours_time / numpy_time:.1f}")
        yield [kind, dtype, unit or "exact", *cells]


def products(seed: int) -> None:
    rng = np.random.default_rng(seed)
    shapes = _shapes(rng)
    header = ["inputs", "result", "unit", *(" x ".join(map(str, shape)) for shape in shapes)]
    print_table("x @ w.T: time, and times NumPy's float64 product", header, _rows(shapes, rng))
