# ruff: noqa: F405
"""The boundary between tensors and numbers: any dtype, any layout, one correct rounding."""

from . import _core, _hooks, testing
from ._compare import *  # noqa: F403
from ._core import (
    Tensor,
    as_tensor,
    astype,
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
from ._files import *  # noqa: F403
from ._files.xla.literal import Literal, Snapshot
from ._formats import *  # noqa: F403
from ._quantize import *  # noqa: F403
from ._tensors.quantized import QuantizedTensor, quantized_tensor
from ._tensors.sparse import sparse_coo_tensor
from ._training import *  # noqa: F403

__version__ = "0.1.0"


def _offer_pool(threadpoolctl: object) -> None:
    from ._interop.threadpools import register

    register(threadpoolctl, __version__)


_core.set_callbacks(_hooks.callbacks)
_hooks.after_import("threadpoolctl", _offer_pool)

# The dtypes are attributes too. They are not in __all__, where `bool` would hide the built-in.
globals().update({name: value for name, value in vars(_core).items() if isinstance(value, dtype)})

__all__ = [
    "Literal",
    "QuantizedTensor",
    "Snapshot",
    "Tensor",
    "as_tensor",
    "astype",
    "config",
    "dtype",
    "dtypes",
    "from_literal",
    "frombuffer",
    "get_num_threads",
    "item",
    "load",
    "quantize",
    "quantize_mx",
    "quantized_tensor",
    "result_type",
    "scalar_fill",
    "scalar_tensor",
    "scalar_to_tensor",
    "schemes",
    "set_num_threads",
    "sparse_coo_tensor",
    "testing",
    "wrapped_scalar_tensor",
]
