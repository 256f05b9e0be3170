"""Each recipe against the library that owns it."""

import numpy as np
import pytest
from support import MODES, assert_same, assert_same_values, need, plain_build, run_python
from support.weights import despite_overflow

import pyscalar as ps
from pyscalar._quant.encoding import shared_global_scale

pytestmark = pytest.mark.filterwarnings("ignore")  # the owners' own, on import and on overflow

SOURCES = ["bfloat16", "float16", "float32"]
COMPRESSED = ["nvfp4", "fp8", "fp8_channel", "fp8_block", "int8_channel", "int4_group"]
GGML = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0"]
MX = {
    "mxfp8": "float8_e4m3fn",
    "mxfp6": "float6_e3m2fn",
    "mxfp4": "float4_e2m1fn",
    "mxint8": "int8",
}


def weights(source, shape=(200, 384)):
    """Matrices with usual, tiny and huge values, ties, zeros of both signs and blocks of them."""
    rng, info = np.random.default_rng(0), ps.dtype(source)
    usual = rng.standard_normal(shape) * 0.02
    usual[::7, ::5], usual[3::7, ::5], usual[4], usual[128:, :128] = 0, -0.0, 0, 0
    by_row = np.geomspace(info.smallest_subnormal, info.max / 8, shape[0])[:, None]
    for x in (
        usual,
        usual * info.smallest_normal * 8,
        usual / np.abs(usual).max() * info.max,
        rng.standard_normal(shape) * by_row,
        rng.standard_normal(shape) * rng.permutation(np.resize(by_row, shape[1])),
        rng.integers(-16, 17, shape) / 4,
        np.zeros(shape),
    ):
        yield ps.from_literal(x, source)


def stored(t):
    return ps.as_tensor(t).tobytes()


def test_the_list_of_recipes():
    assert list(ps.schemes) == [*MX, *COMPRESSED, "nf4", *GGML]


def assert_as_compressed_tensors(x, scheme):
    need("compressed_tensors")
    theirs, ours = (
        need("support.recipe_owners").by_compressed_tensors(x.torch(), scheme),
        despite_overflow(ps.quantize, x, scheme),
    )
    if (
        scheme == "nvfp4"
        and 0 < abs(ps.from_literal(x, "float64").numpy()).max() < 2688 / x.dtype.max
    ):
        # Its global scale overflows, and it takes 1. Given that, the rest is the same.
        assert ours.global_scale.item() > theirs["weight_global_scale"].item() == 1
        ours = ps.quantize(x, scheme, global_scale=1)
    assert (ours.scheme, ours.shape) == (scheme, x.shape)
    assert_same(ours.scale.numpy().ravel(), ps.as_tensor(theirs["weight_scale"]).numpy().ravel())
    if scheme == "nvfp4":
        assert ours.global_scale.item() == theirs["weight_global_scale"].item()
    if "weight_packed" in theirs:
        offset = 0x88 if scheme == "int4_group" else 0
        codes = np.frombuffer(ours.data.tobytes(packed=True), np.uint8) ^ offset
        assert codes.tobytes() == stored(theirs["weight_packed"])
    else:
        assert_same(ours.data, ps.as_tensor(theirs["weight"]))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("scheme", COMPRESSED)
def test_equal_to_compressed_tensors(scheme, source):
    for x in weights(source):
        assert_as_compressed_tensors(x, scheme)


@pytest.mark.parametrize("scheme", ["fp8", "fp8_channel", "fp8_block", "int8_channel"])
@pytest.mark.parametrize("shape", [(129, 131), (3, 70_001), (1, 1)])
def test_ragged_edges_equal_compressed_tensors(scheme, shape):
    x = np.random.default_rng(0).standard_normal(shape)
    assert_as_compressed_tensors(ps.from_literal(x, "bfloat16"), scheme)


