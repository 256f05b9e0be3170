"""repr, and NumPy's print options."""

import numpy as np
import pytest

import pyscalar as ps


def squeezed(text):
    return "".join(text.split())


@pytest.mark.parametrize(
    "options",
    [
        {"precision": 2, "threshold": 5},
        {"precision": 3, "threshold": 10, "edgeitems": 1},
        {"precision": 1, "floatmode": "fixed", "threshold": 10**6},
        {"suppress": True, "sign": "+"},
        {"formatter": {"float": "<{:.0f}>".format}},
    ],
)
@pytest.mark.parametrize("shape", [(), (4,), (7,), (9, 2, 70)])
def test_print_options_apply_as_in_numpy(options, shape):
    x = np.random.default_rng(0).standard_normal(shape)
    tensors = [ps.from_literal(x, name) for name in ("float32", "bfloat16", "float8_e4m3fn")]
    for t in [*tensors, ps.quantize(x, "int8", 0.03)]:
        with np.printoptions(**options):
            expected = np.array2string(ps.from_literal(t, "float32").numpy(), separator=", ")
            assert squeezed(repr(t)).startswith(f"Tensor({squeezed(expected)},dtype=")


def test_shortening_keeps_the_usual_digits():
    t = ps.from_literal(np.arange(10) / 10, "bfloat16")
    with np.printoptions(threshold=5, edgeitems=2):
        assert repr(t).startswith("Tensor([0.0, 0.100097656, ..., 0.80078125, 0.8984375], ")
    with np.printoptions(linewidth=40):
        assert max(map(len, repr(t).splitlines())) <= 41
    with np.printoptions(precision=2):
        assert repr(ps.from_literal([1, -2], "int4")).startswith("Tensor([ 1, -2], ")


def test_a_quantized_tensor_shows_its_values_and_reads_no_more():
    q = ps.quantized_tensor(np.broadcast_to(np.int8(3), (2**25, 2**25)), 0.5)
    assert repr(q).startswith("Tensor([[1.5, 1.5, 1.5, ..., 1.5, 1.5, 1.5],\n")
    assert repr(q).endswith("is_quantized=True, scheme='per_tensor')")


def test_a_sparse_tensor_shows_its_entries():
    t = ps.sparse_coo_tensor([[1, 5]], [0.125, 2.0], (2**60,))
    assert squeezed(repr(t)).startswith("Tensor(indices=[[1,5]],values=[0.125,2.0],dtype=float64")
