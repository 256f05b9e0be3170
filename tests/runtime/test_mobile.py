"""The one test file that a build with PYSCALAR_MOBILE=1 must pass."""

import itertools

import numpy as np
import pytest
from support import NAMES, SMALL_FLOATS, assert_same

import pyscalar as ps

MOBILE = ps.config()["mobile"]
KEPT = [name for name in NAMES if not (MOBILE and name in SMALL_FLOATS)]


def test_the_dtypes_of_this_build():
    assert [d.name for d in ps.dtypes] == KEPT


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_all_of_them_convert():
    x = np.arange(100.0) % 2 + 1
    usable = [name for name in KEPT if ps.dtype(name).max >= 2]
    for source in usable:
        for target in usable:
            assert_same(ps.astype(x.astype(source), target), x.astype(target))


@pytest.mark.skipif(not MOBILE, reason="needs a build with PYSCALAR_MOBILE=1")
def test_a_small_float_names_the_build():
    uses = [
        ps.dtype,
        lambda name: ps.from_literal([1.0], getattr(ps, name)),
        lambda name: ps.item(np.ones(1, name)),
        lambda name: ps.quantize_mx([1.0], name),
        lambda _: ps.Literal.from_text("f8e5m2[] 1"),
        lambda _: ps.Literal.from_proto(bytes.fromhex("0a0410132a009a01013c")),
    ]
    for use, name in itertools.product(uses, SMALL_FLOATS):
        with pytest.raises(TypeError, match="PYSCALAR_MOBILE"):
            use(name)
