"""The operations on JAX tracers: the compiled program calls back to the host for them."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from numpy.typing import NDArray

from .. import _core
from .._interop import seeds
from .._interop.libraries import jax as adapter
from . import operations

# ---- Some dtypes travel as unsigned words. A callback narrows 64-bit types unless x64 is on, and
# in some releases misreads those of less than a byte. ----


def _is_wide(dtype: Any) -> bool:
    return dtype in (np.int64, np.uint64, np.float64, np.complex128)


def _is_narrow(dtype: Any) -> bool:
    return dtype != np.bool_ and _core.dtype(dtype).bits < 8


def _to_words(x: Any) -> Any:
    if x.dtype.name == "float4_e2m1fn":
        x = jax.lax.bitcast_convert_type(x, jnp.uint4)
    if _is_narrow(x.dtype):
        return x.astype(np.uint8)
    if not _is_wide(x.dtype):
        return x
    parts = [x.real, x.imag] if x.dtype == np.complex128 else [x]
    return jnp.concatenate([jax.lax.bitcast_convert_type(p, np.uint32) for p in parts], axis=-1)


def _from_words(words: Any, dtype: Any) -> Any:
    if dtype == np.complex128:
        return jax.lax.complex(
            *(_from_words(p, np.dtype(float)) for p in jnp.split(words, 2, axis=-1))
        )
    if dtype.name == "float4_e2m1fn":
        return jax.lax.bitcast_convert_type(words.astype(jnp.uint4), dtype)
    return jax.lax.bitcast_convert_type(words, dtype) if _is_wide(dtype) else words.astype(dtype)


def _host_to_words(x: NDArray[Any]) -> NDArray[Any]:
    if _is_wide(x.dtype):
        return x[..., None].view(np.uint32)
    return x.view(np.uint8) if _is_narrow(x.dtype) else x


def _host_from_words(words: Any, dtype: Any) -> NDArray[Any]:
    values: NDArray[Any] = np.asarray(words, order="C").view(dtype)
    return values[..., 0] if _is_wide(dtype) else values


def _words_like(shape: tuple[int, ...], dtype: Any) -> Any:
    if _is_wide(dtype):
        return jax.ShapeDtypeStruct((*shape, dtype.itemsize // 4), np.uint32)
    return jax.ShapeDtypeStruct(shape, np.uint8 if _is_narrow(dtype) else dtype)


# ---- The callback ----


def _draw_key(generator: Any) -> Any:
    """Draws when the program runs, and not once while it is traced."""

    def draw() -> NDArray[np.uint32]:
        return np.array(divmod(seeds.seed_from(generator, True), 2**32), np.uint32)

    return io_callback(draw, jax.ShapeDtypeStruct((2,), np.uint32), ordered=True)


def _split(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that are values of the program, and those that are fixed."""
    seed = options.get("seed")
    if options.get("rounding") != "stochastic":
        if not operations.is_jax_tracer(seed):
            seeds.seed_from(seed, False)  # checks its type
        options = {key: value for key, value in options.items() if key != "seed"}
    elif adapter.is_key(seed):
        options = {**options, "seed": adapter.key_words(seed)}
    elif seeds.is_generator(seed):
        options = {**options, "seed": _draw_key(seed)}
    elif seed is not None and not operations.is_jax_tracer(seed):
        options = {**options, "seed": _core.CastOptions(seed=seed).seed}
    arrays = {key: value for key, value in options.items() if isinstance(value, jax.Array)}
    return arrays, {key: value for key, value in options.items() if key not in arrays}


@jax.jit  # type: ignore[untyped-decorator]
def _varying_as(x: Any, result: Any) -> Any:
    """Compiles to nothing, but tells shard_map that `result` varies across devices like `x`."""
    return jnp.where(jax.lax.full_like(x, True, bool, shape=()), result, result)


def _call_back(name: str, dtype: Any, fixed: dict[str, Any], x: Any, arrays: dict[str, Any]) -> Any:
    dtypes = {key: value.dtype for key, value in {"x": x, **arrays}.items()}

    def on_host(words: dict[str, Any]) -> NDArray[Any]:
        values: dict[str, Any] = {key: _host_from_words(words[key], dtypes[key]) for key in words}
        if "seed" in values and values["seed"].ndim:
            values["seed"] = adapter.seed_of_words(values["seed"])
        source = values.pop("x")
        return _host_to_words(operations.run(name, source, fixed | values))

    # Scales, noise and the index in an error belong to one example of a vmap.
    batches = (
        name != "fake_quantize"
        and fixed["rounding"] != "stochastic"
        and fixed["overflow"] != "raise"
    )
    with adapter.enable_x64(True):
        inputs = {key: _to_words(value) for key, value in {"x": x, **arrays}.items()}
        words = jax.pure_callback(
            on_host,
            _words_like(x.shape, dtype),
            inputs,
            vmap_method="expand_dims" if batches else "sequential",
        )
        return _from_words(_varying_as(inputs["x"], words), dtype)


def _sharded_as(sharding: Any, function: Any) -> Any:
    """A callback runs on one device, so the compiler is left to gather and scatter its data."""

    def sharded(*arguments: Any) -> Any:
        with jax.sharding.use_abstract_mesh(sharding.mesh):
            return jax.sharding.auto_axes(function, out_sharding=sharding)(*arguments)

    return jax.jit(sharded)


def call(name: str, x: Any, options: dict[str, Any]) -> Any:
    if not isinstance(x, jax.Array):
        x = _core.from_literal(x).jax()
    dtype = operations.result_dtype(name, x, options)
    adapter.require_dtype(dtype)
    if dtype.name in ("int1", "uint1"):
        raise TypeError(f"JAX cannot compile a program that makes {dtype}")
    arrays, fixed = _split(options)
    call_back = partial(_call_back, name, dtype.dtype, fixed)
    if sharding := adapter.explicit_sharding(x):
        call_back = _sharded_as(sharding, call_back)
    convert = jax.custom_jvp(lambda x, arrays: call_back(x, arrays))

    @convert.defjvp  # type: ignore[untyped-decorator]
    def straight_through(primals: Any, tangents: Any) -> Any:
        if name == "astype":
            raise TypeError(
                "pyscalar.astype has no gradient; use pyscalar.round_to, which passes it straight "
                "through, or apply jax.lax.stop_gradient first"
            )
        with adapter.enable_x64(True):
            tangent = tangents[0].astype(dtype.dtype)
        return convert(*primals), tangent

    return convert(x, jax.lax.stop_gradient(arrays))
