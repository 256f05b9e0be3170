"""To and from JAX. Imported only once a JAX object is in play or asked for."""

from typing import Any

import jax
import numpy as np

from ... import _core
from ..._core import CastOptions, Tensor
from ..._tensors.devices import DeviceTensor
from ..._tensors.indirect import on_host
from ..library import Framework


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

    def to_host(self, x: Any) -> Tensor:
        return _core.as_tensor(np.asarray(x))

    def as_tensor(self, x: Any) -> Tensor:
        if isinstance(x, jax.core.Tracer):
            raise TypeError(
                "a JAX tracer has no values yet; call pyscalar outside jit, grad and vmap"
            )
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
        # JAX names the float6 types, but cannot make arrays of them.
        if not hasattr(jax.numpy, t.dtype.name) or t.dtype.bits == 6:
            raise TypeError(f"JAX has no arrays of dtype {t.dtype}")
        with jax.enable_x64(True):  # without it, JAX narrows 64-bit types silently
            return jax.device_put(on_host(t).numpy(), device, may_alias=True).block_until_ready()

    def export(self, t: Tensor) -> Any:
        origin = t._origin
        return (
            origin
            if isinstance(origin, jax.Array) and not origin.is_deleted()
            else self.put(t, None)
        )

    def astype(self, x: Any, dtype: _core.dtype, options: CastOptions) -> Any:
        return self.put(_core.converted(x, dtype, options), x.sharding if x.committed else None)


LIBRARY = Jax()
