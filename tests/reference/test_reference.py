"""`reference`, its verdict and its causes."""

import math
import pickle
import weakref
from collections import Counter, namedtuple

import kernel_zoo
import numpy as np
import pytest
from support import need

import pyscalar as ps
from pyscalar.testing import assert_close

RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((40, 512), np.float32), RNG.standard_normal((512, 48), np.float32)


def attention(q, k, v):
    s = q @ k.mT / np.sqrt(q.shape[-1])
    p = np.exp(s - s.max(-1, keepdims=True))
    return ps.may_round(p, "bfloat16") @ v / p.sum(-1, keepdims=True)


def test_a_reference_holds_the_float64_value():
    reference = ps.reference(np.matmul, A, B)
    assert isinstance(reference, ps.Reference) and np.asarray(reference) is reference.value
    np.testing.assert_allclose(reference.value, A.astype(float) @ B.astype(float), 1e-9)
    assert (abs(A @ B - reference.value) < reference.error).all() and reference.error.max() < 1e-3
    assert ps.compare(A @ B, pickle.loads(pickle.dumps(reference)))
    assert not ps.reference(np.transpose, A).error.any() and "(40, 48)" in repr(reference)


def test_may_round_changes_no_plain_array():
    assert ps.may_round(A, "bfloat16") is A
    with pytest.raises(TypeError, match="float format"):
        ps.may_round(A, "int8")
    for function in lambda x: ps.may_round(x, ps.tf32), lambda x: x.astype(np.float16):
        assert_close(A.astype("f2").astype("f4"), ps.reference(function, A))
        assert not ps.compare(ps.astype(A, "bfloat16").astype("f4"), ps.reference(function, A))


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_inputs_of_other_libraries(library):
    a, b = (ps.astype(need(library).asarray(x), "bfloat16") for x in (A, B))
    rows = need(library).asarray(np.arange(3))
    assert_close(a[:3] @ b, ps.reference(lambda a, b, rows: a[rows] @ b, a, b, rows))


def test_inputs_of_every_kind():
    weight, seen = ps.quantize(B.T, "nvfp4"), []

    def function(layer, mask, count, scale, name, row):
        seen.extend(map(type, (mask, count, scale, name)))
        return np.where(mask, layer["x"] @ layer["w"].T * scale, row[0] * count)

    reference = ps.reference(function, {"x": A, "w": weight}, A[:, :48] > 0, 3, 0.1, "q", [0.5, 1])
    assert seen == [np.ndarray, int, float, str]
    assert_close(np.where(A[:, :48] > 0, A @ weight.dequantize().numpy().T / 10, 1.5), reference)
    with pytest.raises(TypeError, match="complex"):
        ps.reference(np.abs, A * 1j)


def test_several_outputs():
    pair = namedtuple("pair", "mean std")

    def function(x):
        return {"moments": pair(x.mean(0), x.std(0)), "top": x.argmax(0), "both": [x / 3, x / 7]}

    references = ps.reference(function, A)
    assert isinstance(references["moments"].std, ps.Reference)
    assert_close(function(A), references)
    assert_close(function(A)["both"], references["both"])
    table = ps.compare(function(A) | {"top": A.argmin(0)}, references)
    assert [name for name, result in table.items() if not result] == ["top"]


@pytest.mark.parametrize("compute", ["float64", "float32", "float16"])
def test_the_compute_format_sets_the_error(compute):
    a, b = A[:, :16].astype("f2"), B[:16].astype("f2")
    reference = ps.reference(np.matmul, a, b, compute=compute)
    for dtype in ("float64", "float32", "float16", "bfloat16"):
        result = kernel_zoo.in_order(a[:, None].astype(dtype) * b.T.astype(dtype)) / np.array(
            3, dtype
        )
        third = ps.reference(lambda a, b: a @ b / 3, a, b, compute=compute)
        assert ps.compare(result.astype(float), third).passed == (
            ps.dtype(dtype).eps <= ps.dtype(compute).eps
        )
    assert reference.error.max() < 500 * ps.dtype(compute).eps


