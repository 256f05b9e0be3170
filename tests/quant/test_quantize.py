"""`quantize` to a dtype, against NumPy and torch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import MODES, assert_same, assert_same_values, need

import pyscalar as ps

pytestmark = pytest.mark.filterwarnings("ignore:.*quantize_per_tensor")


def lengths(shape, axis=None, block=None):
    """Of a group, along each axis."""
    if isinstance(block, tuple):
        return (1,) * (len(shape) - len(block)) + block
    if block:
        return [
            block if a == (len(shape) - 1 if axis is None else axis) else 1
            for a in range(len(shape))
        ]
    return [1 if a == axis else n for a, n in enumerate(shape)]


def per_group(ufunc, x, group):
    for axis, length in enumerate(group):
        x = ufunc.reduceat(x, np.arange(0, x.shape[axis], length), axis)
    return x


def per_element(entries, shape, group):
    for axis, length in enumerate(group):
        entries = entries.take(np.arange(shape[axis]) // length, axis)
    return entries


def assert_follows_the_formula(x, name, symmetric=True, divide=False, **groups):
    info, group, values = ps.dtype(name), lengths(x.shape, **groups), x.astype(np.float32)
    high = per_group(np.maximum, values, group).clip(min=0)
    low = per_group(np.minimum, values, group).clip(max=0)
    if symmetric and info.kind != "u":
        scale, zero = np.maximum(high, -low) / np.float32(info.max), np.zeros_like(high)
    else:
        scale = (high - low) / np.float32(info.max - info.min)
        zero = info.min - np.rint(low / scale)
    each = per_element(scale, x.shape, group)
    scaled = values / each if divide else values * (1 / each)
    if info.kind != "f":
        scaled = np.rint(scaled) + per_element(zero, x.shape, group)
    codes = scaled.astype(np.float64).clip(info.min, info.max).astype(np.float32).astype(name)

    q = ps.quantize(x, name, symmetric=symmetric, divide=divide, **groups)
    assert_same(q.scale.numpy().ravel(), scale.ravel())
    assert_same(q.data, codes)
    if not symmetric or info.kind == "u":
        assert_same(q.zero_point.numpy().ravel(), zero.astype(name).ravel())
    assert_same(ps.quantize(x, name, q.scale, q.zero_point, divide=divide, **groups).data, codes)


@given(
    st.sampled_from(["int4", "uint2", "int8", "uint8", "int16", "float8_e5m2", "float4_e2m1fn"]),
    st.sampled_from(["float32", "float64", "bfloat16", "float16"]),
    st.lists(st.sampled_from([1, 2, 3, 7, 16, 33]), min_size=1, max_size=4),
    st.data(),
)
def test_automatic_scales(name, source, shape, data):
    order = data.draw(st.permutations(range(len(shape))))
    x = np.random.default_rng(0).standard_normal(shape).astype(source).transpose(order)
    x[x == 0] = 1
    axis, length = st.integers(0, x.ndim - 1), st.sampled_from([1, 2, 5, 16, 32])
    tile = st.lists(length, min_size=1, max_size=x.ndim).map(tuple)
    groups = st.fixed_dictionaries({}, optional={"axis": axis, "block": length})
    groups |= st.fixed_dictionaries({"block": tile})
    symmetric = "float" in name or data.draw(st.booleans())
    assert_follows_the_formula(x, name, symmetric, data.draw(st.booleans()), **data.draw(groups))


@pytest.mark.parametrize(
    ("shape", "groups"),
    [
        ((300, 700), {}),
        ((300, 700), {"axis": 0}),
        ((300, 700), {"axis": 1}),
        ((700, 300), {"block": (300, 290)}),
        ((700, 300), {"block": (128, 128)}),
        ((700, 300), {"axis": 0, "block": 301}),
        ((2, 150_001), {"block": 70_001}),
        ((70_001, 2), {"axis": 1}),
        ((70_001, 3), {"axis": 0, "block": 32}),
        ((70_001, 2), {"block": 32}),
        ((40, 5, 30, 37), {"axis": 1}),
        ((40, 5, 30, 37), {"block": (17, 4, 30, 36)}),
        ((9000, 3, 3), {"axis": 1, "block": 2}),
    ],
)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("source", "symmetric"), [("float32", True), ("bfloat16", False)])
def test_large_groups_and_awkward_shapes(shape, groups, order, source, symmetric):
    x = np.random.default_rng(0).standard_normal(shape, np.float32).astype(source, order)
    x[x == 0] = 1
    assert_follows_the_formula(x, "int8", symmetric, **groups)


@pytest.mark.parametrize("theirs", ["quint8", "qint8", "qint32", "quint4x2", "quint2x4"])
def test_per_tensor_equals_torch_without_a_zero_point(theirs):
    torch, rng = need("torch"), np.random.default_rng(0)
    x = torch.tensor((rng.integers(-300, 300, (9, 70)) + 0.5) * 0.1, dtype=torch.float32)
    q = torch.quantize_per_tensor(x, 0.1, 0, getattr(torch, theirs))
    assert_same(ps.quantize(x, q.dtype, 0.1).dequantize(), q.dequantize().numpy())


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("zero_dtype", [np.int64, np.float32])
def test_per_channel_equals_torch(axis, zero_dtype):
    """torch 2.13 alone adds an integer zero point before it rounds, so no value is near a tie."""
    torch, rng, shape = need("torch"), np.random.default_rng(axis), (9, 31, 70)
    scale = rng.uniform(0.001, 0.3, shape[axis]).astype(np.float32)
    zero = rng.uniform(0, 100, shape[axis]).astype(zero_dtype)
    steps = rng.integers(-300, 300, shape) + rng.uniform(-0.49, 0.49, shape)
    x = torch.tensor(steps * scale.reshape(-1, *[1] * (2 - axis)), dtype=torch.float32)
    q = torch.quantize_per_channel(x, torch.tensor(scale), torch.tensor(zero), axis, torch.quint8)
    ours = ps.quantize(x, torch.quint8, scale, zero, axis=axis)
    assert (ours.dtype, ours.axis, ours.block, ours.is_quantized) == ("uint8", axis, None, True)
    assert_same(ours.data, q.int_repr().numpy())


@pytest.mark.parametrize("name", ["uint4", "uint8", "int16", "int64"])
@pytest.mark.parametrize("groups", [{}, {"axis": 0}, {"block": 3}])
def test_an_integer_zero_point_is_added_last_and_a_float_one_first(name, groups):
    x, scale = [[0.5, 1.5, 2.5]], np.ones([1] * (2 if "block" in groups else len(groups)))
    assert ps.quantize(x, name, scale, 1, **groups).data.tolist() == [[1, 3, 3]]
    assert ps.quantize(x, name, scale, 1.0, **groups).data.tolist() == [[2, 2, 4]]


def test_divide_differs_from_the_inverse_beside_ties():
    x = (np.arange(-128, 127, dtype=np.float32) + 0.5) * np.float32(0.7)
    divided, multiplied = (ps.quantize(x, "int8", 0.7, divide=d).data for d in (True, False))
    assert_same(divided, np.rint(x / np.float32(0.7)).astype(np.int8))
    assert_same(multiplied, np.rint(x * (1 / np.float32(0.7))).astype(np.int8))
    assert divided.tolist() != multiplied.tolist()


def test_only_a_scale_whose_inverse_overflows_divides():
    tiny = 2.0**-130
    assert ps.quantize([0, tiny, -3 * tiny], "float8_e4m3fn", tiny).data.tolist() == [0, 1, -3]
    usual = (np.arange(-128, 127, dtype=np.float32) + 0.5) * np.float32(0.7)
    x = np.stack([usual, np.arange(-128, 127) * tiny])
    codes = ps.quantize(x, "int8", [0.7, tiny], axis=0).data.tolist()
    assert codes == [ps.quantize(usual, "int8", 0.7).data.tolist(), list(range(-128, 127))]


@pytest.mark.parametrize("divide", [False, True])
def test_a_scale_of_zero_gives_the_zero_point(divide):
    x = [[-1, np.inf, 0], [1, 2, 3]]
    assert ps.quantize(x, "uint8", [0, 1], 7, axis=0, divide=divide).data.tolist() == [
        [7, 7, 7],
        [8, 9, 10],
    ]
    floats = ps.quantize(x, "float8_e4m3fn", [0, 1], axis=0, divide=divide)
    assert_same_values(floats.data, [[0, 0, 0], [1, 2, 3]])


@pytest.mark.parametrize(
    ("name", "symmetric"), [("int8", True), ("uint8", False), ("float8_e4m3fn", True)]
)
def test_a_channel_of_zeros_stays_zeros(name, symmetric):
    q = ps.quantize([[0.0, -0.0], [0, 2]], name, axis=0, symmetric=symmetric)
    assert q.scale.tolist()[0] == 0
    np.testing.assert_allclose(q.dequantize(), [[0, 0], [0, 2]], rtol=1e-6)


def test_codes_clamp_and_nan_gives_the_zero_point_or_nan():
    x = [-np.inf, -9, 0.25, 0.75, np.nan, 1e30]
    assert ps.quantize(x, "int4", 0.5, 1).data.tolist() == [-8, -8, 1, 3, 1, 7]
    assert ps.quantize(x, "float4_e2m1fn", 0.5).tolist() == [-3, -3, 0.25, 0.75, 0, 3]
    assert_same_values(
        ps.quantize(x, "float8_e4m3fn", 0.5).data, [-448, -18, 0.5, 1.5, np.nan, 448]
    )


@pytest.mark.parametrize("source", ["float32", "bfloat16"])
@pytest.mark.parametrize("repeats", [1, 20_000])
def test_automatic_scales_skip_infinities_and_nans(source, repeats):
    x = np.tile([np.nan, -np.inf, -127, 2, np.inf, -np.nan], repeats).astype(source)
    assert ps.quantize(x, "int8").data.tolist()[-6:] == [0, -128, -127, 2, 127, 0]
    spanning = ps.quantize(x, "uint8", symmetric=False)
    assert spanning.scale.item() == np.float32(129 / 255)
    assert spanning.data.tolist()[-6:] == [251, 0, 0, 255, 255, 251]
    assert_same_values(ps.quantize([np.nan, 0], "float8_e4m3fn").data, [np.nan, 0])


def test_a_range_wider_than_float32():
    q = ps.quantize(np.float32([-3e38, 0, 2e38]), "uint8", symmetric=False)
    assert q.data.tolist() == [0, 153, 255]


@pytest.mark.parametrize("mode", [*MODES, "stochastic"])
@pytest.mark.parametrize("name", ["int4", "int16", "int64", "float8_e4m3fn"])
def test_rounding_is_a_casts_and_follows_the_row_major_index(mode, name):
    x = (np.random.default_rng(0).integers(-20, 20, (300, 170)) / 8).astype(np.float32).T * 1.25
    options = {"rounding": mode, "seed": 5}
    cast = ps.astype(x * 2, name, overflow="saturate", **options)
    assert_same(ps.quantize(x, name, 0.5, **options).data, cast)
    if "int" in name:
        last, first = (ps.quantize(x, name, 0.5, z, **options).data for z in (1, 1.0))
        assert_same(last, (cast.astype(np.int64) + 1).clip(max=ps.dtype(name).max).astype(name))
        assert_same(first, ps.astype(x * 2 + 1, name, overflow="saturate", **options))


def test_wide_codes_and_other_sources():
    assert ps.quantize([2.0**40, -1e30], "int64", 1, rounding="toward_zero").data.tolist() == [
        2**40,
        -(2**63),
    ]
    assert ps.quantize([[-254, 2]], "int8").data.tolist() == [[-127, 1]]
    assert ps.quantize([True, False], "uint4").data.tolist() == [15, 0]
    assert ps.quantize(3.0, "int2").item() == 3
    assert ps.quantize(ps.quantize([1.0, -7], "int4"), "int8", 0.5).data.tolist() == [2, -14]
    assert ps.quantize([-2, 4], "uint4", zero_point=8, block=1).data.tolist() == [1, 15]


def test_automatic_scales_clip_nothing():
    x = np.float32([[-1, 0, 1], [-3, 0, 0.5]])
    for name, options in [
        ("uint8", {}),
        ("uint8", {"axis": 0}),
        ("uint8", {"zero_point": 128}),
        ("int8", {"zero_point": [100, -100], "axis": 0}),
    ]:
        np.testing.assert_allclose(ps.quantize(x, name, **options).dequantize(), x, atol=0.06)
    with pytest.raises(ValueError, match="no room on one side"):
        ps.quantize(x, "uint8", zero_point=255)


@pytest.mark.parametrize("groups", [{}, {"axis": 0}, {"axis": 1}, {"block": 2}, {"block": (2, 2)}])
def test_empty_tensors(groups):
    q = ps.quantize(np.ones((3, 0)), "int8", symmetric=False, **groups)
    assert q.dequantize().shape == (3, 0)
    assert not q.scale.numpy().any()


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (("float32", 1), {}, TypeError, "not float32"),
        (("bool",), {}, TypeError, "not bool"),
        ((), {}, TypeError, "either a dtype or"),
        (("int1",), {}, ValueError, "no positive value"),
        (("int8", -1.0), {}, ValueError, "scale"),
        (("int8", [1, 2]), {"axis": 1}, ValueError, r"\(3,\)"),
        (("int8", None, 128), {}, ValueError, "zero point 128"),
        (("int8", None, 1), {"symmetric": False}, ValueError, "chooses the zero point"),
        (("float8_e5m2",), {"symmetric": False}, ValueError, "needs a zero point"),
        (("int8",), {"axis": 2}, ValueError, "axis 2 is out of range"),
        (("int8",), {"block": 0}, ValueError, "at least 1"),
        (("int8",), {"block": (2, 0)}, ValueError, "at least 1"),
        (("int8",), {"block": (2, 2, 2)}, ValueError, "rank 2"),
        (("int8",), {"rounding": "up"}, ValueError, "nearest_even"),
    ],
)
def test_bad_arguments(arguments, options, error, message):
    with pytest.raises(error, match=message):
        ps.quantize(np.ones((2, 3)), *arguments, **options)


def test_complex_values_are_refused():
    with pytest.raises(TypeError, match="complex"):
        ps.quantize([1j], "int8", 1)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_the_result_keeps_its_own_scales_and_zero_points(library):
    scale, zero = (need(library).asarray(values) for values in ([0.5, 2.0], [1, 3]))
    q = ps.quantize([[1, 2], [4, 8]], "int8", scale, zero, axis=0)
    scale *= 2
    zero += 1
    assert q.dequantize().tolist() == [[1, 2], [4, 8]]
    if library == "torch":
        assert scale.resize_(100).shape == zero.resize_(100).shape == (100,)


@pytest.mark.parametrize(("source", "width"), [("bfloat16", 5), ("float16", 7), ("int8", 13)])
@pytest.mark.parametrize("height", [129, 8193, 20_000])
def test_mx_down_narrow_rows_equals_mx_along_their_transpose(source, width, height):
    x = ps.astype(np.random.default_rng(0).normal(0, 30, (height, width)), source)
    down, along = ps.quantize_mx(x, "int8", axis=0), ps.quantize_mx(x.T.copy(), "int8")
    assert_same(down.data, along.data.numpy().T)
    assert_same(down.scale, along.scale.numpy().T)


def test_nf4_of_a_single_number():
    t = ps.quantize(np.array(-2.5, np.float32), "nf4")
    assert (t.shape, t.item()) == ((), -2.5)
