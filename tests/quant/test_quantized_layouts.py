"""Each stored layout and ggml type against NumPy or gguf, and what every source can do."""

import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from support import MODES, NAMES, assert_same, assert_same_values, need, plain_build, run_python
from support.weights import F32, Weights, packed, spread

import pyscalar as ps
from pyscalar._quant import ggml
from pyscalar._quant.ggml import GGML_TYPES, ggml_tensor
from pyscalar._quant.layouts import packed_codes, packed_zero_point, planar_tensor
from pyscalar._quant.schemes import SCHEMES, find_scheme
from pyscalar._quant.tensor import scaled_codes

PLANAR = [
    ("fp8",),
    ("channels", "int8"),
    ("channels", "float8_e5m2"),
    *(("compressed", bits) for bits in range(1, 9)),
    ("compressed", 4, 96, True),
    ("compressed", 4, 32, False, True),
    ("nvfp4", "nvfp4"),
    ("nvfp4", "nvfp4_modelopt"),
    ("mxfp4", "fp4"),
    ("mxfp4", "gpt_oss"),
    *(("gptq", bits, 32, layout) for bits in (2, 3, 4, 8) for layout in ("gptq", "gptq_v2")),
    ("gptq", 4, 128, "gptq", True),
    ("gptq", 3, 16, "gptq", True),
    ("awq",),
    ("bnb4", False),
    ("bnb4", True),
    ("bnb8",),
    *(("mlx", bits) for bits in (2, 3, 5, 6, 8)),
]
NOT_IN_GGUF_PY = {"Q8_1", "Q8_K", "Q1_0", "Q2_0"}
GGML = [("ggml", name) for name in GGML_TYPES if name not in NOT_IN_GGUF_PY]
ONE_OF_EACH_SHAPE = [("gptq",), ("mxfp4", "gpt_oss"), ("bnb4", True), ("fp8",), ("ggml", "Q4_K")]
ONE_OF_EACH_SHAPE += [("gptq", 4, 32, "gptq", True)]


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: "-".join(map(str, case)))


def weight(case, shape):
    if case[0] == "ggml":
        need("gguf")
    return getattr(Weights(shape), case[0])(*case[1:])


@each_of([*PLANAR, *GGML, ("inverse_fp8",), ("inverse_fp8", (3, 5))])
@pytest.mark.parametrize("shape", [(32, 4352), (2, 160, 256)])
def test_values(case, shape):
    t, values = weight(case, shape)
    assert t.shape == values.shape
    assert_same_values(t.dequantize(), values)
    for name in ("bfloat16", "float16"):
        assert_same_values(t.dequantize(name), ps.from_literal(values, name))


@each_of(PLANAR)
def test_short_rows_that_run_on(case):
    t, values = weight(case, (3, 64, 128))
    assert_same_values(t.dequantize(), values)
    assert_same_values(t[::-1, 5:, 3:100], values[::-1, 5:, 3:100])


@pytest.mark.parametrize("n_columns", [7, 64])  # the plain loop, and whole vectors
def test_values_round_to_float16_at_every_boundary(n_columns):
    halves = np.arange(0x7C01, dtype=np.uint16).view("float16").astype(F32)
    halves[-1] = 2**16
    ties = (halves[1:] + halves[:-1]) / 2
    edges = [halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)]
    scales = np.concatenate([*edges, F32([1e-45, 3e38, np.inf, np.nan])])[:, None]
    codes = np.resize(np.int8([1, -1]), (scales.size, n_columns))
    t = ps.quantized_tensor(codes, scales, block=n_columns)
    with np.errstate(over="ignore"):
        assert_same_values(t.dequantize("float16"), (codes * scales).astype("float16"))


@each_of([("fp8", (2, 4)), ("compressed", 3, 4), ("nvfp4",), ("bnb4", True)])
@pytest.mark.parametrize("shape", [(1, 1), (7, 45), (3, 5, 101), (0, 8), (3, 0)])
def test_ragged_and_empty_shapes(case, shape):
    t, values = weight(case, shape)
    assert_same_values(t.dequantize(), values)


