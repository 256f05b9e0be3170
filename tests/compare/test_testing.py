import math
import re
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from support import NAMES, oracle, value_bits

import pyscalar as ps
from pyscalar.testing import all_values, assert_close, hard_cases, ulp_distance


@pytest.mark.parametrize("name", [name for name in NAMES if value_bits(name) <= 16])
def test_distance_counts_the_values_between(name):
    x = all_values(name)
    assert x.dtype == name and len({v.tobytes() for v in x}) == x.size == 2 ** value_bits(name)
    values = np.array(oracle.reals(x), float)
    nan, ranks = np.isnan(values), np.unique(values, return_inverse=True)[1]
    i, j = np.random.default_rng(0).integers(0, x.size, (2, 100_000))
    expected = np.abs(ranks[i] - ranks[j]).astype(np.uint64)
    expected[nan[i] != nan[j]] = 2**64 - 1
    np.testing.assert_array_equal(ulp_distance(x[i], x[j]), expected, strict=True)
    numbers = ~(nan[i] | nan[j])
    np.testing.assert_array_equal(ulp_distance(x[i][numbers], x[j][numbers]), expected[numbers])


@pytest.mark.parametrize(
    ("a", "b", "name", "steps"),
    [
        (0.0, -0.0, "float64", 0),
        (5e-324, -5e-324, "float64", 2),
        (np.inf, -np.inf, "float64", 0x7FF << 53),
        (np.nan, -np.nan, "float32", 0),
        (np.nan, np.inf, "float32", 2**64 - 1),
        (1, 2, "float32", 2**23),
        (-(2**63), 2**63 - 1, "int64", 2**64 - 1),
        (1 + 1j, 2 + 4j, "complex64", 2**24),
    ],
)
def test_distance_in_wide_dtypes(a, b, name, steps):
    assert ulp_distance(np.full(9, a, name), np.full(9, b, name)).tolist() == [steps] * 9


def test_bad_arguments():
    with pytest.raises(TypeError, match="float32 and float64"):
        ulp_distance(np.ones(1, np.float32), np.ones(1))
    with pytest.raises(ValueError, match="shapes differ"):
        ulp_distance(np.ones(1), np.ones(2))
    with pytest.raises(ValueError, match="16 bits"):
        all_values("float32")
    with pytest.raises(ValueError, match="negative"):
        assert_close(1, 1, ulps=-1)


def test_what_passes():
    x = np.array([1 + 2**-7, np.nan, -0.0], "bfloat16")
    assert_close(x, [1 + 2**-8 + 2**-30, np.nan, 0])
    assert_close(x[:1], [1], ulps=1)
    assert_close(x[:1], [1.001], rounding="toward_positive")
    assert_close(np.float16("inf"), 1e6, overflow="default")
    assert_close(np.int8(2), 1.5, rounding="nearest_even")
    assert_close([True, False], [1, 0.0])
    assert_close(ps.quantized_tensor([3], 0.5), ps.sparse_coo_tensor([[0]], [1.5], (1,)))


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (np.ones(3), 1, r"shapes differ: actual \(3,\), expected \(\)"),
        (np.float16("inf"), 1e6, "1000000.0 .* float16"),
        (np.int8([1, 1]), [1, 1.5], r"1.5 at index \(1,\) is a fraction"),
        (np.int8(1), 1.5, "fraction"),
        (np.uint8(0), 256, "256"),
        (True, 2, "to bool"),
        (1.0, 1 + 1j, "imaginary"),
        (np.nan, 1.0, "NaN"),
    ],
)
def test_what_fails(actual, expected, message):
    with pytest.raises(AssertionError, match=message):
        assert_close(actual, expected)


def failure(actual, expected, **options):
    with pytest.raises(AssertionError) as raised:
        assert_close(actual, expected, **options)
    return str(raised.value)


@pytest.mark.parametrize(
    "options", [{"ulps": 1}, {"ulps": 2**70}, {"atol": math.inf}, {"rtol": 9, "ulp_error": 1e300}]
)
def test_infinity_and_nan_match_only_themselves(options):
    for a, e in [(np.inf, 65504), (65504, np.inf), (np.inf, -np.inf), (np.nan, 1), (1, np.nan)]:
        assert "no tolerance passes" in failure(np.float16(a), e, **options)
    failure(np.float16(65504), 1e6, overflow="default", **options)
    failure(np.float16(65504), 1e6, **options)
    assert_close(np.float16([np.inf, np.nan, 0]), [np.inf, np.nan, 0], **options)
    assert_close(np.float16(65504), np.inf, overflow="saturate", **options)


def test_the_tolerances_add_up():
    actual, options = np.float16(1 + 4 * 2**-10), {"ulp_error": 1, "atol": 2**-9, "rtol": 2**-10}
    assert_close(actual, 1.0, **options)
    for name, value in options.items():
        failure(actual, 1.0, **{**options, name: value * 0.99}, ulps=3)