@pytest.mark.parametrize("scheme", ["fp8_channel", "int8_channel"])
def test_every_bfloat16_quotient_equals_compressed_tensors(scheme):
    largest, significands = np.arange(128, 256)[:, None] / 128, np.arange(128, 256) / 256
    rest = np.concatenate([significands / 2**k for k in range(20)])
    x = np.hstack([largest, np.tile(rest, (128, 1))])
    assert_as_compressed_tensors(ps.from_literal(x, "bfloat16"), scheme)


@pytest.mark.parametrize("largest", [1, 1.3125, 1.75, 1.99, 2.0**-120, 3e38])
def test_nvfp4_of_every_bfloat16_quotient_equals_compressed_tensors(largest):
    """Each group has a value that sets its scale, and fifteen of those that lie below it."""
    tops = largest * 2 ** -np.arange(0, 19, 1 / 8)
    fractions = np.resize(np.append(2 ** -np.arange(0, 6, 1 / 256), [1e-44, 0]), (206, 15))
    fractions[103:] *= -1
    groups = np.hstack([np.ones((206, 1)), fractions])
    x = ps.from_literal(tops[:, None] * groups.ravel(), "bfloat16")
    assert_as_compressed_tensors(x, "nvfp4")


def test_nvfp4_by_tables_equals_nvfp4_by_division():
    """Only large bfloat16 tensors that are read along their groups use the tables."""
    for x in weights("bfloat16"):
        rows, columns = (
            despite_overflow(ps.quantize, x, "nvfp4"),
            despite_overflow(ps.quantize, np.asfortranarray(x), "nvfp4"),
        )
        assert stored(rows.data) == stored(columns.data)
        assert stored(rows.scale) == stored(columns.scale)


@pytest.mark.parametrize("special", [np.nan, -np.nan, np.inf, -np.inf])
def test_nvfp4_of_infinities_and_nans_does_not_depend_on_the_layout(special):
    x = np.random.default_rng(0).standard_normal((256, 128)).astype("bfloat16")
    x[::3, ::37] = special
    rows, columns = (
        despite_overflow(ps.quantize, x, "nvfp4"),
        despite_overflow(ps.quantize, np.asfortranarray(x), "nvfp4"),
    )
    assert (stored(rows.data), stored(rows.scale)) == (stored(columns.data), stored(columns.scale))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("shape", [(200, 384), (201, 97), (5, 7)])
def test_equal_to_bitsandbytes(source, shape):
    functional = need("bitsandbytes.functional")
    for x in weights(source, shape):
        (codes, state), ours = (
            need("support.recipe_owners").by_bitsandbytes(x.torch()),
            despite_overflow(ps.quantize, x, "nf4"),
        )
        assert stored(ours.scale) == stored(state.absmax)
        nibbles = np.stack([codes.numpy() >> 4, codes.numpy() & 15], -1).ravel()[: x.size]
        assert stored(ours.data) == nibbles.tobytes()
        table = functional.get_4bit_type("nf4", "cpu").numpy()
        values = table[nibbles] * state.absmax.numpy().repeat(64)[: x.size]
        np.testing.assert_array_equal(ours.dequantize(), values.reshape(shape))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("scheme", GGML)