def test_the_ggml_types_that_gguf_cannot_decode():
    rng = np.random.default_rng(0)
    d, codes = (
        rng.standard_normal((5, 1)).astype("float16"),
        rng.integers(-128, 128, (5, 256), "i1"),
    )
    bits = np.unpackbits(codes[:, :16].view("u1"), -1, bitorder="little").astype(F32)
    for name, fields, numbers in [
        ("Q1_0", [d, codes[:, :16]], 2 * bits - 1),
        ("Q2_0", [d, codes[:, :16]], bits[:, ::2] + 2 * bits[:, 1::2] - 1),
        ("Q8_1", [d, -d, codes[:, :32]], codes[:, :32]),
        ("Q8_K", [d.astype(F32), codes, codes[:, :32]], codes),
    ]:
        t = ggml_tensor(name, np.hstack([x.view("u1") for x in fields]), numbers.shape)
        assert_same(t.dequantize(), d.astype(F32) * numbers)


@pytest.mark.parametrize("shape", [(3, 5, 192), (2, 9, 1024)])
@pytest.mark.parametrize("each", [False, True])
def test_ggml_blocks_under_a_second_scale(shape, each):
    plain, values = weight(("ggml", "NVFP4"), shape)
    factors = F32([0.3, 7, -1.1])[: shape[0] if each else 1]
    t = pickle.loads(pickle.dumps(ggml_tensor("NVFP4", plain.data, shape, factors)))
    assert t.nbytes == plain.nbytes + factors.nbytes
    assert_same_values(t.dequantize(), values * factors[:, None, None])
    assert_same_values(t[::-1, 1:, 7:], (values * factors[:, None, None])[::-1, 1:, 7:])
    with pytest.raises(ValueError, match="do not fit"):
        ggml_tensor("NVFP4", plain.data, shape, F32([1] * 4))


def test_every_float16_scale_of_a_ggml_block():
    d = np.arange(1 << 16, dtype=np.uint16)[:, None]
    t = ggml_tensor("Q8_0", np.hstack([d.view("u1"), np.ones((d.size, 32), "u1")]), (d.size, 32))
    assert_same_values(t[:, :1], d.view("float16"))


@each_of(PLANAR + GGML[::3])
def test_any_part(case):
    (t, values), rng = weight(case, (2, 32, 1280)), np.random.default_rng(0)
    for _ in range(25):
        key = tuple(
            slice(*sorted(rng.integers(0, n + 1, 2))[::sign], sign * step)
            if rng.random() < 0.7
            else slice(None)
            for n in t.shape
            for sign, step in [(rng.choice([1, 1, -1]), rng.choice([1, 1, 1, 2, 7, 100]))]
        )
        assert_same_values(t[key], values[key], str(key))
        index = rng.integers(0, t.shape).tolist()
        assert_same_values(ps.item(t, *index), values[tuple(index)])


@each_of(ONE_OF_EACH_SHAPE)
def test_every_dtype_and_option(case):
    t, values = weight(case, (32, 256))
    for name in NAMES:
        assert_same_values(
            *(ps.from_literal(ps.from_literal(x, name), "complex128").numpy().view(float)
              for x in (t, values))
        )  # fmt: skip
    for name in ("bfloat16", "float8_e4m3fn", "int8"):
        for rounding in [*MODES, "stochastic"]:
            options = {"rounding": rounding, "overflow": "saturate", "seed": None}
            options["seed"] = 5 if rounding == "stochastic" else None
            assert_same_values(*(ps.from_literal(x, name, **options) for x in (t, values)))


@each_of(ONE_OF_EACH_SHAPE)
@pytest.mark.parametrize("name", ["float32", "bfloat16", ">f8"])
def test_out_in_any_layout(case, name):
    t, values = weight(case, (2, 64, 768))
    options = {"rounding": "stochastic", "seed": 1}
    for out in (
        np.empty(t.shape, name, order="F"),
        np.empty(t.shape, name)[::-1, :, ::-1],
        np.empty([2 * n for n in t.shape], name)[1::2, ::2, : t.shape[2]],
    ):
        ps.from_literal(t, out=out, **options)
        assert_same_values(out, ps.from_literal(values, out=np.empty(t.shape, name), **options))


