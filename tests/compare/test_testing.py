import numpy as np
import oracle
import pytest
from support import NAMES, value_bits

import pyscalar as ps
from pyscalar.testing import all_values, assert_close, ulp_distance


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
