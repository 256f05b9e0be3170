"""compare's figures and verdicts against exact fractions, and their independence of how they are
reached."""

import json
import math

import numpy as np
import pytest
from support import MODES, NAMES, PARTS, judging, need, oracle, random_array, run_python

import pyscalar as ps
from pyscalar.testing import assert_close

REALS = [name for name in NAMES if name not in PARTS]
TOLERANCES = [{}, {"ulps": 2}, {"ulp_error": 0.75}, {"atol": 0.3, "rtol": 0.03, "ulp_error": 0.3}]
FORMATS = [
    oracle.Format(8, 10, 127),
    oracle.Format(4, 3, 7, "fn", False),
    oracle.Format(4, 0, 7, "finite"),
    oracle.Format(5, 2, 16, "p3109"),
    oracle.Format(8, 52, 127),
    oracle.Format(11, 4, 1040),
]


def near_pairs(name, other, n, seed=0):
    """Expected values of dtype `other`, with actual values on and beside them, and far away."""
    rng = np.random.default_rng(seed)
    usual = ps.astype(rng.standard_normal(n) * 3, other, overflow="saturate")
    edges = rng.choice(oracle.boundary_inputs(other, name), n)
    expected = np.concatenate([usual, edges, random_array(other, (n,), seed)])
    actual = ps.astype(expected, name, overflow="saturate" if seed % 2 else "default")
    codes = actual.view(f"u{actual.itemsize}")
    codes += rng.choice([0, 0, 0, 1, 2, 3], len(codes)).astype(codes.dtype)
    codes &= 1 if name == "bool" else 2 ** ps.dtype(name).bits - 1
    actual[::7] = random_array(name, actual[::7].shape, seed + 1)
    return actual, expected


def check_figures(actual, expected, format, dtype=None, **tolerances):
    wanted, worst, shares = judging.figures(actual, expected, format, **tolerances)
    found = ps.compare(actual, expected, dtype=dtype, **tolerances)
    loose = {name: wanted.pop(name) for name in ("snr_db", "cosine") if name in wanted}
    got = found._outcome.to_dict(finite_only=True)
    if found.nonfinite:
        assert found.max_abs == found.max_rel == found.max_ulp_error == found.relative_rms == np.inf
        assert found.snr_db == -np.inf and math.isnan(found.cosine)
    elif not any(math.isinf(x.ulp_error) for x in found.worst):
        assert found.to_dict() == got
    assert {name: got[name] for name in wanted} == pytest.approx(wanted, rel=1e-14, abs=1e-320)
    assert {name: got[name] for name in loose} == pytest.approx(loose, rel=1e-12, abs=1e-11)
    ranked = [np.ravel_multi_index(x.index, actual.shape) for x in found.worst]
    if "rtol" in tolerances:  # ratios that are within a rounding of each other come in any order
        assert list(map(shares.get, ranked)) == pytest.approx(
            list(map(shares.get, worst)), rel=1e-14
        )
    else:
        assert ranked == worst
    for x, i in zip(found.worst, ranked, strict=True):
        assert judging.identical(x.actual, oracle.reals(actual.flat[i])[0])
        assert judging.identical(x.expected, oracle.reals(expected.flat[i])[0])
    assert str(found)


def count_failures(actual, expected, **options):
    try:
        assert_close(actual, expected, **options)
    except AssertionError as error:
        return int(str(error).split()[0])
    return 0


@pytest.mark.slow
@pytest.mark.parametrize("name", REALS)
def test_every_pair_of_dtypes(name):
    for i, other in enumerate(REALS):
        check_figures(*near_pairs(name, other, 24, i), name, **TOLERANCES[i % 4])


@pytest.mark.parametrize("name", REALS)
def test_every_dtype_on_each_side(name):
    i = REALS.index(name)
    check_figures(*near_pairs(name, "float64", 16, i), name, **TOLERANCES[i % 4])
    check_figures(*near_pairs("bfloat16", name, 16, i), "bfloat16", **TOLERANCES[i % 4])


@pytest.mark.parametrize(
    "name", ["bool", "int4", "uint64", "float16", "float64", "float8_e8m0fnu", "float4_e2m1fn"]
)
def test_roundings_and_overflows(name):
    for i, rounding in enumerate([None, *MODES]):
        overflow = ["raise", "default", "saturate"][i % 3]
        options = {"rounding": rounding, "overflow": overflow, **TOLERANCES[i % 4]}
        actual, expected = near_pairs(name, "int64" if i == 4 else "float64", 40, i)
        pairs = zip(oracle.reals(actual), oracle.reals(expected), strict=True)
        wanted = sum(not judging.matches(a, e, name, **options) for a, e in pairs)
        assert count_failures(actual, expected, **options) == wanted, options


