from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same, assert_same_values, need, oracle, random_array
from support.weights import Weights, spread

import pyscalar as ps

pytestmark = pytest.mark.filterwarnings("ignore:.*quantize_per_tensor")
TORCH_TYPES = {"quint8": "uint8", "qint8": "int8", "qint32": "int32"}


@pytest.mark.parametrize("theirs", TORCH_TYPES)
@pytest.mark.parametrize("scheme", ["tensor", "channel", "float zero"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_equal_to_torch(theirs, scheme, axis):
    torch, rng = need("torch"), np.random.default_rng(axis)
    if (theirs, scheme) == ("qint32", "float zero"):
        theirs = "quint8"  # torch has no such scheme
    shape = (9, 31, 70)
    scale, zero = rng.uniform(0.001, 0.3, shape[axis]), rng.integers(0, 100, shape[axis])
    x = rng.standard_normal(shape) * (1e5 if theirs == "qint32" else 9)
    x, qtype = torch.tensor(x, dtype=torch.float32), getattr(torch, theirs)
    if scheme == "tensor":
        scale, zero, axis = float(scale[0]), int(zero[0]), None
        q = torch.quantize_per_tensor(x, scale, zero, qtype)
    else:
        if scheme == "float zero":
            scale, zero = (
                scale.astype(np.float32),
                (zero + rng.random(zero.size)).astype(np.float32),
            )
        q = torch.quantize_per_channel(x, torch.tensor(scale), torch.tensor(zero), axis, qtype)
    ours = ps.quantized_tensor(q.int_repr(), scale, zero, axis=axis)
    assert (ours.dtype, ours.axis, ours.block) == (TORCH_TYPES[theirs], axis, None)
    assert ours.is_quantized and ours.scheme == ("per_tensor" if axis is None else "per_channel")
    for t in (ours, ps.as_tensor(q)):
        assert_same(t.dequantize(), q.dequantize().numpy())
    assert_same(ps.from_literal(q, "bfloat16"), q.dequantize().numpy().astype("bfloat16"))
    if scheme == "tensor":
        assert ps.item(q[1, 2, 3]) == q[1, 2, 3].item()
        assert_same(
            ps.from_literal(q.permute(2, 0, 1)[3:]), q.dequantize().permute(2, 0, 1)[3:].numpy()
        )


@pytest.mark.parametrize("theirs", ["quint4x2", "quint2x4"])
def test_torchs_packed_types(theirs):
    torch = need("torch")
    x = torch.linspace(-1, 4, 21).reshape(3, 7)
    q = torch.quantize_per_tensor(x, 0.3, 1, getattr(torch, theirs))
    assert_same(ps.from_literal(q), q.dequantize().numpy())


@given(
    st.sampled_from(["int4", "uint8", "int32", "float8_e4m3fn", "float4_e2m1fn"]),
    st.sampled_from(["float8_e8m0fnu", "float8_e4m3fn", "bfloat16", "float32", "float64"]),
    st.lists(st.integers(1, 9), min_size=1, max_size=3),
    st.integers(1, 10),
    st.data(),
)
def test_block_products_are_exact_and_round_once(name, scale_name, shape, block, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    x = random_array(name, shape[::-1], block).T
    blocks = [-(-n // block) if i == axis else n for i, n in enumerate(shape)]
    scale = random_array(scale_name, blocks, axis)
    if scale_name == "float64":
        scale = np.random.default_rng(block).random(blocks)
    t = ps.quantized_tensor(x, scale, axis=axis, block=block)
    each = scale.take(np.arange(shape[axis]) // block, axis)
    expected = [
        oracle.cast(Fraction(a) * Fraction(b), "float32")[0]
        if np.isfinite(a * b) and a * b
        else a * b
        for a, b in zip(map(float, oracle.reals(x)), oracle.reals(each), strict=True)
    ]
    assert t.scale.dtype == scale_name
    assert_same_values(t.dequantize(), np.reshape(expected, shape))


@pytest.mark.parametrize(
    "shape", [(700, 3, 1), (2, 5, 7), (300, 1, 1), (9, 255, 1), (3, 4, 64), (2, 17_000, 2)]
)
@pytest.mark.parametrize("name", ["uint8", "int32"])
@pytest.mark.parametrize("one_zero", [False, True])
def test_each_channel_meets_its_own_scale(shape, name, one_zero):
    rng = np.random.default_rng(0)
    scale = rng.uniform(0.01, 0.3, (shape[1], 1))
    zero = rng.integers(1, 200, 1 if one_zero else scale.shape)
    data = rng.integers(0, 256, shape).astype(name)
    q = ps.quantized_tensor(data, scale.ravel(), zero.ravel(), axis=1)
    assert_same(q.dequantize(), ((data - zero) * scale).astype(np.float32))


@pytest.mark.parametrize("place", [0, 1023, 1024, 2499])
@pytest.mark.parametrize(
    ("scale", "zero", "message"),
    [
        *((bad, 0, "positive and finite") for bad in (-1.0, np.nan, np.inf)),
        *((1.0, bad, f"zero point {bad} is out of range") for bad in (128, -129, 2**62)),
    ],
)
def test_one_bad_channel_among_many(place, scale, zero, message):
    scales, zeros = np.ones(2500), np.zeros(2500, np.int64)
    scales[place], zeros[place] = scale, zero
    with pytest.raises(ValueError, match=message):
        ps.quantized_tensor(np.ones(2500, np.int8), scales, zeros, axis=0)


def test_a_product_beside_a_tie():
    scale = np.nextafter((1 + 2.0**-24) / 3, 1)
    exact = oracle.cast(3 * Fraction(scale), "float32")[0]
    assert ps.item(ps.quantized_tensor([3], [scale], block=1)) == exact == 1 + 2.0**-23


@given(st.lists(st.integers(0, 7), min_size=1, max_size=4), st.data())
def test_tiles_over_any_layout(shape, data):
    tile = data.draw(st.lists(st.integers(1, 8), min_size=1, max_size=len(shape)))
    order = data.draw(st.permutations(range(len(shape))))
    x = random_array("int8", [shape[a] for a in order]).transpose(np.argsort(order))[::-1]
    rng, counts = np.random.default_rng(0), Weights(shape).counts(*tile)
    scale, zero = rng.standard_normal(counts, np.float32), rng.integers(-9, 9, counts)
    t = ps.quantized_tensor(x, scale, zero, block=tile)
    assert (t.axis, t.block, t.scheme) == (None, tuple(tile), "per_block")
    values = (x - spread(zero, shape, tile)) * spread(scale, shape, tile)
    assert_same_values(t.dequantize(), values)
    assert_same_values(t[..., ::-2], values[..., ::-2])


SHORT_ROWS = {
    "cut": lambda make: make((3001, 8))[:, :3],
    "reversed": lambda make: make((3001, 2))[::-1, ::-1],
    "transposed": lambda make: make((2, 5003)).T,
    "small axes": lambda make: make((3, 5, 2, 7, 1, 4, 3, 6)).T,
    "channels last": lambda make: make((11, 3, 3, 130)).transpose(0, 3, 1, 2),
}


@pytest.mark.parametrize("view", SHORT_ROWS.values(), ids=SHORT_ROWS)
@pytest.mark.parametrize("name", ["int8", "int16"])
def test_short_rows_that_are_not_contiguous(view, name):
    rng, x = np.random.default_rng(0), view(lambda shape: random_array(name, shape))
    for axis, block in [(None, None), *((a, b) for a in range(x.ndim) for b in (None, 2))]:
        tile = [(block or 1) if a == axis else 1 if block else n for a, n in enumerate(x.shape)]
        scale = rng.random(Weights(x.shape).counts(*tile), np.float32)
        t = ps.quantized_tensor(x, scale if block else scale.ravel(), 3, axis=axis, block=block)
        values = (x - np.float32(3)) * spread(scale, x.shape, tile)
        assert_same(t.dequantize(), values)
        assert_same(t[1::2, ..., 1:], values[1::2, ..., 1:])
        for dtype in ("bfloat16", "float64"):
            out = view(lambda shape, dtype=dtype: np.zeros(shape, dtype))
            ps.from_literal(t, out=out)
            assert_same(out, values.astype(dtype))


@pytest.mark.parametrize("name", ["float32", "bfloat16"])
@pytest.mark.parametrize("offset", [0, 2, 16])
def test_a_target_too_large_for_the_cache(name, offset):
    codes = random_array("int8", (1, 4099))
    t = ps.quantized_tensor(np.broadcast_to(codes, (3200, 4099)), 0.1)
    memory = np.empty(t.size * 4 + 128, np.uint8)
    out = np.ndarray(t.shape, name, memory, -memory.ctypes.data % 64 + offset)
    ps.from_literal(t, out=out)
    assert (out.view(np.uint16) == (codes * np.float32(0.1)).astype(name).view(np.uint16)).all()


def test_any_scale_may_be_zero():
    data = np.int8([[5, -3], [1, 2]])
    assert ps.quantized_tensor(data, 0.0).tolist() == [[0, 0], [0, 0]]
    assert ps.quantized_tensor(data, [0, 0.5], 1, axis=0).tolist() == [[0, 0], [0, 0.5]]
    blocks = ps.quantized_tensor(data, [[0, -1], [np.nan, 2]], block=1)
    assert_same_values(blocks.dequantize(), [[0, 3], [np.nan, 4]])


@pytest.mark.parametrize("block", [2, (1, 2)])
@pytest.mark.filterwarnings("error")
def test_uint8_block_scales_of_small_floats_are_ambiguous(block):
    data, scale = np.array([[1, 6]], "float4_e2m1fn"), np.uint8([[128]])
    for make in (ps.quantized_tensor, lambda x, s, block: ps.quantize(x, x.dtype, s, block=block)):
        with pytest.raises(TypeError, match=r"scale.view\(float8_e8m0fnu\)"):
            make(data, scale, block=block)
    assert ps.item(ps.quantized_tensor(data, scale.view("float8_e8m0fnu"), block=block), 1) == 12
    assert ps.item(ps.quantized_tensor(data, scale.astype(float), block=block), 1) == 768
    assert ps.item(ps.quantized_tensor(data.astype(np.int8), scale, block=block), 1) == 768


def test_nvfp4_from_its_parts():
    q = ps.quantize(np.random.default_rng(0).standard_normal((5, 48)), "nvfp4")
    again = ps.quantized_tensor(q.data, q.scale, block=16, global_scale=q.global_scale)
    assert (again.scheme, again.nbytes, again.tolist()) == ("nvfp4", q.nbytes, q.tolist())
    with pytest.raises(TypeError, match="needs a block"):
        ps.quantized_tensor(q.data, 1.0, global_scale=2)


def test_nbytes_counts_packed_codes_and_the_parts_that_matter():
    data, scale = np.zeros((4, 64), "int4"), np.ones((4, 2), np.float16)
    assert ps.quantized_tensor(data, scale, block=32).nbytes == 128 + 16
    assert ps.quantized_tensor(data, scale, np.ones((4, 2), np.int8), block=32).nbytes == 128 + 24


def test_a_tensor_of_rank_0_or_64():
    assert ps.item(ps.quantized_tensor(np.int8(3), 0.5, 1)) == 1
    deep = ps.quantized_tensor(np.int8([3, 4]).reshape(2, *[1] * 63), [1, 2], axis=0)
    assert deep.dequantize("int8").numpy().ravel().tolist() == [3, 8]


def test_out_and_raise():
    memory = np.arange(4000, dtype=np.int32)
    ps.from_literal(ps.quantized_tensor(memory[::-1], 2.0), out=memory)
    assert_same(memory, 2 * np.arange(4000, dtype=np.int32)[::-1])
    with pytest.raises(OverflowError, match="index 1"):
        ps.from_literal(ps.quantized_tensor([1, 100], 2.0), "int8", overflow="raise")


@pytest.mark.parametrize(
    ("scale", "zero", "options", "message"),
    [
        *((bad, 0, {}, "positive and finite") for bad in (-1.0, np.nan, np.inf)),
        ([1, -1], 0, {"axis": 0}, "positive and finite"),
        ([1, 2], 0, {}, r"scale has shape \(2,\)"),
        ([1, 2], 0, {"axis": 1}, r"needs \(3,\)"),
        ([[1], [2]], 0, {"axis": 1, "block": 2}, r"needs \(2, 2\)"),
        (1, 128, {}, "zero point 128 is out of range for int8"),
        (1, 0.5, {}, "whole number"),
        ([1, 2], [0, 0, 0], {"axis": 0}, "zero_point has shape"),
        (1, 0, {"axis": 2}, "axis 2 is out of range"),
        (1, 0, {"axis": 0, "block": 0}, "at least 1"),
        (1, 0, {"block": (2, 0)}, "at least 1"),
        (1, 0, {"block": (1, 1, 1)}, r"rank 2 has no blocks of shape \(1, 1, 1\)"),
        (1, 0, {"axis": 0, "block": (1, 1)}, "takes no axis"),
        ([[1], [2]], 0, {"block": (2, 2)}, r"needs \(1, 2\)"),
    ],
)
def test_bad_parameters(scale, zero, options, message):
    with pytest.raises(ValueError, match=message):
        ps.quantized_tensor(np.ones((2, 3), np.int8), scale, zero, **options)


def test_bad_dtypes():
    with pytest.raises(TypeError, match="not float32"):
        ps.quantized_tensor(np.float32([1]), 1)
    with pytest.raises(TypeError, match="complex"):
        ps.quantized_tensor([1], 1j)
