"""ps.matmul with no unit, against fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from support import (
    FLOATS,
    INTEGERS,
    MODES,
    assert_same,
    assert_same_values,
    need,
    oracle,
    random_array,
    run_python,
)

import pyscalar as ps


def exact_sum(terms):
    """Of pairs of factors. Python's floats add infinities and NaNs as IEEE 754 does."""
    odd = [(x, y) for x, y in terms if not (math.isfinite(x) and math.isfinite(y))]
    if odd:
        return sum(float(x) * float(y) for x, y in odd)
    return sum((Fraction(x) * Fraction(y) for x, y in terms if x and y), Fraction())


def exact_product(a, b, c=0):
    rows, columns = ps.from_literal(a).tolist(), ps.from_literal(b).T.tolist()
    addends = ps.as_tensor(np.broadcast_to(c, (len(rows), len(columns)))).tolist()
    return [
        [exact_sum([*zip(row, column), (z, 1)]) for column, z in zip(columns, line)]  # noqa: B905
        for row, line in zip(rows, addends, strict=True)
    ]


def check(a, b, dtypes, modes=(None,), c=None):
    exact = exact_product(a, b, 0 if c is None else c)
    for dtype in dtypes:
        for mode in modes:
            casts = [[oracle.cast(x, dtype, mode) for x in row] for row in exact]
            if dtype in INTEGERS and not all(fits for row in casts for _, fits in row):
                with pytest.raises(OverflowError, match=dtype):
                    ps.matmul(a, b, dtype, c=c, rounding=mode)
                continue
            result = ps.matmul(a, b, dtype, c=c, rounding=mode)
            expected = [[value for value, _ in row] for row in casts]
            assert result.dtype == dtype
            if dtype in INTEGERS:
                assert ps.as_tensor(result).tolist() == expected
            else:
                assert_same_values(result, expected, f"{dtype}, {mode}")


def normal(name, shape, seed=0, spread=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape) * 2.0 ** rng.integers(-spread, spread + 1, shape)
    return ps.astype(values, name, overflow="saturate")


@pytest.mark.parametrize("name", ["bool", *INTEGERS, *FLOATS])
def test_random_bits_of_every_dtype(name):
    for other in (name, "float64", "int8"):
        a, b = random_array(name, (7, 5), 1), random_array(other, (5, 9), 2)
        check(a, b, ["float64", "float32", "float8_e4m3fnuz", "int64"])


@pytest.mark.parametrize("name", ["float64", "float32", "bfloat16", "float4_e2m1fn"])
@pytest.mark.parametrize("spread", [0, 30])
def test_every_result_dtype_and_mode(name, spread):
    a, b = normal(name, (4, 40), 1, spread), normal(name, (40, 3), 2, spread)
    check(a, b, [*FLOATS, "int8", "int64", "uint64"], MODES)
    check(a, b, ["float64", "float16", "int32"], MODES, c=normal("float64", 3, 3, spread))


