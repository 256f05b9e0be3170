import numpy as np
import pytest
from support import assert_same, need

import pyscalar as ps

da = need("dask.array")
X = np.random.default_rng(0).standard_normal((30, 7, 50))


@pytest.mark.parametrize("chunks", [-1, (7, 3, 11), (30, 1, 50), (13, 7, 1)])
@pytest.mark.parametrize("rounding", [None, "stochastic"])
def test_the_bits_do_not_depend_on_the_chunks(chunks, rounding):
    for x, name in [(X, "float8_e4m3fn"), (X * (1 + 2j), "complex32")]:
        expected = ps.astype(x, name, rounding=rounding, seed=9)
        lazy = ps.astype(da.from_array(x, chunks), name, rounding=rounding, seed=9)
        assert_same(lazy.compute(), expected)
        assert_same(lazy[9:, 2].compute(), expected[9:, 2])


def test_it_stays_lazy_and_errors_name_the_whole_index():
    assert ps.astype(da.ones((10**7, 10**6), chunks=10**6), "bfloat16").dtype == "bfloat16"
    x = np.zeros((4, 6))
    x[3, 4] = 1e9
    lazy = ps.astype(da.from_array(x, 2), "float16", overflow="raise")
    with pytest.raises(OverflowError, match=r"\(3, 4\)"):
        lazy.compute()


def test_a_fresh_seed_is_drawn_once():
    lazy = ps.astype(da.from_array(X, 9), "bfloat16", rounding="stochastic")
    assert_same(lazy.compute(), lazy.compute())


def test_unknown_chunk_sizes():
    x = da.arange(9, chunks=4)
    assert ps.astype(x[x > 6], "float16").compute().tolist() == [7, 8]
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        ps.astype(x[x > 6], "float16", rounding="stochastic")


def test_on_worker_processes():
    distributed = need("distributed")
    options = {
        "n_workers": 2,
        "processes": True,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        for name in ("bfloat16", "float8_e5m2", "float4_e2m1fn", "int4", "complex32"):
            result = ps.astype(
                da.from_array(X, (8, 4, 30)), name, rounding="stochastic", seed=1
            ).compute()
            assert_same(result, ps.astype(X, name, rounding="stochastic", seed=1))


def test_item_computes_one_chunk():
    computed = []

    def note(chunk):
        computed.append(chunk.size)
        return chunk

    values = np.arange(24.0).reshape(4, 6)
    x = da.from_array(values, 2).map_blocks(note, meta=np.empty((0, 0)))
    assert (ps.item(x, 3, -2), ps.item(x, 7), computed) == (22, 7, [4, 4])
    with pytest.raises(IndexError):
        ps.item(x, 24)
    assert ps.item(x[x > 20], 1) == 22  # its length is not known
