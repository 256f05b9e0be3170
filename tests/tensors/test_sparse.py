import math
from fractions import Fraction

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FLOATS,
    NAMES,
    PARTS,
    assert_same,
    assert_same_values,
    need,
    random_array,
    run_python,
)

import pyscalar as ps

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


def duplicates(values, name):
    return ps.sparse_coo_tensor(np.zeros((1, len(values)), int), np.array(values, name), (1,))


@pytest.mark.parametrize("name", NAMES)
def test_no_entries_give_the_dtypes_zero(name):
    zero = {"b": False, "f": 0.0, "c": 0j}.get(ps.dtype(name).kind, 0)
    assert repr(ps.item(duplicates([], name))) == repr(zero)


@pytest.mark.parametrize(
    ("values", "name", "item", "dense"),
    [
        ([True], "bool", True, True),
        ([True, True], "bool", 2, True),
        ([100, 100], "int8", 200, -56),
        ([7, 7], "int4", 14, -2),
        ([2**63 - 1, 1], "int64", -(2**63), -(2**63)),
        ([2048, 1, 2**-14], "float16", 2050.0, 2050.0),
        ([60000, 60000, -60000], "float16", 60000.0, 60000.0),
        ([1] * 1000, "bfloat16", 1000.0, 1000.0),
        ([-0.0, -0.0], "float32", -0.0, -0.0),
        ([-1, 1], "float32", 0.0, 0.0),
        ([1e308, 5e-324, -1e308], "float64", 5e-324, 5e-324),
        ([math.inf, -math.inf], "float32", math.nan, math.nan),
        ([-math.inf, 1], "float32", -math.inf, -math.inf),
        ([1j, 2], "complex64", 2 + 1j, 2 + 1j),
    ],
)
def test_duplicates_sum(values, name, item, dense):
    t = duplicates(values, name)
    assert repr((ps.item(t), t.coalesce().item(), ps.from_literal(t).item())) == repr(
        (item, dense, dense)
    )


@given(st.sampled_from(FLOATS), st.integers(2, 9), st.integers(0, 9999))
def test_floats_sum_exactly_and_round_once(name, n, seed):
    x = random_array(name, n, seed)
    values = [v for v in oracle.reals(x) if math.isfinite(v)]
    if len(values) > 1 and (total := sum(map(Fraction, values))):
        assert repr(ps.item(duplicates(values, name))) == repr(oracle.cast(total, name)[0])


@given(
    st.lists(st.integers(1, 40), max_size=3),
    st.lists(st.integers(0, 3), max_size=2),
    st.integers(0, 300),
)
def test_coalesce_and_dense_equal_numpy(sparse_shape, dense_shape, nnz):
    rng = np.random.default_rng(nnz)
    indices = np.array([rng.integers(0, n, nnz) for n in sparse_shape], int).reshape(
        len(sparse_shape), nnz
    )
    values = rng.integers(-99, 99, (nnz, *dense_shape)) / 8
    expected = np.zeros(sparse_shape + dense_shape)
    for position, value in zip(indices.T, values, strict=True):
        expected[tuple(position)] += value
    t = ps.sparse_coo_tensor(indices, values, expected.shape)
    merged = t.coalesce()
    assert merged.is_coalesced and merged.is_sparse and t.nnz == nnz
    assert list(map(tuple, merged.indices.numpy().T)) == sorted(set(map(tuple, indices.T)))
    assert_same(ps.from_literal(merged), expected)
    out = np.ones(expected.shape[::-1], ">i2").T
    ps.from_literal(t, out=out, rounding="stochastic", seed=3)
    assert_same(out.astype(np.int16), ps.astype(expected, "int16", rounding="stochastic", seed=3))