def test_a_fraction_needs_a_rounding_or_a_tolerance():
    assert "fraction" in failure(np.int8(1), 1.5, ulps=5)
    assert_close(np.int8([1, 2]), [1.5, 1.5], ulp_error=0.5)
    assert_close(np.int8(1), 1.25, atol=0.25)


def test_a_tensor_atol():
    actual, expected = np.ones((2, 3), "f4"), np.array([[1, 1, 1], [1, 2, 3.0]])
    for atol in [0, 1, 2], np.array([[0], [2]], "bfloat16"), ps.as_tensor(2), np.float32(2):
        assert_close(actual, expected, atol=atol)
    assert failure(actual, expected, atol=[2, 2, 1]).startswith("1 of 6")
    assert_close([np.nan, 1], [np.nan, 2], atol=[np.nan, 1])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"atol": np.ones((2, 2))}, ValueError, "atol has shape"),
        ({"atol": [1, -1]}, ValueError, "negative"),
        ({"atol": [1, np.nan]}, ValueError, "NaN"),
        ({"atol": [1j, 1]}, TypeError, "real"),
        ({"atol": -1}, ValueError, "atol"),
        ({"rtol": math.nan}, ValueError, "rtol"),
        ({"rtol": "1"}, TypeError, "rtol"),
        ({"ulp_error": None}, TypeError, "ulp_error"),
        ({"ulps": 0.5}, TypeError, "integer"),
        ({"dtype": "f16"}, TypeError, "f16"),
        ({"rounding": "up"}, ValueError, "rounding"),
    ],
)
def test_bad_tolerances(options, error, message):
    with pytest.raises(error, match=message):
        assert_close(np.ones(2), np.ones(2), **options)


def test_the_switches():
    zeros = np.zeros(32, "f4")
    assert_close(zeros, -zeros)
    assert_close(-zeros, np.full(32, -1e-60), signed_zeros=True)
    assert "sign" in failure(zeros, -zeros, signed_zeros=True, atol=1)
    assert_close(zeros.astype("float8_e4m3fnuz"), -zeros, signed_zeros=True)
    assert "equal_nan" in failure(zeros + np.nan, zeros + np.nan, equal_nan=False)
    assert_close(np.zeros((2, 32)), zeros, broadcast=True)
    assert "shapes differ" in failure(zeros, np.zeros((2, 32)), broadcast=True)
    assert "shapes differ" in failure(np.float16([1, 2]), [1e9])


def test_a_working_format():
    assert_close(np.float32(1 + 2**-7), 1.005, dtype="bfloat16")
    assert "not one that tf32 can hold" in failure(1 + 2**-11, 1 + 2**-11, dtype=ps.tf32, atol=1)
    assert_close(np.complex64(1 + 2j), 1.001 + 2j, dtype="bfloat16")


def test_lists_keep_each_exact_value():
    assert_close(np.int64([2**62 + 1, 3]), [2**62 + 1, 3.0])
    failure(np.int64([2**62, 3]), [2**62 + 1, 3.0])
    assert_close(np.float32([2**100 + 2**77, 1]), [2**100 + 2**76 + 1, 1])
    assert_close(np.float64(10**30), 10**30)
    assert_close(np.uint8(5), 2**70 + 5, overflow="default")
    assert_close(np.uint8([44, 255]), [300, 300.0], overflow="default")
    assert "float64" in failure(1.0, 10**400)
    assert_close([1.0, 2.0], [np.float16(1), all_values("bfloat16")[0x4000]])


def test_nests():
    x, y = np.ones(3, "bfloat16"), np.zeros((2, 2), "f4")
    assert_close({"a": [x, y], "b": ({"c": 1},)}, {"b": [{"c": 1.0}], "a": ([1.001] * 3, y)})
    text = failure(
        {"a": [x, y], "b": {f"w{i}": x for i in range(5)}, "extra": 1, "c": 1, "d": [x, x]},
        {"a": [x, y + 1, x], "b": {f"w{i}": x * 2 for i in range(5)}, "c": {}, "d": [x, -x]},
    )
    paths = ["['a'][1]:", "['a'][2]:\n  missing", "['extra']:\n  unexpected", "['c']:", "['d'][1]"]
    assert all(path in text for path in [*paths, *(f"['b']['w{i}']:" for i in range(5))])
    assert text.startswith("10 of 11 entries fail") and "['a'][0]" not in text
    with pytest.raises(TypeError, match=r"\['a'\]\[1\]"):
        assert_close({"a": [x, "text"]}, {"a": [x, "text"]})


def test_deep_and_endless_nests():
    deep = [1]
    for i in range(1200):
        deep = {"k": deep} if i % 2 else [deep]
    assert_close(deep, deep)
    endless = {}
    endless["self"] = endless
    with pytest.raises(ValueError, match="contains itself"):
        assert_close(endless, endless)


