"""Tensors as plain text."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import Tensor
from .._quant.tensor import QuantizedTensor
from .._tensors.devices import DeviceTensor, MetaTensor
from .._tensors.indirect import NUMPY_DTYPES, on_host
from .._tensors.sparse import SparseTensor

# The edges of a tensor of high rank are many. Past this many, only its two ends are shown.
_MOST_EDGE_VALUES = 2000
# While these print options have NumPy's defaults, a number gets all the digits that identify it.
_DEFAULT_STYLE = {
    "precision": 8,
    "floatmode": "maxprec",
    "suppress": False,
    "sign": "-",
    "nanstr": "nan",
    "infstr": "inf",
    "formatter": None,
}
# To show a larger tensor from another device would mean copying it all.
MOST_FETCHED = 1 << 16


def number_text(value: Any) -> str:
    """The shortest text that gives a NumPy scalar back, or a narrower float back in float32."""
    dtype = _core.dtype(value.dtype)
    if dtype.kind in "fc" and dtype._part.bits <= 32:
        return str(_core.from_literal(value, NUMPY_DTYPES[dtype.kind]).numpy()[()])
    return str(_core.item(value))


def _edges(t: Tensor, count: int, key: tuple[slice, ...] = ()) -> NDArray[Any]:
    """`count` values from both ends of each axis, and one between them where NumPy puts "..."."""
    axis = len(key)
    if axis == t.ndim:
        return t[key].numpy()
    if t.shape[axis] <= 2 * count:
        return _edges(t, count, (*key, slice(None)))
    ends = slice(count + 1), slice(-count, None)
    return np.concatenate([_edges(t, count, (*key, end)) for end in ends], axis)


def _array_text(array: NDArray[Any], **options: Any) -> str:
    current: Any = np.get_printoptions()
    if all(current[name] == default for name, default in _DEFAULT_STYLE.items()):
        options["formatter"] = {"all": number_text}
    elif (dtype := _core.dtype(array.dtype)).dtype.isbuiltin != 1:
        # NumPy applies its options only to its own dtypes.
        array = _core.from_literal(array, NUMPY_DTYPES[dtype.kind]).numpy()
    return np.array2string(array, separator=", ", **options)


def values_text(t: Tensor, prefix: str = "") -> str:
    """Nested brackets, shortened as NumPy's print options say. Only what is shown is read."""
    if isinstance(t, DeviceTensor):
        t = on_host(t)
    options = np.get_printoptions()
    if t.size <= options["threshold"]:
        return _array_text(t[...].numpy(), prefix=prefix)
    count = max(options["edgeitems"], 1)
    if t.ndim > 2 and math.prod(min(n, 2 * count) for n in t.shape) > _MOST_EDGE_VALUES:
        first, last = (_array_text(t[(i,) * t.ndim].numpy()) for i in (0, -1))
        return f"[{first}, ..., {last}]"
    return _array_text(_edges(t, count), prefix=prefix, threshold=0, edgeitems=count)


def flags_of(t: Tensor) -> dict[str, object]:
    """What sets a tensor apart from a plain dense one on the CPU."""
    flags: dict[str, object] = {}
    if t.device != "cpu":
        flags["device"] = t.device
    if t.is_wrapped_number:
        flags["is_wrapped_number"] = True
    if isinstance(t, SparseTensor):
        flags.update(is_sparse=True, nnz=t.nnz, is_coalesced=t.is_coalesced)
    if isinstance(t, QuantizedTensor):
        flags.update(is_quantized=True, scheme=t.scheme, axis=t.axis, block=t.block)
    return {name: value for name, value in flags.items() if value is not None}


def tensor_repr(t: Tensor) -> str:
    indent = " " * len("Tensor(")
    if isinstance(t, SparseTensor):
        names = ("indices", "values")
        body = f",\n{indent}".join(
            f"{name}={values_text(getattr(t, name), f'{indent}{name}=')}" for name in names
        )
    elif isinstance(t, MetaTensor) or (isinstance(t, DeviceTensor) and t.size > MOST_FETCHED):
        body = "..."
    else:
        body = values_text(t, indent)
    facts = [f"dtype={t.dtype}", f"shape={t.shape}"]
    facts += [f"{name}={value!r}" for name, value in flags_of(t).items()]
    separator = f",\n{indent}" if "\n" in body else ", "
    return f"Tensor({body}{separator}{', '.join(facts)})"


def tensor_format(t: Tensor, spec: str) -> str:
    if not t.ndim and not isinstance(t, MetaTensor):
        return format(t.item(), spec)
    if spec:
        raise TypeError(f"format spec {spec!r} needs a 0-d Tensor, not one of shape {t.shape}")
    return str(t)