def test_raise_leaves_the_target_untouched():
    out = np.ones(3, np.int8)
    with pytest.raises(OverflowError, match="300 at index 2"):
        ps.from_literal(ps.sparse_coo_tensor([[2, 0]], [300, 5], (3,)), out=out, overflow="raise")
    assert out.tolist() == [1, 1, 1]
    with pytest.raises(OverflowError, match="0 at index 1"):
        ps.from_literal(ps.sparse_coo_tensor([[0]], [4], (3,)), "float8_e8m0fnu", overflow="raise")


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
@pytest.mark.parametrize("dense_dim", [0, 1])
def test_torch_layouts(layout, dense_dim):
    torch = need("torch")
    x = (torch.arange(48) % 5 // 4).bfloat16().reshape((4, 4, 3) if dense_dim else (8, 6))
    blocks = (2, 2) if layout[0] == "b" else None
    sparse = x.to_sparse(
        layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks, dense_dim=dense_dim
    )
    assert ps.as_tensor(sparse).is_sparse
    assert ps.from_literal(sparse).tolist() == x.tolist()
    assert torch.equal(ps.astype(sparse, "float32"), x.float())


def test_torch_item():
    torch = need("torch")
    t = torch.sparse_coo_tensor([[0, 0]], torch.tensor([100, 100], dtype=torch.int8), (1,))
    assert ps.item(t) == t.item() == 200
    assert ps.item(t.coalesce()) == t.coalesce().item()


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_scipy(form, family):
    x = np.array([[0, 1.5, 0], [2.5, 0, 0]])
    make = getattr(need("scipy.sparse"), f"{form}_{family}")
    assert_same(ps.from_literal(make(x), "float16"), x.astype(np.float16))
    assert ps.item(make(x[:1, 1:2])) == 1.5
    converted = ps.astype(make(x), "int8", rounding="nearest_even")
    assert type(converted) is make and converted.toarray().tolist() == [[0, 2, 0], [2, 0, 0]]


def test_a_huge_shape_is_never_made_dense():
    t = ps.sparse_coo_tensor([[5], [6]], [1.0], (2**31, 2**31))
    with pytest.raises(ValueError, match=f"with {2**62} elements"):
        ps.item(t)
    assert "nnz=1" in repr(t)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([[3]], [1], (3,)), ValueError, "index 3 of entry 0 is out of bounds"),
        (([[-1]], [1], (3,)), ValueError, "index -1"),
        (([[0.5]], [1], (3,)), TypeError, "integers"),
        (([0], [1], (3,)), ValueError, "sparse axes"),
        (([[0, 1]], [1], (3,)), ValueError, "do not make"),
        (([[0]], [1], (3, 3)), ValueError, "do not make"),
        (([[0]], 1, (3,)), ValueError, "do not make"),
        (([[0], [0]], [1], (2**40, 2**40)), ValueError, "overflows"),
    ],
)
def test_bad_parts(arguments, error, message):
    with pytest.raises(error, match=message):
        ps.sparse_coo_tensor(*arguments)


def test_claims_and_later_changes_are_checked():
    with pytest.raises(ValueError, match="is_coalesced"):
        ps.sparse_coo_tensor([[1, 1]], [1, 2], (3,), is_coalesced=True)
    indices = np.zeros((1, 1), np.int64)
    t = ps.sparse_coo_tensor(indices, [1], (3,))
    indices[...] = 10**9
    with pytest.raises(ValueError, match="out of bounds"):
        ps.from_literal(t)


@pytest.mark.parametrize(
    "t", [duplicates([1], "int8"), ps.quantized_tensor([1], 0.5)], ids=["sparse", "quantized"]
)
@pytest.mark.parametrize(
    "export", [memoryview, np.asarray, np.from_dlpack, ps.Tensor.tobytes, ps.Tensor.numpy]
)
def test_exports_point_to_from_literal(t, export):
    with pytest.raises((TypeError, BufferError), match="from_literal"):
        export(t)


def exact_dense(indices, values, shape):
    """Each cell's sum in exact fractions, rounded by the oracle."""
    name, totals = values.dtype.name, {}
    for position, value in zip(zip(*indices, strict=True), oracle.reals(values), strict=True):
        totals[position] = totals.get(position, 0) + Fraction(value)
    expected = np.zeros(shape)
    for position, total in totals.items():
        expected[position] = oracle.cast(total, name)[0] if total else 0.0
    return expected


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("spread", [0, 12, 120])
def test_every_path_sums_exactly(name, spread):
    """The wider the spread of exponents, the longer the sum that must hold them."""
    rng = np.random.default_rng(spread)
    reach = min(spread, 12) if name == "float16" else spread
    indices = rng.integers(0, 15, (2, 900))
    values = ps.astype(rng.normal(size=900) * 2.0 ** rng.integers(-reach, reach + 1, 900), name)
    indices[:, :200], values[:200] = indices[:, 200:400], -values[200:400]
    expected = exact_dense(indices, values, (15, 15))
    t = ps.sparse_coo_tensor(indices, values, (15, 15))
    hybrid = ps.sparse_coo_tensor(indices, np.stack([values] * 70, 1), (15, 15, 70))
    for result in (t, t.coalesce()):
        assert_same_values(ps.from_literal(result), expected)
        assert_same_values(ps.from_literal(result, "float64"), expected)
    assert_same_values(ps.from_literal(hybrid), np.stack([expected] * 70, 2))


