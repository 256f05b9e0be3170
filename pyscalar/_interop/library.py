"""What a file in libraries/ provides."""

from abc import ABC, abstractmethod
from typing import Any

from numpy.typing import NDArray

from .. import _core
from .._core import CastOptions, Tensor


class Library(ABC):
    """How to read the arrays of one library, and how to hand results back to it."""

    @abstractmethod
    def owns(self, x: object) -> bool:
        """Whether `x` is one of this library's arrays."""

    @abstractmethod
    def as_tensor(self, x: Any) -> Tensor | NDArray[Any]:
        """The values of `x`, in place if possible."""

    @abstractmethod
    def astype(self, x: Any, dtype: _core.dtype, options: CastOptions) -> Any:
        """`x` converted, as an array of this library."""

    @abstractmethod
    def why_not_writable(self, x: Any) -> str | None:
        """Ends the sentence "the target cannot be written in place: it is", if that is so."""

    def shape_of(self, x: Any) -> tuple[int, ...]:
        return tuple(x.shape)

    def mark_written(self, x: Any) -> None:  # noqa: B027
        """Tells the library that `x` was written in place."""

    def owns_device(self, device: object) -> bool:
        return False


class Framework(Library):
    """A library whose arrays may be on other devices."""

    # Whether its CPU devices are places of its own, rather than names for plain host memory.
    owns_its_cpus = False

    @abstractmethod
    def device_name(self, x: Any) -> str: ...

    @abstractmethod
    def duplicate(self, x: Any) -> Any:
        """A copy of `x` on the same device."""

    @abstractmethod
    def to_host(self, x: Any) -> Tensor: ...

    @abstractmethod
    def export(self, t: Tensor) -> Any:
        """`t` as an array of this library, sharing memory if possible."""

    @abstractmethod
    def put(self, t: Tensor, device: Any) -> Any:
        """`t` as an array of this library on a device."""
