"""float_format and round_to, against exact fractions and gfloat."""

import copy
import itertools
import math
import pickle
import random

import numpy as np
import pytest
from support import (
    FLOATS,
    MODES,
    NAMES,
    assert_same,
    assert_same_values,
    need,
    oracle,
    plain_build,
    random_array,
    run_python,
)
from support.oracle import Format

import pyscalar as ps

SPECIALS = ["ieee", "fn", "fnuz", "finite", "p3109"]


def usual(exponent_bits, mantissa_bits, specials, subnormals=True):
    bias = 2 ** (exponent_bits - 1) - 1 + (specials in ("fnuz", "p3109"))
    return Format(exponent_bits, mantissa_bits, bias, specials, subnormals)


def has_values(f):
    return f.largest_code >= (1 if f.subnormals else 2**f.mantissa_bits)


def small_formats(specials, subnormals=True):
    """Every format of up to 8 bits."""
    every = (usual(e, m, specials, subnormals) for e in range(1, 8) for m in range(8 - e))
    return list(filter(has_values, every))


def wide_formats(count):
    """A seeded sample, with ends near those of float32 and float64."""
    rng, found = random.Random(0), [Format(8, 10, 127), usual(8, 7, "p3109"), usual(11, 20, "fnuz")]
    while len(found) < count:
        e, m = rng.randint(2, 11), rng.choice([0, 23, 51, 52, *range(1, 53, 3)])
        f = usual(e, m, rng.choice(SPECIALS), rng.random() < 0.8)
        f = f._replace(bias=rng.choice([f.bias, f.bias + rng.randint(-9, 9), 150 - m, 1075 - m]))
        if f.bias + m <= 1075 and 0 < f.value(f.largest_code) < 2**1024:
            found.append(f)
    return found


def made(f):
    return ps.float_format(*f[:2], bias=f.bias, specials=f.specials, subnormals=f.subnormals)


def hard_inputs(f, dtype, codes):
    """The values of these codes and the ties above them, their neighbours, and the specials."""
    pairs = [(f.value(code), f.value(code + 1)) for code in codes]
    marks = [mark for low, high in pairs for mark in (low, (low + high) / 2)]
    info = np.finfo(dtype)
    near = np.array([float(min(mark, float(info.max))) for mark in marks], dtype)
    with np.errstate(over="ignore"):
        around = [near, np.nextafter(near, np.inf), np.nextafter(near, 0)]
    x = np.concatenate([*around, [info.smallest_subnormal, info.max, np.inf, np.nan]], dtype=dtype)
    return np.concatenate([x, -x])


