"""Small kernels, right and wrong. Each accumulates in float32, as real ones do."""

from typing import NamedTuple

import numpy as np

import pyscalar as ps


class Specimen(NamedTuple):
    name: str
    actual: np.ndarray
    expected: np.ndarray
    causes: tuple


def cast(x, rng, wide):
    return (x * 3).astype("f4").astype(wide)


def product(x, rng, wide):
    a, b = (
        ps.astype(rng.standard_normal(shape), "bfloat16").astype(wide)
        for shape in ((len(x), 192), (192, x.shape[1]))
    )
    return sum(a[:, k : k + 16] @ b[k : k + 16] for k in range(0, 192, 16)) / 8


def softmax(x, rng, wide):
    x = x.astype("f4").astype(wide)
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / np.cumsum(powers, -1)[:, -1:] * 64


def layer_norm(x, rng, wide):
    x = (x + 3).astype("f4").astype(wide)
    centred = x - np.cumsum(x, -1)[:, -1:] / x.shape[1]
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + wide(1e-5))


KERNELS = [cast, product, softmax, layer_norm]
DTYPES = ["bfloat16", "float16", "float32", "float8_e4m3fn"]


def run(kernel, shape, seed):
    """The float32 result, and the float64 one."""
    x = np.random.default_rng(seed).standard_normal(shape)
    return [kernel(x, np.random.default_rng(seed + 1), wide) for wide in (np.float32, np.float64)]


def faulty(kernel, dtype, shape, seed=0):
    result, exact = run(kernel, shape, seed)
    facts, (rows, columns) = ps.dtype(dtype), shape

    def store(x, **options):
        return ps.astype(x, dtype, **options)

    def specimen(name, actual, *causes, expected=exact):
        return Specimen(f"{kernel.__name__} {dtype} {shape} {name}", actual, expected, causes)

    # A float32 result's own noise hides how it was rounded.
    if facts.bits < 32:
        for mode in ("toward_zero", "toward_positive", "toward_negative"):
            seen = "toward_zero" if kernel is softmax and mode == "toward_negative" else mode
            yield specimen(mode, store(result, rounding=mode), seen)
    for detour in (ps.bfloat16, ps.float16):
        if detour.mantissa_bits < facts.mantissa_bits:
            yield specimen("detour", store(ps.astype(result, detour)), f"via_{detour}")
    if facts.bits == 32:
        tiny = ps.round_to(result * np.float32(2**-14), ps.tf32)
        yield specimen("tf32", tiny, "via_tf32", expected=exact * 2**-14)
        cut = store(ps.astype(result, "bfloat16", rounding="toward_zero"))
        yield specimen("truncated detour", cut, "via_bfloat16", "toward_zero")

    shrink = facts.smallest_normal * 4
    small = store(result.astype("f8") * shrink)
    small[abs(small.astype("f8")) < facts.smallest_normal] = 0
    yield specimen("flush", small, "flush_to_zero", expected=exact * shrink)
    bound = np.quantile(abs(result), 0.9)
    yield specimen("clamp", store(result.clip(-bound, bound)), "saturated")
    for factor in (0.5, 1.25, -1):
        yield specimen(f"times {factor}", store(result * np.float32(factor)), "scaled")
    yield specimen("transposed", store(result.T.reshape(shape)), "transposed")
    yield specimen("other order", store(result.reshape(columns, rows).T), "transposed")
    pairs = result.reshape(rows, -1, 2)[..., ::-1].reshape(shape)
    yield specimen("nibbles", store(pairs), "swapped_pairs")
    for name, box, value in [
        ("zero tile", np.s_[-rows // 4 :, -columns // 4 :], 0),
        ("NaN row", np.s_[-1:], np.nan),
        ("stale column", np.s_[:, -1:], 7),
    ]:
        actual = store(result)
        actual[box] = value
        yield specimen(name, actual, *["unwritten"] * (value == value), "region")
    yield specimen("all zeros", store(0 * result), "unwritten")
    yield specimen("odd columns", store(np.where(np.arange(columns) % 2, 7, result)), "unwritten")
    for offset in (0.5, -3):
        yield specimen(f"plus {offset}", store(result + np.float32(offset)), "offset")


def blameless(kernel, dtype, shape, seed=0):
    """Results that are right up to noise, or wrong at random."""
    result, exact = run(kernel, shape, seed)
    rng = np.random.default_rng(seed + 2)
    noise, few = rng.standard_normal(shape), rng.random(shape) < 0.01
    uneven = np.where(np.arange(shape[0]) < 3, 16, 1)[:, None].astype("f4")
    padded = (np.arange(shape[1]) < shape[1] // 3).astype("f4")
    for name, values, expected in [
        ("correct", result, exact),
        ("correct, against float32", result, exact.astype("f4")),
        ("correct, with large rows", result * uneven / 4, exact * uneven / 4),
        ("correct, padded with zeros", result * padded, exact * padded),
        ("faint noise", result + 1e-4 * noise, exact),
        ("loud noise", result * (1 + 0.01 * noise), exact),
        ("a few wild values", np.where(few, 5 * noise, result), exact),
        ("a few zeros", np.where(few, 0, result), exact),
        ("garbage", noise, exact),
    ]:
        label = f"{kernel.__name__} {dtype} {shape} {name}"
        yield Specimen(label, ps.astype(values, dtype), expected, ())
    noisy = ps.astype(result, dtype, rounding="stochastic", seed=seed)
    yield Specimen(f"{kernel.__name__} {dtype} {shape} stochastic", noisy, exact, ())


def misjudged(specimens):
    found = ((s, ps.compare(s.actual, s.expected).causes) for s in specimens)
    return [(s.name, causes) for s, causes in found if causes != s.causes]
