import builtins
from collections.abc import Sequence
from typing import (
    Any,
    ClassVar,
    Literal,
    Self,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    final,
    type_check_only,
)

import numpy as np
from numpy.typing import NDArray

from ._stubs_compare import *  # noqa: F403
from ._stubs_decode import *  # noqa: F403
from ._stubs_decode import _QuantizedParts as _QuantizedParts
from ._stubs_files import *  # noqa: F403
from ._stubs_frameworks import *  # noqa: F403
from ._stubs_frameworks import _Callbacks as _Callbacks
from ._stubs_quantize import *  # noqa: F403
from ._stubs_speed import *  # noqa: F403
from ._stubs_speed import _SparseParts as _SparseParts
from ._stubs_xla import *  # noqa: F403
from ._stubs_xla import _Parsed as _Parsed

_T = TypeVar("_T")
_Bool: TypeAlias = builtins.bool
_DType: TypeAlias = dtype
_Number: TypeAlias = complex | np.generic
_Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Rounding: TypeAlias = Literal[
    "nearest_even",
    "nearest_away",
    "toward_zero",
    "toward_positive",
    "toward_negative",
    "stochastic",
]
_Overflow: TypeAlias = Literal["default", "saturate", "raise"]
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
    def _mantissa_bits(self) -> int: ...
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
    def item(self) -> Any: ...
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

def item(x: object) -> Any: ...
def scalar_to_tensor(value: _Number, device: object = "cpu") -> Tensor: ...
def wrapped_scalar_tensor(value: _Number, device: object = "cpu") -> Tensor: ...
def scalar_tensor(
    value: _Number,
    dtype: object = None,
    device: object = "cpu",
    *,
    rounding: _Rounding | None = None,
    overflow: _Overflow = "raise",
    seed: int | None = None,
) -> Tensor: ...
def scalar_fill(
    x: _T,
    value: _Number,
    *,
    rounding: _Rounding | None = None,
    overflow: _Overflow = "raise",
    seed: int | None = None,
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
        rounding: _Rounding | None = None,
        overflow: _Overflow = "default",
        seed: int | None = None,
    ) -> Self: ...
    @property
    def rounding(self) -> _Rounding | None: ...
    @property
    def overflow(self) -> _Overflow: ...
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
