"""astype, round_to and fake_quantize without torch or JAX."""

import numpy as np
import pytest
from support import assert_same, need

import pyscalar as ps

X = np.random.default_rng(0).standard_normal((6, 64)).astype(np.float32)


def test_round_to_answers_in_kind():
    assert_same(ps.round_to(X, "float16"), X.astype(np.float16).astype(np.float32))
    assert_same(ps.round_to(X, "float16", dtype=float), X.astype(np.float16).astype(float))
    assert type(ps.round_to(X, ps.tf32)) is np.ndarray
    assert repr(ps.round_to(np.float32(2049), ps.tf32)) == "np.float32(2048.0)"
    assert ps.round_to([2049.0, 2051], ps.tf32).tolist() == [2048, 2052]
    assert ps.round_to(2**60 + 2**49 + 1, ps.tf32, dtype="float32").item() == 2**60 + 2**50
    assert ps.round_to(ps.scalar_to_tensor(1.5, "meta"), ps.tf32).device == "meta"
    assert ps.round_to(ps.quantize([3.0], "int8", 0.5), ps.tf32).dtype == "float32"


@pytest.mark.parametrize("name", ["float16", "bfloat16", "int32"])
def test_round_to_needs_a_dtype_that_holds_the_format(name):
    with pytest.raises(TypeError, match="cannot hold"):
        ps.round_to(X.astype(name), ps.tf32)


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float64"])
def test_fake_quantize_keeps_the_dtype(name):
    x = (X * 40).astype(name)
    expected = np.clip(np.rint(x.astype(np.float32) * 2), -128, 127) / 2
    assert_same(ps.fake_quantize(x, "int8", scale=0.5), (expected + 0).astype(name))


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_generator_gives_one_seed_for_each_stochastic_call(make):
    def draws(generator):
        ps.astype(X, "bfloat16", seed=generator)
        return [ps.astype(X, "bfloat16", rounding="stochastic", seed=generator) for _ in range(2)]

    first, second = draws(make(1))
    assert first.tobytes() != second.tobytes()
    assert_same(ps.astype(X, "bfloat16", rounding="stochastic", seed=make(1)), first)
    assert_same(draws(make(1))[1], second)


@pytest.mark.parametrize("rounding", [None, "stochastic"])
def test_what_is_not_a_seed(rounding):
    for seed, error in [(1.5, TypeError), ("1", TypeError), (np.int8(-1), ValueError)]:
        with pytest.raises(error, match="seed must be"):
            ps.astype(X, "bfloat16", rounding=rounding, seed=seed)


def test_dask_stays_lazy_and_gives_the_same_bits():
    lazy = need("dask.array").from_array(X, (4, 9))
    for call in (
        lambda x: ps.round_to(x, ps.float_format(5, 3), rounding="stochastic", seed=2),
        lambda x: ps.fake_quantize(x, "int8", scale=0.1),
    ):
        assert_same(call(lazy).compute(), call(X))


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil"])
def test_scipy_gives_the_bits_of_its_dense_form(form):
    sparse = need("scipy.sparse")
    x = np.where(X > 0.5, X * 10, 0)
    rows, columns = (axis[::-1] for axis in x.nonzero())
    stored = sparse.coo_array((x[rows, columns], (rows, columns)), x.shape).asformat(form)
    for call in (
        lambda x: ps.astype(x, "int8", rounding="stochastic", seed=2),
        lambda x: ps.round_to(x, ps.float_format(5, 3), rounding="stochastic", seed=2),
        lambda x: ps.round_to(x, "bfloat16"),
        lambda x: ps.fake_quantize(x, "int8", scale=0.1),
    ):
        assert call(stored).format == form
        assert_same(call(stored).toarray(), call(x))


def test_a_huge_scipy_array_is_not_made_dense():
    x = need("scipy.sparse").coo_array(([300.0], ([10**8], [7])), shape=(10**9, 10**9))
    assert ps.astype(x, "int16", rounding="stochastic").data.tolist() == [300]
    with pytest.raises(OverflowError, match=r"\(100000000, 7\)"):
        ps.astype(x, "int8", overflow="raise")
