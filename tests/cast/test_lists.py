"""Lists that hold arrays, which are converted an array at a time."""

import tracemalloc

import numpy as np
import pytest
from support import assert_same, need

import pyscalar as ps

X = np.arange(24).reshape(2, 3, 4) / 7


@pytest.mark.parametrize(
    "nested",
    [
        list(X),
        [list(plane) for plane in X],
        [X[0], X[1].tolist()],
        ([X[0, 0], tuple(X[0, 1]), ps.as_tensor(X[0, 2])], np.asfortranarray(X[1]).astype(">f8")),
        [memoryview(X[0]), [[np.array(value) for value in row] for row in X[1]]],
    ],
    ids=["planes", "rows", "beside a list", "layouts", "protocols"],
)
def test_any_mixture_equals_the_whole_array(nested):
    assert_same(ps.as_tensor(nested), X)
    options = {"rounding": "stochastic", "seed": 5}
    assert_same(ps.from_literal(nested, "bfloat16", **options), ps.astype(X, "bfloat16", **options))
    with pytest.raises(OverflowError, match=r"at index \(1, 0, 2\)"):
        ps.from_literal(nested, "uint1", overflow="raise")


@pytest.mark.parametrize(
    "nested",
    [
        [np.int8([1]), np.uint8([2])],
        [np.float16([1]), [2]],
        [np.float32([1]), [True], np.int16([3])],
        [np.uint64([1]), [-1]],
        [[1], [2**63]],
        [np.ones(1, "bfloat16"), np.float32([1])],
        [np.zeros((0, 3), np.int8), np.zeros((0, 3), np.float16)],
    ],
)
def test_the_dtype_is_numpys(nested):
    assert_same(ps.as_tensor(nested), np.array(nested))


def test_each_array_converts_from_its_own_values():
    odd = 2**60 + 2**36 + 1
    result = ps.from_literal([np.int64([odd]), np.float64([0.5])], "float32")
    assert result.tolist() == [[2**60 + 2**37], [0.5]]


def test_torch_sparse_and_quantized_tensors_in_a_list():
    torch = need("torch")
    plain = torch.tensor([1.0, 2.0], dtype=torch.bfloat16)
    sparse = ps.sparse_coo_tensor([[1, 1]], [1, 2], (2,))
    quantized = ps.quantized_tensor(np.int8([1, 4]), 0.5)
    result = ps.from_literal([plain, sparse, quantized], "float16")
    assert result.tolist() == [[1, 2], [0, 3], [0.5, 2]]
    plain.resize_(100)


@pytest.mark.parametrize("other", [np.ones(4), np.ones((3, 1)), 1.0, [1, 2], np.ones(())])
def test_arrays_of_other_shapes_are_ragged(other):
    for nested in ([np.ones(3), other], [other, np.ones(3)]):
        with pytest.raises(ValueError, match="ragged"):
            ps.as_tensor(nested)


def test_a_list_that_changes_while_it_is_read():
    first = np.ones(4)

    class Meddler:
        def __array__(self, dtype=None, copy=None):
            first.resize(400, refcheck=False)
            return np.ones(4)

    with pytest.raises(ValueError, match="changed its shape"):
        ps.as_tensor([first, Meddler()])


def test_large_arrays_take_no_more_memory_than_the_result():
    arrays = [np.full(1 << 20, i, np.float32) for i in range(3)]
    tracemalloc.start()
    result = ps.as_tensor(arrays)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 13 << 20
    assert_same(result, np.stack(arrays))


def test_a_list_of_small_strided_arrays():
    x = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    views = [x[0].T, x[1, ::-1].T]
    assert ps.from_literal(views).tolist() == [view.tolist() for view in views]
