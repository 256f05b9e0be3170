"""Open any tensor or quantized checkpoint, convert it exactly, and learn whether it is right.

Start with `load` and `save` for files, `astype` and `from_literal` for conversions, `quantize` for
quantization, and `compare` and `testing.assert_close` for checking results.
"""

from . import _startup  # isort: skip  # noqa: F401
from . import _core, _hooks, _methods, testing
from ._compare import Comparison, Comparisons, Mismatch, Summaries, Summary, compare, describe
from ._core import (
    Tensor,
    as_tensor,
    config,
    dtype,
    dtypes,
    from_literal,
    frombuffer,
    get_num_threads,
    item,
    result_type,
    scalar_fill,
    scalar_tensor,
    scalar_to_tensor,
    set_num_threads,
    wrapped_scalar_tensor,
)
from ._files import Checkpoint, Literal, Snapshot, load, save
from ._files.matching import Matches, match
from ._formats import FloatFormat, bits, float_format, nextafter, spacing, tf32
from ._library import get_include
from ._linalg import Probe, from_blocked, matmul, probe, to_blocked, units
from ._quant import quantize, quantize_mx, schemes
from ._quant.tensor import QuantizedTensor, quantized_tensor
from ._reference import Reference, may_round, reference
from ._tensors.sparse import SparseTensor, sparse_coo_tensor
from ._training import astype, fake_quantize, round_to

__version__ = "0.3.0"


def _offer_pool(threadpoolctl: object) -> None:
    from ._interop.threadpools import register

    register(threadpoolctl, __version__)


_methods.add_to_tensor()
_core.set_callbacks(_hooks.callbacks)
_hooks.after_import("threadpoolctl", _offer_pool)

# The dtypes are attributes too. They are not in __all__, where `bool` would hide the built-in.
globals().update({name: value for name, value in vars(_core).items() if isinstance(value, dtype)})

__all__ = [
    "Checkpoint",
    "Comparison",
    "Comparisons",
    "FloatFormat",
    "Literal",
    "Matches",
    "Mismatch",
    "Probe",
    "QuantizedTensor",
    "Reference",
    "Snapshot",
    "SparseTensor",
    "Summaries",
    "Summary",
    "Tensor",
    "as_tensor",
    "astype",
    "bits",
    "compare",
    "config",
    "describe",
    "dtype",
    "dtypes",
    "fake_quantize",
    "float_format",
    "from_blocked",
    "from_literal",
    "frombuffer",
    "get_include",
    "get_num_threads",
    "item",
    "load",
    "match",
    "matmul",
    "may_round",
    "nextafter",
    "probe",
    "quantize",
    "quantize_mx",
    "quantized_tensor",
    "reference",
    "result_type",
    "round_to",
    "save",
    "scalar_fill",
    "scalar_tensor",
    "scalar_to_tensor",
    "schemes",
    "set_num_threads",
    "spacing",
    "sparse_coo_tensor",
    "testing",
    "tf32",
    "to_blocked",
    "units",
    "wrapped_scalar_tensor",
]
