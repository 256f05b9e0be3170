"""bits, nextafter and spacing."""

import numpy as np
import pytest
from support import (
    FLOATS,
    NAMES,
    assert_same,
    assert_same_values,
    need,
    oracle,
    random_array,
    value_bits,
)

import pyscalar as ps

NARROW = [name for name in FLOATS if value_bits(name) <= 16]


def finite_values(name):
    """In rising order, with one zero, as float64."""
    codes = np.arange(2 ** value_bits(name), dtype=f"u{np.dtype(name).itemsize}")
    with np.errstate(invalid="ignore"):
        values = codes.view(name).astype("f8")
    return np.unique(values[np.isfinite(values)])


@pytest.mark.parametrize("name", [name for name in NAMES if name != "complex128"])
def test_bits_are_the_stored_codes(name):
    x = random_array(name, (5, 7)).T
    assert_same(ps.bits(x), x.view(f"u{x.itemsize}"))


def test_bits_of_other_inputs():
    assert_same(ps.bits(1.0), np.uint64(0x3FF << 52))
    assert ps.bits(np.array([1], ">f4")).tolist() == [0x3F800000]
    assert ps.bits(np.uint8([0xF7]).view("float4_e2m1fn")).tolist() == [7]
    assert ps.bits(ps.quantized_tensor(np.int8([-1, 2]), 0.5)).tolist() == [255, 2]
    assert ps.bits(ps.sparse_coo_tensor([[1]], np.float16([1]), (2,))).tolist() == [0, 0x3C00]
    with pytest.raises(TypeError, match="complex128"):
        ps.bits(1j)


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_as_numpy(name):
    info = np.finfo(name)
    edges = np.array([0, info.smallest_subnormal, info.tiny, 1, info.max, np.inf, np.nan], name)
    x = np.concatenate([edges, -edges, random_array(name, 200)])
    with np.errstate(all="ignore"):
        expected = np.where(x[:, None] == x, x, np.nextafter(x[:, None], x))
        gaps = np.spacing(abs(x))
    assert ps.nextafter(x[:, None], x).dtype == name
    assert_same_values(ps.nextafter(x[:, None], x), expected)
    gaps[abs(x) == info.max] = info.max - np.nextafter(info.max, info.eps)
    assert_same_values(ps.spacing(x), gaps)


@pytest.mark.parametrize("name", NARROW)
def test_every_value_has_its_neighbours(name):
    values = finite_values(name)
    x = values.astype(name)
    np.testing.assert_array_equal(ps.nextafter(x[:-1], np.inf).astype("f8"), values[1:])
    np.testing.assert_array_equal(ps.nextafter(x[1:], -1e300).astype("f8"), values[:-1])
    assert_same(ps.nextafter(x, values), x)
    assert_same_values(ps.nextafter(x[-1], np.inf), oracle.cast(np.inf, name)[0])

    magnitudes = values[values >= 0]
    top_gap = magnitudes[-1] if name == oracle.E8M0 else magnitudes[-1] - magnitudes[-2]
    gaps = np.append(np.diff(magnitudes), top_gap)
    assert_same(ps.spacing(x), gaps[np.searchsorted(magnitudes, abs(values))])


def test_specials():
    nan, least = np.array([np.nan, -(2.0**-10)]).astype("float8_e4m3fnuz")
    assert np.isnan(
        [ps.spacing(nan), ps.spacing(np.inf), ps.nextafter(nan, 0), ps.nextafter(least, np.nan)]
    ).all()
    assert ps.bits(ps.nextafter(least, 1)) == 0
    assert ps.bits(ps.nextafter(ps.scalar_tensor(2.0**-127, "float8_e8m0fnu"), 0)) == 0


def test_numbers_and_shapes():
    assert (ps.nextafter(1, 2), ps.spacing(1)) == (1 + 2**-52, 2**-52)
    assert type(ps.nextafter(np.float32(1), 1 + 1e-12)) is np.float32
    for x in (np.float16(0.1), np.float32(0.1), np.float64(0.1)):
        assert ps.nextafter(x, 0.1) == np.nextafter(x, 0.1) == x
    assert ps.nextafter(np.float32(1), np.float64(1 + 1e-12)) == 1 + 2**-23
    assert float(ps.nextafter(ps.scalar_tensor(1, "bfloat16"), 1 + 1e-12)) == 1 + 2**-7
    assert ps.nextafter(1.0, 10**400) == 1 + 2**-52
    assert ps.nextafter(np.float16(1), [[0], [2]]).tolist() == [[1 - 2**-11], [1 + 2**-10]]
    assert (
        ps.nextafter(np.ones((0, 2)), [1, 2]).shape == ps.spacing(np.ones((0, 2))).shape == (0, 2)
    )
    with pytest.raises(ValueError, match="broadcast"):
        ps.nextafter(np.ones(2), np.ones(3))
    for refused in (np.arange(2), 1j, True):
        for function in (ps.spacing, lambda x: ps.nextafter(x, 0)):
            with pytest.raises(TypeError, match="real float"):
                function(refused)
    with pytest.raises(TypeError, match="real"):
        ps.nextafter(1.0, 1j)


def test_a_torch_tensor_stays_resizable():
    torch = need("torch")
    x = torch.ones(1, dtype=torch.bfloat16)
    assert (ps.bits(x), ps.spacing(x), float(ps.nextafter(x, 0)[0])) == (0x3F80, 2**-7, 1 - 2**-8)
    x.resize_(1000)