@pytest.mark.parametrize(
    ("name", "shape"),
    [("int8", (6151, 4099)), ("float16", (3, 1031, 4099)), ("float64", (777, 4099))],
)
def test_a_transposed_target_larger_than_the_caches(name, shape):
    rng = np.random.default_rng(0)
    codes = np.resize(rng.integers(-40, 40, 10007, "int8"), shape)
    scales = rng.integers(1, 4, (*shape[:-1], 1), "int8")
    memory = np.ones(codes.size + 2, name)
    out = memory[1:-1].reshape(*shape[:-2], shape[-1], shape[-2]).swapaxes(-1, -2)
    ps.from_literal(ps.quantized_tensor(codes, scales.astype(F32), block=shape[-1]), out=out)
    assert np.array_equal(out, codes * scales) and memory[0] == memory[-1] == 1


@each_of(ONE_OF_EACH_SHAPE)
def test_raise_names_the_first_misfit_and_writes_nothing(case):
    t, values = weight(case, (160, 1280))
    out = np.zeros(t.shape, "int1")
    with pytest.raises(OverflowError) as dense:
        ps.from_literal(np.ascontiguousarray(values), "int1", overflow="raise")
    with pytest.raises(OverflowError) as ours:
        ps.from_literal(t, out=out, overflow="raise")
    assert str(ours.value) == str(dense.value) and not out.view("u1").any()


def test_parts_and_casts_need_no_full_size_temporary():
    code = """
        import numpy as np, pyscalar as ps
        from support.process import peak_memory
        t = ps.quantized_tensor(np.broadcast_to(np.int8(3), (1 << 20, 1 << 20)), 2.0)
        assert ps.item(t, 5, 7) == 6 and t[::1 << 18, ::-1 << 19].tolist() == [[6, 6]] * 4
        t = ps.quantized_tensor(np.broadcast_to(np.int8(3), (1 << 13, 1 << 12)), 2.0)
        before = peak_memory()
        ps.from_literal(t, "int8", overflow="raise")
        print(peak_memory() - before)
    """
    assert int(run_python(code).stdout) < 64 << 20  # the result is half of it


def test_opening_copies_nothing():
    codes, scales = np.zeros((512, 4096), np.int32), np.zeros((32, 4096), np.float16)
    rest = {"zero_point": codes[:32, :512], "block": 128, "scheme": SCHEMES["gptq_int4"]}
    tracemalloc.start()
    t = planar_tensor("gptq_v2", codes, scales, **rest)
    assert tracemalloc.get_traced_memory()[1] < 20_000
    tracemalloc.stop()
    codes[100, 9], scales[6, 9] = 5, 2
    assert ps.item(t, 9, 800) == 10


@each_of([case for case in PLANAR if case[0] not in ("bnb4", "bnb8")])
def test_the_parts_give_the_values(case):
    t, values = weight(case, (2, 32, 384))
    scale, zero = (ps.from_literal(x, "float32").numpy() for x in (t.scale, t.zero_point))
    if t.global_scale is not None:
        combine = np.divide if case[1] == "nvfp4" else np.multiply
        scale = combine(scale, t.global_scale.numpy()[:, None, None])
    block = t.block
    if t.groups is not None:
        scale, zero, block = scale[..., t.groups.numpy()], zero[..., t.groups.numpy()], 1
    again = ps.quantized_tensor(t.data, scale, zero, axis=t.axis, block=block).dequantize().numpy()
    if t.bias is not None:
        again += t.bias.numpy().astype(F32).repeat(t.block, -1)
    assert t.data.dtype == t.dtype
    assert_same_values(again, values)


@pytest.mark.parametrize(
    ("case", "dtype", "axis", "block", "bits_a_value"),
    [
        (("channels",), "int8", 0, None, 8 + 16 / 256),
        (("fp8",), "float8_e4m3fn", None, (16, 128), 8 + 32 / 2048),
        (("compressed", 4, 32, True), "int4", 1, 32, 4.5 + 32 / 64),
        (("compressed", 3), "uint8", 1, 32, 3.5 + 3 / 32 + 32 / 64),
        (("mxfp4", "gpt_oss"), "float4_e2m1fn", 0, 32, 4.25),
        (("awq",), "uint4", 1, 32, 4.625),
        (("bnb4",), "uint8", 1, 64, 4.5),
        (("mlx", 8), "uint8", 1, 64, 8.5),
        (("ggml", "Q4_K"), "uint8", 1, 256, 4.5),
    ],
)
def test_facts(case, dtype, axis, block, bits_a_value):
    t, _ = weight(case, (64, 256))
    assert (t.dtype, t.axis, t.block, 8 * t.nbytes / t.size) == (dtype, axis, block, bits_a_value)


