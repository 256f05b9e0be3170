"""ps.matmul with a unit: against recorded hardware, a published model, and worked examples."""

import importlib.util
import json

import numpy as np
import pytest
from support import assert_same, need, random_array, samples

import pyscalar as ps

FLOAT8 = ["float8_e4m3fn", "float8_e5m2"]
NARROW = [*FLOAT8, "float6_e3m2fn", "float6_e2m3fn", "float4_e2m1fn"]
HALVES = ["float16", "bfloat16"]
INPUTS = {
    "volta": ["float16"],
    "ampere": [*HALVES, "float32"],
    "ada": [*HALVES, "float32", *FLOAT8],
    "hopper": [*HALVES, "float32", *FLOAT8],
    "blackwell": [*HALVES, "float32", *NARROW],
    "hopper-mma": [*HALVES, "float32", *FLOAT8],
    "blackwell-mma": [*HALVES, "float32", *FLOAT8],
    "avx512-bf16": ["bfloat16"],
}
ROWS = [(unit, name) for unit, names in INPUTS.items() for name in names]


def from_bits(bits, name):
    name = name.replace("tf32", "float32")
    return bits.astype(f"u{ps.dtype(name).itemsize}").view(ps.dtype(name))


def block_scaled(codes, scales, block, axis):
    return ps.quantized_tensor(codes, scales, axis=axis, block=block)


def test_recorded_hardware():
    folder = samples("units/data")
    entries = json.loads((folder / "index.json").read_text())
    for entry in entries:
        z = np.load(folder / entry["file"])
        a, b = from_bits(z["a"], entry["a"])[:, None, :], from_bits(z["b"], entry["b"])[:, :, None]
        if "block" in entry:
            sa, sb = (from_bits(z[name], entry["scale_dtype"]) for name in ("sa", "sb"))
            a = block_scaled(a, sa[:, None, :], entry["block"], 2)
            b = block_scaled(b, sb[:, :, None], entry["block"], 1)
        c = from_bits(z["c"], entry["d"])[:, None, None]
        d = ps.matmul(a, b, entry["d"], c=c, unit=entry["unit"], promote=entry.get("promote"))
        assert ps.bits(d).ravel().tolist() == z["d"].tolist(), entry["file"]
    assert sum(entry["rows"] for entry in entries) > 20_000


