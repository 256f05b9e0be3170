import math

import ml_dtypes
import numpy as np
import pytest
from support import INTEGERS, NAMES, PARTS, WIDE_FLOATS, need, oracle, run_python

import pyscalar as ps


@pytest.mark.parametrize("name", NAMES)
def test_facts_equal_ml_dtypes(name):
    t, theirs = ps.dtype(name), np.dtype(name)
    assert t is getattr(ps, name) is ps.dtype(theirs) is ps.dtype(theirs.type) is ps.dtype(t)
    assert (t.name, str(t), t.itemsize, np.dtype(t)) == (name, name, theirs.itemsize, theirs)
    assert [t == spec for spec in (name, theirs, theirs.type, "junk", None)] == [True] * 3 + [
        False
    ] * 2
    assert {name: 1}[t] == 1
    if name == "bool":
        assert (t.kind, t.min, t.max) == ("b", False, True)
    elif name in INTEGERS:
        info = ml_dtypes.iinfo(theirs)
        assert (t.kind, t.bits, t.min, t.max) == (name[0], info.bits, info.min, info.max)
        assert not any(hasattr(t, fact) for fact in ("eps", "mantissa_bits", "bias", "has_nan"))
    else:
        info = ml_dtypes.finfo(PARTS.get(name, name))
        assert (t.kind, t.bits) == (("c", 2 * info.bits) if name in PARTS else ("f", info.bits))
        for fact in ("min", "max", "eps", "smallest_normal", "smallest_subnormal"):
            assert getattr(t, fact) == float(getattr(info, fact)), fact
        assert (t.exponent_bits, t.mantissa_bits) == (info.nexp, info.nmant)
        assert t.bias == (t.min < 0) - math.log2(t.smallest_normal)
        assert (t.has_inf, t.has_nan) == oracle.float_format(PARTS.get(name, name))[3:5]


def test_a_dtype_formats_as_its_name():
    assert (
        f"{ps.bfloat16:>10}|{ps.int4:.<6}|{ps.bool}|{ps.tf32:^6}" == "  bfloat16|int4..|bool| tf32 "
    )


def test_python_types():
    assert [ps.dtype(t).name for t in (bool, int, float, complex)] == [
        "bool",
        "int64",
        "float64",
        "complex128",
    ]


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_the_frameworks_dtypes(library):
    module = need(library)
    known = [name for name in NAMES if hasattr(module, name)]
    assert len(known) > 20
    for name in known:
        assert ps.dtype(getattr(module, name)) is ps.dtype(name) == getattr(module, name)


@pytest.mark.parametrize("code", "bhilqBHILQefdgFDG")
def test_c_types_go_by_their_size_on_this_system(code):
    x = np.arange(3).astype(code)
    if code in "gG" and WIDE_FLOATS:
        with pytest.raises(TypeError):
            ps.as_tensor(x)
        return
    t, sized = ps.as_tensor(x), np.dtype(x.dtype.str)
    assert t.dtype.name == sized.name and t.tolist() == [0, 1, 2]
    assert t.numpy().dtype.type is getattr(np, sized.name)
    assert np.asarray(memoryview(t)).dtype == sized


@pytest.mark.parametrize(
    "spec",
    [
        "f16",
        "u8",
        "f4",
        "float",
        "",
        "Float32",
        None,
        3,
        str,
        object,
        *WIDE_FLOATS,
        np.floating,
        np.integer,
        np.complexfloating,
        np.dtype("U3"),
        np.dtype("M8[s]"),
        np.dtype("i4,i4"),
        np.ones(1),
        b"int8",
    ],
)
def test_unknown_dtypes(spec):
    with pytest.raises(TypeError, match="dtype"):
        ps.dtype(spec)


def test_a_dtype_that_ml_dtypes_lacks_fails_only_where_numpy_needs_it():
    run_python("""
        import ml_dtypes, numpy as np, pytest, pyscalar as ps
        del ml_dtypes.float8_e3m4
        t = ps.from_literal(np.ones(2, ml_dtypes.float4_e2m1fn), "float8_e3m4")
        assert t.tolist() == [1, 1]
        with pytest.raises(TypeError, match="float8_e3m4: the installed ml_dtypes lacks it"):
            t.numpy()
    """)
