"""A Tensor in the arithmetic and the comparisons of NumPy, torch and JAX."""

import itertools
import math
import operator
import warnings
from fractions import Fraction

import numpy as np
import pytest
from support import FLOATS, INTEGERS, assert_same, need

import pyscalar as ps

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
NAMES = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
    "iadd",
    "imul",
    "ipow",
]
OPERATORS = [*(getattr(operator, name) for name in NAMES), divmod, *COMPARISONS]
NUMBERS = [True, 2, -1, 300, 2**63, 0.1, 0.5, 1e5, 1 + 2j]


def outcome(function, *arguments):
    """The type, dtype and bits of each result, or the class of the error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            results = function(*arguments)
    except Exception as error:
        return type(error)
    return [
        (type(x), x.dtype, getattr(x, "weak_type", None), ps.from_literal(x).tobytes())
        for x in (results if isinstance(results, tuple) else [results])
    ]


def assert_acts_as(make, functions, pairs):
    """Each of the pairs is a Tensor and what it stands for. `make` gives the other operand."""
    worked = 0
    for function, (t, stand_in) in itertools.product(functions, pairs):
        expected = outcome(function, make(), stand_in)
        assert outcome(function, make(), t) == expected, (function, stand_in)
        swapped = outcome(function, stand_in, make())
        assert outcome(function, t, make()) == swapped, (function, stand_in, "on the left")
        worked += isinstance(expected, list)
    assert worked


def wrapped(numbers=NUMBERS):
    return [(ps.wrapped_scalar_tensor(number), number) for number in numbers]


@pytest.mark.parametrize("name", ["bool", "int8", "uint64", "float16", "bfloat16", "complex64"])
def test_a_wrapped_number_in_numpy(name):
    x = ps.astype(np.array([1, 0.1, -0.0, 3]), name)
    functions = [np.add, np.maximum, np.less, np.arctan2, np.multiply.outer, np.isclose]
    functions += [lambda a, b: np.where([True, False] * 2, a, b), lambda a, b: np.clip(a, b, None)]
    assert_acts_as(x.copy, OPERATORS + functions, wrapped())
    assert_acts_as(lambda: x[3], [operator.mul, operator.lt], wrapped([2, 0.1]))
    assert np.result_type(x, ps.wrapped_scalar_tensor(1.5)) == np.result_type(x, 1.5)


@pytest.mark.parametrize("name", ["bool", "int8", "float16", "bfloat16", "complex64"])
def test_a_wrapped_number_in_torch(name):
    torch = need("torch")
    x = ps.from_literal([1, 0.1, -0.0, 3], name).torch()
    functions = [torch.add, torch.mul, torch.pow, torch.lt, torch.maximum]
    functions += [lambda a, b: torch.where(x != 0, a, b), lambda a, b: torch.clamp(a, min=b)]
    assert_acts_as(x.clone, OPERATORS + functions, wrapped([n for n in NUMBERS if n != 2**63]))


@pytest.mark.parametrize("name", ["int8", "bfloat16"])
def test_a_wrapped_number_in_jax(name):
    jax = need("jax")
    x = ps.from_literal([1, 0.1, 3], name).jax()
    functions = [operator.add, operator.truediv, operator.pow, operator.and_, operator.le]
    assert_acts_as(lambda: x, functions, wrapped([2, 0.1]))
    w = ps.wrapped_scalar_tensor(0.1)
    assert outcome(jax.jit(lambda x: w * x), x) == outcome(lambda x: 0.1 * x, x)


def test_wrapped_numbers_among_themselves():
    w = ps.wrapped_scalar_tensor(1.5)
    assert [w * 2, 1 - w, w + w, -w, w < 2, w == 1.5] == [3, -0.5, 3, -1.5, True, True]


ARITHMETIC = [operator.add, operator.sub, operator.truediv, operator.matmul, operator.and_]
TENSORS = [ps.scalar_to_tensor(3), ps.from_literal([1.5, 2], "bfloat16"), ps.as_tensor(b"\1\2")]


def test_another_tensor_is_an_array_of_numpy():
    x = np.array([1, 7], "float16")
    assert_acts_as(x.copy, [*ARITHMETIC, np.maximum], [(t, t.numpy()) for t in TENSORS])
    assert_same(np.sqrt(TENSORS[1]), np.sqrt(TENSORS[1].numpy()))
    assert np.concatenate([TENSORS[2], TENSORS[2]]).tolist() == [1, 2, 1, 2]
    with pytest.raises(TypeError, match="cannot write"):
        np.add(x, x, out=ps.from_literal(x))
    with pytest.raises(TypeError, match="from_literal"):
        x * ps.quantize(x, "int8")


def test_another_tensor_is_a_tensor_of_torch():
    torch = need("torch")
    x = torch.tensor([1, 7], dtype=torch.bfloat16)
    functions = [*ARITHMETIC, torch.add, lambda a, b: torch.stack([a, b])]
    assert_acts_as(x.clone, functions, [(t, t.torch()) for t in TENSORS])
    (x.requires_grad_() * TENSORS[1]).sum().backward()
    assert x.grad.tolist() == [1.5, 2]
    for write in (torch.relu_, lambda t: torch.neg(x, out=t)):
        with pytest.raises(TypeError, match="cannot write"):
            write(TENSORS[2])


def test_another_tensor_is_an_array_of_jax():
    jax = need("jax")
    x = jax.numpy.array([1, 7], "bfloat16")
    assert_acts_as(lambda: x, ARITHMETIC[:3], [(t, t.jax()) for t in TENSORS[1:]])
    assert jax.jit(lambda x: x < TENSORS[1])(x).tolist() == [True, False]


def test_a_dask_array_stays_lazy():
    x = need("dask.array").ones(2, dtype="float16")
    for result in (x * ps.wrapped_scalar_tensor(1.5), ps.from_literal([1.5], "float16") * x):
        assert_same(result.compute(), np.array([1.5, 1.5], "float16"))


VALUES = [0, 1, -1, 0.1, 6, 100, 2049, 2**24 + 1, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1]
VALUES += [-(2**63), -(2**53) - 1, math.inf, -math.inf, math.nan]


def held_by(name):
    return ps.from_literal(VALUES, name, overflow="saturate")


@pytest.mark.parametrize("name", ["bool", *INTEGERS, *FLOATS])
def test_comparisons_are_exact(name):
    """Python compares its own numbers exactly."""
    t = held_by(name)
    others = ["bool", "int4", "int8", "int32", "int64", "uint64", "bfloat16", "float32", "float64"]
    for compare in COMPARISONS:
        for other in map(held_by, others):
            expected = [[compare(a, b) for b in other.tolist()] for a in t.tolist()]
            assert compare(t[:, None], other).tolist() == expected
            assert compare(t[:, None], other.numpy()).tolist() == expected
            assert compare(t.numpy()[:, None], other).tolist() == expected
        for number in [*VALUES, 10**400, -(10**400), Fraction(1, 10)]:
            assert compare(t, number).tolist() == [compare(a, number) for a in t.tolist()]
            assert compare(number, t).tolist() == [compare(number, a) for a in t.tolist()]


def test_comparisons_in_other_forms():
    six = ps.from_literal([6], "float4_e2m1fn")
    assert not (np.int8(100) == six).any() and 100 not in six and 6 in six
    assert not (six == ps.wrapped_scalar_tensor(100)).any()
    assert np.less.outer(six, np.int8([6, 100])).tolist() == [[False, True]]
    assert (six < np.ma.array([7, 5], mask=[False, True])).tolist() == [True, None]
    assert (ps.quantize([1, 2], "int8", 0.5) > 1).tolist() == [False, True]
    assert (ps.as_tensor([2**53 + 0j]) == [2**53, 2**53 + 1]).tolist() == [True, False]
    assert (six == None).tolist() == [False]  # noqa: E711
    with pytest.raises(TypeError, match="no order"):
        operator.lt(six, 1j)


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_comparisons_with_frameworks_are_exact(library):
    need(library)
    t = ps.from_literal([2**24, 2**24 + 2, 6], "float32")
    x = getattr(ps.from_literal([2**24 + 1, 2**24 + 1, 6], "int32"), library)()
    for compare in COMPARISONS:
        for a, b in [(x, t), (t, x)]:
            result = compare(a, b)
            assert type(result) is type(x)
            assert result.tolist() == list(map(compare, a.tolist(), b.tolist()))
