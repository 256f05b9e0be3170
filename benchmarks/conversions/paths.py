"""Sparse tensors, packing and lists, each beside the libraries that do the same job."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import torch
from peers import weights
from timing import Call, duration, interleaved, print_table

import pyscalar as ps

Case = tuple[str, Call, dict[str, Call]]


def _sparse_cases(side: int, nnz: int, dtype: str, in_order: bool = False) -> Iterator[Case]:
    keys = np.random.default_rng(0).integers(0, side * side, nnz)
    keys = np.unique(keys) if in_order else keys
    indices, values, shape = np.array(divmod(keys, side)), weights(keys.shape, dtype), (side, side)
    ours = ps.sparse_coo_tensor(indices, values, shape)
    coo = scipy.sparse.coo_array((values, tuple(indices.astype(np.int32))), shape)
    theirs = torch.sparse_coo_tensor(indices, values, shape, check_invariants=False)
    expected = np.bincount(keys, values, side * side).reshape(shape)
    for result in (ours, ours.coalesce(), coo, theirs):
        np.testing.assert_allclose(ps.from_literal(result), expected, rtol=1e-6, atol=1e-12)

    label = f"{nnz:,} {'sorted' if in_order else 'random'} {dtype} entries in {side}²"
    peers = {"SciPy": coo.toarray, "torch": theirs.to_dense}
    yield f"to dense, {label}", partial(ps.from_literal, ours), peers
    yield "the same from SciPy's own array", partial(ps.from_literal, coo), {"SciPy": coo.toarray}
    yield "the same from torch's own", partial(ps.from_literal, theirs), {"torch": theirs.to_dense}
    if in_order:
        yield from _compressed_cases(coo, theirs, expected)
    # SciPy sums duplicates fastest on the way to CSR.
    yield f"coalesce, {label}", ours.coalesce, {"SciPy": coo.tocsr, "torch": theirs.coalesce}


def _compressed_cases(coo: Any, theirs: torch.Tensor, expected: np.ndarray) -> Iterator[Case]:
    """From CSC, SciPy by default gives a column-major array, which spares it a transpose."""
    csr, csc, torch_csr = coo.tocsr(), coo.tocsc(), theirs.to_sparse_csr()
    for label, x, peers in [
        ("SciPy's CSR", csr, {"SciPy": csr.toarray}),
        ("SciPy's CSC", csc, {"SciPy, row-major": partial(csc.toarray, order="C")}),
        ("SciPy's CSC", csc, {"SciPy, column-major": csc.toarray}),
        ("torch's CSR", torch_csr, {"torch": torch_csr.to_dense}),
    ]:
        np.testing.assert_array_equal(ps.from_literal(x), expected)
        yield f"the same from {label}", partial(ps.from_literal, x), peers


def _sparse() -> Iterator[Case]:
    yield from _sparse_cases(30, 100, "float64")
    yield from _sparse_cases(1000, 100_000, "float32")
    yield from _sparse_cases(1000, 100_000, "int32")
    yield from _sparse_cases(1000, 100_000, "float32", in_order=True)
    yield from _sparse_cases(4096, 1_000_000, "float32")
    yield from _sparse_cases(2000, 1_000_000, "float64", in_order=True)
    yield from _sparse_cases(1000, 500_000, "float32")
    yield from _sparse_cases(300, 1_000_000, "float32")
    yield from _sparse_cases(300, 1_000_000, "float64")


def _packing() -> Iterator[Case]:
    for power in (16, 24):
        for dtype in ("uint1", "uint2", "uint4", "float6_e2m3fn"):
            t = ps.as_tensor(weights((1 << power,), dtype))
            codes, packed = t.numpy().view(np.uint8), t.tobytes(packed=True)
            unpack = partial(ps.frombuffer, packed, dtype, t.shape, packed=True)
            assert unpack().tobytes() == codes.tobytes()
            packers = unpackers = {"copy": codes.copy}
            if dtype == "uint1":
                stream = np.frombuffer(packed, np.uint8)
                packers = {"NumPy": partial(np.packbits, codes, bitorder="little")}
                unpackers = {"NumPy": partial(np.unpackbits, stream, bitorder="little")}
                assert packers["NumPy"]().tobytes() == packed
            yield f"pack 2^{power} {dtype}", partial(t.tobytes, packed=True), packers
            yield f"unpack 2^{power} {dtype}", unpack, unpackers


def _lists() -> Iterator[Case]:
    lists = {
        f"a list of {count:,} arrays of {size:,}": list(weights((count, size), "float32"))
        for count, size in ((4, 1 << 22), (1000, 1000), (100_000, 3))
    }
    lists["a list of 2 arrays of 3"] = list(weights((2, 3), "float32"))
    lists["a list of 100 uint8 images of 64 x 64 x 3"] = list(weights((100, 64, 64, 3), "uint8"))
    lists["a list of 5,000 bfloat16 arrays of 4 x 4"] = list(weights((5000, 4, 4), "bfloat16"))
    lists["a list of 300 float64 columns of 300"] = list(weights((300, 300), "float64").T)
    lists["a list of 100,000 floats"] = weights((100_000,), "float64").tolist()
    for label, nested in lists.items():
        np.testing.assert_array_equal(ps.as_tensor(nested), np.array(nested), strict=True)
        yield label, partial(ps.as_tensor, nested), {"NumPy": partial(np.array, nested)}


def _rows(cases: Iterator[Case]) -> Iterator[list[object]]:
    for label, call, peers in cases:
        times = interleaved({"pyscalar": call, **peers}, rounds=5)
        best = min(peers, key=times.__getitem__)
        ours, theirs = times["pyscalar"], times[best]
        yield [label, duration(ours), best, duration(theirs), f"{theirs / ours:.2f}"]


def paths() -> None:
    header = ["case", "pyscalar", "fastest peer", "time", "lead"]
    for title, cases in (("Sparse tensors", _sparse), ("Packing", _packing), ("Lists", _lists)):
        print_table(title, header, _rows(cases()))
