"""A conversion as a value, which each library applies to its own arrays in its own way."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from .. import _core
from .._core import CastOptions, Tensor


@dataclass(frozen=True)
class Conversion(ABC):
    """Gives a new CPU Tensor of `dtype`, with the shape of its source."""

    dtype: _core.dtype

    @abstractmethod
    def apply(self, x: object) -> Tensor:
        """Converts all of a tensor-like."""


@dataclass(frozen=True)
class ElementwiseConversion(Conversion):
    """Each result depends only on its own element and index, so the work can be split."""

    options: CastOptions

    @abstractmethod
    def apply_to_chunk(self, chunk: Tensor, shape: Sequence[int], corner: Sequence[int]) -> Tensor:
        """Converts the part of an array of `shape` that starts at `corner`."""

    @abstractmethod
    def apply_to_entries(self, values: Tensor, shape: Sequence[int], indices: Tensor) -> Tensor:
        """Converts the elements at some row-major `indices` of an array of `shape`."""


class Cast(ElementwiseConversion):
    """What astype does."""

    def apply(self, x: object) -> Tensor:
        return _core.converted(x, self.dtype, self.options)

    def apply_to_chunk(self, chunk: Tensor, shape: Sequence[int], corner: Sequence[int]) -> Tensor:
        result = _core.empty(self.dtype, chunk.shape)
        _core.convert(result, chunk, self.options, shape, corner)
        return result

    def apply_to_entries(self, values: Tensor, shape: Sequence[int], indices: Tensor) -> Tensor:
        return _core.converted_entries(values, self.dtype, self.options, shape, indices)
