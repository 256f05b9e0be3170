"""A call of each function, and of its ways to fail, for the tests of leaks and of allocation."""

import copy
import io
import pickle

import numpy as np

import pyscalar as ps

X = np.arange(1.0, 25).reshape(4, 6)
OUT, ONE, BIG = np.zeros((4, 6), np.float16), np.ones(1, np.float32), 2**200
TENSOR, SQUARE = ps.as_tensor(X), np.ones((6, 6))
WOVEN = np.lib.stride_tricks.as_strided(np.zeros(9), (2, 3), (24, 16))
SPARSE = ps.sparse_coo_tensor([[2, 0, 2]], [1.0, 2.0, 3.0], (9,))
QUANTIZED = ps.quantize(X, "int8", 0.5)
TEXT = "(f32[5] {1, 2, 3, 4, 5}, (s32[5] {1, 2, 3, 4, 5}, token))"
LITERAL = ps.Literal.from_text(TEXT)
PROTO = LITERAL.to_proto()
ROWS = np.arange(128.0, dtype=np.float32).reshape(2, 64)
MODULE = b"func.func @f() { %0 = stablehlo.constant dense<[1, 2, 3, 4, 5]> : tensor<5xi32> }"
WATCHED = [
    X,
    OUT,
    ONE,
    BIG,
    TENSOR,
    SPARSE,
    QUANTIZED,
    TEXT,
    PROTO,
    ps.float16,
    ps.float64,
    X.dtype,
    np.dtype("float16"),
]

WORKING = {
    "dtype": lambda: (ps.dtype(np.float16).max, ps.float16.dtype, ps.float16 == "x"),
    "item": lambda: (ps.item(ONE), ps.item(np.float16(1)), ps.item(b"x")),
    "as_tensor": lambda: ps.as_tensor(X).tolist(),
    "scalar_to_tensor": lambda: (ps.scalar_to_tensor(1.5), ps.wrapped_scalar_tensor(1, "meta")),
    "scalar_tensor": lambda: ps.scalar_tensor(BIG, "float64"),
    "scalar_fill": lambda: ps.scalar_fill(OUT, 1),
    "result_type": lambda: ps.result_type(X, 1, "float16", SPARSE, rules="jax"),
    "from_literal": lambda: ps.from_literal(
        X.T, "float16", rounding="stochastic", overflow="raise"
    ),
    "out": lambda: (ps.from_literal(SQUARE.T, out=SQUARE), ps.from_literal(X[:2, :3], out=WOVEN)),
    "list": lambda: ps.from_literal([1, 2.5, BIG], "float64"),
    "astype": lambda: ps.astype(X, "float16"),
    "exports": lambda: (TENSOR.numpy(), memoryview(TENSOR), TENSOR.tobytes(), TENSOR == 1),
    "dlpack": lambda: (
        TENSOR.__dlpack__(copy=True),
        ps.as_tensor(ps.from_literal(X, "uint4").__dlpack__()),
    ),
    "pickle": lambda: (pickle.loads(pickle.dumps(TENSOR, 5)), copy.copy(TENSOR)),
    "sparse": lambda: (SPARSE.coalesce(), ps.from_literal(SPARSE)),
    "quantize": lambda: ps.from_literal(ps.quantize(X, "int8", 0.5), "int8", overflow="raise"),
    "quantize_mx": lambda: ps.quantize_mx(X, "float8_e4m3fn").dequantize(),
    "ulp_distance": lambda: ps.testing.ulp_distance(X.T, X.T),
    "text": lambda: ps.Literal.from_text(TEXT).to_text(),
    "proto": lambda: ps.Literal.from_proto(PROTO).to_proto(),
    "indexing": lambda: (TENSOR[1, ::2], TENSOR.T, SPARSE[1:], QUANTIZED[0], ps.item(X, 1, 2)),
    "frombuffer": lambda: ps.frombuffer(PROTO, "uint4", packed=True),
    "round_to": lambda: ps.round_to(X.T, ps.float_format(5, 3), rounding="stochastic"),
    "neighbours": lambda: (ps.nextafter(X, 0), ps.spacing(X), ps.bits(X)),
    "recipes": lambda: [ps.quantize(ROWS, name).dequantize() for name in ("nvfp4", "nf4", "Q4_1")],
    "compare": lambda: (ps.compare(OUT, X).worst, ps.describe(X.T)),
    "assert_close": lambda: ps.testing.assert_close(X.T, X.T, atol=1),
    "module": lambda: dict(ps.load(io.BytesIO(MODULE))),
    "matmul": lambda: (ps.matmul(X, X.T, c=1), ps.matmul(OUT, OUT.T, unit="hopper")),
    "operands": lambda: (X * TENSOR, TENSOR < BIG, TENSOR.reshape(-1), list(TENSOR)),
    "config": lambda: (ps.config(), ps.set_num_threads(ps.get_num_threads())),
}

FAILING = {
    "dtype": lambda: ps.dtype("f4"),
    "item": lambda: ps.item(TENSOR),
    "as_tensor": lambda: ps.as_tensor(TEXT),
    "scalar_to_tensor": lambda: ps.scalar_to_tensor(BIG),
    "scalar_tensor": lambda: ps.scalar_tensor(BIG, ps.float16),
    "scalar_fill": lambda: ps.scalar_fill(OUT, 1e9),
    "result_type": lambda: ps.result_type(X, "float8_e5m2"),
    "from_literal": lambda: ps.from_literal(X, "int4", overflow="raise"),
    "out": lambda: ps.from_literal(ONE, out=OUT),
    "list": lambda: ps.from_literal([1, BIG], "float16", overflow="raise"),
    "astype": lambda: ps.astype(X, ps.float16, rounding=TEXT),
    "exports": lambda: memoryview(SPARSE),
    "dlpack": lambda: TENSOR.__dlpack__(dl_device=(2, 0)),
    "sparse": lambda: ps.sparse_coo_tensor([[5]], ONE, (2,)),
    "quantize": lambda: ps.from_literal(QUANTIZED, "int4", overflow="raise"),
    "quantize_mx": lambda: ps.quantize_mx(X, "float8_e5m2", rounding=TEXT),
    "ulp_distance": lambda: ps.testing.ulp_distance(X, OUT),
    "text": lambda: ps.Literal.from_text(TEXT[:-9]),
    "proto": lambda: ps.Literal.from_proto(PROTO[:-1]),
    "frombuffer": lambda: ps.frombuffer(PROTO, "float64", (999,)),
    "round_to": lambda: ps.round_to(X, ps.float_format(2, 1), overflow="raise"),
    "recipes": lambda: ps.quantize(X, "Q4_0"),
    "compare": lambda: ps.compare(X, ONE),
    "matmul": lambda: ps.matmul(X, X.T, "int4"),
    "module": lambda: dict(ps.load(io.BytesIO(MODULE.replace(b"5x", b"6x")))),
}
