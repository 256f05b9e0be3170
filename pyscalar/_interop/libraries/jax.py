"""To and from JAX. Imported only once a JAX object is in play or asked for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.experimental
import numpy as np

from ... import _core
from ..._core import Tensor
from ..._tensors.devices import DeviceTensor
from ..._tensors.indirect import on_host, slices
from ..conversion import Conversion
from ..library import Framework

# Without it JAX narrows 64-bit types silently. It left jax.experimental in JAX 0.8.
enable_x64 = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64

# JAX may name these, but cannot make arrays of them.
_NAMED_ONLY = ("float6_e2m3fn", "float6_e3m2fn", "complex32", "bcomplex32")
_LARGEST_64_BIT_PRIME = 2**64 - 59


@contextmanager
def _eagerly() -> Iterator[None]:
    """Has JAX keep every dtype, and give arrays instead of tracers even inside jit."""
    with enable_x64(True), jax.ensure_compile_time_eval():
        yield


def require_dtype(dtype: _core.dtype) -> None:
    if not hasattr(jax.numpy, dtype.name) or dtype.name in _NAMED_ONLY:
        raise TypeError(f"JAX {jax.__version__} has no arrays of dtype {dtype}")


def explicit_sharding(x: Any) -> Any:
    """The sharding of `x` if that is part of its type, and otherwise None."""
    sharding = jax.typeof(x).sharding
    return sharding if jax.sharding.AxisType.Explicit in sharding.mesh.axis_types else None


def replicated(sharding: Any) -> Any:
    return jax.sharding.NamedSharding(sharding.mesh, jax.sharding.PartitionSpec())


def is_key(seed: Any) -> bool:
    """Whether `seed` is a typed key, or the pair of integers that jax.random.PRNGKey gives."""
    return isinstance(seed, jax.Array) and (
        jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key)
        or (seed.dtype, seed.shape) == (np.uint32, (2,))
    )


def key_words(key: Any) -> Any:
    words = jax.random.key_data(key)
    if words.ndim != 1:
        raise ValueError(f"seed must be one JAX key, not an array of shape {key.shape}")
    return words


def seed_of_words(words: Any) -> int:
    """jax.random.key(n) gives n. The longer keys of other generators are folded into 64 bits."""
    number = int.from_bytes(np.asarray(words).astype(">u4").tobytes())
    return number if number < 2**64 else number % _LARGEST_64_BIT_PRIME


class Jax(Framework):
    owns_its_cpus = True

    def owns(self, x: object) -> bool:
        return isinstance(x, jax.Array | jax.core.Tracer)

    def owns_device(self, device: object) -> bool:
        return isinstance(device, jax.Device)

    def device_name(self, x: Any) -> str:
        return ",".join(f"{d.platform}:{d.id}" for d in sorted(x.devices(), key=lambda d: d.id))

    def duplicate(self, x: Any) -> Any:
        return x  # it cannot change

    def select(self, x: Any, ranges: tuple[range, ...], shape: tuple[int, ...]) -> Any:
        with _eagerly():
            if explicit_sharding(x):  # a part seldom divides evenly among the devices
                return x.at[slices(ranges)].get(out_sharding=replicated(x.sharding)).reshape(shape)
            return x[slices(ranges)].reshape(shape)

    def transpose(self, x: Any) -> Any:
        with _eagerly():
            return x.T

    def to_host(self, x: Any) -> Tensor:
        return _core.as_tensor(np.asarray(x))

    def is_traced(self, x: Any) -> bool:
        return isinstance(x, jax.core.Tracer)

    def refuse_if_traced(self, x: Any) -> None:
        if self.is_traced(x):
            raise TypeError(
                "a JAX tracer has no values yet; only astype, round_to and fake_quantize work "
                "under jit, grad and vmap"
            )

    def read(self, x: Any, lasting: bool) -> Tensor:
        self.refuse_if_traced(x)
        if not isinstance(x.dtype, np.dtype):
            raise TypeError(f"unsupported dtype {x.dtype}; see pyscalar.dtypes")
        if x.is_deleted():
            raise ValueError("this JAX array has been deleted, so it has no data behind it")
        if self.device_name(x) != "cpu:0":
            return DeviceTensor.of(self, x)
        return _core.reinterpret(self.to_host(x), x.dtype, x, True)

    def why_not_writable(self, x: Any) -> str:
        return "an immutable JAX array"

    def put(self, t: Tensor, device: Any) -> Any:
        """`t` on a device or sharding, or with None on the default device."""
        require_dtype(t.dtype)
        with _eagerly():
            return jax.device_put(on_host(t).numpy(), device, may_alias=True).block_until_ready()

    def export(self, t: Tensor) -> Any:
        origin = t._origin
        return (
            origin
            if isinstance(origin, jax.Array) and not origin.is_deleted()
            else self.put(t, None)
        )

    def export_like(self, t: Tensor, x: Any) -> Any:
        if not x.committed:
            return self.put(t, None)
        has_mesh = isinstance(x.sharding, jax.sharding.NamedSharding)
        return self.put(t, replicated(x.sharding) if has_mesh else min(x.devices(), key=str))

    def convert(self, x: Any, conversion: Conversion) -> Any:
        return self.put(conversion.apply(x), x.sharding if x.committed else None)

    def seed_source(self, seed: Any) -> Callable[[], int] | None:
        self.refuse_if_traced(seed)
        if not is_key(seed):
            return None
        with _eagerly():
            words = key_words(seed)
        return lambda: seed_of_words(words)


LIBRARY = Jax()
