"""round_to, beside a cast to bfloat16 and back, and beside the simulators gfloat and pychop."""

import gfloat
import numpy as np
import pychop
from timing import duration, interleaved, print_table

import pyscalar as ps

FORMATS = [
    ps.tf32,
    ps.float_format(5, 3),
    ps.float_format(4, 3, specials="p3109"),
    ps.float_format(2, 1, specials="finite"),
]


def _values(size: int, dtype: str) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(size).astype(dtype)


def _against_a_cast(size: int, rounding: str) -> list[str]:
    x, options = _values(size, "float32"), {"rounding": rounding, "seed": 0}
    calls = {f.name: lambda f=f: ps.round_to(x, f, **options) for f in FORMATS}
    calls["cast"] = lambda: ps.astype(ps.astype(x, "bfloat16", **options), "float32")
    times = interleaved(calls, rounds=7, batch_seconds=0.004, settle=False)
    cast = times.pop("cast")
    return [f"{size:,}", rounding, duration(cast), *(f"{t / cast:.2f}" for t in times.values())]


def _against_simulators(f: ps.FloatFormat, dtype: str) -> list[str]:
    x = _values(1 << 20, dtype)
    info = gfloat.FormatInfo(
        f.name,
        k=f.bits,
        precision=f.mantissa_bits + 1,
        bias=f.bias,
        is_signed=True,
        domain=gfloat.Domain.Extended,
        has_nz=True,
        num_high_nans=2**f.mantissa_bits - 1,
        has_subnormals=True,
        is_twos_complement=False,
    )
    chop = pychop.Chop(f.exponent_bits, f.mantissa_bits, chunk_size=x.size)  # its fastest
    calls = {
        "pyscalar": lambda: ps.round_to(x, f),
        "gfloat": lambda: gfloat.round_ndarray(info, x),
        "pychop": lambda: chop(x),
    }
    assert np.array_equal(calls["pyscalar"](), calls["gfloat"]())
    with np.errstate(over="ignore"):  # pychop scales values that it then discards
        times = interleaved(calls, rounds=3)
    return [f.name, dtype, *map(duration, times.values())]


def float_formats() -> None:
    print_table(
        "round_to from float32, as a multiple of astype to bfloat16 and back",
        ["elements", "rounding", "astype", *(f.name for f in FORMATS)],
        (
            _against_a_cast(size, rounding)
            for size in (1 << 16, 1 << 20, 1 << 24)
            for rounding in ("nearest_even", "nearest_away", "toward_zero", "stochastic")
        ),
    )
    print_table(
        "Rounding 1,048,576 values to nearest",
        ["format", "from", "pyscalar", "gfloat", "pychop"],
        (_against_simulators(f, dtype) for f in FORMATS[:2] for dtype in ("float32", "float64")),
    )


if __name__ == "__main__":
    float_formats()