@pytest.mark.parametrize("name", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([0.0, -0.0], 0.0),
        ([-0.0], -0.0),
        ([0.0, -0.0, -0.0], 0.0),
        ([1.0, 2.0, *[0.0] * 300, math.nan, 3.0], math.nan),
        ([2.0, -2.0, -0.0], 0.0),
        ([1.0, 2**-24, 2**-80], {"float32": 1 + 2**-23, "float64": 1 + 2**-24}),
        ([1.0, 2**-53, 2**-100], {"float32": 1.0, "float64": 1 + 2**-52}),
        ([1.0, 3 * 2**-24, -(2**-80)], {"float32": 1 + 2**-23, "float64": 1 + 3 * 2**-24}),
        ([math.inf], math.inf),
        ([1.0, math.nan], math.nan),
    ],
)
def test_sums_beside_ties_and_special_values(name, values, total):
    total = total[PARTS.get(name, name)] if isinstance(total, dict) else total
    t = duplicates(values, name)
    for got in (ps.item(t), ps.from_literal(t).item(), t.coalesce().item()):
        assert repr(got.real) == repr(total)


@pytest.mark.parametrize("name", ["bool", "int4", "uint16", "int64", "float32", "complex128"])
@pytest.mark.parametrize("order", ["shuffled", "sorted in halves"])
def test_many_entries_on_the_pool(name, order):
    rng = np.random.default_rng(1)
    keys = rng.integers(0, 300 * 700, 2 * 16384)
    if order != "shuffled":
        keys = np.sort(keys.reshape(2, -1)).ravel()
    counts = rng.integers(1, 4, keys.size)
    expected = np.bincount(keys, counts, 300 * 700).astype(int).astype(name).reshape(300, 700)
    t = ps.sparse_coo_tensor(np.array(divmod(keys, 700)), counts.astype(name), (300, 700))
    merged = t.coalesce()
    assert_same(merged.indices, np.array(divmod(np.unique(keys), 700)))
    assert_same(merged.values, expected.ravel()[np.unique(keys)])
    before = ps.get_num_threads()
    for threads in (1, 3, 7):
        ps.set_num_threads(threads)
        assert_same(ps.from_literal(t, out=np.ones_like(expected)), expected)
    ps.set_num_threads(before)


def test_more_entries_than_one_batch():
    keys = np.arange(2_400_000) % 2_000_000
    t = ps.sparse_coo_tensor(keys[None], np.ones(keys.size, np.float32), (2_000_000,))
    assert_same(ps.from_literal(t), np.bincount(keys).astype(np.float32))


def test_the_target_may_hold_the_entries():
    memory = np.float32([1, 2, 4, 8])
    ps.from_literal(ps.sparse_coo_tensor([[3, 0, 3]], memory[:3], (4,)), out=memory)
    assert memory.tolist() == [2, 0, 0, 5]


def ranges_within(length):
    return st.slices(length).map(lambda cut: range(length)[cut])


@given(st.lists(st.integers(1, 6), max_size=3), st.booleans(), st.data())
def test_a_part_equals_that_of_the_dense_form(shape, coalesced, data):
    n_sparse = data.draw(st.integers(0, len(shape)))
    rng = np.random.default_rng(sum(shape))
    indices = np.array([rng.integers(0, n, 30) for n in shape[:n_sparse]], int).reshape(-1, 30)
    values = rng.integers(-9, 9, (30, *shape[n_sparse:])).astype("bfloat16")
    t = ps.sparse_coo_tensor(indices, values, shape)
    ranges = tuple(data.draw(ranges_within(n)) for n in shape)
    expected = ps.from_literal(t).numpy()[np.ix_(*ranges)] if shape else ps.from_literal(t)
    assert_same((t.coalesce() if coalesced else t)._part(ranges), expected)


def test_an_indexed_item_sums_as_item_does():
    t = ps.sparse_coo_tensor([[1, 0, 1]], np.int8([100, 5, 100]), (3,))
    assert [ps.item(t, i) for i in range(3)] == [5, 200, 0]
    assert t[1].item() == ps.item(t.coalesce(), 1) == -56


def test_a_part_of_a_huge_tensor():
    t = ps.sparse_coo_tensor([[5, 2**30, 5], [6, 7, 6]], [1.0, 4.0, 2.0], (2**31, 2**31))
    ranges = (range(5, 2**31, 2**30 - 5), range(7, 5, -1))
    for form in (t, t.coalesce()):
        assert form._part(ranges).tolist() == [[0, 3], [4, 0], [0, 0]]


@pytest.mark.parametrize("call", ["t.coalesce()", "ps.item(t)", "ps.from_literal(t)"])
def test_ctrl_c_stops_one_long_sum(call):
    """The handler runs only where the sum polls, and raises once it has done so many times."""
    code = f"""
        import signal, numpy as np, pyscalar as ps
        values = np.resize(np.float64([1e300, 1, 1e-300]), 6_000_000)
        t = ps.sparse_coo_tensor(np.zeros((0, values.size), int), values, ())
        calls = []
        def interrupt(*_):
            calls.append(None)
            if len(calls) == 12:
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
        try:
            {call}
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
            print("stopped")
    """
    assert run_python(code).stdout == "stopped\n"
