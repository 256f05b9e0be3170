import builtins
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType
from typing import (
    Any,
    ClassVar,
    Literal,
    Self,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    TypeVar,
    final,
    overload,
    type_check_only,
)

import numpy as np
from numpy.typing import NDArray

from ._tensors.indirect import Overflow, Rounding

_T = TypeVar("_T")
_Bool: TypeAlias = builtins.bool
_DType: TypeAlias = dtype
_Number: TypeAlias = complex | np.generic
_Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Index: TypeAlias = SupportsIndex | slice | EllipsisType | None
_Specials: TypeAlias = Literal["ieee", "fn", "fnuz", "finite", "p3109"]

@type_check_only
class _Facts:
    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> Literal["b", "i", "u", "f", "c"]: ...
    @property
    def bits(self) -> int: ...
    @property
    def min(self) -> float: ...
    @property
    def max(self) -> float: ...
    @property
    def eps(self) -> float: ...
    @property
    def smallest_normal(self) -> float: ...
    @property
    def smallest_subnormal(self) -> float: ...
    @property
    def exponent_bits(self) -> int: ...
    @property
    def mantissa_bits(self) -> int: ...
    @property
    def bias(self) -> int: ...
    @property
    def has_inf(self) -> _Bool: ...
    @property
    def has_nan(self) -> _Bool: ...

@final
class FloatFormat(_Facts):
    def __new__(
        cls,
        exponent_bits: int,
        mantissa_bits: int,
        *,
        bias: int | None = None,
        specials: _Specials = "ieee",
        subnormals: _Bool = True,
    ) -> Self: ...
    @property
    def specials(self) -> _Specials: ...
    @property
    def subnormals(self) -> _Bool: ...

@final
class dtype(_Facts):
    def __new__(cls, spec: object) -> Self: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def _part(self) -> _DType: ...
    @property
    def _xla(self) -> tuple[str, int, int] | None: ...

class Tensor:
    __hash__: ClassVar[None]  # type: ignore[assignment]
    def __new__(cls, dtype: object, shape: _Shape, wrapped: _Bool, /) -> Self: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def dtype(self) -> _DType: ...
    @property
    def device(self) -> str: ...
    @property
    def is_wrapped_number(self) -> _Bool: ...
    @property
    def is_sparse(self) -> _Bool: ...
    @property
    def is_quantized(self) -> _Bool: ...
    @property
    def _readonly(self) -> _Bool: ...
    @property
    def _origin(self) -> Any: ...
    @property
    def T(self) -> Tensor: ...
    @property
    def __numpy_dtype__(self) -> np.dtype[Any]: ...
    def item(self, *index: SupportsIndex | tuple[SupportsIndex, ...]) -> Any: ...
    def tolist(self) -> Any: ...
    def numpy(self) -> NDArray[Any]: ...
    def torch(self) -> Any: ...
    def jax(self) -> Any: ...
    def tobytes(self, packed: _Bool = False) -> bytes: ...
    def __array__(self, dtype: Any = None, copy: _Bool | None = None) -> NDArray[Any]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: _Bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def __eq__(self, other: object, /) -> Any: ...
    def __ne__(self, other: object, /) -> Any: ...
    def __getitem__(self, key: _Index | tuple[_Index, ...], /) -> Tensor: ...
    def __iter__(self) -> Iterator[Tensor]: ...
    def __reversed__(self) -> Iterator[Tensor]: ...
    def __contains__(self, value: object, /) -> _Bool: ...
    def __len__(self) -> int: ...
    def __bool__(self) -> _Bool: ...
    def __int__(self) -> int: ...
    def __index__(self) -> int: ...
    def __float__(self) -> float: ...
    def __complex__(self) -> complex: ...
    def __bytes__(self) -> bytes: ...
    def _repr_html_(self) -> str: ...

