"""item, and numbers into tensors."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FLOATS,
    INTEGERS,
    MODES,
    NAMES,
    PARTS,
    WIDE_FLOATS,
    assert_same,
    oracle,
    random_array,
    value_bits,
)

import pyscalar as ps


@pytest.mark.parametrize("name", NAMES)
def test_item_is_exact(name):
    x = random_array(name, 2000)
    values = oracle.reals(x)
    if name in PARTS:
        values = list(map(complex, values[::2], values[1::2]))
    expected = [repr(bool(v) if name == "bool" else v) for v in values]
    assert [repr(v) for v in ps.as_tensor(x).tolist()] == expected
    for forms in zip(
        x[:300], x.reshape(-1, 1, 1), map(ps.as_tensor, x.reshape(-1, 1)), expected, strict=False
    ):
        assert [repr(ps.item(form)) for form in forms[:3]] == [forms[3]] * 3


@pytest.mark.parametrize(
    ("x", "n"),
    [
        (np.ones(0), 0),
        (np.ones((2, 3)), 6),
        ([1, 2], 2),
        ([], 0),
        (b"abc", 3),
        (np.broadcast_to(1, (2**40,)), 2**40),
    ],
)
def test_item_needs_one_element(x, n):
    with pytest.raises(
        ValueError, match=f"^a Tensor with {n} elements cannot be converted to Scalar$"
    ):
        ps.item(x)


def test_item_checks_the_count_before_it_asks_for_data():
    class Lazy:
        shape = (2, 5)

        def __array__(self, dtype=None, copy=None):
            raise AssertionError

    with pytest.raises(ValueError, match="10 elements"):
        ps.item(Lazy())


@pytest.mark.parametrize("value", [True, 3, 2**100, -0.0, 1j])
def test_item_of_a_python_number(value):
    assert repr(ps.item(value)) == repr(ps.item([[value]])) == repr(value)


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (True, "bool"),
        (np.True_, "bool"),
        (-(2**63), "int64"),
        (2**63 - 1, "int64"),
        (2**63, "uint64"),
        (2**64 - 1, "uint64"),
        (np.uint8(3), "int64"),
        (np.uint64(2**63), "uint64"),
        (np.dtype("int4").type(-3), "int64"),
        (1.5, "float64"),
        (np.float16(0.1), "float64"),
        (np.dtype("bfloat16").type(0.1), "float64"),
        (1 + 2j, "complex128"),
        (np.complex64(0.1j), "complex128"),
    ],
)
def test_scalar_to_tensor(value, name):
    for make in (ps.scalar_to_tensor, ps.wrapped_scalar_tensor, ps.scalar_tensor):
        t = make(value, device="cpu")
        assert (t.dtype, t.shape, t.device) == (name, (), "cpu")
        assert t.is_wrapped_number == (make is ps.wrapped_scalar_tensor)
        assert_same(t, np.array(value).astype(name))


@pytest.mark.parametrize("value", [2**64, -(2**63) - 1, 10**5000], ids=["high", "low", "huge"])
def test_an_integer_that_fits_nothing(value):
    with pytest.raises(OverflowError, match="neither int64 nor uint64"):
        ps.scalar_to_tensor(value)


@pytest.mark.parametrize(
    "value",
    ["1", None, [1], np.ones(1), np.timedelta64(1, "s"), *(wide(1) for wide in WIDE_FLOATS)],
)
def test_what_is_not_a_number(value):
    with pytest.raises(TypeError):
        ps.scalar_to_tensor(value)


near_ties = st.builds(
    lambda sign, top, shift, low: sign * ((top << shift) + low),
    st.sampled_from([1, -1]),
    st.integers(1, 2**54) | st.integers(1, 600),
    st.integers(0, 1100),
    st.integers(-1, 1),
)


@given(near_ties | st.floats(), st.sampled_from(MODES), st.booleans())
def test_scalar_tensor_rounds_once_from_the_exact_value(value, mode, saturate):
    for name in FLOATS + INTEGERS:
        expected, fits = oracle.cast(value, name, mode, saturate)
        got = ps.scalar_tensor(
            value, name, rounding=mode, overflow="saturate" if saturate else "default"
        )
        assert repr(oracle.reals(got)) == repr([expected]), name
        if not fits:
            with pytest.raises(OverflowError, match=name):
                ps.scalar_tensor(value, name, rounding=mode)


@pytest.mark.parametrize("shape", [(), (1,), (2,), (300, 400)])
@pytest.mark.parametrize(
    ("value", "name"),
    [
        (1e5, "float16"),
        (-200, "uint8"),
        (2.0**63, "int64"),
        (math.nan, "int8"),
        (0.0, "float8_e8m0fnu"),
        (math.inf, "float8_e4m3fn"),
    ],
)
def test_out_of_range_raises_for_any_count(shape, value, name):
    x = np.ones(shape, name)
    with pytest.raises(OverflowError, match=f"to {name} without overflow"):
        ps.scalar_fill(x, value)
    assert_same(x, np.ones(shape, name))


@pytest.mark.parametrize("name", NAMES)
def test_scalar_fill_writes_only_the_view(name):
    x, expected = random_array(name, (40, 70)), random_array(name, (40, 70))
    for index in (np.s_[::3, ::-2], np.s_[1:2, 1:2], np.s_[30:], np.s_[:0]):
        view = x[index]
        assert ps.scalar_fill(view, 1, overflow="default") is view
        expected[index] = np.ones(1, int).astype(name)
    assert_same(x, expected)


def test_scalar_fill_of_other_targets():
    assert ps.scalar_fill(bytearray(2), 7) == b"\7\7"
    assert ps.scalar_fill(np.zeros(2, ">f4"), 1.5).tolist() == [1.5, 1.5]
    assert ps.scalar_fill(ps.scalar_to_tensor(1), 2).item() == 2
    assert ps.scalar_fill(np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,)), 2).sum() == 6
    assert len(set(ps.scalar_fill(np.zeros(99, np.int8), 0.5, rounding="stochastic"))) == 1
    with pytest.raises(TypeError, match="imaginary"):
        ps.scalar_fill(np.zeros(1), 1j)


@pytest.mark.parametrize("name", FLOATS)
def test_python_floats_round_as_arrays_do(name):
    with np.errstate(all="ignore"):
        codes = ps.testing.all_values(name) if value_bits(name) <= 16 else random_array(name, 9999)
        values = np.unique(codes.astype(np.float64))
        points = np.concatenate([values, values[:-1] / 2 + values[1:] / 2, values * 1.3])
        x = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, 2 * points)])
    x = x[~np.isnan(x)]
    assert_same(ps.from_literal(x.tolist(), name), ps.from_literal(x, name))