@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_a_working_format(format):
    dtype = ps.float_format(*format[:2], bias=format[2], specials=format[3], subnormals=format[4])
    rng = np.random.default_rng(1)
    expected = np.append(rng.standard_normal(40), oracle.boundary_inputs("float64", format))
    with np.errstate(all="ignore"):
        actual = ps.round_to(expected * rng.choice([1, 1, 1.2, -1], len(expected)), dtype)
    actual[::5] = expected[::5]
    for tolerances in TOLERANCES:
        check_figures(actual, expected, format, dtype, **tolerances)


@pytest.mark.parametrize("tolerances", [TOLERANCES[1], TOLERANCES[3]], ids=str)
def test_long_runs_of_float32(tolerances):
    """After the first blocks have set the maxima, the rest are judged in float32."""
    rng = np.random.default_rng(2)
    expected = (rng.standard_normal(2560) * 2.0 ** rng.integers(-30, 9, 2560)).astype("f4")
    actual = ps.astype(expected * rng.choice([1, 1.004, 1.02], 2560), "bfloat16")
    actual[:12], expected[:12] = 1e4, 1e-9
    actual[1500], actual[2100], expected[2000] = 0, 2e4, 0
    check_figures(actual, expected, "bfloat16", **tolerances)


def test_64_bit_integers_are_exact():
    big = np.array([2**63 - 1, -(2**63), 2**53 + 1, 5])
    c = ps.compare(big, big - [1, -1, 1, 0])
    assert (c.mismatches, c.max_abs, c.max_ulp_error, c.bias) == (3, 1, 1, 1)
    assert ps.compare(big, big.astype(float)).mismatches == 2
    assert ps.compare(np.uint64(2**64 - 1), np.int64(-1), dtype="float64").max_abs == 2.0**64
    assert ps.compare(np.int64(2**62 + 1), 0, atol=2**62).mismatches == 1
    assert ps.compare(np.int64(2**62), 0, atol=2**62).passed
    assert ps.compare(big[0], big[1], ulps=2**64 - 2).worst[0].actual == 2**63 - 1
    assert ps.compare(big[0], big[1], ulps=2**64 - 1).passed


@pytest.mark.parametrize("scale", [1e-320, 1e-200, 1, 1e200, 4e307])
def test_no_sum_overflows_or_underflows(scale):
    check_figures(np.array([3, -4, 1.0]) * scale, np.array([-3, 4, 1.5]) * scale, "float64")


@pytest.mark.parametrize("name", PARTS)
@pytest.mark.parametrize("filler", [0, math.nan])
def test_complex_values_are_as_far_apart_as_their_more_distant_parts(name, filler):
    expected = np.array([3 + 4j, 1, 2j, filler])
    actual = ps.astype(np.array([3.5 + 5j, 0, 2j, filler]), name)
    c = ps.compare(actual, expected)
    assert (c.size, c.mismatches, c.max_abs, c.max_rel, c.became_zero) == (4, 2, 1, 1, 1)
    assert (c.bias, c.relative_rms) == (0, pytest.approx(math.sqrt(2.25 / 30)))
    assert c.worst[1].actual == 3.5 + 5j and c.worst[1].ulp_error == 1 / 4 / ps.dtype(name).eps
    assert ps.compare(actual, expected, rtol=0.21).mismatches == 1
    assert ps.compare(actual, expected.real, atol=2).mismatches == 1


def test_degenerate_norms():
    zeros, ones = np.zeros(3), np.ones(3)
    figures = [
        (c.relative_rms, c.snr_db, c.cosine, c.bias)
        for c in map(ps.compare, [zeros, ones, zeros, ones[:0]], [zeros, zeros, ones, ones[:0]])
    ]
    same = (0, math.inf, 1, 0)
    assert figures == [same, (math.inf, -math.inf, 0, 1), (1, 0, 0, -1), same]


def everything(actual, expected, **options):
    c = ps.compare(actual, expected, **options)
    return json.dumps(c.to_dict()), c.worst, c.causes, str(c), c._repr_html_()


def sample(shape=(6, 70, 150), dtype="f8"):
    rng = np.random.default_rng(3)
    expected = (rng.standard_normal(shape) * np.exp(rng.standard_normal(shape) * 4)).astype(dtype)
    actual = ps.astype(expected, "bfloat16", rounding="toward_zero")
    actual.flat[[5, 999]] = np.nan, np.inf
    return actual, expected


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
def test_layouts_and_threads_change_nothing(dtype):
    actual, expected = sample(dtype="f4" if dtype == "f4" else "f8")
    expected = expected.astype(dtype)
    atol = np.linspace(0, 1e-6, 70)[:, None]
    wanted = everything(actual, expected, atol=atol)
    layouts = [
        np.asfortranarray,
        lambda x: x[::-1, :, ::-1].copy()[::-1, :, ::-1],
        lambda x: x.transpose(1, 2, 0).copy().transpose(2, 0, 1),
        lambda x: x.repeat(2, axis=2)[..., ::2],
    ]
    before = ps.get_num_threads()
    try:
        for threads, layout in enumerate(layouts, 1):
            ps.set_num_threads(threads)
            assert everything(layout(actual), expected, atol=atol) == wanted
            assert everything(actual, layout(expected), atol=atol) == wanted
    finally:
        ps.set_num_threads(before)
    swapped = expected.astype(expected.dtype.newbyteorder())
    assert everything(actual, swapped, atol=atol.astype(">f8")) == wanted


