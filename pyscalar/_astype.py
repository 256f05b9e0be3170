"""astype for everything but NumPy arrays: the result goes back to the library it came from."""

from __future__ import annotations

import math
import secrets
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._devices import DeviceTensor, MetaTensor
from ._hollow import dense
from ._inputs import framework_of, is_from, is_scipy
from ._sparse import from_scipy
from ._xla.literal import Literal

if TYPE_CHECKING:
    from ._core import _Options


def _convert(x: object, dtype: _core.dtype, options: _Options) -> _core.Tensor:
    rounding, overflow, seed = options
    return _core.from_literal(x, dtype, rounding=rounding, overflow=overflow, seed=seed)


def _convert_chunk(
    dtype: _core.dtype, options: _Options, chunk: object, block_info: Any = None
) -> NDArray[Any]:
    source, info = dense(chunk), block_info[0]
    target = _core.empty(dtype, source.shape)
    if any(map(math.isnan, info["shape"])):
        _core.convert(target, source, options)
    else:
        corner = [start for start, _ in info["array-location"]]
        _core.convert(target, source, options, info["shape"], corner)
    return target.numpy()


def _dask(x: Any, dtype: _core.dtype, options: _Options) -> Any:
    rounding, overflow, seed = options
    if rounding == "stochastic":
        if any(map(math.isnan, x.shape)):
            raise ValueError(
                "stochastic rounding needs known chunk sizes: call compute_chunk_sizes()"
            )
        options = (rounding, overflow, secrets.randbits(64) if seed is None else seed)
    # Converting nothing raises and warns now, for the dtypes, as the chunks would later.
    _convert(np.empty(0, x.dtype), dtype, options)
    meta = np.empty((0,) * x.ndim, dtype.dtype)
    return x.map_blocks(partial(_convert_chunk, dtype, options), dtype=meta.dtype, meta=meta)


def _scipy(x: Any, dtype: _core.dtype, options: _Options) -> Any:
    if dtype.dtype.isbuiltin != 1 or dtype is _core.float16:
        raise TypeError(f"SciPy's sparse arrays have no dtype {dtype}; use from_literal")
    merged = from_scipy(x).coalesce()
    values = _convert(merged.values, dtype, options).numpy()
    coo = type(x.tocoo(copy=False))((values, tuple(merged.indices.numpy())), shape=x.shape)
    return coo.asformat(x.format)


def astype(x: Any, dtype: _core.dtype, options: _Options) -> Any:
    if is_from(x, "dask.array", "Array"):
        return _dask(x, dtype, options)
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
