# ruff: noqa: F401, I001
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict, overload

import numpy as np
from numpy.typing import NDArray

from ._core import CastOptions, Tensor, _Bool, _DType, _Overflow, _Rounding, _Shape, _T

class _Callbacks(TypedDict):
    as_source: Callable[[Any], Tensor | NDArray[Any]]
    as_lasting_source: Callable[[Any], Tensor | NDArray[Any]]
    as_target: Callable[[Any], Tensor | NDArray[Any]]
    mark_written: Callable[[Any], None]
    item: Callable[[Any], Any]
    promotion_facts: Callable[[Any, _Bool], tuple[object, int, _Bool]]
    to_array: Callable[[Tensor, Any, _Bool | None], NDArray[Any]]
    equals: Callable[[Tensor, object, _Bool], Any]
    from_nested: Callable[[object, _DType, CastOptions], Tensor]
    split_integer: Callable[[int], tuple[_Bool, int, int, int, int, str]]
    seed_from: Callable[[Any, _Bool], int]
    astype: Callable[[object, object, Any, Any, object], Any]
    place: Callable[[Tensor, Any], Tensor]
    dtype_name: Callable[[Any], str]
    export: Callable[[Tensor, str], Any]
    tensor_repr: Callable[[Tensor], str]
    tensor_format: Callable[[Tensor, str], str]
    tensor_html: Callable[[Tensor], str]
    reduce: Callable[[Any, int], tuple[Any, ...]]

@overload
def from_literal(
    literal: object,
    dtype: object = None,
    *,
    out: None = None,
    rounding: _Rounding | None = None,
    overflow: _Overflow = "default",
    seed: Any = None,
) -> Tensor: ...
@overload
def from_literal(
    literal: object,
    dtype: object = None,
    *,
    out: _T,
    rounding: _Rounding | None = None,
    overflow: _Overflow = "default",
    seed: Any = None,
) -> _T: ...
@overload
def astype(
    x: NDArray[Any],
    dtype: object,
    *,
    out: None = None,
    rounding: _Rounding | None = None,
    overflow: _Overflow = "default",
    seed: Any = None,
) -> NDArray[Any]: ...
@overload
def astype(
    x: Tensor,
    dtype: object,
    *,
    out: None = None,
    rounding: _Rounding | None = None,
    overflow: _Overflow = "default",
    seed: Any = None,
) -> Tensor: ...
@overload
def astype(
    x: object,
    dtype: object,
    *,
    out: object = None,
    rounding: _Rounding | None = None,
    overflow: _Overflow = "default",
    seed: Any = None,
) -> Any: ...
def as_tensor(x: object) -> Tensor: ...
def borrow(x: object, /) -> Tensor: ...
def converted_entries(
    values: Tensor,
    dtype: object,
    options: CastOptions,
    full_shape: _Shape,
    indices: Tensor,
    format: object = ...,
    /,
) -> Tensor: ...
def view_torch(
    x: object, dtype: object, address: int, shape: _Shape, strides: _Shape, /
) -> Tensor: ...
def converted(x: object, dtype: object, options: CastOptions, /) -> Tensor: ...
def convert(
    dst: Tensor,
    src: Tensor,
    options: CastOptions,
    full_shape: _Shape = ...,
    corner: _Shape = ...,
    /,
) -> None: ...
def from_dlpack(capsule: object, /) -> Tensor: ...
def register_torch(*facts: object) -> None: ...
def set_callbacks(make_table: Callable[[], _Callbacks], /) -> None: ...
def reduce(x: object, /) -> tuple[Any, ...]: ...
