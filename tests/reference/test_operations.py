"""The ways in which people write NumPy. Each gives the plain float64 value, passes the same code in
float32, and fails it with a small error. What has no rule is refused by name."""

import math

import numpy as np
import pytest
from support import need

import pyscalar as ps
from pyscalar._reference.elementwise import FUNCTIONS

A, B = np.random.default_rng(0).standard_normal((2, 3, 20, 24), np.float32)
ROWS = np.array([2, 0, 2, 1])

EXPRESSIONS = """
    -a + +b - abs(a) * 2 / (3 + b * b) ** 1.5
    2 ** a + 1 / (1 + a**2) + np.square(b) + (1 - a) ** 3
    np.float32(0.1) * a + np.arange(24) / 7 + np.ones((20, 1), bool) + list(range(24))
    a.sum() + a.sum(0) + np.sum(a, axis=(0, -1), keepdims=True) + a.sum(where=b > 0)
    a.mean() + a.mean(-1)[..., None] + np.mean(a, (1, 2), None, keepdims=True)
    a.mean(-1, where=b > 0)
    a.var(0, ddof=1) + np.std(a, axis=-1, keepdims=True) + a.std()
    (a * b).max(0) + np.min(a * b) + np.amax(a * b, axis=1, keepdims=True, initial=0)
    np.max(a * b, -1, where=b > 0, initial=-9)
    a.cumsum(1) + np.cumsum(b, axis=-1) + np.cumsum(a).reshape(a.shape)
    np.add.reduce(a) + np.maximum.reduce(a * b, 0) + np.add.accumulate(a)
    np.linalg.norm(a) + np.linalg.norm(a, axis=-1, keepdims=True) + np.linalg.norm(a[0], "fro")
    np.linalg.norm(a, 1, 0) + np.linalg.norm(a * b, np.inf, 0) + np.linalg.norm(a, 3, 0)
    np.average(a, 2, np.arange(24)) + np.average(a, -1, abs(b)) + np.nansum(a, 2)
    np.diff(a, 2) + np.trace(a[0]) + a[0].trace()
    a @ b.mT + np.matmul(a, b[0].T) + a[:1] @ b.swapaxes(1, 2)
    a @ b[0, 0] + a[0, :, 0] @ b[..., :20] + a[0, 0] @ b[0, 1]
    a.dot(b[0].T) + np.dot(a[0, 0], b[0, 0]) + np.dot(2, a[..., :20]) + np.vdot(a, b)
    np.dot(a, b.mT)
    np.inner(a[0], b[0]) + np.outer(a[0, :, 0], b[0, :, 0]) + np.vecdot(a, b)[0]
    np.multiply.outer(a[0, 0], b[0, 0]) + np.subtract.outer(a[0, 0], b[0, 0])
    np.tensordot(a, b, ([0, 2], [0, 2])) + np.tensordot(a, b.T, ((2, 0), (0, 2)))
    np.tensordot(a, b.transpose(1, 2, 0))
    np.einsum("bik,bjk->bij", a, b, optimize=True) + np.einsum("...ik, ...jk -> ...ji", a, b)
    np.einsum("bik,bjk", a, b) + np.einsum("ijk,ijk->j", a, b) + np.einsum("ijk->j", a)
    np.einsum("...k,k", a, b[0, 0]) + np.einsum("bii->bi", a[..., :20] * b[..., :20])
    np.einsum("ij,kj,kl->il", a[0], a[1], b[0]) + np.einsum("i,j->ij", a[0, :, 0], b[0, 0])
    np.einsum("bij,bj->bij", a, b[:, 0]) + np.einsum("bij,bij->bij", a, b[:1])
    np.convolve(a[0, 0], b[0, 0, :5], "same") + np.correlate(a[0, 0], b[0, 0, :4], "same")
    np.convolve(a[0, 0, :4], b[0, 0])
    np.where(a > b, a * b, 0.5) + np.where((a * b > 0) & ~(b < 1) | (a == 0), 1, b)
    np.clip(a * b, -1, 1) + (a * b).clip(min=0) + np.clip(a, None, b) + np.minimum(0.1, a)
    a * (a * b > 0) + (a + b > 0).astype(np.float32) * 0.1 + (a * b > 0).sum(-1, keepdims=True)
    np.nan_to_num(np.where(b > 1, np.nan, a * b)) + np.isnan(a) + np.isfinite(b).all()
    np.round(a * 3.3) / 3 + np.floor(b * 1.1) + np.sign(a * b) + (a * 5.1).astype(np.int8)
    (a * b)[ROWS, 1:, ::-2] + (a * b)[ROWS[:, None], 3, np.arange(12)][:, None] + (a * b)[0, 0, 0]
    (a * b)[a > 0]
    np.take(a * b, ROWS, 1) + np.take_along_axis(a * b, a.argsort(1)[:, :4], 1)
    np.sort(a * b) + np.roll(a * b, 1, -1) + np.flip(a * b, 0) + np.tril(a * b) + np.triu(a, 1)
    (a * b).reshape(-1, 8).T.ravel() + np.reshape(a * b, -1) + (a * b).flatten("F")
    np.moveaxis(a * b, 0, -1) + (a * b).transpose((1, 2, 0)) + np.expand_dims(a.sum(0), -1)
    np.concatenate([a * b, b, np.ones((3, 1, 24))], 1) + np.stack([a[0, 0], b[0, 0] / 3])[1]
    np.hstack(np.split(a * b, 2, axis=1)[::-1]) + np.vstack([row[None] for row in a * b])
    np.repeat(a * b, 2, axis=0) + np.tile(a * b, (2, 1, 1)) + np.broadcast_to(a[0] / 3, (6, 20, 24))
    np.pad(a * b, 1) + np.pad(a * b, 1, "reflect") + np.pad(a * b, 1, constant_values=0.1)
    np.lib.stride_tricks.sliding_window_view(a * b, (2, 3), axis=(1, 2)).max((-1, -2))
    np.full_like(a, 0.1) * a + np.ones_like(a, shape=24) + np.zeros(24, like=a) + np.shape(a)[0]
    sum(a * b) + max(len(a), a.size) * a[0] / math.sqrt(a.shape[-1]) + (a * b).copy().squeeze()
    a.astype(np.float64) * b.astype("float32") + a.astype(a.dtype, copy=False)
    np.where(b > 0, a * b, np.finfo(a.dtype).min).max(-1)
    a[:, :0].sum(1) + a[:, 0] / 3 + (a[:, :1, :0] @ b[:, :0])[:, 0]
"""