@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_the_error_scales_with_the_inputs(scale):
    a, b = A * np.float32(scale), B * np.float32(scale)
    assert_close(a @ b, ps.reference(np.matmul, a, b))
    assert not ps.compare(ps.round_to(a, ps.tf32) @ b, ps.reference(np.matmul, a, b))


def sequential_sum(x):
    return np.cumsum(x, -1, np.float32)[..., -1]


BREAK_INDEPENDENCE = {
    "equal terms": np.linspace(0.1, 2, 64)[:, None] * np.ones(20_000),
    "a few values": RNG.choice([0.1, 0.7, 1.3], (64, 20_000)),
    "nearly equal terms": 1000.3 + RNG.standard_normal((64, 20_000)) / 100,
    "vanishing terms": np.where(np.arange(20_000), RNG.random((64, 20_000)) * 5e-8, 1),
    "a large middle": (1 + RNG.random((64, 20_000))) * np.repeat([1, -1], 10_000),
}


@pytest.mark.parametrize("name", BREAK_INDEPENDENCE)
def test_errors_that_are_not_independent(name):
    x = BREAK_INDEPENDENCE[name].astype("f4")
    ones, result = np.ones(x.shape[1], "f4"), sequential_sum(x)
    assert_close(result, ps.reference(lambda x: x.sum(-1), x))
    assert_close(result, ps.reference(np.matmul, x, ones))
    assert_close(np.cumsum(x[:8], -1), ps.reference(lambda x: x.cumsum(-1), x[:8]))


def test_a_sum_that_is_written_in_steps_is_one_sum():
    def function(a, b):
        return sum(a[:, k : k + 8] @ b[k : k + 8] for k in range(0, 512, 8))

    for a, b in (A, B), *((np.full_like(A, c), np.ones_like(B)) for c in (0.1, 0.7, 1.3)):
        assert_close(sequential_sum(a[:, None] * b.T), ps.reference(function, a, b))


def test_alternating_signs_in_vector_lanes():
    x = ((1 + RNG.random((64, 4096))) * np.tile([1, -1], 2048)).astype("f4")
    assert_close(kernel_zoo.in_lanes(x, 8), ps.reference(lambda x: x.sum(-1), x))


def test_errors_that_lean_fail_though_each_is_allowed():
    q, k, v = ps.astype(RNG.standard_normal((3, 2, 128, 64)), "bfloat16")
    result, reference = (
        attention(*(x.astype("f4") for x in (q, k, v))),
        ps.reference(attention, q, k, v),
    )
    assert_close(ps.astype(result, "bfloat16"), reference)
    for mode, way in ("toward_zero", "toward zero"), ("toward_positive", "up"):
        cut = ps.astype(result, "bfloat16", rounding=mode)
        c = ps.compare(cut, reference)
        assert not c and not c.mismatches and c.tolerance_used > 1 and f"lean {way}" in str(c)
        with pytest.raises(AssertionError, match=f"lean {way}"):
            assert_close(cut, reference)
        assert_close(cut, reference, rounding=mode)
        assert_close(cut, reference, ulps=1)


def test_a_second_rounding_shows_in_the_mean_square():
    def kernel(a, b, keep):
        return keep(ps.round_to(a, "bfloat16")) @ b

    reference = ps.reference(lambda a, b: ps.may_round(a, "bfloat16") @ b, A, B)
    assert_close(kernel(A, B, np.asarray), reference)
    noise = 1 + 2**-8 * np.random.default_rng(1).uniform(-1.2, 1.2, A.shape).astype("f4")
    c = ps.compare(kernel(A, B, lambda a: a * noise), reference)
    assert not c and not c.mismatches and "mean square" in str(c)


