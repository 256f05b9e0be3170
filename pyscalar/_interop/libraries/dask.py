"""Dask arrays. A conversion stays lazy."""

from __future__ import annotations

import math
import sys
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._tensors.indirect import dense
from ..library import Library
from ..protocols import from_protocols, is_from


@cache
def _let_chunks_travel() -> None:
    """distributed sends most dtypes by their type string, but NumPy cannot read back those of
    float8_e5m2 and complex32, and the cluster then hangs. This has it pickle such arrays."""
    from distributed.protocol.numpy import serialize_numpy_ndarray
    from distributed.protocol.serialize import dask_serialize

    def serialize(x: NDArray[Any], context: Any = None) -> Any:
        if x.dtype.isbuiltin == 2 and x.dtype.kind != "V":
            raise NotImplementedError  # its way of passing to the next serializer
        return serialize_numpy_ndarray(x, context=context)

    dask_serialize.register(np.ndarray, serialize)


def _convert_chunk(
    dtype: _core.dtype, options: _core.CastOptions, chunk: object, block_info: Any = None
) -> NDArray[Any]:
    if "distributed" in sys.modules:
        _let_chunks_travel()
    source, info = dense(chunk), block_info[0]
    target = _core.empty(dtype, source.shape)
    if any(map(math.isnan, info["shape"])):
        _core.convert(target, source, options)
    else:
        corner = [start for start, _ in info["array-location"]]
        _core.convert(target, source, options, info["shape"], corner)
    return target.numpy()


class Dask(Library):
    def owns(self, x: object) -> bool:
        return is_from(x, "dask.array", "Array")

    def as_tensor(self, x: Any) -> _core.Tensor | NDArray[Any]:
        return from_protocols(x, None)

    def why_not_writable(self, x: Any) -> str:
        return "a lazy Dask array"

    def astype(self, x: Any, dtype: _core.dtype, options: _core.CastOptions) -> Any:
        if options.rounding == "stochastic" and any(map(math.isnan, x.shape)):
            raise ValueError(
                "stochastic rounding needs known chunk sizes: call compute_chunk_sizes()"
            )
        # Converting nothing raises and warns now about the dtypes, as the chunks would later.
        _core.converted(np.empty(0, x.dtype), dtype, options)
        meta = np.empty((0,) * x.ndim, dtype.dtype)
        return x.map_blocks(partial(_convert_chunk, dtype, options), dtype=meta.dtype, meta=meta)


LIBRARY = Dask()
