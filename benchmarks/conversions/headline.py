"""The headline: the lead over the fastest peer, on shapes that are drawn from a seed."""

import math
import os
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
from peers import contenders, fastest_peer, weights
from timing import geometric_mean, interleaved, print_table

import pyscalar as ps

from .casts import CASES, F4

SIZES = {"in cache": 2**16, "a few MiB": 2**20, "large": 2**24}  # elements, within a factor of 1.5
KINDS = ("odd", "prime", "unaligned", "model-like")
# The widths of some well-known models' layers.
WIDTHS = (64, 128, 384, 576, 768, 896, 1536, 2048, 3072, 4096, 4864, 5120, 8960, 11008, 14336)


def _prime_from(n: int) -> int:
    return n if all(n % d for d in range(2, math.isqrt(n) + 1)) else _prime_from(n + 1)


def _shape(rng: np.random.Generator, kind: str, size: int) -> tuple[int, int]:
    if kind == "model-like":
        pairs = [(a, b) for a in WIDTHS for b in WIDTHS if size / 1.5 <= a * b <= size * 1.5]
        return pairs[rng.integers(len(pairs))]
    size *= 1.5 ** rng.uniform(-1, 1)
    rows = round(math.sqrt(size) * 2 ** rng.uniform(-1, 1))
    columns = round(size / rows)
    if kind == "prime":
        return _prime_from(rows), _prime_from(columns)
    return (rows | 1, columns | 1) if kind == "odd" else (rows, columns)


def _source(rng: np.random.Generator, kind: str, size: int, dtype: str) -> np.ndarray:
    rows, columns = _shape(rng, kind, size)
    skipped = int(rng.integers(1, 8)) if kind == "unaligned" else 0
    return weights((skipped + rows * columns,), dtype)[skipped:].reshape(rows, columns)


def _summary(leads: list[float]) -> str:
    return f"{geometric_mean(leads):.1f} ({min(leads):.1f})"


def _rows(seed: int, sizes: list[str]) -> Iterator[list[str]]:
    for name in sizes:
        rng = np.random.default_rng([seed, SIZES[name]])
        dropping, keeping, float4 = [], [], []
        for source, target, flip in CASES:
            for kind in rng.choice(KINDS, 2, replace=False):
                x = _source(rng, kind, SIZES[name], source)
                calls = contenders(x.T if flip else x, target)
                for leads in (float4,) if target == F4 else (dropping, keeping):
                    times = interleaved(calls, rounds=3, keep=leads is keeping)
                    leads.append(fastest_peer(times) / times["pyscalar"])
        yield [name, *map(_summary, (dropping, keeping, float4))]


def headline(seed: int, sizes: list[str] | None = None) -> None:
    title = f"Lead on {ps.get_num_threads()} threads: geometric mean (least), seed {seed}"
    header = ["size", "12 cases", "with the results kept", "float4"]
    print_table(title, header, _rows(seed, sizes or list(SIZES)))


def one_thread(seed: int) -> None:
    """JAX takes its number of threads from the CPUs that the process may use, as it starts."""
    code = f"from conversions.headline import headline; headline({seed})"
    subprocess.run(
        [sys.executable, "-c", code],
        cwd=os.path.dirname(os.path.dirname(__file__)),
        preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
        check=True,
    )