def test_a_given_tolerance_adds_to_the_allowance():
    reference = ps.reference(np.matmul, A, B)
    off = A @ B + np.float32(0.01)
    assert ps.compare(off, reference).causes == ("offset",)
    for atol in 0.01, np.full(48, 0.01):
        assert_close(off, reference, atol=atol)
    assert not ps.compare(off, reference, atol=0.008)
    assert_close(A @ B * np.float32(1.01), reference, rtol=0.01)


def test_inputs_that_cannot_test_the_kernel():
    def function(x):
        return (x + 1e8) - 1e8

    for result in function(A), A:
        with pytest.raises(AssertionError, match="these inputs cannot test the kernel"):
            assert_close(result, ps.reference(function, A))
    assert_close(0 * A @ B, ps.reference(np.matmul, 0 * A, B))
    assert_close(A[:0] @ B, ps.reference(np.matmul, A[:0], B))
    assert_close(A.sum(), ps.reference(np.sum, A))


def test_either_branch_of_a_close_call_counts():
    x = np.append(np.float32(0.1) * np.arange(1, 99, dtype="f4"), A[0])

    def function(x):
        return np.where(x / 0.1 * 3 >= 30, 5, 1) + np.floor(x * 10)

    assert (function(x) != function(x.astype(float))).any()
    assert_close(function(x).astype("f4"), ps.reference(function, x))


def test_the_root_of_a_variance_of_zero():
    x = np.concatenate([A, np.full((1, 512), np.float32(0.1))])
    std = np.sqrt(np.square(x - sequential_sum(x)[:, None] / 512).mean(-1))
    assert std[-1] > 0
    assert_close(std, ps.reference(lambda x: x.std(-1), x))


def test_an_overflow_on_the_way():
    x = np.linspace(-120, 5, 500, dtype="f4")

    def silu(x):
        return x / (1 + np.exp(-x))

    with np.errstate(over="ignore"):
        assert_close(silu(x), ps.reference(silu, x))


@pytest.mark.parametrize("draw", [np.random.Generator.random, np.random.Generator.standard_normal])
def test_a_float8_kernel_passes_on_its_unit(draw):
    a, b = (ps.astype(draw(RNG, shape), "float8_e4m3fn") for shape in ((32, 2048), (2048, 32)))
    reference, result = ps.reference(np.matmul, a, b, unit="H100"), ps.matmul(a, b, unit="hopper")
    np.testing.assert_allclose(reference.value, result, 1e-12)
    assert not ps.compare(result, ps.reference(np.matmul, a, b))
    backward = ps.matmul(a[:, ::-1], b[::-1], unit="hopper")
    for right in result, backward, ps.matmul(a, b, unit="hopper", promote=128), ps.matmul(a, b):
        assert_close(right, reference)
    assert not ps.compare(ps.matmul(a[:, :-32], b[:-32], unit="hopper"), reference)


def test_scales_around_a_unit():
    x, w = (ps.quantize(abs(y), "fp8_channel") for y in (A, B.T))
    result = ps.matmul(x, w.T, "bfloat16", unit="hopper")
    assert_close(result, ps.reference(lambda x, w: x @ w.T, x, w, unit="hopper"))
    parts = x.data, x.scale.reshape(-1, 1), w.data, w.scale.reshape(-1, 1)
    for function in (lambda a, s, b, t: (a * s) @ (b * t).T, lambda a, s, b, t: a @ b.T * s * t.T):
        assert_close(
            ps.matmul(x, w.T, unit="hopper"), ps.reference(function, *parts, unit="hopper")
        )
    assert_close(ps.matmul(A, B, unit="ampere"), ps.reference(np.matmul, A, B, unit="ampere"))
    with pytest.raises(ValueError, match="unit must be one of"):
        ps.reference(np.matmul, A, B, unit="abacus")


def gelu(x):
    return x / (1 + np.exp(-1.702 * x))


