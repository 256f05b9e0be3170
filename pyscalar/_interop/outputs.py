"""astype for everything but NumPy arrays: the result goes back to the library it came from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._devices import DeviceTensor, MetaTensor
from ._inputs import framework_of, is_from, is_scipy
from ._sparse import from_scipy
from ._xla.literal import Literal

if TYPE_CHECKING:
    from ._core import _Options


def _convert(x: object, dtype: _core.dtype, options: _Options) -> _core.Tensor:
    rounding, overflow, seed = options
    return _core.from_literal(x, dtype, rounding=rounding, overflow=overflow, seed=seed)


def _scipy(x: Any, dtype: _core.dtype, options: _Options) -> Any:
    if dtype.dtype.isbuiltin != 1 or dtype is _core.float16:
        raise TypeError(f"SciPy's sparse arrays have no dtype {dtype}; use from_literal")
    merged = from_scipy(x).coalesce()
    values = _convert(merged.values, dtype, options).numpy()
    coo = type(x.tocoo(copy=False))((values, tuple(merged.indices.numpy())), shape=x.shape)
    return coo.asformat(x.format)


def astype(x: Any, dtype: _core.dtype, options: _Options) -> Any:
    if is_from(x, "dask.array", "Array"):
        from ._dask import convert_lazily

        return convert_lazily(x, dtype, options)
    if is_scipy(x):
        return _scipy(x, dtype, options)
    if isinstance(x, MetaTensor):
        return MetaTensor(dtype, x.shape, False)
    if isinstance(x, DeviceTensor):
        return DeviceTensor.of(astype(x._origin, dtype, options))
    if framework := framework_of(x):
        if getattr(x, "is_meta", False):
            return MetaTensor(dtype, framework.shape_of(x), False).torch()
        return framework.like(_convert(x, dtype, options), x)
    result = _convert(x, dtype, options)
    if isinstance(x, Literal):
        return Literal.from_array(result, x.minor_to_major)
    return result.numpy()[()] if isinstance(x, np.generic) else result
