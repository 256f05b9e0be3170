"""The conversions that answer in the caller's library, and that work in its training code.

torch.compile traces this file, so it keeps to plain Python.
"""

import sys
from typing import Any, overload

import numpy as np

from .. import _core
from .._formats import round_values
from .._tensors.indirect import Overflow, Rounding, Seed

__all__ = ["astype", "fake_quantize", "round_to"]

_Array = np.ndarray[Any, np.dtype[Any]]


def _call(name: str, x: object, options: dict[str, Any]) -> Any:
    torch: Any = sys.modules.get("torch")
    if hasattr(torch, "Tensor") and isinstance(x, torch.Tensor):
        from . import torch_ops

        return torch_ops.call(name, x, options)

    from . import operations

    if any(map(operations.is_jax_tracer, (x, *options.values()))):
        from . import jax_ops

        return jax_ops.call(name, x, options)
    return operations.run(name, x, options)


@overload
def astype(
    x: _Array,
    dtype: object,
    *,
    out: None = None,
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
    seed: Seed = None,
) -> _Array: ...
@overload
def astype(
    x: _core.Tensor,
    dtype: object,
    *,
    out: None = None,
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
    seed: Seed = None,
) -> _core.Tensor: ...
@overload
def astype(
    x: object,
    dtype: object,
    *,
    out: object = None,
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
    seed: Seed = None,
) -> Any: ...
def astype(
    x: object,
    dtype: object,
    *,
    out: object = None,
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
    seed: Seed = None,
) -> Any:
    """Convert `x` to `dtype`, rounding once, and hand it back in its library and on its device.

    x: any tensor-like. A Dask array stays lazy. A list, a Python number or an object of a
        library that pyscalar does not know gives a Tensor.
    out, rounding, overflow, seed: as in from_literal.

    It works inside torch.compile, make_fx, jax.jit and jax.vmap, but records no gradient:
    a torch result is detached, and jax.grad raises TypeError. round_to passes gradients
    through. Raises TypeError if the library of `x` lacks `dtype`.
    """
    result = _core.try_astype(x, dtype, out, rounding, overflow, seed)
    if result is not None:
        return result
    options = {"dtype": dtype, "rounding": rounding, "overflow": overflow, "seed": seed}
    return _call("astype", x, options)


@overload
def round_to(
    x: _Array,
    format: object,
    *,
    dtype: object = None,
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
    seed: Seed = None,
) -> _Array: ...
@overload
def round_to(
    x: object,
    format: object,
    *,
    dtype: object = None,
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
    seed: Seed = None,
) -> Any: ...
def round_to(
    x: object,
    format: object,
    *,
    dtype: object = None,
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
    seed: Seed = None,
) -> Any:
    """Round `x` once to the values of a float format, and keep them in a wider dtype.

    x: any tensor-like. The result is in its library and on its device, as with astype.
    format: a float dtype, or a format from float_format such as tf32.
    dtype: that of the result; by default that of `x`.
    rounding, overflow, seed: as in astype.

    In torch and JAX the gradient passes straight through, as if nothing were rounded. It works
    inside torch.compile, make_fx, jax.jit and jax.vmap. Raises TypeError if `dtype` cannot hold
    every value of `format`.
    """
    if type(x) is np.ndarray and (seed is None or type(seed) is int):  # nothing to look up or trace
        return round_values(x, format, dtype, _core.CastOptions(rounding, overflow, seed)).numpy()
    options = {"dtype": dtype, "rounding": rounding, "overflow": overflow, "seed": seed}
    return _call("round_to", x, {"format": format, **options})


@overload
def fake_quantize(x: _Array, scheme: object, **options: Any) -> _Array: ...
@overload
def fake_quantize(x: object, scheme: object, **options: Any) -> Any: ...
def fake_quantize(x: object, scheme: object, **options: Any) -> Any:
    """Quantize `x` and convert it back, to see what a quantized model would compute with.

    x: any tensor-like. The result has its dtype, library and device.
    scheme: a name from pyscalar.schemes, or the dtype of the codes.
    options: quantize's, such as `scale`, `axis`, `block`, `rounding` and `seed`.

    In torch and JAX the gradient passes straight through to `x`, also where a value was clamped,
    and `scale` gets none. It works inside torch.compile, make_fx, jax.jit and jax.vmap. Raises
    what quantize raises.
    """
    return _call("fake_quantize", x, {"scheme": scheme, **options})
