"""`reference` beside the plain float64 function: its time, and its memory."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from timing import duration, interleaved, print_table

import pyscalar as ps


def softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def layer_norm(x: Any) -> Any:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def attention(q: Any, k: Any, v: Any) -> Any:
    s = q @ k.mT / np.sqrt(q.shape[-1])
    p = np.exp(s - s.max(-1, keepdims=True))
    return ps.may_round(p, "bfloat16") @ v / p.sum(-1, keepdims=True)


CASES = {
    "product, 1000³": (np.matmul, [(1000, 1000)] * 2),
    "product, 2048³": (np.matmul, [(2048, 2048)] * 2),
    "product, 64 × 16384 × 64": (np.matmul, [(64, 16384), (16384, 64)]),  # noqa: RUF001
    "softmax, 2048²": (softmax, [(2048, 2048)]),
    "layer norm, 2048²": (layer_norm, [(2048, 2048)]),
    "attention, 8 heads of 1024 × 64": (attention, [(8, 1024, 64)] * 3),  # noqa: RUF001
}


def peak_memory(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def references(rounds: int = 5) -> None:
    rows, generator = [], np.random.default_rng(0)
    for name, (function, shapes) in CASES.items():
        inputs = [generator.standard_normal(shape) for shape in shapes]
        calls = {
            "plain": partial(function, *inputs),
            "ours": partial(ps.reference, function, *inputs),
        }
        times = interleaved(calls, rounds)
        plain, ours = (peak_memory(call) for call in calls.values())
        held = sum(x.nbytes for x in inputs)
        ratios = times["ours"] / times["plain"], ours / plain, (ours + held) / (plain + held)
        rows.append((name, duration(times["ours"]), *(f"{ratio:.1f}" for ratio in ratios)))
    header = "function", "time", "of the plain time", "of its memory", "with the inputs"
    print_table("References, from float64 inputs", header, rows)


if __name__ == "__main__":
    references()
