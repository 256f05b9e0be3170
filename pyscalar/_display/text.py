"""Tensors as plain text."""

import math
from typing import Any

import numpy as np

from .. import _core
from .._core import Tensor
from .._tensors.devices import DeviceTensor, MetaTensor
from .._tensors.indirect import on_host
from .._tensors.quantized import QuantizedTensor
from .._tensors.sparse import SparseTensor

_MOST_SHOWN = 1000
# To show a larger tensor from another device would mean copying it all.
MOST_FETCHED = 1 << 16


def number_text(value: Any) -> str:
    """The shortest text that gives a NumPy scalar back, or a narrower float back in float32."""
    dtype = _core.dtype(value.dtype)
    if dtype.kind in "fc" and dtype._part.bits <= 32:
        return str(_core.astype(value, "float32" if dtype.kind == "f" else "complex64"))
    return str(_core.item(value))


def values_text(t: Tensor, prefix: str = "") -> str:
    """Nested brackets, with the middle of each long axis left out."""
    array = on_host(t).numpy()
    if array.size > _MOST_SHOWN and math.prod(min(n, 6) for n in t.shape) > 2 * _MOST_SHOWN:
        first, last = (array[(i,) * t.ndim] for i in (0, -1))
        return f"[{number_text(first)}, ..., {number_text(last)}]"
    if not t.ndim:
        return number_text(array[()])
    return np.array2string(
        array, separator=", ", prefix=prefix, threshold=_MOST_SHOWN, formatter={"all": number_text}
    )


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
        flags.update(is_quantized=True, axis=t.axis, block=t.block)
    return {name: value for name, value in flags.items() if value is not None}


def tensor_repr(t: Tensor) -> str:
    indent = " " * len("Tensor(")
    if isinstance(t, SparseTensor | QuantizedTensor):
        names = ("indices", "values") if t.is_sparse else ("data", "scale", "zero_point")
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
