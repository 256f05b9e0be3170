"""Hands results to the library or the device that the caller asked for."""

from typing import Any

import numpy as np

from .._core import Tensor
from .._tensors.devices import DeviceTensor, MetaTensor
from .._tensors.indirect import TensorHolder
from .conversion import Conversion
from .registry import framework_of_device, library_named, library_of


def convert(x: Any, conversion: Conversion) -> Any:
    """`x` converted, and handed back as the kind of object that it is."""
    if library := library_of(x):
        return library.convert(x, conversion)
    if isinstance(x, MetaTensor):
        return MetaTensor(conversion.dtype, x.shape, False)
    if isinstance(x, DeviceTensor):
        return DeviceTensor.of(x._library, convert(x._origin, conversion))
    result = conversion.apply(x)
    if isinstance(x, TensorHolder):
        return x._holding(result)
    if isinstance(x, np.generic):
        return result.numpy()[()]
    return result.numpy() if isinstance(x, np.ndarray) else result


def like(x: Any, result: Tensor) -> Any:
    """A new CPU Tensor of any shape, handed back as the kind of object that `x` is."""
    if library := library_of(x):
        return library.export_like(result, x)
    if isinstance(x, DeviceTensor):
        return DeviceTensor.of(x._library, like(x._origin, result))
    if isinstance(x, TensorHolder) and x._array().ndim == result.ndim:
        return x._holding(result)
    if isinstance(x, np.ndarray):
        return result.numpy() if result.ndim else result.numpy()[()]
    return result


def place(t: Tensor, device: Any) -> Tensor:
    """Moves a new CPU Tensor to a device. A device given as a string is torch's."""
    framework = framework_of_device(device)
    if not framework and not isinstance(device, str):
        raise TypeError(f"device must be a string, a torch.device or a jax.Device, not {device!r}")
    name = str(device)
    if name in ("cpu", "cpu:0") and not (framework and framework.owns_its_cpus):
        return t
    if name == "meta":
        return MetaTensor(t.dtype, t.shape, t.is_wrapped_number)
    try:
        owner = framework or library_named("torch")
        return DeviceTensor.of(owner, owner.put(t, device), t.is_wrapped_number)
    except (ImportError, RuntimeError, AssertionError) as error:  # torch asserts without CUDA
        raise RuntimeError(f"device {name!r} is not available: {error}") from error
