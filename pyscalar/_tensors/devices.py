"""Tensors on the meta device, and on devices that torch or JAX owns."""

from importlib import import_module
from typing import Any, Self

from ._core import Tensor
from ._hollow import HollowTensor
from ._inputs import framework_of, is_from


class OffHostTensor(HollowTensor):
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


class DeviceTensor(OffHostTensor):
    """A torch or JAX array on one of that library's devices."""

    _array: Any

    @classmethod
    def of(cls, array: Any, wrapped: bool = False) -> Self:
        t = cls(array.dtype, framework_of(array).shape_of(array), wrapped)
        t._array = array
        return t

    @property
    def _origin(self) -> Any:
        return self._array

    @property
    def device(self) -> str:
        return str(framework_of(self._array).device_name(self._array))

    @property
    def _refusal(self) -> str:
        return f"this Tensor is on {self.device}; use pyscalar.from_literal to copy it to the CPU"

    def _host(self) -> Tensor:
        host: Tensor = framework_of(self._array).to_host(self._array)
        return host

    def __dlpack__(self, **options: Any) -> Any:
        return framework_of(self._array).export(self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, number = self._array.__dlpack_device__()
        return kind, number

    def __deepcopy__(self, memo: object = None) -> Self:
        return self.of(framework_of(self._array).duplicate(self._array), self.is_wrapped_number)

    __copy__ = __deepcopy__


def place(t: Tensor, device: Any) -> Tensor:
    """Moves a new CPU Tensor to a device."""
    if is_from(device, "jax", "Device"):
        return DeviceTensor.of(import_module("pyscalar._jax").put(t, device), t.is_wrapped_number)
    if not isinstance(device, str) and not is_from(device, "torch", "device"):
        raise TypeError(f"device must be a string, a torch.device or a jax.Device, not {device!r}")
    name = str(device)
    if name in ("cpu", "cpu:0"):
        return t
    if name == "meta":
        return MetaTensor(t.dtype, t.shape, t.is_wrapped_number)
    try:
        array = import_module("pyscalar._torch").put(t, device)
    except (ImportError, RuntimeError, AssertionError) as error:  # torch asserts without CUDA
        raise RuntimeError(f"device {name!r} is not available: {error}") from error
    return DeviceTensor.of(array, t.is_wrapped_number)
