"""The values that casts give."""

import math
import warnings
from functools import cache

import numpy as np
import pytest
from support import (
    FLOATS,
    INTEGERS,
    MODES,
    NAMES,
    PARTS,
    SMALL_FLOATS,
    assert_same,
    assert_same_values,
    need,
    oracle,
    random_array,
    value_bits,
)

import pyscalar as ps

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SHORT = [name for name in NAMES if value_bits(name) <= 16]


def every_pattern(name):
    return np.arange(1 << value_bits(name), dtype=f"u{np.dtype(name).itemsize}").view(name)


@cache
def by_oracle(source, target, mode, saturate):
    inputs = oracle.reals(oracle.boundary_inputs(source, target))
    return [oracle.cast(x, target, mode, saturate) for x in inputs]


@pytest.mark.parametrize("source", NAMES)
def test_every_pair_on_and_beside_rounding_boundaries(source):
    part = PARTS.get(source, source)
    for target in NAMES:
        target_part = PARTS.get(target, target)
        reals = oracle.boundary_inputs(part, target_part)
        # Long enough for whole vectors. A complex source holds each value in both parts, if kept.
        order = np.resize(np.arange(reals.size), reals.size + 64)
        x = reals[order]
        if source in PARTS:
            x = np.stack([x, x if target in PARTS else np.zeros_like(x)], -1).view(source).ravel()
            x.view(np.uint8).reshape(-1, 2, reals.itemsize)[:, 1] *= target in PARTS
        for mode in MODES:
            for overflow in ("default", "saturate"):
                answers = by_oracle(part, target_part, mode, overflow == "saturate")
                expected = [answers[i][0] for i in order]
                if target in PARTS:
                    expected = [
                        v for real in expected for v in (real, real if source in PARTS else 0.0)
                    ]
                got = oracle.reals(ps.astype(x, target, rounding=mode, overflow=overflow))
                if target == "bool":
                    expected = list(map(int, expected))
                assert list(map(repr, got)) == list(map(repr, expected)), (target, mode, overflow)
            if source not in PARTS or target != "bool":
                fits = np.array([by_oracle(part, target_part, mode, False)[i][1] for i in order])
                kept = ps.astype(x[fits], target, rounding=mode, overflow="raise")
                assert_same(kept, ps.astype(x[fits], target, rounding=mode))
                for i in np.flatnonzero(~fits[: reals.size]):
                    with pytest.raises(OverflowError, match=f"to {target} without overflow"):
                        ps.astype(x[[i, i]], target, rounding=mode, overflow="raise")


@pytest.mark.parametrize("source", SHORT)
def test_every_pattern_equals_numpy_where_it_rounds_once(source):
    x = every_pattern(source)
    exact = x.astype(np.float64)
    for target in FLOATS:
        # ml_dtypes misrounds float32's subnormals to e8m0, and signs the zero that NaN becomes.
        usable = ~(np.abs(exact) < 2.0**-126) if target == oracle.E8M0 else np.ones(x.size, bool)
        usable &= ~np.isnan(exact) | (value_bits(target) >= 8)
        assert_same_values(ps.astype(x, target)[usable], exact.astype(target)[usable], target)
    for target in INTEGERS:
        got = ps.astype(x, target)
        if source in FLOATS:
            info = oracle.ml_dtypes.iinfo(target)
            expected = np.clip(np.trunc(np.nan_to_num(exact)), float(info.min), float(info.max))
            np.testing.assert_array_equal(np.array(oracle.reals(got), np.float64), expected)
        else:
            assert_same(got, x.astype(np.int64).astype(target))
    assert_same(ps.astype(x, "bool"), exact != 0)


@pytest.mark.parametrize("source", ["float32", "float64", "int32", "uint32", "int64", "uint64"])
def test_random_bits_equal_numpy_where_it_rounds_once(source):
    x = random_array(source, 100_003)
    once = ["float16", "float32", "float64"]
    once += ["bfloat16", *SMALL_FLOATS[:7]] if source == "float32" else []
    for target in once:
        assert_same_values(ps.astype(x, target), x.astype(target), target)
    for target in INTEGERS if source in INTEGERS else []:
        assert_same(ps.astype(x, target), x.astype(target))


GFLOAT = {
    "float16": "binary16",
    "bfloat16": "bfloat16",
    "float32": "binary32",
    "float8_e4m3fn": "ocp_e4m3",
    "float8_e5m2": "ocp_e5m2",
    "float6_e2m3fn": "ocp_e2m3",
    "float6_e3m2fn": "ocp_e3m2",
    "float4_e2m1fn": "ocp_e2m1",
}