def in_place(a, b):
    a -= a.max(-1, keepdims=True)
    np.exp(a, out=a)
    a /= a.sum(-1, keepdims=True)
    np.multiply(a, b, out=a, where=b > 0)
    return a


def by_assignment(a, b):
    out = np.empty_like(a)
    out[..., ::2], out[..., 1::2] = a[..., 1::2] * 0.3, b[..., ::2]
    for row, other in zip(out, b, strict=True):
        row += other / 7
    out[0] *= out[1]
    out[out < 0] = 0
    out[a > 1] *= 0.1
    out.reshape(-1)[:5] = 0.7
    np.fill_diagonal(out[2], 1)
    return out


def through_a_view_of_an_input(a, b):
    first = a[0]
    first *= b[0]
    return a


def into_plain_zeros(a, b):
    total, count = np.zeros((20, 20)), 0
    for x, y in zip(a, b, strict=True):
        total += x @ y.T
        count += (x * x).sum()
    return total / count


def check(function, *inputs):
    before = [x.copy() for x in inputs]
    for given in inputs, [x.astype(float) for x in inputs]:
        reference = ps.reference(function, *given)
        np.testing.assert_array_equal(given, before)
    exact = function(*(x.astype(float) for x in inputs))
    assert reference.shape == exact.shape == reference.error.shape
    np.testing.assert_allclose(np.asarray(reference), exact, 1e-12, 1e-12)
    result = np.asarray(function(*before), np.float32)
    ps.testing.assert_close(result, reference)
    assert not ps.compare(result * np.float32(1.0003), reference)


@pytest.mark.parametrize("text", [line.strip() for line in EXPRESSIONS.strip().splitlines()])
def test_an_expression(text):
    check(eval(f"lambda a, b: {text}"), A, B)


@pytest.mark.parametrize(
    "function", [in_place, by_assignment, through_a_view_of_an_input, into_plain_zeros]
)
def test_statements(function):
    check(function, A, B)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_slope_against_a_difference(name):
    ufunc = getattr(np, name, None) or getattr(need("scipy.special"), name)
    inputs = [np.linspace(0.11, 0.87, 30), np.linspace(0.7, 0.3, 30)][: ufunc.nin]
    for i, x in enumerate(inputs):

        def function(y, i=i):
            return ufunc(*inputs[:i], ps.may_round(y, "float16"), *inputs[i + 1 :])

        slope = abs(function(x + 1e-7) - function(x - 1e-7)) / 2e-7
        wanted = slope * ps.reference(lambda y: ps.may_round(y, "float16"), x).error
        found = ps.reference(function, x, compute="float64").error
        assert (found >= 0.99 * wanted - 1e-8).all() and (found <= 2.1 * wanted + 1e-8).all()


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (np.fft.fft, "numpy.fft.fft"),
        (np.median, "numpy.median"),
        (lambda x: x.prod(), "prod"),
        (lambda x: x.tolist(), "tolist"),
        (lambda x: x.view(np.int64), "view"),
        (lambda x: x.flat[0], "flat"),
        (lambda x: x % 2, "remainder"),
        (lambda x: np.multiply.reduce(x), "multiply.reduce"),
        (lambda x: x.sum(initial=3), "initial"),
        (lambda x: np.pad(x, 1, "mean"), "mean"),
        (lambda x: np.linalg.norm(x[0], 2), "norm"),
        (lambda x: x * 1j, "complex"),
        (lambda x: (x / 3).argmax(), "argmax"),
        (lambda x: math.exp(x.sum()), "float"),
        (np.asarray, "np.asarray"),
        (lambda x: np.array([x, x]), "np.array"),
        (lambda x: np.zeros(x.shape).__setitem__(0, x[0]), "zeros_like"),
        (lambda x: np.linspace(0, 1, 7), "no float input"),
    ],
)
def test_what_has_no_rule_is_refused_by_name(function, name):
    with pytest.raises(TypeError, match=name):
        ps.reference(function, A)


def test_a_plain_array_that_was_an_out_cannot_pass():
    def function(x):
        out = np.zeros(x.shape)
        np.exp(x, out=out)
        return out + x

    assert not ps.compare(function(A).astype("f4"), ps.reference(function, A))