dtypes: tuple[dtype, ...]
bool: dtype
int1: dtype
int2: dtype
int4: dtype
int8: dtype
int16: dtype
int32: dtype
int64: dtype
uint1: dtype
uint2: dtype
uint4: dtype
uint8: dtype
uint16: dtype
uint32: dtype
uint64: dtype
float16: dtype
bfloat16: dtype
float32: dtype
float64: dtype
float8_e4m3fn: dtype
float8_e4m3fnuz: dtype
float8_e5m2: dtype
float8_e5m2fnuz: dtype
float8_e4m3: dtype
float8_e3m4: dtype
float8_e4m3b11fnuz: dtype
float8_e8m0fnu: dtype
float6_e2m3fn: dtype
float6_e3m2fn: dtype
float4_e2m1fn: dtype
complex32: dtype
bcomplex32: dtype
complex64: dtype
complex128: dtype

def item(x: object, *index: SupportsIndex | tuple[SupportsIndex, ...]) -> Any: ...
def frombuffer(
    buffer: object,
    dtype: object,
    shape: _Shape | None = None,
    *,
    offset: int = 0,
    packed: _Bool = False,
) -> Tensor: ...
def scalar_to_tensor(value: _Number, device: object = "cpu") -> Tensor: ...
def wrapped_scalar_tensor(value: _Number, device: object = "cpu") -> Tensor: ...
def scalar_tensor(
    value: _Number,
    dtype: object = None,
    device: object = "cpu",
    *,
    rounding: Rounding | None = None,
    overflow: Overflow = "raise",
    seed: Any = None,
) -> Tensor: ...
def scalar_fill(
    x: _T,
    value: _Number,
    *,
    rounding: Rounding | None = None,
    overflow: Overflow = "raise",
    seed: Any = None,
) -> _T: ...
def result_type(*operands: object, rules: Literal["torch", "numpy", "jax"] = "torch") -> dtype: ...
def set_num_threads(n: int) -> None: ...
def get_num_threads() -> int: ...
def config() -> dict[str, Any]: ...

# For the package's own modules.
@final
class CastOptions:
    def __new__(
        cls,
        rounding: Rounding | None = None,
        overflow: Overflow = "default",
        seed: Any = None,
    ) -> Self: ...
    @property
    def rounding(self) -> Rounding | None: ...
    @property
    def overflow(self) -> Overflow: ...
    @property
    def seed(self) -> int: ...

def empty(dtype: object, shape: _Shape, /) -> Tensor: ...
def from_bytes(
    data: Tensor, dtype: object, shape: _Shape, packed: _Bool = False, wrapped: _Bool = False, /
) -> Tensor: ...
def reinterpret(
    t: Tensor, dtype: object, origin: object = None, readonly: _Bool = False, /
) -> Tensor: ...
def permute(t: Tensor, axes: Sequence[int], /) -> Tensor: ...
def row_major(t: Tensor, /) -> Tensor: ...
def cpu_quota(root: str, /) -> int | None: ...
def next_values(x: Tensor, toward: Tensor, /) -> Tensor: ...
def spacings(x: Tensor, /) -> Tensor: ...
def rounded_integer(
    n: int, format: object, options: CastOptions, shape: _Shape, index: int, /
) -> float: ...
def check_rounding(format: object, dtype: object, /) -> None: ...
def rounded(
    x: object,
    format: object,
    dtype: object,
    options: CastOptions,
    full_shape: _Shape = ...,
    corner: _Shape = ...,
    /,
) -> Tensor: ...

