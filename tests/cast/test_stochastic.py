import numpy as np
import pytest
from support import FLOATS, NAMES, assert_same, random_array

import pyscalar as ps

N = 100_000


def rounded(x, dtype, seed=0):
    return ps.astype(x, dtype, rounding="stochastic", seed=seed)


@pytest.mark.parametrize(
    "target", [name for name in FLOATS if name != "float64"] + ["int8", "int64"]
)
@pytest.mark.parametrize("source", ["float32", "float64"])
def test_unbiased_between_the_two_neighbours(source, target):
    t = ps.dtype(target)
    intervals = [(2.0, 3.0), (-1.0, 0.0)]
    if t.kind == "f":
        tiny = t.smallest_subnormal
        intervals = [(1.0, 1 + t.eps), (tiny, 2 * tiny), *[(-tiny, 0.0)] * (t.min < 0)]
    for low, high in intervals:
        for share in (0.001, 0.3, 0.5, 0.97):
            x = np.full(N, low + share * (high - low), source)
            chance = (float(x[0]) - low) / (high - low)
            got = rounded(x, target).astype(np.float64)
            assert np.isin(got, [low, high]).all()
            assert abs(np.mean(got == high) - chance) <= 4.5 * np.sqrt(chance * (1 - chance) / N)


def test_large_integers_are_unbiased():
    got = rounded(np.full(N, 2**62 + 2**8), "float64")
    assert np.isin(got, [2.0**62, 2.0**62 + 2**10]).all()
    assert abs(np.mean(got > 2.0**62) - 0.25) < 0.007


def test_elements_parts_and_seeds_are_independent():
    up = np.stack([rounded(np.full(N, 0.5), "int8", seed) for seed in range(4)]) - 0.5
    parts = rounded(np.full(N, (1 + 2**-11) * (1 + 1j)), "complex32").view(np.float16) > 1
    pairs = [(up[0], other) for other in up[1:]] + [(parts[::2] - 0.5, parts[1::2] - 0.5)]
    pairs += [(up[0, :-lag], up[0, lag:]) for lag in (*range(1, 40), 256, 1024, 4096)]
    for a, b in pairs:
        assert abs(4 * np.mean(a * b)) < 4.5 / np.sqrt(a.size)


def test_one_element_is_unbiased_over_seeds():
    draws = [
        ps.scalar_tensor(0.25, "int8", rounding="stochastic", seed=s).item() for s in range(10_000)
    ]
    assert abs(np.mean(draws) - 0.25) < 0.02


@pytest.mark.parametrize("name", [name for name in NAMES if ps.dtype(name).bits <= 16])
def test_exact_values_are_left_alone(name):
    exact = ps.astype(ps.testing.all_values(name), "float64")
    assert_same(rounded(exact, name), ps.astype(exact, name))


def test_only_the_seed_and_the_index_matter():
    x = random_array("float32", (600, 700))
    expected = rounded(x, "bfloat16", 7)
    before = ps.get_num_threads()
    for threads in (1, 3, before):
        ps.set_num_threads(threads)
        assert_same(rounded(np.asfortranarray(x), "bfloat16", 7), expected)
    assert_same(rounded(x.ravel()[:999], "bfloat16", 7), expected.ravel()[:999])
    assert_same(rounded(ps.astype(x, "float64"), "bfloat16", 7), expected)
    assert_same(rounded(x[0].tolist(), "bfloat16", 7), expected[0])
    assert rounded(x, "bfloat16", None).tobytes() != rounded(x, "bfloat16", None).tobytes()


def test_a_seed_gives_the_same_stream_in_every_release():
    def mix(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    key = mix((mix(42) + 0x9E3779B97F4A7C15) % 2**64)
    x = np.arange(500, dtype=np.uint32) * np.uint32(0x9E3779B9) + np.uint32(key % 2**32)
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D) + np.uint32(key >> 32)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    assert_same(rounded(np.full(500, 0.25), "uint8", 42), (x >= 3 << 30).astype(np.uint8))