def test_equal_to_gguf(scheme, source):
    gguf = need("gguf")
    special = np.random.default_rng(0).standard_normal((4, 32))
    special[0, 5], special[1, 6], special[2, 7:9], special[3, 9] = np.inf, -np.inf, np.inf, np.nan
    for x in (*weights(source), ps.from_literal(special, source)):
        theirs, ours = (
            need("support.recipe_owners").by_gguf(x.torch(), scheme),
            despite_overflow(ps.quantize, x, scheme),
        )
        assert (ours.scheme, ours.nbytes) == (scheme, theirs.size)
        values = gguf.dequantize(theirs, gguf.GGMLQuantizationType[scheme])
        np.testing.assert_array_equal(ours.dequantize(), values)
        # NumPy's choice between zeros of two signs, and its NaNs, vary with the processor.
        header = 4 if scheme.endswith("1") else 2
        blocks = [np.asarray(b).reshape(x.size // 32, -1) for b in (ours.data, theirs)]
        np.testing.assert_array_equal(*(b[:, header:] for b in blocks))
        np.testing.assert_array_equal(*(b[:, :header].view(np.float16) for b in blocks))


@pytest.mark.parametrize("scheme", MX)
def test_mx_recipes_follow_the_specification(scheme):
    for x in weights("bfloat16", (6, 70)):
        ours, plain = (
            despite_overflow(ps.quantize, x, scheme),
            despite_overflow(ps.quantize_mx, x, MX[scheme]),
        )
        assert ours.scheme == plain.scheme == scheme
        assert_same(ours.data, plain.data)
        assert_same(ours.scale, plain.scale)
        assert_same(ours.dequantize(), plain.dequantize())


@pytest.mark.parametrize("scheme", ps.schemes)
@pytest.mark.parametrize("source", ["bfloat16", "float32"])
def test_the_layout_does_not_matter(scheme, source):
    x = np.random.default_rng(0).standard_normal((2, 300, 352)).astype(source)
    views = [np.asfortranarray(x), x.swapaxes(1, 2).copy().swapaxes(1, 2), x[::-1, ::-1, ::-1]]
    views += [x[:, ::3, :128:2], x[:, :, :32], np.broadcast_to(x[0, 0], (130, 352))]
    for view in [*views, x.astype(">f4"), x[1].T[:, :288]]:
        ours = ps.quantize(view, scheme)
        expected = ps.quantize(ps.from_literal(view), scheme)
        assert_same(ours.dequantize(), expected.dequantize())
        np.testing.assert_allclose(ours.dequantize(), view.astype(np.float32), atol=1.1)


@pytest.mark.parametrize(
    ("scheme", "bits"),
    [
        *{"mxfp8": 8.25, "mxfp6": 6.25, "mxfp4": 4.25, "mxint8": 8.25, "nvfp4": 4.5}.items(),
        *{"fp8": 8, "fp8_channel": 8 + 1 / 32, "fp8_block": 8, "int4_group": 4.125}.items(),
        *{"nf4": 4.5, "Q4_0": 4.5, "Q4_1": 5, "Q5_0": 5.5, "Q5_1": 6, "Q8_0": 8.5}.items(),
    ],
)
def test_bits_per_weight(scheme, bits):
    q = ps.quantize(np.ones((512, 512), "bfloat16"), scheme)
    assert 8 * q.nbytes / q.size == pytest.approx(bits, abs=0.003)


@pytest.mark.parametrize(
    ("scheme", "length"), [("int4_group", 200), ("int4_group", 131), ("nvfp4", 21), ("nvfp4", 22)]
)
def test_a_short_last_group_acts_as_if_padded_with_zeros(scheme, length):
    padded = np.zeros((5, 256), np.float32)
    padded[:, :length] = np.random.default_rng(0).standard_normal((5, length))
    assert_same(
        ps.quantize(padded[:, :length], scheme).dequantize(),
        ps.quantize(padded, scheme).dequantize().numpy()[:, :length],
    )


@pytest.mark.parametrize("scheme", ["fp8_channel", "int8_channel", "fp8_block", "int4_group"])
def test_each_matrix_of_a_stack_is_quantized_alone(scheme):
    x = np.random.default_rng(0).standard_normal((3, 130, 256)).astype("bfloat16")
    each = [ps.quantize(matrix, scheme).dequantize() for matrix in x]
    assert_same(ps.quantize(x, scheme).dequantize(), np.stack(each))


@pytest.mark.parametrize("mode", [*MODES, "stochastic"])
@pytest.mark.parametrize("scheme", ["fp8_channel", "int8_channel", "int4_group", "nvfp4"])
@pytest.mark.parametrize("source", ["bfloat16", "float32"])
def test_rounding_applies_to_the_codes(scheme, mode, source):
    x = np.random.default_rng(0).standard_normal((256, 150)).astype(source).T
    q, nearest = ps.quantize(x, scheme, rounding=mode, seed=3), ps.quantize(x, scheme)
    assert_same(q.scale, nearest.scale)
    scale = q.scale.numpy().reshape(150, -1)
    if scheme == "nvfp4":
        scale = scale.astype(np.float32) / np.float32(q.global_scale.item())
    scaled = x / scale.repeat(256 // scale.shape[1], 1)
    assert_same(q.data, ps.astype(scaled, q.dtype, rounding=mode, overflow="saturate", seed=3))


@pytest.mark.parametrize("scheme", ps.schemes)
@pytest.mark.parametrize("shape", [(0, 128), (4, 0)])
def test_empty_tensors(scheme, shape):
    assert ps.quantize(np.ones(shape, np.float32), scheme).dequantize().shape == shape


def test_a_nan_spoils_its_group_as_it_does_for_the_owner():
    x = np.ones((2, 128), np.float32)
    x[0, 3] = np.nan
    for scheme in ("fp8_channel", "int4_group"):
        values = ps.quantize(x, scheme).dequantize().numpy()
        assert_same_values(values[0], np.full(128, np.nan))
        np.testing.assert_allclose(values[1], 1, rtol=0.07)


@pytest.mark.parametrize("scheme", [*ps.schemes, "int8", "uint4"])
@pytest.mark.parametrize("source", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("beside", [1, np.nan, -np.inf])
def test_a_finite_value_stays_finite_or_is_refused(scheme, source, beside):
    refused = []
    for value in (6e4, -7e4, 1e6, -1e7, 1e30, 2e38, ps.dtype(source).min, ps.dtype(source).max):
        x = np.ones((130, 256), source)
        x[129, 200], x[0, 0] = value, beside
        try:
            values = ps.quantize(x, scheme).dequantize().numpy()
        except OverflowError as error:
            assert "at index (129, 200)" in str(error)
            refused.append(value)
        else:
            spoiled = beside != 1 and scheme in ("fp8", "nvfp4")  # their scale is the tensor's
            assert spoiled or values[129, 200] == pytest.approx(value, rel=0.3)
    assert 6e4 not in refused and (scheme in GGML or not {1e30, 2e38} & {*refused})
    assert (scheme != "Q4_0" or 1e6 in refused) and (source != "float64" or len(refused) >= 2)


@pytest.mark.parametrize("scheme", ps.schemes)
@pytest.mark.parametrize("special", [-np.nan, np.nan, -np.inf])
def test_every_decoded_nan_has_the_same_bits(scheme, special):
    x = np.ones((3, 160), np.float32)
    x[:, ::3] = special
    q = ps.quantize(x, scheme)
    for values in (q.dequantize(), q.T.dequantize(), q[:, 3:6], q.dequantize("bfloat16")):
        nans = values.numpy()[np.isnan(values.numpy())]
        assert nans.tobytes() == np.full(nans.size, np.nan, nans.dtype).tobytes()
        assert nans.size or not np.isnan(special)


@pytest.mark.parametrize("source", SOURCES)
def test_nvfp4_under_a_shared_global_scale_equals_that_of_the_fused_weight(source):
    rng = np.random.default_rng(0)
    parts = [(rng.standard_normal((256, 128)) * size).astype(source) for size in (0.01, 3, 0, 0.5)]
    fused, shared = ps.quantize(np.vstack(parts), "nvfp4"), shared_global_scale(parts)
    each = [ps.quantize(part, "nvfp4", global_scale=shared) for part in parts]
    assert {q.global_scale.item() for q in each} == {fused.global_scale.item()}
    assert_same(np.vstack([q.scale for q in each]), fused.scale)
    assert_same(np.vstack([q.data for q in each]), fused.data)


def test_a_given_global_scale_clamps_and_is_checked():
    x = np.full((256, 128), 100, "bfloat16")
    assert np.all(ps.quantize(x, "nvfp4", global_scale=2688 / 8).dequantize().numpy() == 8)
    for bad in (0, -1.0, np.nan, 1e300, [1, 2], 1j):
        with pytest.raises(ValueError, match="global_scale must be"):
            ps.quantize(x, "nvfp4", global_scale=bad)
    for other in ("mxint8", "Q4_0", "int8"):
        with pytest.raises(TypeError, match="takes no global_scale"):
            ps.quantize(x, other, global_scale=1)


@plain_build
def test_threads_and_a_small_stack_change_nothing():
    run_python("""
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, pyscalar as ps
        from support.process import use_the_smallest_stack

        x = np.random.default_rng(0).standard_normal((640, 512)).astype("float16").T

        def results():
            every = [ps.quantize(x, scheme) for scheme in ps.schemes]
            every.append(ps.quantize(x, "int4", symmetric=False, rounding="stochastic", seed=1))
            return [q.dequantize().tobytes() for q in every]

        ps.set_num_threads(1)
        alone = results()
        ps.set_num_threads(3)
        use_the_smallest_stack()
        assert ThreadPoolExecutor(1).submit(results).result() == alone
    """)


def test_no_copy_of_the_source_is_made():
    """The source takes 256 MiB if it is made contiguous, and the three results 108 MiB."""
    run_python("""
        import numpy as np, pyscalar as ps
        from support.process import peak_memory

        x = np.broadcast_to(np.linspace(-1, 1, 8192, dtype=np.float32), (8192, 8192))
        before = peak_memory()
        ps.quantize(x, "nvfp4"), ps.quantize(x[:, 1:], "nf4"), ps.quantize(x.T, "Q4_0")
        assert peak_memory() - before < 150 << 20
    """)


@pytest.mark.parametrize(
    ("shape", "scheme", "options", "error", "message"),
    [
        ((2, 33), "Q4_0", {}, ValueError, r"whole blocks of 32, not the shape \(2, 33\)"),
        ((128,), "fp8_block", {}, ValueError, "rank of 2"),
        ((), "mxfp4", {}, ValueError, "rank of 1"),
        ((64,), "nf4", {"rounding": "stochastic"}, ValueError, "no rounding"),
        ((64,), "Q8_0", {"rounding": "nearest_even"}, ValueError, "no rounding"),
        ((64,), "fp8", {"rounding": "up"}, ValueError, "nearest_even"),
        ((64,), "fp8", {"scale": 1.0}, TypeError, "takes no scale"),
        ((64,), "mxfp4", {"axis": 0, "block": 8}, TypeError, "takes no axis or block"),
        ((64,), "fp4", {}, TypeError, "the recipes are mxfp8"),
        ((64,), None, {"scheme": "fp4"}, ValueError, "one of mxfp8"),
        ((64,), "int8", {"scheme": "fp8"}, TypeError, "either a dtype or"),
    ],
)
def test_bad_arguments(shape, scheme, options, error, message):
    with pytest.raises(error, match=message):
        ps.quantize(np.ones(shape), scheme, **options)


@pytest.mark.parametrize("scheme", ["fp8", "mxfp4", "nf4", "Q4_0"])
def test_complex_values_are_refused(scheme):
    with pytest.raises(TypeError, match="cannot quantize complex64"):
        ps.quantize(np.ones(64, np.complex64), scheme)


@pytest.mark.parametrize(
    ("name", "size"), [("float16", 5e-4), ("float16", 1e-2), ("float32", 1e-37)]
)
def test_nvfp4_keeps_weights_too_small_for_the_owners_global_scale(name, size):
    x = ps.astype(np.random.default_rng(0).standard_normal((64, 64)) * size, name)
    assert ps.compare(ps.quantize(x, "nvfp4"), x).snr_db > 20
