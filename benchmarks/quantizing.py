"""Quantizing, beside a plain cast to float8 and beside the code of each recipe's owner."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import Call, duration, geometric_mean, interleaved, machine, print_table

import pyscalar as ps
from pyscalar._quant.schemes import RECIPES

SIDE = 4096
F8 = "float8_e4m3fn"
SOURCES = ("bfloat16", "float32")
WIDTHS = (2, 3, 5, 16, 100)  # of the thin arrays


def weights(source: str) -> np.ndarray:
    values = np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32)
    return ps.astype(values * np.float32(0.02), source)


def ratios(cases: dict[str, Call], baseline: Call) -> dict[str, str]:
    times = interleaved({"baseline": baseline, **cases}, rounds=5, settle=False)
    base = times.pop("baseline")
    cells = {name: f"{duration(t)}, {t / base:.1f}x" for name, t in times.items()}
    return {"baseline": duration(base), **cells}


def cases(x: np.ndarray) -> dict[str, Call]:
    return {name: partial(ps.quantize, x, name) for name in ps.schemes} | {
        "MX float8, axis 0": partial(ps.quantize_mx, x, F8, axis=0),
        "int8, a given scale": partial(ps.quantize, x, "int8", 0.001),
        "int8, axis 1": partial(ps.quantize, x, "int8", axis=1),
        "uint4, asymmetric blocks": partial(ps.quantize, x, "uint4", block=128, symmetric=False),
    }


def beside_a_cast() -> None:
    columns = {}
    for source in SOURCES:
        x = weights(source)
        for label, view in ((source, x), (f"{source}, transposed", x.T)):
            columns[label] = ratios(cases(view), partial(ps.from_literal, view, F8))
    rows = (
        [name.replace("baseline", "the cast"), *(column[name] for column in columns.values())]
        for name in columns[SOURCES[0]]
    )
    print_table(f"Quantizing {SIDE}², and times a cast to float8", ["", *columns], rows)


def thin_rows() -> Iterator[list[str]]:
    for source in SOURCES:
        x = weights(source)
        down = {
            str(n): partial(ps.quantize_mx, x.ravel()[: x.size // n * n].reshape(-1, n), F8, axis=0)
            for n in WIDTHS
        }
        yield [source, *ratios(down, partial(ps.quantize_mx, x.reshape(2, -1), F8)).values()]


def small_calls() -> None:
    x, scales = weights("float32")[:2, :32].copy(), np.float32([0.001, 0.002])
    u, its_scales, zeros = torch.tensor(x), torch.tensor(scales), torch.zeros(2, dtype=torch.long)
    cases = {
        "a given scale": {
            "pyscalar": partial(ps.quantize, x, "int8", 0.001),
            "torch": partial(torch.quantize_per_tensor, u, 0.001, 0, torch.qint8),
        },
        "given scales along an axis": {
            "pyscalar": partial(ps.quantize, x, "int8", scales, axis=0),
            "torch": partial(torch.quantize_per_channel, u, its_scales, zeros, 0, torch.qint8),
        },
        "its own scale and zero point": {
            "pyscalar": partial(ps.quantize, x, "uint8"),
            "torch": partial(torch.quantize_per_tensor_dynamic, u, torch.quint8, False),
        },
        "its own scales along an axis": {"pyscalar": partial(ps.quantize, x, "int8", axis=0)},
        "MX float8": {"pyscalar": partial(ps.quantize_mx, x, F8)},
    }
    times = {name: interleaved(calls, rounds=5) for name, calls in cases.items()}
    rows = ([name, duration(t["pyscalar"]), duration(t.get("torch"))] for name, t in times.items())
    print_table("Quantizing 64 values to 8 bits", ["call", "pyscalar", "torch"], rows)


def owner_of(name: str, x: np.ndarray) -> Call | None:
    """The specification of MX has no code, so torchao stands in. It lacks int8."""
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from support import recipe_owners as owners

    recipe, weight = RECIPES[name], ps.as_tensor(x).torch()
    return {
        "floor": partial(owners.by_torchao, weight, recipe.codes)
        if recipe.codes != "int"
        else None,
        "compressed-tensors": partial(owners.by_compressed_tensors, weight, name),
        "nvfp4": partial(owners.by_compressed_tensors, weight, name),
        "bitsandbytes": partial(owners.by_bitsandbytes, weight),
        "ggml": partial(owners.by_gguf, weight, name),
    }[recipe.recipe]


def best_of_two(call: Call) -> float:
    times = []
    for _ in range(2):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def owner_rows(source: str) -> Iterator[list[str]]:
    x, leads = weights(source), []
    for name in ps.schemes:
        if owner := owner_of(name, x):
            theirs, ours = best_of_two(owner), best_of_two(partial(ps.quantize, x, name))
            leads.append(theirs / ours)
            yield [name, duration(ours), duration(theirs), f"{leads[-1]:.0f}x"]
    yield ["geometric mean", "", "", f"{geometric_mean(leads):.0f}x"]


def beside_the_owners(source: str) -> None:
    header = ["recipe", "pyscalar", "its owner", "lead"]
    print_table(f"Quantizing {SIDE}² of {source}, beside the owners", header, owner_rows(source))


def print_quantizing() -> None:
    beside_a_cast()
    header = ["source", "2 x N, last axis", *(f"N x {n}, axis 0" for n in WIDTHS)]
    print_table("MX float8 of thin arrays", header, thin_rows())
    small_calls()
    for source in SOURCES:
        beside_the_owners(source)


if __name__ == "__main__":
    print(machine())
    print_quantizing()
