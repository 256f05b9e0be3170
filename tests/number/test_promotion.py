import itertools
import json

import numpy as np
import pytest
from support import NAMES, PARTS, need, oracle, samples

import pyscalar as ps

NUMBERS = {"bool": True, "int": 1, "float": 1.0, "complex": 1j}
NUMPY = [name for name in NAMES if np.dtype(name).isbuiltin == 1]
TORCH = [
    *NUMPY,
    "bfloat16",
    "complex32",
    *(f"float8_{n}" for n in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
]
JAX = [name for name in NAMES if not name.endswith(("int1", "complex32"))]


def ours(*operands, rules):
    try:
        return ps.result_type(*operands, rules=rules).name
    except TypeError as error:
        assert "cannot promote" in str(error)
        return None


def theirs(function, *operands):
    try:
        return str(function(*operands)).removeprefix("torch.")
    except (TypeError, ValueError, RuntimeError):
        return None


@pytest.mark.parametrize("rules", ["torch", "numpy", "jax"])
def test_recorded_answers(rules):
    def operand(label, wrap):
        category, name = label.split(":")
        return (
            wrap(NUMBERS[name])
            if category == "python"
            else np.ones((1,) * (category == "array"), name)
        )

    for pair, expected in json.loads(samples(f"promotion/{rules}.json").read_text())[
        "pairs"
    ].items():
        for wrap in (lambda x: x, ps.wrapped_scalar_tensor):
            a, b = (operand(label, wrap) for label in pair.split("|"))
            assert ours(a, b, rules=rules) == ours(b, a, rules=rules) == expected, pair


def test_numpy():
    operands = [*(np.ones((), name) for name in NUMPY), *NUMBERS.values()]
    for some in itertools.chain(*(itertools.product(operands, repeat=n) for n in (1, 2, 3))):
        assert ours(*some, rules="numpy") == theirs(np.result_type, *some), some


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_torch():
    torch = need("torch")
    tensors = [
        torch.empty(shape, dtype=getattr(torch, name)) for name in TORCH for shape in ((), (1,))
    ]
    for a, b in itertools.product([*tensors, *NUMBERS.values()], repeat=2):
        assert ours(a, b, rules="torch") == theirs(torch.result_type, a, b), (a, b)


def test_jax():
    jax = need("jax")
    with jax.enable_x64(True):
        operands = [*map(np.dtype, JAX), *NUMBERS.values(), jax.numpy.asarray(1.0), float]
        for some in itertools.chain(
            *(itertools.combinations_with_replacement(operands, n) for n in (2, 3))
        ):
            assert ours(*some, rules="jax") == theirs(jax.numpy.result_type, *some), some


def test_a_wrapped_tensor_is_a_number_and_a_0d_one_is_not():
    half = np.ones((), np.float16)
    for rules in ("torch", "numpy", "jax"):
        assert ps.result_type(half, ps.wrapped_scalar_tensor(1.5), rules=rules) == "float16"
        assert ps.result_type(half, ps.scalar_to_tensor(1.5), rules=rules) == "float64"


def test_other_dtypes_give_the_smallest_that_holds_both():
    short = [name for name in NAMES if ps.dtype(name).bits <= 8]

    def values(name):
        return {repr(float(v)) for v in oracle.reals(ps.testing.all_values(name))}

    def holds(outer, inner):
        return all(repr(float(oracle.cast(float(v), outer)[0])) == v for v in inner)

    for a, b in itertools.product(short, short):
        if a not in NUMPY:
            both = values(a) | values(b)
            holders = (
                d
                for d in sorted(ps.dtypes, key=lambda d: d.bits)
                if holds(PARTS.get(d.name, d.name), both)
            )
            assert ps.result_type(a, b, rules="numpy") is next(holders), (a, b)
    assert ours("bfloat16", "int64", rules="numpy") is None
    assert [ours("int4", n, rules="torch") for n in (300, 1.0)] == ["int4", "float32"]
    assert [ours("bfloat16", n, rules="numpy") for n in (1.0, 1j)] == ["bfloat16", "complex64"]


def test_bad_arguments():
    with pytest.raises(ValueError, match="'numpy', 'torch', 'jax'"):
        ps.result_type(1, rules="tf")
    for operands in [(), ("f4",), (None,)]:
        with pytest.raises(TypeError):
            ps.result_type(*operands)


@pytest.mark.parametrize(("rules", "expected"), [("numpy", "float64"), ("jax", "float32")])
def test_rules_that_are_put_together_at_run_time(rules, expected):
    options = {"".join("rules"): "".join(rules)}
    assert ps.result_type("float32", "int64", **options) == expected
