"""The pickled forms.

Every pickle is a call of `restore` in this module, with a version, a kind and fields. Stored
pickles depend on all of those: to change a kind's fields, add a version and keep the old reader.
"""

import pickle
from collections.abc import Callable
from types import UnionType
from typing import Any

import numpy as np

from . import _core
from ._core import Tensor
from ._files import Literal
from ._quant.schemes import find_scheme
from ._quant.tensor import QuantizedTensor, axis_and_block, wrap
from ._tensors.devices import MetaTensor
from ._tensors.indirect import on_host
from ._tensors.sparse import SparseTensor, sparse_coo_tensor

VERSION = 3

_Reduced = tuple[Callable[..., Any], tuple[Any, ...]]


def _reduced(kind: str, *fields: object) -> _Reduced:
    return restore, (VERSION, kind, *fields)


def reduce(x: _core.dtype | _core.FloatFormat | Tensor | Literal, protocol: int) -> _Reduced:
    if isinstance(x, _core.FloatFormat):
        facts = x.exponent_bits, x.mantissa_bits, x.bias, x.specials, x.subnormals
        return _reduced("float format", *facts)
    if isinstance(x, _core.dtype):
        return _reduced("dtype", x.name)
    return _reduce_tensor(x, protocol) if isinstance(x, Tensor) else _reduce_literal(x)


def _reduce_tensor(t: Tensor, protocol: int) -> _Reduced:
    if isinstance(t, SparseTensor):
        return _reduced("sparse", t.indices, t.values, t.shape, t.is_coalesced)
    if isinstance(t, QuantizedTensor):
        return _reduced(*t._storage.pickled())
    if isinstance(t, MetaTensor):
        return _reduced("meta", t.dtype.name, t.shape, t.is_wrapped_number)
    data: object
    if protocol >= 5:
        flat = _core.row_major(on_host(t))
        data = pickle.PickleBuffer(_core.from_bytes(flat, _core.uint8, t.size * t.dtype.itemsize))
    else:
        data = bytearray(t.tobytes())
    return _reduced("dense", t.dtype.name, t.shape, t.is_wrapped_number, data)


def _reduce_literal(x: Literal) -> _Reduced:
    if x.elements is not None:
        return _reduced("literal outline", *x._outline())
    if x._tensor is None:
        return _reduced("bare literal", x._kind)
    return _reduced("literal", x._physical(), x.shape, x.minor_to_major, x._shape_proto)


def _dense(dtype: str, shape: tuple[int, ...], wrapped: bool, data: Any) -> Tensor:
    return _core.from_bytes(
        _core.as_tensor(np.frombuffer(data, np.uint8)), dtype, shape, False, wrapped
    )


def _field(value: object, kind: type | UnionType) -> Any:
    """Checks a field that is kept as it is, and would otherwise fail only when it is used."""
    if not isinstance(value, kind):
        raise ValueError(f"the pickle is damaged: it has a stray {type(value).__name__}")
    return value


def _literal(data: Any, shape: Any, minor_to_major: Any, shape_proto: Any) -> Literal:
    literal = Literal(data, _field(data, Tensor).dtype, shape, minor_to_major)
    literal._shape_proto = _field(shape_proto, bytes | None)
    return literal


def _float_format(exponent: int, mantissa: int, bias: int, specials: Any, subnormals: bool) -> Any:
    return _core.FloatFormat(
        exponent, mantissa, bias=bias, specials=specials, subnormals=subnormals
    )


def _quantized(
    data: Any,
    scale: Any,
    zero_point: Any,
    axis: Any,
    block: Any,
    scheme: Any = None,
    global_scale: Any = None,
) -> QuantizedTensor:
    """Version 1 has no scheme or global scale."""
    data, scale, zero_point = (on_host(_field(t, Tensor)) for t in (data, scale, zero_point))
    axis, block = axis_and_block(axis, block, data.ndim)
    if global_scale is not None:
        global_scale = on_host(_field(global_scale, Tensor))
    row = None if scheme is None else find_scheme(_field(scheme, str))
    return wrap(data, scale, zero_point, axis, block, row, global_scale)


def _planar(layout: str, arguments: Any) -> QuantizedTensor:
    from ._quant.layouts import planar_tensor

    scheme = find_scheme(_field(_field(arguments, dict).get("scheme"), str))
    return planar_tensor(layout, **{**arguments, "scheme": scheme})


def _planar_2(layout: str, arguments: Any) -> QuantizedTensor:
    """Version 2 gave the bits beside the scheme, and had a layout for each formula."""
    arguments = {name: x for name, x in _field(arguments, dict).items() if name != "bits"}
    if layout == "modelopt_fp4":
        arguments["scheme"] = "nvfp4_modelopt"
    renamed = {"modelopt_fp4": "fp4", "bnb8": "plain", "mlx": "packed"}
    return _planar(renamed.get(layout, layout), arguments)


def _ggml(
    type_name: str, data: Tensor, shape: tuple[int, ...], global_scale: Any = None
) -> QuantizedTensor:
    from ._quant.ggml import ggml_tensor

    return ggml_tensor(type_name, data, shape, global_scale)


_VERSION_1: dict[str, Callable[..., Any]] = {
    "dtype": _core.dtype,
    "dense": _dense,
    "meta": MetaTensor,
    "sparse": lambda i, v, shape, merged: sparse_coo_tensor(i, v, shape, is_coalesced=merged),
    "quantized": _quantized,
    "literal": _literal,
    "tuple literal": Literal._tuple,
    "bare literal": Literal._bare,
}
_VERSION_2: dict[str, Callable[..., Any]] = {
    **_VERSION_1,
    "float format": _float_format,
    "planar": _planar_2,
    "ggml": _ggml,
    "literal outline": Literal._from_outline,
}
_VERSION_3: dict[str, Callable[..., Any]] = {
    **_VERSION_2,
    "planar": _planar,
    "transposed": lambda original: _field(original, QuantizedTensor).T,
}
_READERS = {1: _VERSION_1, 2: _VERSION_2, 3: _VERSION_3}


def restore(version: int, kind: str, *fields: Any) -> Any:
    reader = _READERS.get(version, {}).get(kind)
    if reader is None:
        raise ValueError(
            f"cannot read a pickled {kind!r} of format version {version!r}: "
            f"this pyscalar reads up to version {VERSION}"
        )
    try:
        return reader(*fields)
    except (AttributeError, LookupError) as error:
        raise ValueError(f"the pickle is damaged: its {kind!r} has a malformed field") from error
