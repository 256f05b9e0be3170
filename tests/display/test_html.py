import base64
import re
import struct
import zlib

import numpy as np
import pytest
from support import NAMES, random_array

import pyscalar as ps


def words(t):
    return re.sub(r"<[^>]*>", " ", t._repr_html_()).split()


def pixels(t):
    png = base64.b64decode(re.search(r"base64,([^\"]*)", t._repr_html_())[1])
    width, height = struct.unpack(">II", png[16:24])
    lines = np.frombuffer(zlib.decompress(png[41:-16]), np.uint8).reshape(height, -1)
    return lines[:, 1:].reshape(height, width, 3)


def test_a_scalar_shows_its_fields_and_neighbours():
    shown = " ".join(words(ps.scalar_tensor(-1, "float8_e4m3fn")))
    assert (
        "above 1 0110 111 0xb7 -0.9375 value 1 0111 000 0xb8 -1.0 below 1 0111 001 0xb9 -1.125"
        in shown
    )
    assert "0x01 0.5 value 1 00 0 0x08 -0.0 below 1 00 1 0x09 -0.5" in " ".join(
        words(ps.scalar_tensor(-0.0, "float4_e2m1fn"))
    )
    assert "above" not in words(ps.scalar_tensor(127, "int8"))
    assert "is_wrapped_number=True" in words(ps.wrapped_scalar_tensor(1))


def test_specials_have_colours_of_their_own():
    t = ps.as_tensor([[-1, 0, 1], [np.nan, np.inf, -np.inf]])
    assert len({tuple(colour) for colour in pixels(t).reshape(-1, 3)}) == 5
    assert "NaN (1)" in t._repr_html_() and "sample" not in t._repr_html_()


def test_a_quantized_map_shows_the_values():
    x = np.random.default_rng(0).standard_normal((3, 50, 70)) * np.arange(70)
    for q in (
        ps.quantize_mx(x, "float4_e2m1fn", axis=1),
        ps.quantize(x, "int8", np.full(70, 2.0), 3, axis=2),
    ):
        np.testing.assert_array_equal(pixels(q), pixels(q.dequantize()))


@pytest.mark.parametrize("name", NAMES)
def test_small_for_any_tensor(name):
    huge = np.broadcast_to(random_array(name, (300, 1, 300)), (300, 2**40, 300))
    for x in (
        huge,
        random_array(name, ()),
        random_array(name, (0, 2)),
        random_array(name, 9000),
        np.broadcast_to(huge[0, 0, 0], (2,) * 50 + (1,) * 14),
    ):
        html = ps.as_tensor(x)._repr_html_()
        assert len(html) < 100_000 and name in html and "<script" not in html
        assert ("sample" in html) == (x.size > 1)


def test_tensors_that_are_not_dense():
    assert "stored" in words(ps.sparse_coo_tensor([[1, 2]], [1, 2], (2**60,)))
    assert pixels(ps.sparse_coo_tensor([[1]], [1], (5,))).shape == (1, 5, 3)
    assert "device=meta" in words(ps.scalar_to_tensor(1, "meta"))


@pytest.mark.parametrize("name", ["float64", "bfloat16", "float8_e5m2", "complex32"])
def test_specials_that_the_sample_misses_are_counted(name):
    x = np.zeros((2, 3, 300_000), np.float32)
    x[1, 2, -2], x[0, 1, 1], x[0, 0, 7] = np.nan, np.inf, -np.inf
    t = ps.from_literal(x, name)
    for view in (t, t.T):
        assert "NaN (1)" in view._repr_html_() and "inf (2)" in view._repr_html_()
    repeated = np.broadcast_to(t.numpy(), (10**9, *x.shape))
    assert "NaN (1000000000)" in ps.as_tensor(repeated)._repr_html_()


def test_a_count_of_the_sample_alone_says_so():
    scales = np.ones((1000, 32), np.float32)
    scales[1, 1] = np.nan
    assert (
        "NaN (32)"
        in ps.quantized_tensor(np.ones((1000, 1024), np.int8), scales, block=32)._repr_html_()
    )
    huge = ps.quantized_tensor(np.broadcast_to(np.int8(1), (2**25, 2**25)), 0.5)
    assert "NaN (0 or more)" in huge._repr_html_()
