"""Tensors on the meta device, and on devices that torch or JAX owns."""

from typing import Any, Protocol, Self

from .._core import Tensor, from_bytes, row_major
from .indirect import IndirectTensor, on_host


class DeviceOwner(Protocol):
    """What a DeviceTensor needs from the library of its array."""

    def shape_of(self, x: Any) -> tuple[int, ...]: ...
    def device_name(self, x: Any) -> str: ...
    def duplicate(self, x: Any) -> Any: ...
    def select(self, x: Any, ranges: tuple[range, ...], shape: tuple[int, ...]) -> Any: ...
    def transpose(self, x: Any) -> Any: ...
    def to_host(self, x: Any) -> Tensor: ...
    def export(self, t: Tensor) -> Any: ...


class OffHostTensor(IndirectTensor):
    """A dense Tensor whose data is not in CPU memory."""

    @property
    def strides(self) -> tuple[int, ...]:
        strides, step = [], self.dtype.itemsize
        for length in reversed(self.shape):
            strides.append(step)
            step *= max(length, 1)
        return tuple(reversed(strides))

    def _values(self) -> Tensor:
        return self._host()


class MetaTensor(OffHostTensor):
    """A dtype and a shape, with no data."""

    @property
    def device(self) -> str:
        return "meta"

    @property
    def _refusal(self) -> str:
        return "a Tensor on the meta device has no data"

    def _host(self) -> Tensor:
        raise RuntimeError(self._refusal)

    def _selected(self, ranges: tuple[range, ...], shape: tuple[int, ...]) -> Tensor:
        return MetaTensor(self.dtype, shape, False)

    def _transposed(self) -> Tensor:
        return MetaTensor(self.dtype, self.shape[::-1], False)


class DeviceTensor(OffHostTensor):
    """A torch or JAX array on one of that library's devices."""

    _library: DeviceOwner
    _array: Any

    @classmethod
    def of(cls, library: DeviceOwner, array: Any, wrapped: bool = False) -> Self:
        t = cls(array.dtype, library.shape_of(array), wrapped)
        t._library, t._array = library, array
        return t

    @property
    def _origin(self) -> Any:
        return self._array

    @property
    def device(self) -> str:
        return self._library.device_name(self._array)

    @property
    def _refusal(self) -> str:
        return f"this Tensor is on {self.device}; use pyscalar.from_literal to copy it to the CPU"

    def _host(self) -> Tensor:
        return self._library.to_host(self._array)

    def _part(self, ranges: tuple[range, ...]) -> Tensor:
        return on_host(self._selected(ranges, tuple(map(len, ranges))))

    def _selected(self, ranges: tuple[range, ...], shape: tuple[int, ...]) -> Tensor:
        if self.dtype.bits < 8:  # the libraries pack these, and cannot index all of them
            part = row_major(super()._part(ranges))
            return from_bytes(part, self.dtype, shape)
        return self.of(self._library, self._library.select(self._array, ranges, shape))

    def _transposed(self) -> Tensor:
        if self.dtype.bits < 8:
            return super()._transposed()
        return self.of(self._library, self._library.transpose(self._array))

    def __dlpack__(self, **options: Any) -> Any:
        return self._library.export(self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, number = self._array.__dlpack_device__()
        return kind, number

    def __deepcopy__(self, memo: object = None) -> Self:
        return self.of(self._library, self._library.duplicate(self._array), self.is_wrapped_number)

    __copy__ = __deepcopy__
