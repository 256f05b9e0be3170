"""The headline: the lead over the fastest peer, on shapes that are drawn from a seed.

What the allocator holds from earlier calls decides who pays for fresh pages, and that can outweigh
the conversion. So each condition is timed in a process of its own.
"""

import ctypes
import json
import math
import os
import platform
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
from peers import contenders, fastest_peer, require_right, threaded_copy, weights
from timing import geometric_mean, interleaved, print_table

import pyscalar as ps

from .casts import CASES, F4

USUAL, KEPT, REUSED, ONE_THREAD = CONDITIONS = (
    "as libraries come",
    "with the results kept",
    "with no fresh pages for anyone",
    "on one thread",
)
# glibc then takes all blocks from its heap, and never shrinks that.
REUSING_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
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


def _cases(seed: int, size: int) -> Iterator[tuple[np.ndarray, str]]:
    rng = np.random.default_rng([seed, size])
    for source, target, flip in CASES:
        for kind in rng.choice(KINDS, 2, replace=False):
            x = _source(rng, kind, size, source)
            yield x.T if flip else x, target


def measure(seed: int, condition: str) -> dict[str, dict[str, list[float]]]:
    """The leads, by row of the table and by size."""
    leads: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name, size in SIZES.items():
        for x, target in _cases(seed, size):
            if target == F4 and condition != USUAL:
                continue
            calls = contenders(x, target)
            if condition == REUSED:
                calls["copy"] = threaded_copy(x, target)
            if condition == KEPT and platform.libc_ver()[0] == "glibc":
                ctypes.CDLL(None).malloc_trim(0)  # or the last case's pages would serve this one
            times = interleaved(calls, rounds=3, keep=condition == KEPT)
            row = "float32 to float4, apart" if target == F4 else condition
            leads[row][name].append(fastest_peer(times) / times["pyscalar"])
            if "copy" in times:
                limit = fastest_peer(times) / times["copy"]
                leads["the same, for a bare copy of as many bytes"][name].append(limit)
    return leads


def _rows(seed: int, condition: str) -> Iterator[list[str]]:
    # JAX takes its number of threads from the CPUs that the process may use, as it starts.
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if condition == ONE_THREAD else []
    printed = subprocess.check_output(
        [*pinned, sys.executable, "-m", __name__, str(seed), condition],
        cwd=os.path.dirname(os.path.dirname(__file__)),
        env=os.environ | (REUSING_MALLOC if condition == REUSED else {}),
    )
    for row, by_size in json.loads(printed).items():
        yield [row, *(f"{geometric_mean(x):.1f} ({min(x):.1f})" for x in by_size.values())]


def _transposes(seed: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(seed)
    for dtype in ("uint8", "float16", "float32", "float64"):
        copies = []
        for kind in KINDS * 3:
            x = _source(rng, kind, SIZES["in cache"], dtype)
            calls = {"T": partial(ps.from_literal, x.T), "copy": partial(ps.from_literal, x)}
            require_right(calls["T"](), x.T, dtype, "pyscalar")
            times = interleaved(calls, batch_seconds=0.002, settle=False)
            copies.append(times["T"] / times["copy"])
        yield [dtype, f"{geometric_mean(copies):.1f}", f"{max(copies):.1f}"]


def headline(seed: int) -> None:
    title = f"12 cases on {ps.get_num_threads()} threads: mean (least) lead, seed {seed}"
    rows = (row for condition in CONDITIONS for row in _rows(seed, condition))
    print_table(title, ["condition", *SIZES], rows)
    print_table("A transpose in cache, in copies", ["dtype", "mean", "most"], _transposes(seed))


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]), sys.argv[2])))
