import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import MODES, assert_same, assert_same_values, need, oracle, random_array
from support.weights import despite_overflow

import pyscalar as ps

ELEMENTS = {
    "float8_e4m3fn": "mxfp8_e4m3",
    "float8_e5m2": "mxfp8_e5m2",
    "float6_e2m3fn": "mxfp6_e2m3",
    "float6_e3m2fn": "mxfp6_e3m2",
    "float4_e2m1fn": "mxfp4_e2m1",
    "int8": "mxint8",
}
RULES = ["floor", "rceil", "ceil", "even"]


@pytest.mark.parametrize("name", ELEMENTS)
def test_equal_to_gfloat(name):
    gfloat = need("gfloat")
    info = getattr(need("gfloat.formats"), f"format_info_{ELEMENTS[name]}")
    x = (np.random.default_rng(0).standard_normal((60, 32)).T * np.logspace(-30, 30, 60)).T.astype(
        np.float32
    )
    expected = np.array(
        [gfloat.quantize_block(info, row.astype(float), gfloat.compute_scale_amax) for row in x]
    )
    np.testing.assert_array_equal(ps.quantize_mx(x, name).dequantize(), expected)
    np.testing.assert_array_equal(ps.quantize_mx(x.T, name, axis=0).dequantize(), expected.T)


@pytest.mark.filterwarnings("ignore")  # torchao's own, on import
@pytest.mark.parametrize("name", [name for name in ELEMENTS if name != "int8"])
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("source", ["bfloat16", "float32"])
def test_equal_to_torchao(name, rule, source):
    """torchao divides by another number than the smallest scale, so no block is that small."""
    need("torchao")
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 64)) * np.logspace(-30, 37, 300)[:, None]
    x[::5], x[7] = rng.integers(-32, 33, (60, 64)) / 4, 0
    x = ps.from_literal(x, source)
    scale, data = need("support.recipe_owners").by_torchao(x.torch(), name, rule)
    q = ps.quantize_mx(x, name, scale_rule=rule)
    assert_same(q.scale, ps.as_tensor(scale))
    assert q.data.tobytes(packed="4_" in name) == ps.as_tensor(data).tobytes(packed=True)


def binade(x):
    """The exponent of a positive Fraction."""
    exponent = x.numerator.bit_length() - x.denominator.bit_length()
    return exponent - (x < Fraction(2) ** exponent)


def exact_exponent(largest, top, precision, rule):
    if rule == "rceil":
        return -binade(top / largest)
    if rule == "ceil":
        return -binade(1 / largest) - binade(top)
    half_step = Fraction(2) ** (binade(largest) - precision - 1)
    return binade(largest + half_step if rule == "even" else largest) - binade(top)


def exact_block(values, name, rule, mode):
    if not all(map(math.isfinite, values)):
        return math.nan, None
    unit, precision = (Fraction(1, 64), 6) if name == "int8" else (1, ps.dtype(name).mantissa_bits)
    largest, top = Fraction(max(map(abs, values))), Fraction(ps.dtype(name).max) * unit
    exponent = (
        min(max(exact_exponent(largest, top, precision, rule), -127), 127) if largest else -127
    )
    step = Fraction(2) ** exponent * unit
    return 2.0**exponent, [oracle.cast(Fraction(v) / step, name, mode, True)[0] for v in values]


