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
