"""Conversions of whole arrays, beside the peers."""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from peers import PEERS, contenders, fastest_peer, plain_copy, require_right, weights
from timing import duration, geometric_mean, interleaved, print_table

import pyscalar as ps

F8, F4 = "float8_e4m3fn", "float4_e2m1fn"
CASES = [
    ("float32", "bfloat16", False),
    ("bfloat16", "float32", False),
    ("float32", "float16", False),
    ("float32", F8, False),
    (F8, "float32", False),
    ("bfloat16", F8, False),
    (F8, "bfloat16", False),
    ("float64", "bfloat16", False),
    ("float64", "float32", False),
    ("float32", F4, False),
    ("float32", "float32", True),
    ("float32", "bfloat16", True),
    ("uint8", "uint8", True),
]
Row = list[object]


def _table(title: str, cases: Iterator[tuple[str, np.ndarray, str]]) -> None:
    leads = []

    def rows() -> Iterator[Row]:
        for label, x, dtype in cases:
            times = interleaved({**contenders(x, dtype), "copy": plain_copy(x, dtype)})
            leads.append(fastest_peer(times) / times["pyscalar"])
            shown = [duration(times.get(name)) for name in ("pyscalar", *PEERS, "copy")]
            yield [label, *shown, f"{leads[-1]:.2f}", f"{times['pyscalar'] / times['copy']:.2f}"]

    print_table(title, ["case", "pyscalar", *PEERS, "copy", "lead", "/ copy"], rows())
    print(
        f"\nLead over the fastest peer: geometric mean {geometric_mean(leads):.2f}, "
        f"least {min(leads):.2f}."
    )


def main_cases() -> None:
    for side in (256, 4096):
        cases = (
            (
                f"{'column-major ' * flip}{a} → {b}",
                weights((side, side), a).transpose((1, 0) if flip else (0, 1)),
                b,
            )
            for a, b, flip in CASES
        )
        _table(f"{side} x {side}", cases)


