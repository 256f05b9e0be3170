import itertools

import numpy as np
import pytest
from support import zoo

import pyscalar as ps
from pyscalar.testing import hard_cases

X = np.random.default_rng(0).standard_normal((64, 96))


@pytest.mark.parametrize(("kernel", "dtype"), list(zip(zoo.KERNELS, zoo.DTYPES, strict=True)))
def test_the_zoo(kernel, dtype):
    assert not zoo.misjudged(zoo.faulty(kernel, dtype, (32, 48)))
    assert not zoo.misjudged(zoo.blameless(kernel, dtype, (32, 48)))


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "dtype"), list(itertools.product(zoo.KERNELS, zoo.DTYPES)))
def test_the_whole_zoo(kernel, dtype):
    for seed, shape in enumerate([(16, 16), (64, 96), (256, 256)]):
        both = *zoo.faulty(kernel, dtype, shape, seed), *zoo.blameless(kernel, dtype, shape, seed)
        assert not zoo.misjudged(both)


def causes(actual, expected, **options):
    return ps.compare(actual, expected, **options).causes


@pytest.mark.parametrize("target", ["bfloat16", "float8_e5m2", "float4_e2m1fn", "int8"])
@pytest.mark.parametrize("mode", ["nearest_away", "toward_zero", "toward_positive"])
def test_roundings_on_hard_cases(target, mode):
    x = hard_cases("float32", target)
    x = x[abs(x) < ps.dtype(target).max]
    assert causes(ps.astype(x, target, rounding=mode), x, ulp_error=0.25) == (mode,)
    assert causes(ps.astype(x, target, rounding="nearest_even"), x) == ()


def test_double_rounding():
    x = hard_cases("float64", "bfloat16")
    assert causes(ps.astype(ps.astype(x, "float32"), "bfloat16"), x) == ("via_float32",)
    assert causes(ps.astype(ps.astype(X, "float16"), "bfloat16"), X) == ("via_float16",)
    assert causes(X.astype("f4").astype("f8"), X) == ("via_float32",)
    assert causes(ps.round_to(X, ps.tf32, rounding="toward_zero"), X, dtype=ps.tf32) == (
        "toward_zero",
    )


def test_a_cause_must_predict_the_matching_elements_too():
    right, cut = ps.astype(X, "bfloat16"), ps.astype(X, "bfloat16", rounding="toward_zero")
    assert causes(np.where(np.arange(96) % 2, right, cut), X) == ()
    assert causes(cut, X, ulps=1) == causes(cut[0, :3], X[0, :3]) == ()


def test_rare_faults_in_a_large_tensor():
    x = np.random.default_rng(1).uniform(1, 2, 400_000)
    x[::4000] = np.linspace(1e-6, 5e-5, 100)
    x[[7, 70_001, 300_001]] = 7e4, 8e4, 9e4
    actual = ps.astype(x, "float16", overflow="saturate")
    assert causes(actual, x) == ("saturated",)
    actual[:80_000:4000] = 0
    assert causes(actual, x) == ("saturated",)
    actual[::4000] = 0
    assert causes(actual, x) == ("saturated", "flush_to_zero")


def test_two_faults_at_once():
    actual = ps.astype(X, "bfloat16", rounding="toward_zero")
    assert causes(actual.T.reshape(X.shape), X) == ("transposed", "toward_zero")
    actual[60:, 80:] = 0
    assert causes(actual, X) == ("toward_zero", "unwritten", "region")


def test_other_shapes_and_dtypes():
    cube = X.reshape(6, 32, 32)
    assert causes(cube.swapaxes(1, 2), cube) == ("transposed",)
    assert causes(cube.ravel("F").reshape(cube.shape), cube) == ("transposed",)
    assert causes(cube.ravel().reshape(cube.shape, order="F"), cube) == ("transposed",)
    codes = np.random.default_rng(2).integers(-8, 8, 101).astype("int4")
    swapped = np.append(codes[:100].reshape(-1, 2)[:, ::-1], codes[100:])
    assert causes(swapped, codes) == ("swapped_pairs",)
    assert causes((X * 99).clip(-128, 127).round().astype("i1"), (X * 99).round()) == ("saturated",)
    assert causes(ps.astype(X * 4, "float4_e2m1fn"), X * 4) == ("saturated",)
    z = X[:, :64] + 1j * X[:, 32:]
    assert causes(ps.astype(z, "complex32", rounding="toward_zero"), z) == ("toward_zero",)
    assert causes(z.T, z) == ("transposed",)


def test_the_sentences_give_the_factor_the_bound_and_the_box():
    def sentence(actual):
        (text,) = ps.compare(ps.astype(actual, "bfloat16"), X).explanations
        return text

    assert "factor of 0.125." in sentence(X / 8) and "factor of 1.01." in sentence(X * 1.01)
    assert "offset by -0.25." in sentence(X - 0.25)
    assert "clamped at -1 and 1.5." in sentence(X.clip(-1, 1.5))
    tile = X.copy()
    tile[48:, 32:64] *= 1.1
    assert "[48:64, 32:64]" in sentence(tile)


def test_a_region_is_at_most_half_and_more_than_chance():
    for box, wanted in [(np.s_[:32], ("region",)), (np.s_[:33], ()), (np.s_[5, 5], ())]:
        actual = X.copy()
        actual[box] += 1
        assert causes(actual, X) == wanted
    actual = X.copy()
    actual[:8] = actual[40, 3] = actual[60, 90] = 0
    assert causes(actual, X) == ("unwritten",)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_offset_is_not_a_factor_however_large_the_mean(dtype):
    x = 100 + X
    (text,) = ps.compare((x + 1.5).astype(dtype), x).explanations
    assert "offset by 1.5." in text and causes((x * 1.25).astype(dtype), x) == ("scaled",)