@pytest.mark.parametrize(
    ("multiply", "tag", "words"),
    [
        (lambda a, b: a[:, :480] @ b[:480], "missing_terms", "[480:512] of 512"),
        (lambda a, b: a[:, 1:] @ b[1:], "missing_terms", "k = 0."),
        (lambda a, b: a @ b + a[:, 100:137] @ b[100:137], "repeated_terms", "from 100 to 136"),
        (
            lambda a, b: kernel_zoo.tiled(a, b, 16, "f2"),
            "narrow_accumulator",
            "in float16 after every 16",
        ),
        (lambda a, b: ps.round_to(a, ps.tf32) @ ps.round_to(b, ps.tf32), "rounded_inputs", "TF32"),
        (
            lambda a, b: a @ ps.round_to(b, "bfloat16"),
            "rounded_inputs",
            "input 1 looks rounded to bfloat16",
        ),
    ],
)
@pytest.mark.parametrize("finish", [np.positive, lambda y: gelu(y / 20 + 0.5).T])
def test_the_cause_gives_the_particulars(multiply, tag, words, finish):
    c = ps.compare(finish(multiply(A, B)), ps.reference(lambda a, b: finish(a @ b), A, B))
    assert (
        c.causes == (tag,)
        and words in c.explanations[0]
        and c.explanations[0] in c._repr_html_().replace("&#x27;", "'")
    )


def test_the_causes_of_plain_comparisons_go_on_working():
    reference, result = ps.reference(np.matmul, A, B), A @ B
    unwritten = result.copy()
    unwritten[32:] = 0
    for actual, causes in [
        (ps.astype(result, "bfloat16", rounding="toward_zero"), ("toward_zero",)),
        (ps.round_to(result, "float16"), ("via_float16",)),
        (result * np.float32(1.25), ("scaled",)),
        (result.T.reshape(result.shape), ("transposed",)),
        (unwritten, ("unwritten", "region")),
        (result + RNG.standard_normal(result.shape, np.float32) / 100, ()),
        (A[:, ::2] @ B[::2], ()),
    ]:
        assert ps.compare(actual, reference).causes == causes


def test_changed_inputs_give_no_cause_and_a_result_holds_none():
    a = A.copy()
    reference, short = ps.reference(np.matmul, a, B), A[:, :500] @ B[:500]
    c, alive = ps.compare(short, reference), weakref.ref(a)
    a *= 2
    assert ps.compare(short, reference).causes == ()
    del a, reference
    assert alive() is None and c.causes == ("missing_terms",)


def test_a_function_that_cannot_run_again_still_gives_its_verdict():
    calls = [1]
    reference = ps.reference(lambda a, b: a @ b * calls.pop(), A, B)
    c = ps.compare(A[:, :500] @ B[:500], reference)
    assert not c and c.causes == ()


def test_integer_results_are_exact():
    a = np.arange(2**25, 2**25 + 9)
    assert_close(a * 3, ps.reference(lambda a: a * 3, a))
    assert not ps.compare(a * 3 + 1, ps.reference(lambda a: a * 3, a))


def score(family, seeds, libraries):
    need("scipy.special")
    counts = Counter()
    for trial in (t for seed in seeds for t in kernel_zoo.trials(family, seed, libraries)):
        counts.update(kernel_zoo.outcomes(trial))
    assert counts["right"] and not counts["accused"] and not counts["wrong cause"]
    assert counts["missed"] <= math.ceil(counts["faulty"] / 10) and counts["faulty"]


@pytest.mark.parametrize("family", [kernel_zoo.row_sum, kernel_zoo.rope, kernel_zoo.convolution])
def test_the_zoo(family):
    score(family, [3], ())


@pytest.mark.slow
@pytest.mark.parametrize("family", kernel_zoo.FAMILIES)
def test_the_zoo_with_torch_and_jax(family):
    need("torch"), need("jax")
    score(family, range(3, 5), ("torch", "jax"))