@pytest.mark.parametrize("double", [False, True])
def test_the_parts_of_a_flat_layout(double):
    t, values = Weights((300, 128)).bnb4(double)
    numbers = t._storage.planes.codes.table.numpy()[t.data.numpy()]
    assert_same(numbers * t.scale.numpy().repeat(64, -1), values)


def test_zero_points_that_are_not_packed():
    codes, zeros = np.int8([[-8, 7, 0, 1], [2, 3, 4, 5]]), np.int8([[-8, 7], [1, -1]])
    rest = {"scheme": SCHEMES["int4_group"], "shape": (2, 4), "block": 2, "zero_point": zeros}
    t = planar_tensor("packed", packed(codes + 8, 4), np.ones((2, 2), F32), **rest)
    assert t.tolist() == (codes - zeros.repeat(2, 1)).tolist()
    assert (t.data.tolist(), t.zero_point.tolist()) == (codes.tolist(), zeros.tolist())


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_packing_again(bits):
    t, _ = Weights((13, 45)).compressed(bits, 16)
    unpacked = ps.quantized_tensor(t.data, t.scale, t.zero_point, block=16)
    for x in (t, unpacked):
        assert_same(packed_codes(x, "packed"), t._storage.parts["codes"])
        assert_same(packed_zero_point(x), t._storage.parts["zero_point"])
    t, _ = Weights((3, 45)).nvfp4()
    for x in (t, ps.quantized_tensor(t.data, t.scale, block=16)):
        assert_same(packed_codes(x, "fp4"), t._storage.parts["codes"])


@each_of(PLANAR[::2] + GGML[:1])
def test_pickles(case):
    t, values = weight(case, (32, 384))
    again = pickle.loads(pickle.dumps(t))
    assert (again.scheme, again.nbytes, again.block) == (t.scheme, t.nbytes, t.block)
    assert_same_values(again.dequantize(), values)


@each_of([*PLANAR[::3], ("bnb4",), ("mxfp4", "gpt_oss"), GGML[0]])
def test_a_transpose_stays_quantized(case):
    t, values = weight(case, (32, 384))
    view = t.T
    assert (view.scheme, view.nbytes, view.shape) == (t.scheme, t.nbytes, values.T.shape)
    assert view.T is t
    assert_same_values(view.dequantize(), values.T)
    assert_same_values(view[30:2:-3, 5::2], values.T[30:2:-3, 5::2])
    assert_same_values(pickle.loads(pickle.dumps(view)).dequantize(), values.T)
    options = {"rounding": "stochastic", "seed": 1}
    dense = view.dequantize()
    assert_same(*(ps.from_literal(x, "float8_e5m2", **options) for x in (view, dense)))


@pytest.mark.parametrize("name", ["mxfp4", "mxint8", "nvfp4", "fp8", "fp8_channel", "fp8_block"])
@pytest.mark.parametrize("shape", [(130, 64), (2, 3, 200)])
def test_scaled_codes_give_the_values(name, shape):
    t = ps.quantize(np.random.default_rng(0).standard_normal(shape, F32), name)
    for view in (t, t.T):
        parts = scaled_codes(view)
        scales = spread(parts.scales.numpy(), view.shape, parts.block) / F32(
            parts.global_scale or 1
        )
        assert parts.global_divides
        assert_same_values(view.dequantize(), parts.codes.numpy().astype(F32) * scales)


@each_of([("gptq",), ("compressed",), ("mlx",), ("bnb4",), ("bnb8",), GGML[0]])
def test_other_schemes_have_no_scaled_codes(case):
    assert scaled_codes(weight(case, (32, 256))[0]) is None


