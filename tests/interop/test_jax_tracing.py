"""jit, vmap and grad."""

import contextlib
import re

import numpy as np
import pytest
from support import NAMES, assert_same, need, random_array

import pyscalar as ps

jax, jnp = need("jax"), need("jax.numpy")
X = jnp.asarray(np.random.default_rng(0).standard_normal((4, 32)), np.float32)
DTYPES = [
    name for name in NAMES if hasattr(jnp, name) and not re.search("int1$|float6_|complex32", name)
]

DIFFERENTIABLE = {
    "tf32": lambda x: ps.round_to(x, ps.tf32),
    "narrower": lambda x: ps.round_to(x, "float8_e5m2", dtype=jnp.bfloat16),
    "stochastic": lambda x: ps.round_to(x, "bfloat16", rounding="stochastic", seed=2**64 - 1),
    "scale": lambda x: ps.fake_quantize(x, "int4", scale=abs(x).max() / 8),
}
CALLS = {
    **DIFFERENTIABLE,
    "astype": lambda x: ps.astype(x, "float8_e4m3fn", rounding="toward_zero"),
    "key": lambda x: ps.astype(x, "bfloat16", rounding="stochastic", seed=jax.random.key(1)),
    "wide": lambda x: ps.astype(ps.astype(x, "complex128"), "complex64"),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_jit_and_vmap_give_the_bits_from_outside(call):
    assert_same(jax.jit(call)(X), call(X))
    each = np.stack([call(row) for row in X])
    assert_same(jax.vmap(call)(X), each)
    assert_same(jax.jit(jax.vmap(call, in_axes=1))(X.T), each)


@pytest.mark.slow
@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_crosses_a_compiled_program_whole(name):
    x = random_array(name, (3, 5))
    wide = "complex128" if ps.dtype(name).kind == "c" else "float64"
    there_and_back = jax.jit(lambda: ps.astype(ps.astype(jnp.copy(X), name), wide))
    assert_same(there_and_back(), ps.astype(ps.astype(X, name), wide))
    if x.itemsize < 8:
        assert_same(jax.jit(lambda x: ps.astype(x, name))(ps.as_tensor(x).jax()), x)


@pytest.mark.parametrize("call", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
def test_the_gradient_passes_straight_through(call):
    weights = X[::-1].astype("bfloat16").astype(np.float32)

    def loss(x):
        return (call(x) * weights).sum()

    for gradient in (jax.grad(loss), jax.jit(jax.grad(loss)), jax.grad(jax.jit(loss))):
        assert_same(gradient(X), weights)
    assert (jax.jvp(call, (X,), (jnp.ones_like(X),))[1] == 1).all()


@pytest.mark.skipif(not hasattr(jax, "shard_map"), reason="before JAX 0.6.1")
def test_shard_map():
    rows, mesh = (
        jax.sharding.PartitionSpec("rows"),
        jax.sharding.Mesh(jax.devices("cpu"), ("rows",)),
    )
    call = jax.shard_map(CALLS["tf32"], mesh=mesh, in_specs=rows, out_specs=rows)
    assert_same(jax.jit(call)(X), CALLS["tf32"](X))
    assert (jax.jit(jax.grad(lambda x: call(x).sum()))(X) == 1).all()


def test_astype_has_no_gradient():
    def loss(x):
        return ps.astype(x, "bfloat16").sum()

    for function in (loss, jax.jit(loss)):
        with pytest.raises(TypeError, match="round_to"):
            jax.grad(function)(X)
    gradient = jax.grad(lambda x: x.sum() * loss(jax.lax.stop_gradient(x)))(X)
    assert (gradient == loss(X)).all()


def stochastic(x, seed):
    return ps.round_to(x, "bfloat16", rounding="stochastic", seed=seed)


def test_keys():
    traced = jax.jit(stochastic)
    for seed in (jax.random.key(5), jax.random.PRNGKey(5), jnp.int32(5)):
        for result in (traced(X, seed), stochastic(X, seed), stochastic(np.asarray(X), seed)):
            assert_same(result, stochastic(X, 5))
    longer = [jax.random.key(n, impl="rbg") for n in (5, 6)]
    assert_same(traced(X, longer[0]), stochastic(X, longer[0]))
    assert (stochastic(X, longer[0]) != stochastic(X, longer[1])).any()
    keys = jax.random.split(jax.random.key(0), 3)
    assert_same(jax.vmap(lambda key: stochastic(X, key))(keys), [stochastic(X, k) for k in keys])
    with pytest.raises(ValueError, match="one JAX key"):
        stochastic(X, keys)


def test_fresh_seeds_and_generators_are_drawn_from_at_each_run():
    fresh = jax.jit(lambda x: stochastic(x, None))
    assert (fresh(X) != fresh(X)).any()
    inside, outside = np.random.default_rng(1), np.random.default_rng(1)
    traced = jax.jit(lambda x: [stochastic(x, inside), stochastic(x, inside)])
    for result in [*traced(X), *traced(X)]:
        assert_same(result, stochastic(X, outside))


def test_wrong_arguments_are_refused_while_tracing():
    for call, error, message in [
        (lambda x: ps.astype(x, "float6_e2m3fn"), TypeError, "JAX"),
        (lambda x: ps.astype(x, "int1"), TypeError, "JAX"),
        (lambda x: ps.astype(x, "int8", rounding="up"), ValueError, "rounding"),
        (lambda x: ps.astype(x, "int8", seed="1"), TypeError, "seed"),
        (lambda x: ps.round_to(x, "float64"), TypeError, "cannot hold"),
    ]:
        with pytest.raises(error, match=message):
            jax.eval_shape(call, X)


@pytest.mark.parametrize(
    "call",
    [
        ps.item,
        ps.as_tensor,
        ps.from_literal,
        lambda x: ps.scalar_fill(x, 0),
        lambda x: ps.item([x]),
    ],
)
def test_other_calls_refuse_a_tracer(call):
    with pytest.raises(TypeError, match="tracer"):
        jax.jit(call)(X)


def test_a_tensor_is_a_constant_inside_jit():
    t = ps.from_literal([1.5, 2.5], "bfloat16")
    for constant in (
        t.jax,
        lambda: jnp.asarray(t),
        lambda: ps.astype(X[0, :2] * 0, "int8") + t.jax(),
    ):
        assert jax.jit(lambda x: x + constant())(1.0).tolist() == [2.5, 3.5]  # noqa: B023


@pytest.mark.skipif(not hasattr(jax, "set_mesh"), reason="explicit axes were still experimental")
@pytest.mark.parametrize("is_current", [False, True])
def test_an_array_sharded_along_explicit_axes(is_current):
    mesh = jax.make_mesh((2,), ("rows",), axis_types=(jax.sharding.AxisType.Explicit,))
    values = np.arange(2040, 2064, dtype=np.float32).reshape(4, 6)
    x = jax.device_put(values, jax.NamedSharding(mesh, jax.sharding.PartitionSpec("rows")))
    rounded = values.astype(np.float16).astype(np.float32)

    def loss(x):
        return (ps.round_to(x, "float16") * jax.lax.stop_gradient(x)).sum()

    with jax.set_mesh(mesh) if is_current else contextlib.nullcontext():
        assert ps.item(x, 3, 1) == 2059
        assert ps.as_tensor(x)[1:, ::-2].tolist() == values[1:, ::-2].tolist()
        assert ps.compare(x, rounded).mismatches == (values != rounded).sum()
        assert_same(jax.vmap(lambda row: ps.round_to(row, "float16"))(x), rounded)
        # Outside its mesh, JAX differentiates such an array only under jit.
        assert_same((jax.grad(loss) if is_current else jax.jit(jax.grad(loss)))(x), values)