def edge_codes(f):
    normal, top = 2**f.mantissa_bits, f.largest_code
    return sorted({min(c, top) for c in (0, 1, normal - 1, normal, top // 2, top - 1, top)})


def containers(f):
    held = f.mantissa_bits <= 23 and f.bias + f.mantissa_bits <= 150
    return ["float32", "float64"] if held and f.value(f.largest_code) < 2**128 else ["float64"]


def check_against_fractions(f, dtypes, codes):
    for dtype in dtypes:
        x = hard_inputs(f, dtype, codes)
        for mode, overflow in itertools.product(MODES, ["default", "saturate"]):
            exact = [oracle.cast(v, f, mode, overflow == "saturate") for v in x.tolist()]
            values, fits = map(np.array, zip(*exact, strict=True))
            got = ps.round_to(x, made(f), rounding=mode, overflow=overflow)
            assert_same_values(got, values, f"{f} {dtype} {mode} {overflow}")
            if overflow == "saturate":
                continue
            assert_same(ps.round_to(x[fits], made(f), rounding=mode, overflow="raise"), got[fits])
            if not fits.all():
                with pytest.raises(OverflowError, match=f"at index {fits.argmin()} "):
                    ps.round_to(x, made(f), rounding=mode, overflow="raise")


@pytest.mark.parametrize("specials", SPECIALS)
def test_the_edges_of_small_formats_against_fractions(specials):
    for f in (small_formats(specials) + small_formats(specials, subnormals=False))[::3]:
        check_against_fractions(f, ["float32"], edge_codes(f))


@pytest.mark.slow
@pytest.mark.parametrize("specials", SPECIALS)
def test_every_small_format_against_fractions(specials):
    for f in small_formats(specials):
        check_against_fractions(f, ["float32"], range(f.largest_code + 1))
    for f in small_formats(specials, subnormals=False):
        check_against_fractions(f, ["float32", "float64"], edge_codes(f))


@pytest.mark.parametrize("count", [25, pytest.param(300, marks=pytest.mark.slow)])
def test_wide_formats_against_fractions(count):
    for f in wide_formats(count):
        check_against_fractions(f, containers(f), edge_codes(f))


def gfloats(f):
    gfloat = need("gfloat")
    high_nans = {"ieee": 2**f.mantissa_bits - 1, "fn": 1}.get(f.specials, 0)
    return gfloat.FormatInfo(
        str(f),
        k=1 + f.exponent_bits + f.mantissa_bits,
        precision=f.mantissa_bits + 1,
        bias=f.bias,
        is_signed=True,
        domain=gfloat.Domain.Extended if f.specials in ("ieee", "p3109") else gfloat.Domain.Finite,
        has_nz=f.specials not in ("fnuz", "p3109"),
        num_high_nans=high_nans,
        has_subnormals=True,
        is_twos_complement=False,
    )


def check_against_gfloat(f, codes):
    gfloat, info = need("gfloat"), gfloats(f)
    names = ["TiesToEven", "TiesToAway", "TowardZero", "TowardPositive", "TowardNegative"]
    for dtype in containers(f):
        x = hard_inputs(f, dtype, codes)
        x = x[~np.isnan(x) & ~((x != 0) & (abs(x) < 1e-300))]  # gfloat scales in float64
        policies = {True, f.specials == "finite"}
        for (mode, name), saturate in itertools.product(zip(MODES, names, strict=True), policies):
            with np.errstate(all="ignore"):
                theirs = gfloat.round_ndarray(
                    info, x.astype("f8"), gfloat.RoundMode[name], saturate
                )
            overflow = "saturate" if saturate else "default"
            got = ps.round_to(x, made(f), rounding=mode, overflow=overflow)
            assert_same_values(got, theirs, f"{f} {dtype} {mode} {overflow}")


@pytest.mark.parametrize("specials", SPECIALS)
def test_every_small_format_against_gfloat(specials):
    for f in small_formats(specials):
        if (f.exponent_bits, specials) != (
            1,
            "ieee",
        ):  # gfloat's largest value is none of its codes
            check_against_gfloat(f, range(f.largest_code + 1))


def test_wide_formats_against_gfloat():
    for f in wide_formats(100):
        if f.subnormals and f.bias < 900 and f.mantissa_bits < 52:
            check_against_gfloat(f, edge_codes(f))


@pytest.mark.parametrize("precision", range(1, 8))
def test_p3109_formats_are_gfloats(precision):
    theirs = need("gfloat.formats").format_info_p3109(8, precision)
    ours = ps.float_format(8 - precision, precision - 1, specials="p3109")
    for fact in ("bits", "bias", "max", "min", "eps", "smallest_normal"):
        assert getattr(ours, fact) == getattr(theirs, fact), fact


@pytest.mark.parametrize(
    "f", [usual(2, 1, "finite"), usual(5, 0, "p3109"), *wide_formats(6)], ids=str
)
def test_stochastic_rounding_is_unbiased(f):
    f, n = f._replace(subnormals=True), 20000
    for dtype, code in itertools.product(containers(f), edge_codes(f)[:-1]):
        low, high = float(f.value(code)), float(f.value(code + 1))
        x = np.full(n, low + (high - low) / 4, dtype)
        got = ps.round_to(x, made(f), rounding="stochastic", seed=code % 99)
        assert set(got.tolist()) <= {low, high}
        share = (float(x[0]) - low) / (high - low)
        assert abs((got == high).mean() - share) <= 5 * math.sqrt(share * (1 - share) / n)


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_a_dtype_as_format_gives_its_cast(name):
    for source, mode in itertools.product(NAMES, [*MODES, "stochastic"]):
        x = random_array(source, (19, 17)).T
        options = {
            "rounding": mode,
            "overflow": "saturate" if len(mode) % 2 else "default",
            "seed": 1,
        }
        cast = ps.astype(x, name, **options)
        assert_same(ps.round_to(x, name, dtype="float64", **options), ps.astype(cast, "float64"))
        assert_same(ps.round_to(x, name, dtype=name, **options), cast)


def test_layouts_and_threads_do_not_change_the_bits():
    x = np.random.default_rng(0).standard_normal((700, 900), np.float32)
    options = {"rounding": "stochastic", "seed": 3}
    expected, before = ps.round_to(x, ps.tf32, **options), ps.get_num_threads()
    ps.set_num_threads(1 if before > 1 else 3)
    try:
        for same in (np.asfortranarray(x), x.astype(">f4"), x[::-1].copy()[::-1]):
            assert_same(ps.round_to(same, ps.tf32, **options), expected)
    finally:
        ps.set_num_threads(before)


@pytest.mark.parametrize("mantissa_bits", [0, 10, 32, 33, 45, 51, 52])
def test_integers_round_once(mantissa_bits):
    f = usual(9, mantissa_bits, "ieee")
    numbers = [
        sign * (2**top + 2 ** (top - mantissa_bits - 1) + k)
        for top in (53, 62, 200)
        for k in (-1, 0, 1)
        for sign in (1, -1)
    ]
    for mode in MODES:
        expected = [oracle.cast(n, f, mode)[0] for n in numbers]
        options = {"dtype": "float64", "rounding": mode}
        assert ps.round_to(np.array(numbers[:12]), made(f), **options).tolist() == expected[:12]
        assert ps.round_to([[*numbers, 0.5]], made(f), **options).tolist() == [[*expected, 0.5]]
        assert ps.round_to(numbers[-1], made(f), **options).item() == expected[-1]
    with pytest.raises(
        OverflowError, match=f"at index 1 cannot be converted to e9m{mantissa_bits}"
    ):
        ps.round_to([0, 2**256], made(f), dtype="float64", overflow="raise")


def test_complex_parts_round_separately():
    x = np.random.default_rng(0).standard_normal(300).view("c16")
    for name, options in itertools.product(
        [ps.tf32, "float8_e8m0fnu"], [{}, {"rounding": "stochastic", "seed": 2}]
    ):
        assert_same(
            ps.round_to(x, name, **options), ps.round_to(x.view("f8"), name, **options).view("c16")
        )
    with pytest.warns(np.exceptions.ComplexWarning):
        assert_same(ps.round_to(x, ps.tf32, dtype="float64"), ps.round_to(x.real, ps.tf32))
    with pytest.raises(OverflowError, match="at index 1 "):
        ps.round_to(np.array([1, 1e300j]), ps.tf32, overflow="raise")


def test_sparse_and_quantized_sources():
    e3m1 = ps.float_format(3, 1)
    assert ps.round_to(ps.sparse_coo_tensor([[1]], [1.3], (2,)), e3m1).tolist() == [0, 1.5]
    rounded = ps.round_to(ps.quantized_tensor(np.int8([13]), 0.1), e3m1)
    assert (rounded.dtype, rounded.tolist()) == ("float32", [1.5])


@pytest.mark.parametrize("name", FLOATS)
def test_the_dtype_must_hold_every_value_of_the_format(name):
    x = np.zeros(0, name)
    for f in [
        f
        for specials in SPECIALS
        for sub in (True, False)
        for f in small_formats(specials, sub)[::2]
    ]:
        _, _, _, has_inf, has_nan, signed_zero = oracle.float_format(f)
        first = 1 if f.subnormals else 2**f.mantissa_bits
        values = [float(f.value(code)) for code in range(first, f.largest_code + 1)]
        values += [0.0, *[-0.0] * signed_zero, *[math.inf] * has_inf, *[math.nan] * has_nan]
        with np.errstate(all="ignore"):
            held = repr(np.array(values).astype(name).astype("f8").tolist()) == repr(values)
        if held:
            assert ps.round_to(x, made(f)).dtype == name
        else:
            with pytest.raises(TypeError, match=f"{name} cannot hold every value of e"):
                ps.round_to(x, made(f))


def test_what_is_no_format():
    for spec in ("int8", "complex64", "e5m2", None):
        with pytest.raises(TypeError):
            ps.round_to(np.ones(1), spec)
    with pytest.raises(TypeError, match="int64 cannot hold"):
        ps.round_to(np.arange(3), ps.tf32)
    with pytest.raises(TypeError, match="round_to"):
        ps.astype(np.ones(1), ps.tf32)


def test_facts():
    for f in [*wide_formats(100), *(f for specials in SPECIALS for f in small_formats(specials))]:
        ours, (_, lowest, largest, has_inf, has_nan, _) = made(f), oracle.float_format(f)
        assert tuple(getattr(ours, field) for field in f._fields) == f
        assert (ours.kind, ours.bits, ours.eps) == ("f", 1 + sum(f[:2]), 2.0**-f.mantissa_bits)
        assert (ours.min, ours.max, ours.has_inf, ours.has_nan) == (
            -largest,
            largest,
            has_inf,
            has_nan,
        )
        assert ours.smallest_normal == 2.0**lowest
        assert ours.smallest_subnormal == (f.value(1) if f.subnormals else 2.0**lowest)
    for specials in SPECIALS:
        assert ps.float_format(4, 3, specials=specials) == made(usual(4, 3, specials))


def test_a_format_is_a_value():
    formats = [made(f) for f in set(wide_formats(50))]
    assert len({f.name for f in formats}) == len(set(formats)) == len(formats)
    for f in formats:
        for same in (pickle.loads(pickle.dumps(f)), copy.copy(f), eval(repr(f), {"pyscalar": ps})):
            assert same == f and hash(same) == hash(f)
    assert ps.tf32 == ps.float_format(8, 10) != ps.float_format(8, 10, subnormals=False)
    assert (str(ps.tf32), str(ps.float_format(5, 3))) == ("tf32", "e5m3")
    with pytest.raises(AttributeError):
        ps.tf32.bias = 0


@pytest.mark.parametrize(
    ("widths", "options", "message"),
    [
        ((0, 3), {}, "exponent_bits"),
        ((12, 3), {}, "exponent_bits"),
        ((2**70, 3), {}, "exponent_bits"),
        ((5, -1), {}, "mantissa_bits"),
        ((5, 53), {}, "mantissa_bits"),
        ((11, 52), {"specials": "fn"}, "wider than float64"),
        ((11, 52), {"bias": 1024}, "wider than float64"),
        ((5, 2), {"bias": -1000}, "wider than float64"),
        ((5, 2), {"bias": 2**40}, "range of float64"),
        ((1, 0), {}, "no finite value"),
        ((1, 3), {"subnormals": False}, "no finite value"),
        ((5, 2), {"specials": "fnu"}, "specials must be one of"),
    ],
)
def test_bad_formats(widths, options, message):
    with pytest.raises(ValueError, match=message):
        ps.float_format(*widths, **options)


@plain_build
def test_a_small_stack_is_enough():
    run_python("""
        import threading, numpy as np, pyscalar as ps
        from support.process import use_the_smallest_stack
        x = np.arange(300_000).reshape(500, 600).astype(">i4").T
        options = {"rounding": "stochastic", "seed": 0}
        targets = [("float8_e5m2", "float16"), (ps.tf32, "complex64")]
        calls = [lambda f=f, d=d: ps.round_to(x, f, dtype=d, **options) for f, d in targets]
        expected, got = [call() for call in calls], []
        use_the_smallest_stack()
        thread = threading.Thread(target=lambda: got.extend(call() for call in calls))
        thread.start(), thread.join()
        assert np.array_equal(got, expected)
    """)
