"""What a file in libraries/ provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from .._core import Tensor
from .conversion import Conversion


class Library(ABC):
    """How to read the arrays of one library, and how to hand results back to it."""

    @abstractmethod
    def owns(self, x: object) -> bool:
        """Whether `x` is one of this library's arrays."""

    @abstractmethod
    def read(self, x: Any, lasting: bool) -> Tensor | NDArray[Any]:
        """The values of `x`, in place if possible.

        A `lasting` view may outlive the call, so the library must never free the memory under it.
        """

    @abstractmethod
    def convert(self, x: Any, conversion: Conversion) -> Any:
        """`x` converted, as an array of this library on the same device."""

    @abstractmethod
    def export_like(self, t: Tensor, x: Any) -> Any:
        """A CPU Tensor of any shape, as the kind of array that `x` is and on its device."""

    @abstractmethod
    def why_not_writable(self, x: Any) -> str | None:
        """Ends the sentence "the target cannot be written in place: it is", if that is so."""

    def read_for_indexing(self, x: Any) -> Tensor | NDArray[Any]:
        """As `read`, when only a small part of `x` will be used."""
        return self.read(x, False)

    def read_for_writing(self, x: Any) -> Tensor | NDArray[Any]:
        return self.read(x, False)

    def mark_written(self, x: Any) -> None:  # noqa: B027
        """Tells the library that `x` was written in place."""

    def shape_of(self, x: Any) -> tuple[int, ...]:
        return tuple(x.shape)

    def refuse_if_traced(self, x: Any) -> None:  # noqa: B027
        """Raises if `x` stands for values that a compiled program will only have later."""

    def owns_device(self, device: object) -> bool:
        return False

    def seed_source(self, seed: object) -> Callable[[], int] | None:
        """A function that gives a seed, if `seed` is a generator or a key of this library."""
        return None


class Framework(Library):
    """A library whose arrays may be on other devices."""

    # Whether its CPU devices are places of its own, rather than names for plain host memory.
    owns_its_cpus = False

    @abstractmethod
    def device_name(self, x: Any) -> str:
        """Where `x` is, as Tensor.device gives it."""

    @abstractmethod
    def is_traced(self, x: Any) -> bool:
        """Whether `x` only stands for values, which the library's own operations can take."""

    @abstractmethod
    def duplicate(self, x: Any) -> Any:
        """A copy of `x` on the same device."""

    @abstractmethod
    def select(self, x: Any, ranges: tuple[range, ...], shape: tuple[int, ...]) -> Any:
        """The elements at one range of indices along each axis, in `shape`, on the same device."""

    @abstractmethod
    def transpose(self, x: Any) -> Any:
        """`x` with its axes reversed."""

    @abstractmethod
    def to_host(self, x: Any) -> Tensor:
        """A copy of `x` in CPU memory."""

    @abstractmethod
    def export(self, t: Tensor) -> Any:
        """`t` as an array of this library, sharing memory if possible."""

    @abstractmethod
    def put(self, t: Tensor, device: Any) -> Any:
        """`t` as an array of this library on a device."""
