"""To and from JAX. Imported only once a JAX object is in play or asked for."""

from typing import Any

import jax
import numpy as np

from . import _core
from ._core import Tensor
from ._devices import DeviceTensor
from ._hollow import on_host


def shape_of(x: Any) -> tuple[int, ...]:
    return tuple(x.shape)


def device_name(x: Any) -> str:
    return ",".join(f"{d.platform}:{d.id}" for d in sorted(x.devices(), key=lambda d: d.id))


def duplicate(x: Any) -> Any:
    return x  # it cannot change


def to_host(x: Any) -> Tensor:
    return _core.as_tensor(np.asarray(x))


def as_tensor(x: Any) -> Tensor:
    if isinstance(x, jax.core.Tracer):
        raise TypeError("a JAX tracer has no values yet; call pyscalar outside jit, grad and vmap")
    if not isinstance(x.dtype, np.dtype):
        raise TypeError(f"unsupported dtype {x.dtype}; see pyscalar.dtypes")
    if x.is_deleted():
        raise ValueError("this JAX array has been deleted, so it has no data behind it")
    if device_name(x) != "cpu:0":
        return DeviceTensor.of(x)
    return _core.reinterpret(to_host(x), x.dtype, x, True)


def why_not_writable(x: Any) -> str:
    return "an immutable JAX array"


def put(t: Tensor, place: Any) -> Any:
    """`t` on a device or sharding, or with None on the default device."""
    # JAX names the float6 types, but cannot make arrays of them.
    if not hasattr(jax.numpy, t.dtype.name) or t.dtype.bits == 6:
        raise TypeError(f"JAX has no arrays of dtype {t.dtype}")
    with jax.enable_x64(True):  # without it, JAX narrows 64-bit types silently
        return jax.device_put(on_host(t).numpy(), place, may_alias=True).block_until_ready()


def export(t: Tensor) -> Any:
    origin = t._origin
    return origin if isinstance(origin, jax.Array) and not origin.is_deleted() else put(t, None)


def like(result: Tensor, x: Any) -> Any:
    return put(result, x.sharding if x.committed else None)
