"""What the options and the other functions cost, beside the plain cast."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from peers import weights
from timing import Call, duration, interleaved, print_table

import pyscalar as ps

F8 = "float8_e4m3fn"
DIRECTED = ("toward_zero", "toward_positive", "toward_negative", "nearest_away")


def _modes(side: int) -> Iterator[list[object]]:
    for a, b in [
        ("float32", "bfloat16"),
        ("float32", "float16"),
        ("float32", F8),
        ("bfloat16", F8),
        ("bfloat16", "float16"),
    ]:
        cast = partial(ps.from_literal, weights((side, side), a), b)
        calls: dict[str, Call] = {
            mode: partial(cast, rounding=mode, seed=1) for mode in (*DIRECTED, "stochastic")
        }
        calls |= {policy: partial(cast, overflow=policy) for policy in ("saturate", "raise")}
        calls["out"] = partial(cast, out=weights((side, side), b))
        calls["raise, out"] = partial(calls["out"], overflow="raise")
        for call in calls.values():
            ps.testing.assert_close(call(), cast(), ulps=1)
        times = interleaved({**calls, "plain": cast}, settle=False)
        ratios = [
            max(times[mode] for mode in DIRECTED),
            *(times[k] for k in ("saturate", "stochastic", "raise")),
        ]
        yield [
            f"{a} → {b}, {side}²",
            duration(times["plain"]),
            *(f"{t / times['plain']:.2f}" for t in ratios),
            f"{times['raise, out'] / times['out']:.2f}",
        ]


def _functions(side: int) -> Iterator[list[object]]:
    x = weights((side, side), "float32")
    half, scales = ps.astype(x, "bfloat16"), np.linspace(0.05, 0.1, side)
    cut = ps.astype(x, "bfloat16", rounding="toward_zero")
    plain = ps.from_literal
    quantizers: dict[str, tuple[Call, str]] = {
        "MX float8": (partial(ps.quantize_mx, x, F8), F8),
        "MX float8, axis 0": (partial(ps.quantize_mx, x, F8, axis=0), F8),
        "MX float4": (partial(ps.quantize_mx, x, "float4_e2m1fn"), "float4_e2m1fn"),
        "int8 per tensor": (partial(ps.quantize, x, "int8", 0.05), "int8"),
        "int8 per channel": (partial(ps.quantize, x, "int8", scales, axis=0), "int8"),
    }
    cases: dict[str, tuple[Call, Call]] = {}
    for name, (quantize, dtype) in quantizers.items():
        q = quantize()
        np.testing.assert_allclose(q.dequantize(), x, rtol=0.26, atol=0.3)
        cases[f"quantize, {name}"] = quantize, partial(plain, x, dtype)
        cases[f"dequantize, {name}"] = q.dequantize, partial(plain, q.data, "float32")
    distance = partial(ps.testing.ulp_distance, half, cut)
    np.testing.assert_array_equal(distance(), half != cut)
    cases["ulp_distance, against float32 → bfloat16"] = distance, partial(plain, x, "bfloat16")
    for name, (call, baseline) in cases.items():
        times = interleaved({"it": call, "plain": baseline}, settle=False)
        yield [
            f"{name}, {side}²",
            *map(duration, times.values()),
            f"{times['it'] / times['plain']:.2f}",
        ]


def features() -> None:
    header = ["case", "nearest-even", "slowest other mode", "saturate", "stochastic", "raise"]
    header += ["raise, both with out="]
    print_table("Options, as multiples of the plain cast", header, (*_modes(256), *_modes(4096)))
    print_table(
        "Other functions",
        ["case", "time", "plain cast", "ratio"],
        (*_functions(256), *_functions(4096)),
    )