def test_instruction_sets_change_nothing():
    code = """
        import numpy as np, pyscalar as ps
        x = np.random.default_rng(0).standard_normal(50_001) ** 5
        for wide in x, x.astype("f4"):
            c = ps.compare(ps.astype(x * 1.01, "float16"), wide, ulps=1)
            print(c.to_dict(), c, ps.describe(wide).to_dict())
    """
    assert run_python(code, PYSCALAR_ISA="portable").stdout == run_python(code).stdout


def test_sparse_and_quantized_tensors_have_the_figures_of_their_dense_form():
    x = np.random.default_rng(4).standard_normal((520, 544), np.float32)
    at = np.random.default_rng(5).integers(0, 520, (2, 3000))
    for t in ps.quantize_mx(x, "float4_e2m1fn"), ps.sparse_coo_tensor(at, x.flat[:3000], x.shape):
        values = ps.from_literal(t)
        assert everything(t, x) == everything(values, x)
        assert str(ps.describe(t)) == str(ps.describe(values))
        assert ps.compare(values.numpy().T.reshape(x.shape), t).causes == ("transposed",)


@pytest.mark.parametrize("chunks", [(4, 40, 90), pytest.param((1, 33, 51), marks=pytest.mark.slow)])
def test_chunks_change_nothing(chunks):
    da = need("dask.array")
    actual, expected = sample()
    atol = np.linspace(0, 1e-6, 70)[:, None]
    lazy = da.from_array(actual, chunks)
    assert everything(lazy, expected, atol=atol) == everything(actual, expected, atol=atol)
    found = ps.compare(lazy, da.from_array(expected, 60), atol=da.from_array(atol, 9))
    assert found.to_dict() == ps.compare(actual, expected, atol=atol).to_dict()
    assert vars(ps.describe(da.from_array(expected, chunks))) == vars(ps.describe(expected))


def test_odd_dask_arrays():
    da = need("dask.array")
    x = da.arange(9, chunks=4)
    assert_close(x[x > 6], [7, 8])
    assert_close(x.sum(), 36)
    assert_close(x[:0], [])
    assert ps.compare(ps.quantize(np.arange(9.0), "int8", 2.0), x).mismatches == 4
    assert_close(np.tile(np.arange(9), (2, 1)), x, broadcast=True)


@pytest.mark.slow
def test_on_a_cluster():
    da, distributed = need("dask.array"), need("distributed")
    expected = sample()[1].clip(-1e4, 1e4)
    options = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        for name in ("bfloat16", "float8_e5m2"):
            actual = ps.astype(expected, name, rounding="toward_zero")
            wanted = everything(actual, expected)
            lazy = da.from_array(expected, (3, 40, 99))
            assert everything(da.from_array(actual, 60), lazy) == wanted
            assert everything(actual, lazy) == wanted
        packed = ps.quantize(expected, "int8", 0.1)
        assert everything(packed, lazy) == everything(packed, expected)


def test_memory_does_not_grow():
    code = """
        import contextlib, numpy as np, pyscalar as ps
        from support.process import peak_memory
        row = np.random.default_rng(0).standard_normal(2048, np.float32)
        expected = np.broadcast_to(row, (2048, 2048))
        rows = [ps.astype(row * 2, name) for name in ("int8", "float16")]
        actuals = [np.broadcast_to(x, (2048, 2048)) for x in rows]
        actuals.append(ps.quantized_tensor(np.ones((2048, 2048), np.int8), 0.5))
        actuals.append([row] * 2048)
        before = peak_memory()
        for actual in actuals:
            with contextlib.suppress(AssertionError):
                ps.testing.assert_close(actual, expected)
        print(peak_memory() - before)
    """
    assert int(run_python(code).stdout) < 8 << 20


def test_torch_tensors_stay_resizable():
    torch = need("torch")
    actual, expected = torch.ones(4, dtype=torch.bfloat16), torch.arange(4.0)
    c = ps.compare(actual, expected)
    assert count_failures(actual, expected, atol=expected / 9) == 3 and ps.describe(actual).max == 1
    before = str(c), c._repr_html_()
    actual.resize_(100), expected.resize_(100)
    assert c.mismatches == 3 and c.causes == () and (str(c), c._repr_html_()) == before