@pytest.mark.parametrize("name", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize("tiny", [0, 2.0**-30, -(2.0**-60), 2.0**-126])
def test_ties_and_what_lies_just_beside_them(name, tiny):
    halves = 2.0 ** -np.array([3, 4, 8, 11, 24, 53])
    rows = [[2.0**40, s, s * half, s * 2 * odd * half, tiny, -(2.0**40)]
            for half in halves for s in (1, -1) for odd in (0, 1)]  # fmt: skip
    a, b = ps.astype(np.array(rows), name), ps.astype(np.ones((6, 18)), name)
    targets = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
    check(a, b[:, :1], targets, MODES)
    check(a[:, 1:-1], b[1:-1], targets[:2], MODES[:3])


def test_products_beyond_the_range_of_float64():
    a = np.array([[1e300, 1e300, 3], [1e-300, 5e-324, 0], [1.7e308, 1.7e308, -1.7e308]])
    b = np.array([[1e300, 1e-20, 1, 5e-324], [-1e300, 0.5, 1, 5e-324], [1, 0, 1, 0]])
    check(a, b, ["float64", "float32"], MODES)
    check(a, b, ["float64"], c=np.array([-3, 0, -1.7e308, 1.0]))


@pytest.mark.parametrize("name", ["float64", "float32", "float8_e5m2"])
def test_infinities_and_nan(name):
    values = [math.inf, -math.inf, math.nan, 0, 2, -3]
    pairs = ps.astype(np.array([[x, y] for x in values for y in values]), name)
    check(pairs, pairs.T, ["float64", "float16", "float4_e2m1fn"])
    check(pairs, pairs[:6].T, ["float32", "int8"], c=np.array(values))


def test_integers_past_53_bits():
    a = np.array([[2**62 + 1, -(2**62)], [2**53 + 1, 1], [3, 4]])
    check(a, np.array([[1, 2**62], [1, 2**62]]), ["int64", "float64"])
    check(a, np.array([[1, -1], [1, 1]]), ["int64", "uint64", "float32"], c=np.array(2**53 + 1))
    assert ps.matmul([2**63 - 1, 1], [2, 1], "uint64").item() == 2**64 - 1
    assert ps.matmul([-(2**62), 0], [2, 1]).item() == -(2**63)
    with pytest.raises(OverflowError, match="int64"):
        ps.matmul([2**62, 0], [2, 1])


@pytest.mark.parametrize(
    ("m", "k", "n"), [(200, 3, 400), (1, 700, 1100), (530, 300, 2), (50, 600, 41)]
)
@pytest.mark.parametrize("name", ["float32", "float64"])
def test_many_tiles_in_any_layout_on_any_threads(m, k, n, name):
    """Python's integers are the oracle here, since fractions would be slow."""
    rng = np.random.default_rng(k)
    a, b = (rng.integers(-(2**23), 2**23, shape) for shape in [(m, k), (k, n)])
    c = rng.integers(-(2**50), 2**50, n)
    expected = (a @ b + c).astype(name)  # NumPy rounds an int64 once
    a, b = a.astype(name), b.astype(name)
    before = ps.get_num_threads()
    layouts = [np.asarray, np.asfortranarray, lambda x: x[::-1, ::-1].copy()[::-1, ::-1]]
    for threads, layout in zip((1, 2, 5), layouts, strict=True):
        ps.set_num_threads(threads)
        assert_same(ps.matmul(layout(a), layout(b), c=c), expected)
    ps.set_num_threads(before)
    assert_same(ps.matmul(a.astype(a.dtype.newbyteorder()), b, c=c), expected)


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_sums_that_cancel(name):
    x, y = normal(name, (20, 70), 1, 20), normal(name, (70, 20), 2, 20)
    a, b = np.hstack([x, -x, x[:, :1]]), np.vstack([y, y, y[:1]])
    assert_same(ps.matmul(a, b), x[:, :1] * y[:1])
    assert_same(ps.matmul(a[:, :-1], b[:-1]), np.zeros((20, 20), name))
    check(np.triu(x[:, :20]), np.triu(y[:20]), [name], ["toward_negative"])


SHAPES = [
    (3,),
    (2, 3),
    (3, 3),
    (3, 1),
    (4, 1, 2, 3),
    (5, 3, 2),
    (0, 3),
    (3, 0),
    (0, 2),
    (0, 3, 3),
    (),
]


def test_shapes_follow_numpy():
    rng = np.random.default_rng(0)
    for a, b in (
        (rng.integers(9, size=p), rng.integers(9, size=q)) for p in SHAPES for q in SHAPES
    ):
        try:
            expected = np.matmul(a, b)
        except ValueError:
            with pytest.raises(ValueError, match="cannot multiply shapes"):
                ps.matmul(a, b)
            continue
        assert type(ps.matmul(a, b)) is type(expected)
        assert_same(ps.matmul(a, b, c=expected), 2 * expected)
        assert_same(
            ps.matmul(a.astype("f2"), b.astype("f2"), c=1, unit="volta"), 1 + expected.astype("f4")
        )


def test_the_default_dtype():
    def of(a, b, **options):
        return ps.matmul(np.ones(2, a), np.ones(2, b), **options).dtype.name

    assert [of("f2", "f2"), of("i1", "f2"), of("f4", "f8")] == ["float32", "float32", "float64"]
    assert [of("u1", "?"), of("i1", "i1", c=2), of("i1", "i1", c=0.5)] == ["int64"] * 2 + [
        "float32"
    ]
    assert [of("f2", "f2", c=0.1), of("f2", "f2", c=np.ones(()))] == ["float32", "float64"]


@pytest.mark.parametrize("scheme", ["nvfp4", "Q4_0", "int8_channel"])
def test_a_quantized_tensor_counts_as_its_values(scheme):
    w, x = ps.quantize(normal("float32", (1100, 2048)), scheme), normal("bfloat16", (3, 2048))
    values = ps.from_literal(w).numpy()
    assert w.T.is_quantized
    expected = ps.matmul(x, values.T, c=values[:, 0])
    assert_same(ps.matmul(x, w.T, c=values[:, 0]), expected)
    assert_same(ps.matmul(w, x.T, c=values[:, :1]), expected.T)
    assert_same(ps.matmul(w, x[0]), ps.matmul(values, x[0]))


def test_a_large_quantized_tensor_is_never_decoded_whole():
    run_python("""
        import numpy as np, pyscalar as ps
        from support.process import peak_memory
        w = ps.quantized_tensor(np.ones((8192, 8192), "int8"), 0.5)
        before = peak_memory()
        assert (ps.matmul(np.ones((2, 8192), "f4"), w.T) == 4096).all()
        assert peak_memory() - before < 100 << 20  # of 256 MiB
    """)


def test_the_result_is_in_the_library_of_the_first_operand():
    b = np.array([[1.0], [10.0]], "float32")
    t = ps.from_literal([[1, 2]], "float32")
    assert type(ps.matmul([[1, 2]], b)) is type(ps.matmul(t, b)) is ps.Tensor
    assert ps.matmul(ps.sparse_coo_tensor([[1]], [2], (2,)), b).tolist() == [20]
    need("torch"), need("jax")
    arrays = [t.torch(), t.jax(), need("dask.array").from_array(t.numpy())]
    for a in [*arrays, need("scipy.sparse").csr_array(t.numpy()), ps.Literal.from_array(t)]:
        result = ps.matmul(a, b)
        assert type(result) is type(a) and ps.item(result) == 21


def test_mistakes():
    x = np.ones((2, 2), "float32")
    for options, error, message in [
        ({"rounding": "stochastic"}, ValueError, "deterministic"),
        ({"promote": 128}, ValueError, "needs a unit"),
        ({"dtype": "complex64"}, TypeError, "complex64"),
        ({"c": 1j}, TypeError, "real"),
        ({"c": np.ones((2, 2, 2))}, ValueError, r"c has shape \(2, 2, 2\)"),
    ]:
        with pytest.raises(error, match=message):
            ps.matmul(x, x, **options)


@pytest.mark.parametrize("options", ["", "unit='hopper'"])
def test_ctrl_c_stops_a_long_product(options):
    run_python(f"""
        import numpy as np, pyscalar as ps, pytest
        from support.process import Alarms
        x = np.broadcast_to(np.float16(1), (4000, 2_000_000))  # this would take half an hour
        def interrupt():
            raise KeyboardInterrupt
        ps.matmul(x[:1, :1], x[:1, :1])
        with pytest.raises(KeyboardInterrupt), Alarms(interrupt, 0.2):
            ps.matmul(x, x.T, {options})
    """)
