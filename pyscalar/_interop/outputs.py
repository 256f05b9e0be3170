"""Hands results to the library or the device that the caller asked for."""

from typing import Any

import numpy as np

from .. import _core
from .._core import CastOptions, Tensor
from .._tensors.devices import DeviceTensor, MetaTensor
from .._tensors.indirect import TensorHolder
from .registry import framework_of_device, library_named, library_of


def astype(x: Any, dtype: _core.dtype, options: CastOptions) -> Any:
    """For everything but NumPy arrays, which the extension does by itself."""
    if library := library_of(x):
        return library.astype(x, dtype, options)
    if isinstance(x, MetaTensor):
        return MetaTensor(dtype, x.shape, False)
    if isinstance(x, DeviceTensor):
        return DeviceTensor.of(x._library, astype(x._origin, dtype, options))
    result = _core.converted(x, dtype, options)
    if isinstance(x, TensorHolder):
        return x._holding(result)
    return result.numpy()[()] if isinstance(x, np.generic) else result


def export(t: Tensor, library: str) -> Any:
    return library_named(library).export(t)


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