@each_of(PLANAR)
def test_a_part_of_another_shape_is_refused(case):
    source = weight(case, (64, 384))[0]._storage
    arguments = {**source.parts, "scheme": source.scheme, "shape": source.shape}
    for name, part in arguments.items():
        if isinstance(part, ps.Tensor) and part.size > 1:
            x = part.numpy()
            for wrong in (x[:-1], np.concatenate([x, x[:1]]), x[..., :0]):
                with pytest.raises(ValueError, match=r"shape|must have"):
                    planar_tensor(source.layout_name, **{**arguments, name: wrong})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": np.arange(64) // 16}, "group index 3 is out of range for 2 groups"),
        ({"groups": np.full(64, -1)}, "group index -1 is out of range"),
        ({"groups": np.zeros(64)}, "must be integers"),
        ({"zero_point": None}, "needs a zero_point"),
        ({"scheme": "gptq_int9"}, "'gptq_int9' is not supported"),
        ({"scheme": "gptq_intNone"}, "'gptq_intNone' is not supported"),
        ({"block": 0}, "at least 1"),
        ({"block": 2**70}, r"scales have shape \(2, 32\), but .* needs \(1, 32\)"),
        ({"codes": np.zeros((8, 32), F32)}, "32-bit integers, not float32"),
        ({"codes": np.zeros(8, np.int32)}, "too few axes"),
        ({"scale": np.zeros((2, 32), np.int16)}, "scales must be floats"),
        ({"shape": (32, 64, 1)}, "cannot have the shape"),
        ({"shape": (32, -64)}, "shape"),
    ],
)
def test_bad_arguments(change, message):
    arguments = Weights((32, 64)).gptq()[0]._storage.parts
    with pytest.raises(ValueError, match=message):
        scheme = find_scheme(change.get("scheme", "gptq_int4"))
        planar_tensor("gptq", **{**arguments, **change, "scheme": scheme})


@pytest.mark.parametrize(
    ("name", "n_bytes", "shape", "message"),
    [
        ("Q4_0", 18, (2, 16), "whole blocks of 32"),
        ("Q4_0", 18, (), "whole blocks of 32"),
        ("Q4_0", 35, (2, 32), "needs 36 bytes, but has 35"),
        ("Q4_0", 18, (-1, -32), "negative"),
        ("F16", 64, (32,), "not one of ggml's quantized types"),
    ],
)
def test_bad_ggml_blocks(name, n_bytes, shape, message):
    with pytest.raises(ValueError, match=message):
        ggml_tensor(name, bytes(n_bytes), shape)


def test_only_grid_types_need_the_gguf_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "gguf", None)
    ggml._grid.cache_clear()
    assert ps.item(ggml_tensor("IQ4_NL", bytes(18), (32,)), 0) == 0
    t = ggml_tensor("IQ2_XS", bytes(74), (256,))
    with pytest.raises(ImportError, match="pip install gguf"):
        t.dequantize()


@plain_build
def test_decoding_on_a_small_stack():
    code = """
        import pickle, sys, threading, pyscalar as ps
        from support.process import use_the_smallest_stack
        tensors = pickle.loads(bytes.fromhex(sys.argv[1]))
        tensors.append(ps.quantize_mx([-9] * 99, "float4_e2m1fn"))

        def work():
            for t in tensors:
                t.dequantize(), t[..., ::3]
                ps.from_literal(t, "float8_e5m2", rounding="stochastic", seed=0)
                try:
                    ps.from_literal(t, "float8_e8m0fnu", overflow="raise")
                except OverflowError:
                    print("refused")

        use_the_smallest_stack()
        threading.Thread(target=work).start()
    """
    weights = Weights((32, 64))
    tensors = [weights.gptq(reordered=True)[0], weights.nvfp4()[0], weights.mlx()[0]]
    tensors.append(ggml_tensor("Q4_K", bytes(range(100, 244)[::-1]), (256,)))
    tensors.append(ps.quantized_tensor(np.arange(99), np.linspace(1, 2, 99), axis=0))
    assert run_python(code, pickle.dumps(tensors).hex()).stdout.split() == ["refused"] * 6
