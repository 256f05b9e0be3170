"""SciPy's sparse arrays and matrices."""

from typing import Any

import numpy as np

from ... import _core
from ..._tensors.sparse import SparseTensor, sparse_coo_tensor
from ..library import Library
from ..protocols import is_from


class SciPy(Library):
    def owns(self, x: object) -> bool:
        return is_from(x, "scipy.sparse", "sparray", "spmatrix")

    def as_tensor(self, x: Any) -> SparseTensor:
        coo = x.tocoo(copy=False)
        return sparse_coo_tensor(np.array(coo.coords, dtype=np.int64), coo.data, coo.shape)

    def why_not_writable(self, x: Any) -> str:
        return f"a {type(x).__name__}"

    def astype(self, x: Any, dtype: _core.dtype, options: _core.CastOptions) -> Any:
        if dtype.dtype.isbuiltin != 1 or dtype is _core.float16:
            raise TypeError(f"SciPy's sparse arrays have no dtype {dtype}; use from_literal")
        merged = self.as_tensor(x).coalesce()
        values = _core.converted(merged.values, dtype, options).numpy()
        coo = type(x.tocoo(copy=False))((values, tuple(merged.indices.numpy())), shape=x.shape)
        return coo.asformat(x.format)


LIBRARY = SciPy()
