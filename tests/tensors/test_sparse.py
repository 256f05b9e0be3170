import math
from fractions import Fraction

import numpy as np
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
    oracle,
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


def stored_as(keys, values, shape, form, index_dtype=np.int32):
    """A SciPy array that keeps these entries, repeats and all, in their order within each line."""
    sparse = need("scipy.sparse")
    coords = [along.astype(index_dtype) for along in divmod(keys, shape[1])]
    if form == "coo":
        x = sparse.coo_array((values, coords), shape)
        x.coords = tuple(coords)
        return x
    axis = ["csr", "csc"].index(form)
    order = np.argsort(coords[axis], kind="stable")
    x = getattr(sparse, f"{form}_array")(shape, dtype=values.dtype)
    x.indptr = np.searchsorted(coords[axis][order], np.arange(shape[axis] + 1)).astype(index_dtype)
    x.indices, x.data = coords[1 - axis][order], values[order]
    return x


def by_fsum(keys, values, shape):
    """Each cell's exact sum as the nearest float64, with the sign that a sum of zeros has."""
    order = np.argsort(keys)
    cells, starts = np.unique(keys[order], return_index=True)
    expected = np.zeros(math.prod(shape))
    for cell, terms in zip(cells, np.split(values[order].astype(float), starts[1:]), strict=True):
        expected[cell] = math.fsum(terms.tolist()) if terms.any() else sum(terms.tolist(), -0.0)
    return expected.reshape(shape)


@pytest.fixture(params=[1, 3], ids="{} threads".format)
def threads(request):
    before = ps.get_num_threads()
    ps.set_num_threads(request.param)
    yield
    ps.set_num_threads(before)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("shape", [(7, 9), (60, 90), (190, 200), (3000, 40)], ids=str)
@pytest.mark.parametrize("kind", ["normal", "whole", "spread", "skewed", "zeros", "sorted"])
def test_stored_forms_sum_exactly(shape, kind):
    """From hundreds of entries in a cell to a few in ten cells, which take different paths."""
    rng = np.random.default_rng(shape[0])
    keys, values = rng.integers(0, math.prod(shape), 20_000), rng.normal(size=20_000)
    if kind == "whole":
        values = np.round(values * 9) + 0.0
        values[5] = 2.0**-30  # which a sample misses
    elif kind == "spread":
        values *= 2.0 ** rng.integers(-40, 40, values.size)
    elif kind == "skewed":
        keys[:18_000], values = keys[0], abs(values)
    elif kind == "zeros":
        values = rng.choice([0.0, -0.0, -0.0, 1.0, -1.0], values.size)
        values[:3000] = 0.0
        keys[:3000].sort()
    elif kind == "sorted":
        keys = np.concatenate([np.unique(keys[:-500]), keys[-500:]])
        values = values[: keys.size]
    expected = by_fsum(keys, values, shape)
    for form, index_dtype in [("coo", "i4"), ("csr", "i4"), ("csr", "i8"), ("csc", "i4")]:
        x = stored_as(keys, values, shape, form, index_dtype)
        assert_same(ps.from_literal(x), expected)
        assert_same(ps.from_literal(ps.as_tensor(x).coalesce()), expected)
        assert_same(ps.from_literal(x, "float16"), ps.astype(expected, "float16"))
    both = stored_as(keys, values.astype(complex), shape, "csr")
    both.data.imag = both.data.real
    assert_same(ps.from_literal(both).numpy().imag.copy(), expected)

    # `item` sums one cell by other code, which exact fractions check.
    singles = stored_as(keys, values.astype(np.float32), shape, "coo")
    dense, t = ps.from_literal(singles).numpy(), ps.as_tensor(singles)
    assert_same(dense, ps.from_literal(t.coalesce()))
    for cell in keys[-5:]:
        position = divmod(int(cell), shape[1])
        assert repr(ps.item(t, *position)) == repr(dense[position].item())


@pytest.mark.parametrize("name", ["bool", "int8", "uint16", "int32", "int64"])
@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
@pytest.mark.parametrize("shape", [(20, 30), (500, 300)], ids=str)
def test_stored_integers_wrap(name, form, shape):
    rng = np.random.default_rng(2)
    keys = rng.integers(0, math.prod(shape), 30_000)
    values = rng.integers(-(2**63), 2**63, keys.size).astype(name)
    expected = np.zeros(math.prod(shape), name)
    np.add.at(expected, keys, values)
    assert_same(ps.from_literal(stored_as(keys, values, shape, form)), expected.reshape(shape))


