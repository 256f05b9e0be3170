"""How much error the way that a tensor is stored accounts for."""

import math

import numpy as np

from .. import _core
from .._core import Tensor
from .._tensors.indirect import boxes
from .tensor import QuantizedTensor

_DB_PER_BIT = 20 * math.log10(2)
# Outliers, and methods that give up a weight's accuracy for its layer's, cost up to this much.
_MARGIN_DB = 8


def _of_floats(dtype: _core.dtype) -> float:
    """Nearest rounding of values that are spread evenly over their logarithms."""
    return _DB_PER_BIT * (dtype.mantissa_bits + 1) + 7.4


def usual_snr_db(t: Tensor) -> float:
    """The signal-to-noise ratio of bell-shaped weights that are stored as this tensor is."""
    if t.dtype.kind == "f":
        return _of_floats(t.dtype)
    if not isinstance(t, QuantizedTensor) or not t.size:
        return math.inf
    scheme = t._storage.scheme
    has_own_bits = scheme.codes == "ggml" or t.dtype.bits < scheme.bits
    bits = 8 * t.nbytes / t.size if has_own_bits else scheme.bits
    return _DB_PER_BIT * (bits - 1)


def _snr_db_of_steps(t: Tensor) -> float:
    """What the steps between integer codes give, which an outlier can make far coarser."""
    if not isinstance(t, QuantizedTensor) or t.dtype.kind == "f":
        return math.inf
    scheme, scale = t._storage.scheme, t.scale
    if scale is None or scheme.constant or scheme.codes == "table":
        return math.inf
    with np.errstate(all="ignore"):
        noise = np.square(_core.from_literal(scale, _core.float64).numpy()).mean() / 12
        parts = (t._part(box).numpy() for box in boxes(t.shape, 1 << 20))
        signal = sum(np.square(x, dtype=np.float64).sum() for x in parts) / t.size
        return float(10 * np.log10(signal / noise))


def is_far_worse(snr_db: float, *tensors: Tensor) -> bool:
    """Whether the storage of none of these tensors explains so low a ratio."""
    if snr_db < 1:  # zeros in place of the values would give 0 dB
        return True
    limit = snr_db + _MARGIN_DB
    return not any(usual_snr_db(t) <= limit or _snr_db_of_steps(t) <= limit for t in tensors)