@pytest.fixture(scope="module")
def model():
    spec = importlib.util.spec_from_file_location("model", samples("units/model.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def hard(name, shape, seed):
    """Each row has its own kind: any bits, few terms, or numbers of any size and spread."""
    rng = np.random.default_rng(seed)
    dtype = ps.dtype(name)
    low, high = np.log2(dtype.smallest_subnormal), np.log2(dtype.max)
    centres = rng.uniform(low, high, (shape[0], 1)) * rng.choice([0, 0.5, 1], (shape[0], 1))
    exponents = centres + rng.standard_normal(shape) * rng.choice([0, 1, 5], (shape[0], 1))
    values = rng.standard_normal(shape) * 2.0**exponents
    values *= rng.random(shape) < rng.choice([0.1, 1, 1], (shape[0], 1))
    x = ps.astype(values, name, overflow="saturate")
    x[0] = random_array(name, shape[1:], seed)
    specials = ps.astype(np.array([np.inf, -np.inf, np.nan]), name)
    x[1, rng.integers(shape[1], size=2)] = rng.choice(specials, 2)
    return x


def assert_as_modelled(model, unit, a, b, c, result, scales=lambda i, j: {}, **options):
    """`b` is transposed, so that each row of it meets each row of `a`."""
    names = [x.dtype.name.replace("float32", "tf32") for x in (a, b)]
    a, b, c_bits = ps.bits(a), ps.bits(b), ps.bits(c)
    expected = [
        [
            model.dot(
                unit,
                names[0],
                c.dtype.name,
                a[i],
                b[j],
                c_bits[i, j],
                b_dtype=names[1],
                **scales(i, j),
                **options,
            )
            for j in range(len(b))
        ]
        for i in range(len(a))
    ]
    assert ps.bits(result).tolist() == expected, (a.shape, c.dtype, options)


@pytest.mark.parametrize(("unit", "name"), ROWS)
def test_hard_inputs_against_the_model(model, unit, name):
    accumulators = ["float32"] if name in ("bfloat16", "float32") else ["float32", "float16"]
    other = FLOAT8[name != FLOAT8[1]] if name in NARROW else name
    cases = [(9, 3, 17, None), (9, 37, 8, None), (4, 300, 4, None), (5, 70, 5, 25)]
    for seed, (m, k, n, promote) in enumerate(cases):
        for accumulator in accumulators:
            a, b = hard(name, (m, k), seed), hard(other if seed % 2 else name, (n, k), seed + 9)
            c = hard(accumulator, (m, n), seed + 20)
            result = ps.matmul(a, b.T, accumulator, c=c, unit=unit, promote=promote)
            assert_as_modelled(model, unit, a, b, c, result, promote=promote)


@pytest.mark.parametrize(
    ("left", "right", "scale_name", "block"),
    [
        ("float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", 32),
        ("float4_e2m1fn", "float6_e2m3fn", "float8_e8m0fnu", 32),
        ("float4_e2m1fn", "float4_e2m1fn", "float8_e8m0fnu", 32),
        ("float4_e2m1fn", "float4_e2m1fn", "float8_e8m0fnu", 16),
        ("float4_e2m1fn", "float4_e2m1fn", "float8_e4m3fn", 16),
    ],
)
def test_block_scales_against_the_model(model, left, right, scale_name, block):
    for seed, (m, k, n) in enumerate([(9, 16, 7), (8, 32, 17), (7, 208, 3)]):
        a, b, c = (
            hard(left, (m, k), seed),
            hard(right, (n, k), seed + 5),
            hard("float32", (m, n), seed),
        )
        sa, sb = (
            hard(
                "float8_e4m3fn" if scale_name == "float8_e4m3fn" else "bfloat16",
                (rows, -(-k // block)),
                seed + rows,
            )
            for rows in (m, n)
        )
        sa, sb = (
            ps.astype(np.abs(np.nan_to_num(s.astype("f4"))), scale_name, overflow="saturate")
            for s in (sa, sb)
        )
        x, w = block_scaled(a, sa, block, 1), block_scaled(b, sb, block, 1)
        result = ps.matmul(x, w.T, c=c, unit="B200")

        def scales(i, j, sa=sa, sb=sb):
            return {"sa": ps.bits(sa)[i], "sb": ps.bits(sb)[j]}

        assert_as_modelled(
            model, "blackwell", a, b, c, result, scales, scale_dtype=scale_name, block=block
        )


def dot(unit, name, terms, dtype=None, **options):
    """The sum of terms that are powers of two, each a product of two about equal ones."""
    b = 2.0 ** (np.log2(np.abs(terms) + np.equal(terms, 0)) // 2)
    a, b = (ps.astype(x, name, overflow="raise") for x in (terms / b, b))
    return ps.matmul(a, b, dtype, unit=unit, **options).item()


@pytest.mark.parametrize(
    ("unit", "name", "group", "bits"),
    [
        ("volta", "float16", 4, 23),
        ("A100", "bfloat16", 8, 24),
        ("ampere", "float32", 4, 24),
        ("rtx4060", "float8_e5m2", 16, 13),
        ("h100", "float16", 16, 25),
        ("HOPPER", "float8_e5m2", 32, 13),
        ("blackwell", "float8_e5m2", 32, 25),
    ],
)
def test_a_term_is_cut_only_within_its_group(unit, name, group, bits):
    kept, lost = 2.0**-bits, 2.0 ** -(bits + 1)
    zeros = [0] * (group - 3)
    assert dot(unit, name, [1, -1, *zeros, -kept]) == -kept
    assert dot(unit, name, [1, -1, *zeros, -lost]) == 0
    assert dot(unit, name, [1, -1, *zeros, 0, lost]) == lost
    assert dot(unit, name, [-1, lost], c=1) == 0


def test_accumulators_and_promotion():
    terms = [1, 2**-11, 2**-12, 2**-24, 2**-25]
    assert dot("hopper", "float16", terms) == 1 + 2**-11 + 2**-12
    assert dot("hopper", "float16", terms, "float16") == 1 + 2**-10
    assert dot("hopper", "float16", terms, "bfloat16", rounding="toward_positive") == 1 + 2**-7
    assert dot("avx512-bf16", "bfloat16", [2**-24, 1, 2**-23, 0]) == 1 + 2**-23
    small = [1, *[0] * 127, *[2**-14] * 128]
    assert dot("hopper", "float8_e5m2", small) == 1
    assert dot("hopper", "float8_e5m2", small, promote=128) == 1 + 2**-7
    assert dot("hopper-mma", "float8_e5m2", small) == 1 + 2**-7
    assert ps.matmul(np.float32([1 + 2**-10 - 2**-23]), np.float32([1]), unit="ampere") == 1


@pytest.mark.parametrize(("unit", "name"), ROWS)
def test_many_tiles_give_what_each_row_gives(unit, name):
    a, b = hard(name, (200, 150), 1), hard(name, (210, 150), 2).T
    whole = ps.matmul(a, b, unit=unit)
    assert_same(whole[[0, 199]], np.stack([ps.matmul(a[i], b, unit=unit) for i in (0, 199)]))
    assert_same(whole[:, 209], ps.matmul(a, b[:, 209], unit=unit))


def test_other_scales_follow_the_sum():
    rng = np.random.default_rng(0)
    x, w, c = (rng.standard_normal(shape, np.float32) for shape in [(5, 64), (7, 64), 7])
    qx, qw = ps.quantize(x, "float8_e4m3fn"), ps.quantize(w, "float8_e4m3fn", axis=0)
    sums = ps.matmul(qx.data.numpy(), qw.data.T, unit="hopper")
    scaled = sums * (qx.scale.numpy() * qw.scale.numpy())
    assert_same(ps.matmul(qx, qw.T, c=c, unit="hopper"), scaled + c)
    for scheme in ("nvfp4", "mxfp4", "mxfp8"):
        qx, qw = ps.quantize(x, scheme), ps.quantize(w, scheme)
        result = ps.matmul(qx, qw.T, c=c, unit="blackwell")
        np.testing.assert_allclose(result, ps.matmul(qx, qw.T, c=c), atol=1e-5)


def test_what_a_unit_cannot_do_is_refused():
    x = np.ones((64, 64), "float32")
    half, mx = x.astype("float16"), ps.quantize(x, "mxfp8")
    by_column = ps.quantize(x, "float8_e4m3fn", axis=1)
    for a, b, options, message in [
        (x, x, {"unit": "volta"}, "volta multiplies float16"),
        (x, half, {"unit": "ampere"}, "cannot multiply float32 by float16"),
        (x, x, {"unit": "ampere", "dtype": "float16"}, "ask for float32"),
        (x, x, {"unit": "ampere", "dtype": "float64"}, "not float64"),
        (x, x, {"unit": "ampere", "rounding": "toward_zero"}, "takes no rounding"),
        (x, x, {"unit": "ampere", "promote": 0}, "at least 1"),
        (x, x, {"unit": "pascal"}, "one of volta, v100"),
        (mx, mx.T, {"unit": "hopper"}, "cannot multiply float8_e4m3fn with a float8_e8m0fnu scale"),
        (mx, mx, {"unit": "blackwell"}, "cannot multiply"),
        (mx, mx.T, {"unit": "blackwell", "promote": 128}, "no promote"),
        (by_column, by_column, {"unit": "hopper"}, "each row of a"),
        (half, ps.quantize(x, "Q4_0"), {"unit": "hopper"}, "no unit takes Q4_0"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            ps.matmul(a, b, **options)
    assert {*INPUTS, "H100"} < {*ps.units}


def same_as(unit, name):
    """The units that have the same instruction for a dtype."""
    if name in FLOAT8:
        return ("hopper-mma", "blackwell-mma") if unit.endswith("mma") else (unit,)
    families = [("ampere", "ada"), ("hopper", "blackwell", "hopper-mma", "blackwell-mma")]
    return next((f for f in families if unit in f and name not in NARROW), (unit,))


@pytest.mark.parametrize(("unit", "name"), ROWS)
def test_probe_tells_the_units_apart(unit, name):
    assert ps.probe(lambda a, b: ps.matmul(a, b, unit=unit), name).units == same_as(unit, name)


def in_order(a, b):
    terms = a.astype("float32")[:, :, None] * b.astype("float32")
    return terms.cumsum(1)[:, -1]


@pytest.mark.parametrize(
    ("unit", "name", "dtype", "expected"),
    [
        ("volta", "float16", "float32", (4, 23, "toward_zero")),
        ("ampere", "float16", "float16", (8, 24, "nearest_even")),
        ("hopper", "float32", "float32", (8, 25, "toward_zero")),
        ("hopper", "float8_e4m3fn", "float32", (32, 13, "toward_zero")),
        ("hopper", "float8_e4m3fn", "bfloat16", (32, 13, "nearest_even")),
        ("blackwell", "float8_e4m3fn", "float32", (32, 25, "toward_zero")),
        ("hopper-mma", "float8_e5m2", "float32", (16, 25, "toward_zero")),
        ("avx512-bf16", "bfloat16", "float32", (1, 23, "nearest_even")),
    ],
)
def test_probe_reports_how_a_unit_adds(unit, name, dtype, expected):
    found = ps.probe(lambda a, b: ps.matmul(a, b, dtype, unit=unit), name)
    assert (found.group, found.bits, found.rounding) == expected and unit in found.units


@pytest.mark.parametrize("name", ["float32", *HALVES, *FLOAT8])
def test_probe_finds_no_unit_in_other_sums(name):
    assert ps.probe(in_order, name) == (1, 23, "nearest_even", ())
    assert ps.probe(ps.matmul, name) == (None, None, "nearest_even", ())
    with pytest.raises(ValueError, match="does not give the product"):
        ps.probe(lambda a, b: ps.matmul(a, b.T), name)


def test_probe_does_not_take_the_lanes_of_a_sum_for_a_group():
    def in_lanes(a, b):
        return sum(in_order(a[:, lane::4], b[lane::4]) for lane in range(4))

    def some_rows_in_lanes(a, b):
        return np.vstack([in_order(a[:110], b), in_lanes(a[110:], b)])

    assert ps.probe(in_lanes, "float32").group == 1
    assert ps.probe(some_rows_in_lanes, "float32").group == 1
    assert ps.probe(np.matmul, "float32").group in (1, None)


@pytest.mark.parametrize("shape", [(128, 4), (1, 1), (300, 9), (0, 4)])
def test_scales_in_tiles(shape):
    scales = random_array("float8_e8m0fnu", shape)
    blocked = ps.to_blocked(scales)
    assert_same(ps.from_blocked(blocked, shape), scales)
    rows, columns = np.indices(shape)
    tile = rows // 128 * -(-shape[1] // 4) + columns // 4
    assert_same(
        blocked[512 * tile + 16 * (rows % 32) + 4 * (rows % 128 // 32) + columns % 4], scales
    )
    with pytest.raises(ValueError, match="elements"):
        ps.from_blocked(blocked, (shape[0] + 128, shape[1]))


def test_scales_in_tiles_as_torchao_has_them():
    to_blocked = need("torchao.prototype.mx_formats.utils").to_blocked
    scales = ps.as_tensor(random_array("uint8", (200, 6))).torch()
    assert need("torch").equal(ps.to_blocked(scales), to_blocked(scales))