# Conversion, other libraries and the callbacks.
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
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
    seed: Any = None,
) -> Tensor: ...
@overload
def from_literal(
    literal: object,
    dtype: object = None,
    *,
    out: _T,
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
    seed: Any = None,
) -> _T: ...
@overload
def astype(
    x: NDArray[Any],
    dtype: object,
    *,
    out: None = None,
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
    seed: Any = None,
) -> NDArray[Any]: ...
@overload
def astype(
    x: Tensor,
    dtype: object,
    *,
    out: None = None,
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
    seed: Any = None,
) -> Tensor: ...
@overload
def astype(
    x: object,
    dtype: object,
    *,
    out: object = None,
    rounding: Rounding | None = None,
    overflow: Overflow = "default",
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

# Lists and sparse tensors.
_SparseParts: TypeAlias = tuple[Tensor, Tensor, tuple[int, ...], _Bool]
# The same with a Tensor of indices for each axis, and then the axis that is compressed, or -1.
_StoredParts: TypeAlias = tuple[tuple[Tensor, ...], Tensor, tuple[int, ...], _Bool, int]

def find_leaves(nested: object, /) -> tuple[list[Any], tuple[int, ...], list[Any]]: ...
def from_leaves(
    leaves: list[Any], shape: _Shape, dtype: object, options: CastOptions, /
) -> Tensor: ...
def sparse_check(parts: _SparseParts, /) -> None: ...
def sparse_item(parts: _SparseParts, /) -> Any: ...
def sparse_coordinates(parts: _StoredParts, /) -> Tensor: ...
def sparse_coalesce(parts: _SparseParts | _StoredParts, /) -> tuple[Tensor, Tensor]: ...
def sparse_to_dense(
    dst: Tensor, parts: _SparseParts | _StoredParts, options: CastOptions, /
) -> None: ...

# Decoding quantized tensors.
_Plane: TypeAlias = tuple[Tensor, str, int, Tensor | None]
_Request: TypeAlias = tuple[Tensor, CastOptions, tuple[Sequence[int], Sequence[int]] | None]

def decode_planar(
    request: _Request,
    geometry: tuple[_Shape, _Bool, _Shape, Tensor | None],
    planes: tuple[_Plane, _Plane, _Plane | None, str, str],
    outer_scales: tuple[_Plane | None, int, _Bool, float],
    /,
) -> None: ...
def decode_ggml(
    request: _Request, number: int, shape: _Shape, blocks: Tensor, grid: Tensor | None, /
) -> None: ...
def ggml_types() -> tuple[tuple[str, int, int, int, _Bool], ...]: ...
def check_scales(scales: Tensor, /) -> None: ...
def check_zero_points(zeros: Tensor, codes: object, fractional: _Bool, /) -> None: ...

# Quantizing.
def quantize_groups(
    src: Tensor,
    rule: str,
    group: _Shape,
    dtype: _DType,
    codes: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    options: CastOptions,
    divide: _Bool,
    global_scale: Tensor | None = None,
    /,
) -> None: ...
def quantize_ggml(src: Tensor, type: str, blocks: Tensor, /) -> None: ...
def quantize_by_table(src: Tensor, table: Tensor, codes: Tensor, scale: Tensor, /) -> None: ...

# Comparing.
def ulp_distance(a: Tensor, b: Tensor, /) -> Tensor: ...

# A rule, and one piece each of actual, expected and atol. csrc/python/api/compare.c lays out the
# results, which the records in pyscalar/_compare/ read.
_Pieces: TypeAlias = tuple[tuple[Any, ...], object, object, object]

def count_mismatches(pieces: _Pieces, /) -> int: ...
def compare_figures(pieces: _Pieces, /) -> tuple[Any, ...]: ...
def compare_survey(
    pieces: _Pieces, shape: Sequence[int], corner: Sequence[int], max_abs: float, rms: float, /
) -> tuple[Any, ...]: ...
def summarize(x: object, /) -> tuple[Any, ...]: ...

# Checkpoint files.
def map_file(descriptor: int, n_bytes: int, companion: object = None, /) -> object: ...
def mapped_bytes(file: object, offset: int, n_bytes: int, /) -> Tensor: ...
def gguf_skip_value(header: memoryview, type: int, offset: int, /) -> int: ...

# XLA's formats.
_Parsed: TypeAlias = tuple[Tensor, tuple[int, ...], bytes | None] | list[_Parsed] | str

def module_language(text: str | bytes | memoryview, /) -> str | None: ...
def parse_text(text: str | bytes | memoryview, /) -> _Parsed: ...
def parse_module(
    text: str | bytes | memoryview, /
) -> list[tuple[bytes, bytes, _Parsed | None]]: ...
def print_text(parts: tuple[str | Tensor, ...], /) -> str: ...
def split_message(message: Tensor, /) -> dict[int, list[Tensor]]: ...
def decode_varints(dst: Tensor, data: Tensor, /) -> None: ...
def encode_varints(t: Tensor, /) -> bytes: ...
