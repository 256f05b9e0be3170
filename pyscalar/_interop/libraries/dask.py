"""Dask arrays. A conversion stays lazy."""

from __future__ import annotations

import math
import sys
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._tensors.indirect import IndirectTensor, dense, slices
from ..conversion import Conversion, ElementwiseConversion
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


def _convert_chunk(conversion: Conversion, chunk: object, block_info: Any = None) -> NDArray[Any]:
    if "distributed" in sys.modules:
        _let_chunks_travel()
    shape, location = block_info[0]["shape"], block_info[0]["array-location"]
    if not isinstance(conversion, ElementwiseConversion) or any(map(math.isnan, shape)):
        return conversion.apply(chunk).numpy()
    return conversion.apply_to_chunk(dense(chunk), shape, [start for start, _ in location]).numpy()


class _Uncomputed(IndirectTensor):
    """A Dask array that computes only the chunks which an index reaches."""

    _array: Any

    def _part(self, ranges: tuple[range, ...]) -> _core.Tensor:
        return dense(self._array[slices(ranges)])


class Dask(Library):
    def owns(self, x: object) -> bool:
        return is_from(x, "dask.array", "Array")

    def read(self, x: Any, lasting: bool) -> _core.Tensor | NDArray[Any]:
        return from_protocols(x)

    def read_for_indexing(self, x: Any) -> _core.Tensor | NDArray[Any]:
        if any(map(math.isnan, x.shape)):
            return self.read(x, False)
        t = _Uncomputed(x.dtype, x.shape, False)
        t._array = x
        return t

    def why_not_writable(self, x: Any) -> str:
        return "a lazy Dask array"

    def export_like(self, t: _core.Tensor, x: Any) -> Any:
        return sys.modules["dask.array"].from_array(t.numpy())

    def convert(self, x: Any, conversion: Conversion) -> Any:
        if not isinstance(conversion, ElementwiseConversion):
            x = x.rechunk(-1)
        elif conversion.options.rounding == "stochastic" and any(map(math.isnan, x.shape)):
            raise ValueError(
                "stochastic rounding needs known chunk sizes: call compute_chunk_sizes()"
            )
        else:  # Converting nothing raises and warns now, as the chunks would later.
            conversion.apply(np.empty(0, x.dtype))
        meta = np.empty((0,) * x.ndim, conversion.dtype.dtype)
        return x.map_blocks(partial(_convert_chunk, conversion), dtype=meta.dtype, meta=meta)


LIBRARY = Dask()