def test_the_report():
    actual = np.array([[1, 1 + 2**-7], [1 + 2**-5, np.nan]], "bfloat16")
    with pytest.raises(AssertionError) as raised:
        assert_close(actual, np.ones((2, 2)), ulps=1, msg="layer 3\x1b[2J")
    assert str(raised.value).splitlines() == [
        r"layer 3\x1b[2J",
        "2 of 4 bfloat16 elements (50%) differ by more than 1 ulp",
        "a NaN or an infinity matches only itself, and fails at index (1, 1)",
        "worst, with the distance and the error in ulps:",
        "  index   actual   bits    expected  bits    ulps  error",
        "  (1, 1)  nan      0x7fc0  1.0       0x3f80  NaN   -",
        "  (1, 0)  1.03125  0x3f84  1.0       0x3f80  4     4",
        "where: all within [1:2, 0:2] of shape (2, 2)",
        "  ulp error   count",
        *(f"  {label:10}      1  {'#' * 30}" for label in ("0", "0.5-1", "2-4", "NaN or inf")),
        "no tolerance passes 1 of them",
        "the rest would pass with any one of: ulps=4, ulp_error=4, atol=0.0313,",
        "  rtol=0.0313",
    ]
    assert "testing.py" not in str(raised.getrepr()).replace("test_testing.py", "")


@pytest.mark.parametrize("name", ["bfloat16", "float64", "complex128", "int64"])
def test_the_tolerances_that_it_suggests_are_the_smallest(name):
    rng = np.random.default_rng(0)
    expected = rng.uniform(100, 1000, (9, 50))
    actual = ps.astype(expected * rng.uniform(0.9, 1.1, expected.shape), name)
    text = failure(actual, expected)
    assert max(map(len, text.splitlines())) <= 70
    suggested = re.findall(r"(ulps|ulp_error|atol|rtol)=([\d.e+-]+)", text)
    assert len(suggested) == 4 - (name == "int64")
    for option, value in suggested:
        number = int(value) if option == "ulps" else float(value)
        assert_close(actual, expected, **{option: number})
        failure(actual, expected, **{option: number - 1 if option == "ulps" else number * 0.985})
    kept = float(failure(actual, expected, atol=30).split()[-1])
    assert_close(actual, expected, atol=30, ulp_error=kept)
    failure(actual, expected, atol=30, ulp_error=kept * 0.985)


def test_a_product_that_truncates():
    a, b = np.random.default_rng(0).standard_normal((2, 96, 96)).astype("bfloat16").astype("f8")
    options = {"ulp_error": 0.5, "atol": 96 * 2**-24 * (abs(a) @ abs(b))}
    sums = a.astype("f4") @ b.astype("f4")
    assert_close(ps.astype(sums, "bfloat16"), a @ b, **options)
    cut = ps.astype(sums, "bfloat16", rounding="toward_zero")
    assert "rounded toward zero" in failure(cut, a @ b, **options)


@pytest.mark.parametrize("source", ["float64", "float32", "bfloat16", "int64", "uint8"])
@pytest.mark.parametrize("target", ["float8_e5m2", "float8_e8m0fnu", "float4_e2m1fn", "int4"])
def test_hard_cases_hold_every_tie_and_its_neighbours(source, target):
    cases = hard_cases(source, target)
    assert cases.dtype == source and len({x.tobytes() for x in cases}) == cases.size
    found = set(oracle.reals(cases))
    values = sorted({Fraction(x) for x in oracle.reals(all_values(target)) if math.isfinite(x)})
    top = values[-1] * 2 if target == "float8_e8m0fnu" else 2 * values[-1] - values[-2]
    for low, high in pairwise([*values, top]):
        for mode, nudge in ("toward_negative", -1), ("nearest_even", 0), ("toward_positive", 1):
            near = (low + high) / 2 + Fraction(nudge, 2**1100)
            assert oracle.cast(near, source, mode, True)[0] in found
    if "float" in source:
        assert {-math.inf, math.inf} <= found and np.isnan(cases.astype("f8")).sum() == 1
        assert sorted(np.signbit(cases[cases.astype("f8") == 0].astype("f8"))) == [False, True]


def test_hard_cases_catch_double_rounding():
    x = hard_cases("float64", "bfloat16")
    x = x[abs(x) < 1e38]
    failure(x.astype("f4").astype("bfloat16"), x)
    assert 1.0625 in hard_cases("float16", ps.float_format(5, 3))
    assert hard_cases("complex64", "bool").dtype == "complex64"
    with pytest.raises(ValueError, match="16 bits"):
        hard_cases("float64", "float32")


def test_an_imaginary_part_out_of_range_fails():
    actual, expected = np.complex64([complex(1, np.inf)]), np.array([1 + 1e300j])
    assert not ps.compare(actual, expected)
    assert ps.compare(actual, expected, overflow="default")