@pytest.mark.parametrize("name", ["float32", "float64"])
@pytest.mark.parametrize("size", [4, 4000])
def test_a_lone_nan_keeps_its_payload(name, size):
    bits = {"float32": np.uint32(0x7F800001), "float64": np.uint64(0x7FF0000000000001)}[name]
    values = np.ones(50, name)
    values.view(bits.dtype)[7], values[8] = bits, math.inf
    keys = np.zeros(50, int)
    keys[7:10] = 1, 2, 2
    dense = ps.from_literal(ps.sparse_coo_tensor(keys[None], values, (size,))).numpy()
    assert dense.view(bits.dtype)[1] == bits and dense[[0, 2, 3]].tolist() == [47, math.inf, 0]


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
@pytest.mark.parametrize("shape", [(3, 5), (300, 500)], ids=str)
@pytest.mark.parametrize("bad", [-1, -(2**31), 500])
def test_a_bad_stored_index_leaves_the_target_untouched(form, shape, bad):
    keys = np.sort(np.arange(20_000) * 7 % math.prod(shape))
    x = stored_as(keys, np.ones(keys.size), shape, form)
    (x.coords[0] if form == "coo" else x.indices)[-3] = bad
    out = np.full(shape, 9.0)
    for call in (lambda x: ps.from_literal(x, out=out), ps.as_tensor, ps.describe):
        with pytest.raises(ValueError, match=f"index {bad} of entry 19997 is out of bounds"):
            call(x)
    assert (out == 9).all()


@pytest.mark.parametrize(
    ("indptr", "message"),
    [
        ([0, 3, 2, 3], "must ascend"),
        ([1, 1, 2, 3], "must ascend"),
        ([0, -1, 2, 3], "must ascend"),
        ([0, 1, 2, 4], "must ascend"),
        ([0, 1, 3], "do not make"),
    ],
)
def test_bad_index_pointers(indptr, message):
    x = need("scipy.sparse").csr_array(np.eye(3))
    x.indptr = np.int32(indptr)
    for call in (ps.from_literal, ps.as_tensor, ps.describe):
        with pytest.raises(ValueError, match=message):
            call(x)


def test_compressed_arrays_of_unusual_make():
    sparse = need("scipy.sparse")
    x = sparse.csr_array(np.eye(3))
    x.indptr = np.int64([0, 1, 2, 2])  # wider than the indices, and short of the data
    assert ps.from_literal(x).tolist() == np.diag([1, 1, 0]).tolist()
    assert ps.as_tensor(x).indices.tolist() == [[0, 1], [0, 1]]
    for shape in [(0, 3), (3, 0), (3, 3)]:
        for empty in (sparse.csr_array(shape), sparse.csc_array(shape)):
            assert_same(ps.from_literal(empty), np.zeros(shape))
            assert ps.astype(empty, "float32").nnz == 0


def test_more_entries_than_one_batch():
    keys = np.arange(2_400_000) % 2_000_000
    t = ps.sparse_coo_tensor(keys[None], np.ones(keys.size, np.float32), (2_000_000,))
    assert_same(ps.from_literal(t), np.bincount(keys).astype(np.float32))
    crowded = ps.sparse_coo_tensor(keys[None] % 7, t.values, (7,))
    assert_same(ps.from_literal(crowded), np.bincount(keys % 7).astype(np.float32))


def test_more_cells_than_are_cleared_at_once():
    t = ps.sparse_coo_tensor([[29_999_990, 3]], np.int8([1, 2]), (30_000_000,))
    out = ps.from_literal(t, out=np.ones(t.shape, np.int8))
    assert np.flatnonzero(out).tolist() == [3, 29_999_990]


def test_the_target_may_hold_the_entries():
    memory = np.float32([1, 2, 4, 8])
    ps.from_literal(ps.sparse_coo_tensor([[3, 0, 3]], memory[:3], (4,)), out=memory)
    assert memory.tolist() == [2, 0, 0, 5]
    places = np.int64([3, 0, 3, 1])
    ps.from_literal(ps.sparse_coo_tensor(places[None], [1, 2, 4, 8], (4,)), out=places)
    assert places.tolist() == [2, 8, 0, 5]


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
        import numpy as np, pyscalar as ps
        from support.process import Alarms
        values = np.resize(np.float64([1e300, 1, 1e-300]), 6_000_000)
        t = ps.sparse_coo_tensor(np.zeros((0, values.size), int), values, ())
        calls = []
        def interrupt():
            calls.append(None)
            if len(calls) == 12:
                raise KeyboardInterrupt
        try:
            with Alarms(interrupt, 0.0005):
                {call}
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_python(code).stdout == "stopped\n"


@pytest.mark.parametrize(
    ("values", "named"), [([1, 2, -4], "0 at index 2"), ([1, -2, 4], "index 1")]
)
def test_raise_names_a_gap_or_an_entry_whichever_is_first(values, named):
    """float8_e8m0fnu has no zero."""
    t = ps.sparse_coo_tensor([[0, 1, 500]], np.float32(values), (10**4,))
    with pytest.raises(OverflowError, match=named):
        ps.from_literal(t, "float8_e8m0fnu", overflow="raise")