@pytest.mark.parametrize("target", GFLOAT)
@pytest.mark.parametrize("mode", MODES)
def test_modes_and_saturation_equal_gfloat(target, mode):
    gfloat = need("gfloat")
    info = getattr(need("gfloat.formats"), f"format_info_{GFLOAT[target]}")
    their_mode = gfloat.RoundMode[mode.replace("nearest", "ties_to").title().replace("_", "")]
    wide = np.random.default_rng(0).standard_normal(20_000) * np.logspace(-9, 6, 20_000)
    for x in (every_pattern("float16"), every_pattern("bfloat16"), wide, wide.astype(np.float32)):
        x = x[np.isfinite(x.astype(np.float64))]
        for saturate in (True, False) if value_bits(target) >= 8 else (True,):
            expected = gfloat.round_ndarray(info, x.astype(np.float64), their_mode, saturate)
            got = ps.astype(
                x, target, rounding=mode, overflow="saturate" if saturate else "default"
            )
            np.testing.assert_array_equal(got.astype(np.float64), expected)


@pytest.mark.parametrize("length", [1, 200])
@pytest.mark.parametrize(
    ("value", "source", "target", "overflow", "expected"),
    [
        (1 + 2**-8 + 2**-30, "float64", "bfloat16", "default", 1 + 2**-7),
        (2 + 2**-7 + 2**-35, "float64", "bfloat16", "default", 2.015625),
        (95682561, "int32", "bfloat16", "default", 95944704),
        (2**30 + 2**22 + 1, "int64", "bfloat16", "default", 2**30 + 2**23),
        (2**60 + 2**36 + 1, "int64", "float32", "default", 2**60 + 2**37),
        (2**-130, "float64", "bfloat16", "default", 2**-130),
        (460, "float32", "float8_e4m3fn", "default", 448),
        (470, "float32", "float8_e4m3fn", "default", math.nan),
        (-900, "float32", "float8_e4m3fn", "default", math.nan),
        (-900, "float32", "float8_e4m3fn", "saturate", -448),
        (math.nan, "float32", "int32", "default", 0),
        (3e9, "float32", "int32", "default", 2147483647),
        (65519, "float64", "float16", "raise", 65504),
        (math.nan, "float32", "float4_e2m1fn", "default", 0.0),
        (3, "float32", "float8_e8m0fnu", "default", 4),
        (1e-45, "float32", "float8_e8m0fnu", "raise", 2**-127),
    ],
)
def test_inputs_that_go_wrong_elsewhere(value, source, target, overflow, expected, length):
    got = ps.astype(np.full(length, value, source), target, overflow=overflow)
    assert_same_values(got, np.full(length, float(expected)))


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_keeps_every_bit(name):
    x = random_array(name, 70_000) if name not in SHORT else every_pattern(name)
    assert_same(ps.astype(x, name), x)
    for element in x[-3:].reshape(-1, 1):
        assert_same(ps.astype(element, name), element)


@pytest.mark.parametrize("name", [name for name in NAMES if value_bits(name) < 8])
def test_high_bits_are_ignored_and_written_as_zero(name):
    raw = np.arange(256, dtype=np.uint8)
    clean = (raw != 0 if name == "bool" else raw & (2 ** value_bits(name) - 1)).view(name)
    for target in NAMES:
        assert_same(ps.astype(raw.view(name), target), ps.astype(clean, target))
    assert_same(ps.astype(raw.view(name), name), clean)


def test_raise_names_the_first_value_in_row_major_order():
    x = np.zeros((700, 900), np.float32, order="F")
    x[650, 2], x[300, 800] = 1e6, 65520
    out = np.ones(x.shape, np.float16)
    with pytest.raises(OverflowError, match=r"value 65520\.0 at index \(300, 800\) .* float16"):
        ps.from_literal(x, out=out, overflow="raise")
    assert (out == 1).all()


def test_complex_to_real():
    z = np.array([1 + 0j, 2 + 3j])
    with pytest.warns(np.exceptions.ComplexWarning):
        assert ps.from_literal(z, "int8").tolist() == [1, 2]
    with pytest.raises(TypeError, match=r"\(2\+3j\) at index 1 .* imaginary"):
        ps.from_literal(z, "float32", overflow="raise")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert ps.from_literal(z[:1], "float32", overflow="raise").tolist() == [1]
        assert ps.from_literal(np.array([0j, 1j, -0.0]), "bool").tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"rounding": "up"}, ValueError, "'nearest_even', .*'stochastic', not 'up'"),
        ({"overflow": "wrap"}, ValueError, "'default', 'saturate', 'raise', not 'wrap'"),
        ({"overflow": 3}, TypeError, "overflow"),
        ({"seed": -1}, ValueError, "seed"),
        ({"seed": 1.5}, TypeError, "seed"),
        ({"mode": 1}, TypeError, "unexpected keyword"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        ps.from_literal([1.0], "float16", **options)