@given(
    st.sampled_from(list(ELEMENTS)),
    st.sampled_from(["float32", "float64", "bfloat16", "float16", "int64"]),
    st.sampled_from(RULES),
    st.sampled_from(MODES),
    st.sampled_from([(5,), (3, 7), (2, 5, 3), (70,)]),
    st.sampled_from([1, 2, 4, 32]),
    st.integers(0, 99),
)
def test_equal_to_exact_arithmetic(name, source, rule, mode, shape, block, seed):
    x, axis = random_array(source, shape, seed), seed % len(shape)
    q = despite_overflow(
        ps.quantize_mx, x, name, axis=axis, block=block, scale_rule=rule, rounding=mode
    )
    assert (q.dtype, q.scale.dtype, q.axis, q.block) == (name, "float8_e8m0fnu", axis, block)
    lines = (
        np.moveaxis(np.asarray(t), axis, -1).reshape(x.size // shape[axis], -1)
        for t in (x, q.data, q.scale)
    )
    for line, data, scales in zip(*lines, strict=True):
        for i, scale in enumerate(scales):
            expected_scale, expected = exact_block(
                oracle.reals(line[i * block :][:block]), name, rule, mode
            )
            assert_same_values(scale, expected_scale)
            assert expected in (None, oracle.reals(data[i * block :][:block]))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("source", ["float32", "bfloat16", "float64"])
def test_int8_at_the_ends_of_the_range(rule, source):
    steps = [1, 1.5, 1.984375, 1.9921875]
    x = np.outer(2.0 ** np.r_[-133:-118, 125:128], steps).astype(source).ravel()
    q = despite_overflow(ps.quantize_mx, x, "int8", block=1, scale_rule=rule)
    expected = [exact_block([v], "int8", rule, "nearest_even") for v in oracle.reals(x)]
    assert list(zip(q.scale.tolist(), q.data.numpy()[:, None].tolist(), strict=True)) == expected


@pytest.mark.parametrize("columns", [2, 3, 17])
@pytest.mark.parametrize("source", ["float32", "bfloat16"])
def test_thin_arrays_equal_their_transposes(columns, source):
    x = np.random.default_rng(0).standard_normal((20_011, columns)).astype(source)
    down, along = ps.quantize_mx(x, "int8", axis=0), ps.quantize_mx(x.T.copy(), "int8")
    assert_same(down.data, along.data.numpy().T)
    assert_same(down.scale, along.scale.numpy().T)


@pytest.mark.parametrize("block", [32, 100, 1500, 10**30])
def test_either_axis_and_long_blocks_agree(block):
    x = np.random.default_rng(0).standard_normal((37, 2100)).astype(np.float32)
    along, across = (
        ps.quantize_mx(y, "float8_e4m3fn", axis=a, block=block) for y, a in ((x, 1), (x.T, 0))
    )
    assert_same(along.dequantize(), across.dequantize().numpy().T)
    np.testing.assert_allclose(along.dequantize(), x, rtol=0.13, atol=1e-4)


def test_special_blocks():
    q = ps.quantize_mx([0, -0.0, 1, np.nan, np.inf, 1, 500], "float8_e4m3fn", block=2)
    assert list(q.scale.tobytes()) == [0, 255, 255, 127]
    assert_same_values(q.dequantize(), [0, -0.0, *[np.nan] * 4, 448])
    assert ps.item(ps.quantize_mx([500], "float8_e4m3fn", scale_rule="rceil")) == 512
    assert ps.quantize_mx(np.ones((2, 0)), "float4_e2m1fn").scale.shape == (2, 0)
    assert ps.quantize_mx([1, 2, 3, 4], "float4_e2m1fn").data.tobytes(packed=True) == b"\x42\x65"


@pytest.mark.parametrize("axis", [0, 1])
def test_stochastic_elements_follow_the_row_major_index(axis):
    x = np.random.default_rng(0).uniform(4, 6, (70, 90))
    q = ps.quantize_mx(x, "float4_e2m1fn", axis=axis, rounding="stochastic", seed=5)
    assert_same(q.data, ps.astype(x, "float4_e2m1fn", rounding="stochastic", seed=5))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"block": 0}, ValueError, "block must be at least 1"),
        ({"axis": 1}, ValueError, "axis 1 is out of range"),
        ({"scale_rule": "up"}, ValueError, "'floor', 'rceil'"),
        ({"rounding": "up"}, ValueError, "nearest_even"),
        ({"dtype": "float8_e3m4"}, TypeError, "MX has no float8_e3m4"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        ps.quantize_mx([1.0], **{"dtype": "float8_e4m3fn"} | options)
