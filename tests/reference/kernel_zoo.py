"""Kernels, right and faulty, whose sizes and data are drawn from a seed.

Each family yields Kernels for one NumPy function. A kernel computes in float32 unless that is its
fault, and its result is then rounded to the output's dtype.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import ml_dtypes  # noqa: F401  # so that NumPy knows bfloat16 by name
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import pyscalar as ps
from pyscalar._compare import compare_by
from pyscalar._compare.driver import judge_fully
from pyscalar._compare.request import Request

F = np.float32
DATA = {
    "normal": lambda r, shape: r.standard_normal(shape),
    "positive": lambda r, shape: r.random(shape),
    "constant": lambda r, shape: np.full(shape, r.uniform(0.1, 2)),
    "few values": lambda r, shape: r.choice(r.uniform(-0.5, 2, r.integers(2, 6)), shape),
    "outliers": lambda r, shape: (
        r.standard_normal(shape) * np.where(r.random(shape) < 0.005, 60, 1)
    ),
    "large mean": lambda r, shape: r.standard_normal(shape) + r.choice([10, 100]),
    "lognormal": lambda r, shape: np.exp(2 * r.standard_normal(shape)) / 8,
    "cancelling": lambda r, shape: r.random(shape) * np.sign(np.linspace(1, -1, shape[-1]) + 1e-9),
}


class Kernel(NamedTuple):
    name: str
    run: Callable
    is_right: bool = True
    cause: str | None = None
    particulars: str = ""  # of the cause's sentence
    rounding: str | None = None  # of the output


def fault(name, run, cause=None, particulars=""):
    return Kernel(name, run, False, cause, particulars)


def truncating(run):
    return Kernel("truncates", run, False, rounding="toward_zero")


def via(x, format, rounding=None):
    return ps.round_to(np.asarray(x, F), format, rounding=rounding)


def in_library(name, function):
    """`function` takes the library and its arrays."""

    def run(*inputs):
        if name == "torch":
            import torch

            return function(torch, *map(torch.from_numpy, inputs)).numpy()
        import jax

        return np.asarray(jax.jit(partial(function, jax))(*inputs))

    return Kernel(name, run)


def in_order(x):
    return np.cumsum(x, -1, dtype=x.dtype)[..., -1]


def in_lanes(x, lanes=32):
    x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % lanes)])
    return in_order(in_order(x.reshape(*x.shape[:-1], -1, lanes).mT))


ORDERS = {
    "sequential": in_order,
    "backward": lambda x: in_order(x[..., ::-1]),
    "pairwise": lambda x: x.sum(-1),
    "lanes": in_lanes,
}


def tiled(a, b, tile, accumulator=F):
    total = np.zeros((len(a), b.shape[1]), accumulator)
    for k in range(0, len(b), tile):
        total = (total + a[:, k : k + tile] @ b[k : k + tile]).astype(accumulator)
    return total.astype(F)


def term_faults(r, n, over):
    """`over` makes a kernel that adds the terms at some indices."""
    k, tile = np.arange(n), int(r.choice([1, 8, 16, 32]))
    start = int(r.integers(n // tile - 1)) * tile
    for name, low, high in ("tail", n - (n % tile or tile), n), ("tile", start, start + tile):
        span = f"[{low}:{high}]"
        yield fault(f"drops a {name}", over(np.delete(k, k[low:high])), "missing_terms", span)
        yield fault(f"repeats a {name}", over(np.append(k, k[low:high])), "repeated_terms", span)


def product(r, draw, dtype):
    m, n, k = r.integers(8, 49), r.integers(8, 49), r.choice([96, 250, 512, 1000, 2048, 4096])
    a, b = draw((m, k)), draw((k, n))
    bias, is_fused = draw((n,)), r.random() < 0.3

    def finish(y):
        return np.maximum(y + bias.astype(F), 0) if is_fused else y

    yield (lambda a, b, bias: np.maximum(a @ b + bias, 0) if is_fused else a @ b), (a, b, bias)

    def kernel(multiply):
        return lambda a, b, bias: finish(multiply(a, b))

    tile = int(r.choice([8, 16, 32, 64]))
    yield Kernel("numpy", kernel(np.matmul))
    yield Kernel("sequential", kernel(lambda a, b: in_order(a[:, None] * b.T)))
    yield Kernel("tiled", kernel(partial(tiled, tile=tile)))
    yield Kernel("split", kernel(partial(tiled, tile=k // 4)))
    for library in ("torch", "jax"):
        yield Kernel(library, kernel(in_library(library, lambda _, a, b: a @ b).run))
    for unit in ["volta", "ampere", "hopper"][dtype != "float16" :] if dtype != "float32" else ():
        yield Kernel(unit, kernel(lambda *_, unit=unit: ps.matmul(a, b, unit=unit)))
    for format in ("float16", "bfloat16"):
        narrow = partial(tiled, tile=int(r.choice([1, 4, tile])), accumulator=format)
        yield fault(f"adds in {format}", kernel(narrow), "narrow_accumulator", f" {format}")
    for name, format, mode in (
        ("TF32", ps.tf32, None),
        ("TF32", ps.tf32, "toward_zero"),
        ("bfloat16", "bfloat16", None),
    ):
        cut = partial(via, format=format, rounding=mode)
        yield fault(
            f"reads {name}", kernel(lambda a, b, cut=cut: cut(a) @ cut(b)), "rounded_inputs", name
        )
    yield from term_faults(r, k, lambda at: kernel(lambda a, b: a[:, at] @ b[at]))
    yield truncating(kernel(np.matmul))
    yield fault("reads b a row late", kernel(lambda a, b: a @ np.roll(b, 1, 0)))
    yield fault("has a wrong scale", kernel(lambda a, b: a @ b * F(1.01)))


def row_sum(r, draw, dtype):
    rows, n, is_mean = r.integers(16, 65), r.choice([100, 768, 3000, 8192]), r.random() < 0.5
    yield (lambda x: x.mean(-1) if is_mean else np.sum(x, axis=1)), (draw((rows, n)),)

    def kernel(add):
        return lambda x: add(x).astype(F) / F(n if is_mean else 1)

    for name, add in ORDERS.items():
        yield Kernel(name, kernel(add))
    for library in ("torch", "jax"):
        yield Kernel(library, kernel(in_library(library, lambda _, x: x.sum(-1)).run))
    for format in ("float16", "bfloat16"):
        narrow = kernel(lambda x, format=format: in_order(x.astype(format)))
        yield fault(f"adds in {format}", narrow, "narrow_accumulator", f" {format}")
    yield fault(
        "reads bfloat16", kernel(lambda x: via(x, "bfloat16").sum(-1)), "rounded_inputs", "bfloat16"
    )
    yield from term_faults(r, n, lambda at: kernel(lambda x: x[:, at].sum(-1)))
    yield truncating(kernel(in_lanes))


def softmax(r, draw, dtype):
    rows, n = r.integers(8, 49), r.choice([50, 256, 1000, 4096])
    mask = r.random((rows, n)) < r.choice([0, 0.5])
    mask[0] |= r.random() < 0.3  # a row that is wholly masked

    def function(x):
        x = np.where(mask, -np.inf, x)
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    yield function, (draw((rows, n)),)

    def plain(x, add=in_lanes, exp=np.exp, eps=0):
        x = np.where(mask, -np.inf, x)
        powers = exp(x - x.max(-1, keepdims=True))
        return powers * (1 / (add(powers)[:, None].astype(F) + F(eps)))

    def online(x, rescales=True):
        x, top, total = np.where(mask, -np.inf, x), np.full((rows, 1), F(-1e30)), F(0)
        for tile in np.array_split(x, n // 16, 1):
            new = np.maximum(top, tile.max(-1, keepdims=True))
            total = total * (np.exp(top - new) if rescales else 1)
            top, total = new, total + np.exp(tile - new).sum(-1, keepdims=True)
        return np.exp(x - top) / total

    for name, add in ORDERS.items():
        yield Kernel(name, partial(plain, add=add))
    yield Kernel("exp2", partial(plain, exp=lambda x: np.exp2(x * F(np.log2(np.e)))))
    yield Kernel("online", online)
    yield in_library("torch", lambda t, x: x.masked_fill(t.from_numpy(mask), -np.inf).softmax(-1))
    yield in_library("jax", lambda j, x: j.nn.softmax(j.numpy.where(mask, -np.inf, x)))
    yield fault("never rescales", partial(online, rescales=False))
    yield fault("has float16 powers", partial(plain, exp=lambda x: via(np.exp(x), "float16")))
    yield fault("has bfloat16 scores", partial(plain, exp=lambda x: np.exp(via(x, "bfloat16"))))
    yield fault(
        "adds in float16",
        partial(plain, add=lambda x: in_order(x.astype("f2"))),
        "narrow_accumulator",
        " float16",
    )
    yield fault("pads with zeros", partial(plain, eps=1))
    yield fault("drops a tail", partial(plain, add=lambda x: x[:, : n - 7].sum(-1)))
    yield truncating(plain)


def norm(r, draw, dtype):
    rows, n, centres = r.integers(8, 49), r.choice([64, 320, 1024, 4096]), r.random() < 0.6
    written = r.random() < 0.5

    def function(x, w, b):
        if not centres:
            return x / np.sqrt(np.mean(x**2, -1, keepdims=True) + 1e-5) * w + b
        d = x - x.mean(-1, keepdims=True)
        variance = (d * d).mean(-1, keepdims=True) if written else x.var(-1, keepdims=True)
        return d / np.sqrt(variance + 1e-5) * w + b

    yield function, (draw((rows, n)), *ps.astype(r.normal([[1], [0]], 0.3, (2, n)), dtype))

    def plain(x, w, b, add=in_lanes, count=n, root=lambda v: np.sqrt(v + F(1e-5)), keep=np.asarray):
        d = x - add(x)[:, None].astype(F) / F(n) * centres
        return d * keep(1 / root(add(d * d)[:, None].astype(F) / F(count))) * w + b

    def one_pass(x, w, b):
        mean, squares = (in_lanes(y)[:, None] / F(n) for y in (x, x * x))
        return (x - mean) / np.sqrt(squares - mean * mean + F(1e-5)) * w + b

    def welford(x, w, b):
        mean, squares = np.zeros((2, rows), F)
        for i, column in enumerate(x.T, 1):
            step = column - mean
            mean = mean + step / F(i)
            squares = squares + step * (column - mean)
        return (x - mean[:, None]) / np.sqrt(squares / F(n) + F(1e-5))[:, None] * w + b

    def in_torch(t, x, w, b):
        if centres:
            return t.nn.functional.layer_norm(x, (n,), w, b)
        return t.nn.functional.rms_norm(x, (n,), w, 1e-5) + b

    for name, add in ORDERS.items():
        yield Kernel(name, partial(plain, add=add))
    if centres:
        yield Kernel("welford", welford)
    yield in_library("torch", in_torch)
    if centres:
        yield fault("takes the variance in one pass", one_pass)
    yield fault("divides by n - 1", partial(plain, count=n - 1))
    yield fault("has another epsilon", partial(plain, root=lambda v: np.sqrt(v + F(1e-3))))
    yield fault("keeps a bfloat16 scale", partial(plain, keep=partial(via, format="bfloat16")))
    yield fault("adds in bfloat16", partial(plain, add=lambda x: in_lanes(x.astype("bfloat16"))))
    yield fault("drops a tail", partial(plain, add=lambda x: x[:, : n - 8].sum(-1)))
    yield truncating(plain)


def activation(r, draw, dtype):
    from scipy.special import erf, expit

    def gelu_tanh(x, cube=0.044715):
        return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + cube * x**3)))

    functions = {
        "gelu": lambda x: 0.5 * x * (1 + erf(x / 2**0.5)),
        "gelu_tanh": gelu_tanh,
        "silu": lambda x: x * expit(x),
        "softplus": lambda x: np.logaddexp(0, x),
        "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    }
    name = r.choice(list(functions))
    function, options = (
        functions[name],
        {"approximate": name == "gelu_tanh"} if "gelu" in name else {},
    )
    yield function, (draw((r.integers(8, 49), 200)),)

    def in_torch(t, x):
        extra = {"approximate": "tanh"} if name == "gelu_tanh" else {}
        return getattr(t.nn.functional, name.removesuffix("_tanh"))(x, **extra)

    yield Kernel("numpy", function)
    yield in_library("torch", in_torch)
    yield in_library("jax", lambda j, x: getattr(j.nn, name.removesuffix("_tanh"))(x, **options))
    yield fault(
        "reads bfloat16", lambda x: function(via(x, "bfloat16")), "rounded_inputs", "bfloat16"
    )
    yield fault("computes in float16", lambda x: function(x.astype("f2")).astype("f2"))
    if "gelu" in name:
        yield fault("is the other gelu", functions["gelu" if name == "gelu_tanh" else "gelu_tanh"])
        yield fault("is the quick gelu", lambda x: x * expit(F(1.702) * x))
        yield fault("has a typo", partial(gelu_tanh, cube=0.04715))
    yield truncating(function)


def rope(r, draw, dtype):
    length, half, first = r.integers(16, 65), r.choice([16, 32, 64]), r.choice([0, 1000, 30000])

    def function(x, positions, keep=lambda x: x, sign=1):
        angles = keep(positions[:, None] * (1e4 ** -(np.arange(half) / half)).astype(x.dtype))
        low, high, cos, sin = x[:, :half], x[:, half:], np.cos(angles), sign * np.sin(angles)
        return np.concatenate([low * cos - high * sin, high * cos + low * sin], -1)

    yield function, (draw((length, 2 * half)), np.arange(first, first + length, dtype=F))

    def in_torch(t, x, positions):
        angles = t.outer(positions, 1 / 1e4 ** (t.arange(half) / half))
        turned = t.complex(*x.chunk(2, -1)) * t.polar(t.ones_like(angles), angles)
        return t.cat([turned.real, turned.imag], -1)

    yield Kernel("numpy", function)
    yield in_library("torch", in_torch)
    yield fault("has float16 angles", partial(function, keep=partial(via, format="float16")))
    yield fault("has bfloat16 positions", lambda x, at: function(x, via(at, "bfloat16")))
    yield fault("is a position late", lambda x, at: function(x, at + 1))
    yield fault("turns backward", partial(function, sign=-1))
    yield truncating(function)


def attention(r, draw, dtype):
    rows, n, d = r.integers(16, 49), r.choice([64, 200, 1024]), r.choice([32, 64])
    seen = np.tri(rows, n, n - rows, bool) | (r.random() < 0.5)
    scale = float(d) ** -0.5

    def function(q, k, v):
        s = np.where(seen, q @ k.mT * scale, -np.inf)
        p = np.exp(s - s.max(-1, keepdims=True))
        return ps.may_round(p, dtype) @ v / p.sum(-1, keepdims=True)

    yield function, (draw((rows, d)), draw((n, d)), draw((n, d)))

    def flash(
        q, k, v, seen=seen, scale=scale, scores=F, rounding=None, rescales=True, sums=F, stop=n
    ):
        top, total, out = np.full((rows, 1), F(-1e30)), F(0), F(0)
        for at in np.array_split(np.arange(stop), n // 32):
            s = np.where(seen[:, at], (q @ k[at].T).astype(scores).astype(F), -np.inf)
            new = np.maximum(top, s.max(-1, keepdims=True))
            log2 = F(scale * np.log2(np.e))
            p, shrink = np.exp2(s * log2 - new * log2), np.exp2((top - new) * log2)
            top, total = new, total * shrink + p.sum(-1, keepdims=True)
            out = out * (shrink if rescales else 1) + via(p, dtype, rounding) @ v[at]
            out = out.astype(sums).astype(F)
        return out / total

    def in_torch(t, q, k, v):
        q, k, v = (x[None, None].to(getattr(t, dtype)) for x in (q, k, v))
        return t.nn.functional.scaled_dot_product_attention(q, k, v, t.from_numpy(seen))[
            0, 0
        ].float()

    def normalized_first(q, k, v):
        s = np.where(seen, (q * F(scale)) @ k.T, -np.inf)
        p = np.exp(s - s.max(-1, keepdims=True))
        return via(p / in_order(p)[:, None], "bfloat16" if dtype == "bfloat16" else F) @ v

    yield Kernel("numpy", function)
    yield Kernel("flash", flash)
    yield Kernel("normalized first", normalized_first)
    yield in_library("torch", in_torch)
    yield fault("has bfloat16 scores", partial(flash, scores="bfloat16"))
    yield fault(
        "adds in bfloat16", partial(flash, sums="bfloat16"), "narrow_accumulator", " bfloat16"
    )
    yield fault("never rescales", partial(flash, rescales=False))
    yield fault("truncates the weights", partial(flash, rounding="toward_zero"))
    yield fault("has a wrong scale", partial(flash, scale=(d + 8) ** -0.5))
    yield fault("sees one key too many", partial(flash, seen=seen | np.roll(seen, 1, 1)))
    yield fault("drops the last keys", partial(flash, stop=n - 4))
    yield truncating(flash)


def convolution(r, draw, dtype):
    channels, side, style = r.choice([3, 16, 64]), r.integers(6, 13), r.integers(2)

    def function(x, w, mode="constant"):
        x = np.pad(x, ((0, 0), (1, 1), (1, 1)), mode)
        if style:
            return np.einsum("chwij,ocij->ohw", sliding_window_view(x, (3, 3), (1, 2)), w)
        out = np.zeros((len(w), side, side), x.dtype)
        for i, j in np.ndindex(3, 3):
            out += np.tensordot(w[:, :, i, j], x[:, i : i + side, j : j + side], 1)
        return out

    yield function, (draw((channels, side, side)), draw((8, channels, 3, 3)))

    def unfolded(x, w, multiply=lambda a, b: in_order(a[:, None] * b.T)):
        windows = sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
        columns = windows.transpose(0, 3, 4, 1, 2).reshape(9 * channels, -1)
        return multiply(w.reshape(8, -1), columns).reshape(8, side, side)

    yield Kernel("numpy", function)
    yield Kernel("sequential", unfolded)
    yield in_library("torch", lambda t, x, w: t.nn.functional.conv2d(x, w, padding=1))
    yield in_library("jax", lambda j, x, w: j.lax.conv(x[None], w, (1, 1), "SAME")[0])
    yield fault("flips the filter", lambda x, w: function(x, w[..., ::-1, ::-1]))
    yield fault("pads with the edge", partial(function, mode="edge"))
    yield fault("drops a channel", lambda x, w: function(x[1:], w[:, 1:]))
    yield fault(
        "reads TF32",
        lambda x, w: function(via(x, ps.tf32), via(w, ps.tf32)),
        "rounded_inputs",
        "TF32",
    )
    yield fault(
        "adds in float16", partial(unfolded, multiply=partial(tiled, tile=4, accumulator="f2"))
    )
    yield truncating(function)


def gated_mlp(r, draw, dtype):
    rows, d, hidden = r.integers(4, 33), r.choice([64, 256]), r.choice([192, 1024])
    weights = [
        ps.astype(r.standard_normal(s) / s[0] ** 0.5, dtype)
        for s in [(d, hidden)] * 2 + [(hidden, d)]
    ]

    def function(x, gate, up, down, keep=lambda h: ps.may_round(h, dtype), stop=None, eps=1e-6):
        h = keep(x / np.sqrt((x * x).mean(-1, keepdims=True) + eps))
        g = h @ gate
        return x + keep(g / (1 + np.exp(-g)) * (h @ up))[:, :stop] @ down[:stop]

    yield function, (draw((rows, d)), *weights)

    def in_torch(t, x, gate, up, down):
        h = t.nn.functional.rms_norm(x, (d,), eps=1e-6).to(getattr(t, dtype)).float()
        return t.addmm(
            x, (t.nn.functional.silu(h @ gate) * (h @ up)).to(getattr(t, dtype)).float(), down
        )

    yield Kernel("unrounded", function)
    yield Kernel("rounded", partial(function, keep=partial(via, format=dtype)))
    yield in_library("torch", in_torch)
    coarser = {"float32": ps.tf32, "float16": "bfloat16", "bfloat16": "float8_e5m2"}[dtype]
    yield fault("rounds too coarsely", partial(function, keep=partial(via, format=coarser)))
    yield fault("swaps gate and up", lambda x, gate, up, down: function(x, up, gate, down))
    yield fault("drops a tail", partial(function, stop=-16))
    yield fault("has another epsilon", partial(function, eps=0.1))


def cross_entropy(r, draw, dtype):
    rows, n = r.integers(16, 65), r.choice([100, 2000, 16000])
    labels = r.integers(n, size=rows)

    def function(x, add=lambda p: p.sum(-1), labels=labels):
        top = np.max(x, axis=-1)
        return top + np.log(add(np.exp(x - top[:, None]))) - x[np.arange(rows), labels]

    yield function, (draw((rows, n)),)
    for name, add in ORDERS.items():
        yield Kernel(name, partial(function, add=add))
    yield in_library(
        "torch",
        lambda t, x: t.nn.functional.cross_entropy(x, t.from_numpy(labels), reduction="none"),
    )
    yield in_library("jax", lambda j, x: -j.nn.log_softmax(x)[np.arange(rows), labels])
    narrow = partial(function, add=lambda p: in_order(p.astype("f2")).astype(F))
    yield fault("adds in float16", narrow, "narrow_accumulator", " float16")
    yield from term_faults(r, n, lambda at: partial(function, add=lambda p: p[:, at].sum(-1)))
    yield fault("is a label late", partial(function, labels=(labels + 1) % n))


def scan(r, draw, dtype):
    n = r.choice([64, 512, 4096])
    yield (lambda x: np.cumsum(x, axis=0)), (draw((n, r.integers(2, 17))),)

    def doubling(x):
        for step in 2 ** np.arange(int(np.log2(n))):
            x = np.concatenate([x[:step], x[step:] + x[:-step]])
        return x

    def in_blocks(x, carry=F):
        blocks = np.cumsum(x.reshape(-1, 32, x.shape[1]), 1)
        blocks[1:] += np.cumsum(blocks[:-1, -1:], 0).astype(carry).astype(F)
        return blocks.reshape(x.shape)

    yield Kernel("sequential", partial(np.cumsum, axis=0))
    yield Kernel("doubling", doubling)
    yield Kernel("blocks", in_blocks)
    yield in_library("torch", lambda t, x: x.cumsum(0))
    yield in_library("jax", lambda j, x: x.cumsum(0))
    yield fault("is exclusive", lambda x: np.cumsum(x, 0) - x)
    yield fault("carries in bfloat16", partial(in_blocks, carry="bfloat16"))
    yield truncating(in_blocks)


def batch_norm(r, draw, dtype):
    shape = r.integers(2, 9), r.integers(4, 17), 10, r.integers(5, 30)

    def function(x, ddof=0, axes=(0, 2, 3)):
        return (x - x.mean(axes, keepdims=True)) / np.sqrt(
            x.var(axes, ddof=ddof, keepdims=True) + 1e-5
        )

    yield function, (draw(shape),)
    yield Kernel("numpy", function)
    yield in_library("torch", lambda t, x: t.nn.functional.batch_norm(x, None, None, training=True))
    yield in_library(
        "jax", lambda j, x: j.nn.standardize(x, (0, 2, 3), variance=x.var((0, 2, 3), keepdims=True))
    )
    yield fault("divides by n - 1", partial(function, ddof=1))
    yield fault("is an instance norm", partial(function, axes=(2, 3)))
    yield truncating(function)


def adam(r, draw, dtype):
    def function(w, g, m, v, inside=0, outside=1e-8, step=7):
        m, v = 0.9 * m + (1 - 0.9) * g, 0.999 * v**2 + (1 - 0.999) * g**2
        return w - 0.01 * (m / (1 - 0.9**step)) / (
            np.sqrt(v / (1 - 0.999**step) + inside) + outside
        )

    yield function, [draw((30, 50)) for _ in range(4)]

    def in_torch(t, w, g, m, v):
        m, v = m.lerp(g, 0.1), (v * v).mul(0.999).addcmul(g, g, value=0.001)
        return w.addcdiv(m, v.sqrt() / (1 - 0.999**7) ** 0.5 + 1e-8, value=-0.01 / (1 - 0.9**7))

    yield Kernel("numpy", function)
    yield in_library("torch", in_torch)
    yield fault("is a step late", partial(function, step=6))
    yield fault("has epsilon in the root", partial(function, inside=1e-2))
    yield fault("keeps bfloat16 weights", lambda *inputs: via(function(*inputs), "bfloat16"))
    yield truncating(function)


def decoding(r, draw, dtype):
    """One query for each head, and a group of heads for each key."""
    n, d = r.choice([128, 1000, 3000]), 64
    keys = ps.astype(r.standard_normal((2, n, d)), dtype)

    def function(q, k, v, heads=(0, 0, 0, 0, 1, 1, 1, 1)):
        s = np.einsum("hd,hnd->hn", q, k[list(heads)]) / 8
        p = np.exp(s - s.max(-1, keepdims=True))
        p /= p.sum(-1, keepdims=True)
        return np.einsum("hn,hnd->hd", p, v[list(heads)])

    yield function, (draw((8, d)), keys, draw((2, n, d)))

    def split(q, k, v, keep=np.asarray, merges=True):
        outs, logs = [], []
        for at in np.array_split(np.arange(n), 4):
            s = q.reshape(2, 4, d) / 8 @ k[:, at].mT
            logs.append(np.logaddexp.reduce(s, -1, keepdims=True))
            outs.append(keep(np.exp(s - logs[-1]) @ v[:, at]))
        shares = np.exp(logs - np.logaddexp.reduce(logs)) if merges else F(0.25)
        return (shares * np.array(outs)).sum(0).reshape(8, d)

    def in_torch(t, q, k, v):
        return t.nn.functional.scaled_dot_product_attention(q[:, None], k, v, enable_gqa=True)[:, 0]

    yield Kernel("numpy", function)
    yield Kernel("split", split)
    yield in_library("torch", in_torch)
    yield fault("interleaves the heads", partial(function, heads=(0, 1) * 4))
    yield fault("averages the splits", partial(split, merges=False))
    yield fault("keeps bfloat16 splits", partial(split, keep=partial(via, format="bfloat16")))
    yield fault("forgets the last key", lambda q, k, v: function(q, k[:, :-1], v[:, :-1]))
    yield truncating(function)


def quantized_product(r, draw, dtype):
    groups, n = r.choice([2, 8, 32]), r.integers(16, 65)
    codes = r.integers(0, 16, (groups, 64, n), np.uint8)
    scales = ps.astype(r.uniform(0.005, 0.02, (groups, 1, n)), dtype)

    def function(x, scales, zero=8, codes=codes):
        return x @ ((codes.astype(np.int8) - zero) * scales).reshape(-1, n)

    yield function, (draw((r.integers(1, 17), groups * 64)), scales)

    def by_groups(x, scales, accumulator=F):
        parts = x.reshape(-1, groups, 64).swapaxes(0, 1) @ (codes - F(8)) * scales
        return in_order(np.moveaxis(parts, 0, -1).astype(accumulator))

    yield Kernel("numpy", function)
    yield Kernel("scales last", by_groups)
    yield fault(
        "adds in float16", partial(by_groups, accumulator="f2"), "narrow_accumulator", " float16"
    )
    yield fault("has another zero point", partial(function, zero=7))
    yield fault("is a scale late", lambda x, scales: function(x, np.roll(scales, 1, 0)))
    yield fault(
        "drops a group",
        lambda x, s: function(x[:, 64:], s[1:], codes=codes[1:]),
        "missing_terms",
        "[0:64]",
    )
    yield truncating(function)


def cosines(r, draw, dtype):
    d = r.choice([32, 384, 1536])

    def function(a, b):
        a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))
        return a @ b.T

    yield function, (draw((20, d)), draw((30, d)))

    def divides_last(a, b, keep=np.asarray):
        return keep(a) @ keep(b).T / np.sqrt(np.outer(in_order(a * a), in_order(b * b)))

    yield Kernel("numpy", function)
    yield Kernel("divides last", divides_last)
    yield in_library("torch", lambda t, a, b: t.cosine_similarity(a[:, None], b[None], -1))
    yield fault("reads TF32", partial(divides_last, keep=partial(via, format=ps.tf32)))
    yield fault("drops a tail", lambda a, b: function(a[:, :-4], b[:, :-4]))
    yield truncating(function)


# The rules were worked out on the first eight.
FAMILIES = [product, row_sum, softmax, norm, activation, rope, attention, convolution]
FAMILIES += [gated_mlp, cross_entropy, scan, batch_norm, adam, decoding, quantized_product, cosines]


class Trial(NamedTuple):
    label: str
    kernel: Kernel
    actual: np.ndarray
    reference: ps.Reference


def trials(family, seed, libraries=("torch", "jax")):
    """A fault that these data hide is left out: one whose output has under 1.5 times the rms error
    of the least accurate right kernel's. So is a problem whose result its dtype cannot hold."""
    r = np.random.default_rng([seed, FAMILIES.index(family)])
    data, dtype = r.choice(list(DATA)), r.choice(["float32", "bfloat16", "float16"])
    output = dtype if family is attention or r.random() < 0.6 else "float32"
    problem = family(r, lambda shape: ps.astype(DATA[data](r, shape), dtype), dtype)
    function, inputs = next(problem)
    reference = ps.reference(function, *inputs)
    if np.nanmax(abs(reference.value)) > ps.dtype(output).max / 2:
        return
    worst = 0
    for kernel in problem:
        if kernel.name in {"torch", "jax"} - {*libraries}:
            continue
        with np.errstate(all="ignore"):
            result = np.asarray(kernel.run(*(x.astype(F) for x in inputs)), F)
            actual = ps.astype(result, output, rounding=kernel.rounding)
        error = ps.compare(actual, reference.value, atol=np.inf).relative_rms
        worst = max(worst, error) if kernel.is_right else worst
        if kernel.is_right or error > 1.5 * worst:
            label = f"{family.__name__} {seed}, {data} {dtype} to {output}: {kernel.name}"
            yield Trial(label, kernel, actual, reference)


def outcomes(trial):
    """The words under which a trial is counted."""
    kernel = trial.kernel
    judge = judge_fully if kernel.cause else lambda case: case.measure()  # causes take time
    c = compare_by(trial.actual, trial.reference, Request(), judge)
    if "cannot test" in c._outcome.objection:
        return ["cannot test"]
    if kernel.is_right:
        return ["right", *["accused"] * (not c)]
    if c:
        return ["faulty", "missed"]
    is_named = kernel.cause in c.causes and kernel.particulars in " ".join(c.explanations)
    is_wrong = kernel.cause and c.causes and not is_named
    return [
        "faulty",
        *["has a cause"] * bool(kernel.cause),
        *["named"] * is_named,
        *["wrong cause"] * bool(is_wrong),
    ]