def _awkward(n: int) -> Iterator[tuple[str, np.ndarray, str]]:
    side, image = math.isqrt(n), math.isqrt(n // 256)
    square = weights((side, side), "float32")
    yield "odd size", weights((side + 1, side - 3), "float32"), "bfloat16"
    yield "odd size, transposed", weights((side + 1, side - 3), "float32").T, "bfloat16"
    yield "N x 3 from 3 x N", weights((3, n // 3), "float32").T, "bfloat16"
    yield "3 x N from N x 3", weights((n // 3, 3), "float32").T, "float32"
    yield "N x 3 of N x 4", weights((n // 3, 4), "float32")[:, :3], "float16"
    yield "NCHW → NHWC", weights((4, 64, image, image), "float32").transpose(0, 2, 3, 1), "bfloat16"
    yield "NHWC → NCHW", weights((4, image, image, 64), "float32").transpose(0, 3, 1, 2), "bfloat16"
    yield (
        "uint8 HWC → float32 CHW",
        weights((side // 2, side // 2, 3), "uint8").transpose(2, 0, 1),
        "float32",
    )
    edge = round(n**0.2)
    five = weights((edge - 1, edge, edge + 1, edge, edge), "float32")
    yield "rank 5, reversed axes", five.T, "bfloat16"
    yield "rank 5, (2, 0, 4, 1, 3)", five.transpose(2, 0, 4, 1, 3), "float32"
    yield "rank 5, (3, 1, 0, 2, 4)", five.transpose(3, 1, 0, 2, 4), "float32"
    yield "every second column", weights((side, 2 * side), "float32")[:, ::2], "bfloat16"
    yield "every third column", weights((side, 3 * side), "float32")[:, ::3], "float32"
    yield "reversed", square[::-1, ::-1], "float32"
    yield "broadcast row", np.broadcast_to(square[0], square.shape), "bfloat16"
    yield "broadcast column", np.broadcast_to(square[:, :1], square.shape), "bfloat16"
    yield "unaligned", np.frombuffer(b"\0" + square.tobytes(), np.float32, offset=1), "bfloat16"
    yield "subnormals", square * np.float32(1e-40), "bfloat16"
    yield "float8 subnormals", square * np.float32(2**-8), F8
    holes = np.where(square > 0, np.float32("nan"), square)
    yield "half NaN", holes, "bfloat16"
    yield "half NaN, to float8", holes, F8
    yield "half NaN, from float8", ps.astype(holes, F8), "float32"


def layouts() -> None:
    for power in (16, 22):
        _table(f"Other layouts and data, about 2^{power} elements of float32", _awkward(1 << power))


def numkong() -> None:
    import numkong as nk

    names = {"float32": "f32", "float64": "f64", "float16": "f16", "bfloat16": "bf16", F8: "e4m3"}

    def rows() -> Iterator[Row]:
        for a, b, flip in CASES:
            if flip or b not in names:
                continue
            row: Row = [f"{a} → {b}"]
            for side in (256, 4096):
                x, out = weights((side, side), a), weights((side, side), b)
                theirs = [
                    nk.from_pointer(y.ctypes.data, y.shape, names[y.dtype.name], owner=y)
                    for y in (x, out)
                ]
                calls = {
                    "pyscalar": partial(ps.from_literal, x, out=out),
                    "NumKong": partial(nk.astype, theirs[0], names[b], out=theirs[1]),
                }
                for name, call in calls.items():
                    out.view(np.uint8).fill(0)
                    call()
                    require_right(out, x, b, name)
                times = interleaved(calls, settle=False)
                row += [
                    *map(duration, times.values()),
                    f"{times['NumKong'] / times['pyscalar']:.2f}",
                ]
            yield row

    threads = ps.get_num_threads()
    ps.set_num_threads(1)
    header = ["case", "pyscalar, 256²", "NumKong", "lead", "pyscalar, 4096²", "NumKong", "lead"]
    print_table("NumKong, with one thread and a reused output", header, rows())
    ps.set_num_threads(threads)


def all_pairs(plots: Path | None) -> None:
    names = [d.name for d in ps.dtypes]
    leads = np.full((len(names), len(names)), np.nan)
    warnings.simplefilter("ignore")
    for i, a in enumerate(names):
        x = ps.astype(np.abs(weights((256, 256), "float64")) % 2 + 1, a, overflow="saturate")
        for j, b in enumerate(names):
            if not np.can_cast(x.dtype, b, "unsafe"):
                continue
            calls = {
                "pyscalar": partial(ps.from_literal, x, b),
                "NumPy": partial(x.astype, np.dtype(b)),
            }
            # Out of range, the libraries mean different things.
            if ps.dtype(b).max >= 3:
                require_right(calls["pyscalar"](), x, b, "pyscalar")
            times = interleaved(calls, rounds=11, batch_seconds=0.002, settle=False)
            leads[i, j] = times["NumPy"] / times["pyscalar"]
    order = np.argsort(leads, axis=None)[:8]
    rows = (
        [f"{names[k // len(names)]} → {names[k % len(names)]}", f"{leads.flat[k]:.2f}"]
        for k in order
    )
    print_table("All pairs at 256 x 256: the least leads over NumPy", ["pair", "lead"], rows)
    known = leads[~np.isnan(leads)]
    print(
        f"\n{known.size} pairs that NumPy can cast: geometric mean {geometric_mean(known):.1f}, "
        f"{(known < 1 / 1.1).sum()} slower by over 10%."
    )
    if plots:
        from .plots import plot_pairs

        plot_pairs(names, leads, plots / "pairs.png")


def sweep(plots: Path | None) -> None:
    curves: dict[str, dict[str, dict[int, float]]] = {}
    for dtype, flip in (("bfloat16", False), (F8, False), ("bfloat16", True)):
        curve = curves[f"{'column-major ' * flip}float32 → {dtype}"] = {}
        for power in (0, 2, 4, 6, 8, 10, *range(12, 25), 26, 28):
            x = weights((1 << power // 2, 1 << (power - power // 2)), "float32")
            x = x.T if flip else x
            for name, seconds in interleaved(contenders(x, dtype), rounds=3).items():
                curve.setdefault(name, {})[x.size] = seconds
    rows = (
        [
            f"2^{n.bit_length() - 1}",
            *(
                f"{duration(c['pyscalar'][n])} "
                f"({min(c[p][n] for p in PEERS) / c['pyscalar'][n]:.1f})"
                for c in curves.values()
            ),
        ]
        for n in curve["pyscalar"]
    )
    print_table("Time (and lead) by size", ["elements", *curves], rows)
    if plots:
        from .plots import plot_sweep

        plot_sweep(curves, plots / "sizes.png")
