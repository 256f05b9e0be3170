"""SciPy's sparse arrays and matrices."""

from typing import Any

import numpy as np

from ... import _core
from ..._tensors.sparse import SparseTensor, from_axes
from ..conversion import Conversion, ElementwiseConversion
from ..library import Library
from ..protocols import is_from


def _require_dtype(dtype: _core.dtype) -> None:
    if dtype.dtype.isbuiltin != 1 or dtype is _core.float16:
        raise TypeError(f"SciPy's sparse arrays have no dtype {dtype}; use from_literal")


class SciPy(Library):
    def owns(self, x: object) -> bool:
        return is_from(x, "scipy.sparse", "sparray", "spmatrix")

    def read(self, x: Any, lasting: bool) -> SparseTensor:
        form, shape = x.format, x.shape
        if form in ("csr", "csc") and len(shape) == 2:
            nnz = x.indptr.item(-1)  # the arrays may have room for more
            indices, values = x.indices[:nnz], x.data[:nnz]
            if form == "csr":
                return from_axes((x.indptr, indices), values, shape, lasting, compressed_axis=0)
            return from_axes((indices, x.indptr), values, shape, lasting, compressed_axis=1)
        coo = x.tocoo(copy=False)
        return from_axes(coo.coords, coo.data, shape, lasting)

    def why_not_writable(self, x: Any) -> str:
        return f"a {type(x).__name__}"

    def export_like(self, t: _core.Tensor, x: Any) -> Any:
        _require_dtype(t.dtype)
        return type(x)(t.numpy()) if t.ndim == 2 else t.numpy()

    def convert(self, x: Any, conversion: Conversion) -> Any:
        _require_dtype(conversion.dtype)
        merged = self.read(x, False).coalesce()
        coords = tuple(merged.indices.numpy())
        if not isinstance(conversion, ElementwiseConversion):
            values = conversion.apply(merged).numpy()[coords]
        elif conversion.options.rounding == "stochastic" or conversion.options.overflow == "raise":
            # The noise, and the index in an error, are those of the dense array.
            indices = _core.as_tensor(np.ravel_multi_index(coords, x.shape))
            values = conversion.apply_to_entries(merged.values, x.shape, indices).numpy()
        else:
            values = conversion.apply(merged.values).numpy()
        coo = type(x.tocoo(copy=False))((values, coords), shape=x.shape)
        return coo.asformat(x.format)


LIBRARY = SciPy()
