"""The Literal class."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import _core
from ..._core import Tensor
from ..._tensors.indirect import TensorHolder, dense

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ..._core import _Parsed


def _checked_order(minor_to_major: Iterable[int] | None, ndim: int) -> tuple[int, ...]:
    if minor_to_major is None:
        return tuple(reversed(range(ndim)))
    order = tuple(map(operator.index, minor_to_major))
    if sorted(order) != list(range(ndim)):
        raise ValueError(
            f"bad layout: minor_to_major {order[:65]} is not a permutation of {ndim} axes"
        )
    return order


def _bytes_of(data: Any) -> Tensor:
    """The memory of a contiguous buffer, in the order in which it lies."""
    if not isinstance(data, bytes | bytearray):
        array = np.asarray(data if isinstance(data, np.ndarray | Tensor) else memoryview(data))
        if array.dtype.hasobject:
            raise TypeError("an array of objects has no bytes to view")
        if not array.flags.c_contiguous and not array.flags.f_contiguous:
            raise ValueError("a Literal views a contiguous buffer; use Literal.from_array")
        data = array if array.flags.c_contiguous else array.T
    return _core.as_tensor(np.frombuffer(data, np.uint8))


def xla_facts(dtype: _core.dtype) -> tuple[str, int, int]:
    """XLA's name, PrimitiveType and LiteralProto field for a dtype."""
    if dtype._xla is None:
        raise TypeError(f"XLA has no element type for {dtype}")
    return dtype._xla


class Literal(TensorHolder):
    """An XLA literal: an array in some layout, a tuple of literals, or a token.

    The constructor views the bytes of any contiguous buffer. `minor_to_major` lists the axes from
    fastest to slowest, and defaults to row-major. With `packed`, sub-byte elements share bytes,
    the first in the lowest bits, and are copied out.
    """

    __module__ = "pyscalar"

    _kind = "array"
    _tensor: Tensor | None = None
    _order: tuple[int, ...] | None = None
    _elements: tuple[Literal, ...] | None = None
    # The ShapeProto that it was read with, whose tiles and dynamic bounds to_proto writes back.
    _shape_proto: bytes | None = None

    def __init__(
        self,
        data: object,
        dtype: object,
        shape: Sequence[int],
        minor_to_major: Iterable[int] | None = None,
        *,
        packed: bool = False,
    ) -> None:
        flat = _core.from_bytes(_bytes_of(data), dtype, shape, packed)
        order = _checked_order(minor_to_major, flat.ndim)
        physical = [flat.shape[axis] for axis in reversed(order)]
        self._lay_out(_core.from_bytes(flat, dtype, physical), order)

    def _lay_out(self, physical: Tensor, order: tuple[int, ...]) -> None:
        self._tensor = _core.permute(physical, [order[::-1].index(a) for a in range(len(order))])
        self._order = order

    @classmethod
    def _over(cls, t: Tensor, order: tuple[int, ...]) -> Literal:
        """Lays out `t`, and keeps its memory if that is in order already."""
        literal = cls.__new__(cls)
        literal._lay_out(_core.row_major(_core.permute(t, order[::-1])), order)
        return literal

    @classmethod
    def _bare(cls, kind: str) -> Literal:
        if kind not in ("token", "opaque"):
            raise ValueError(f"unknown kind of literal: {kind!r}")
        literal = cls.__new__(cls)
        literal._kind = kind
        return literal

    @classmethod
    def _tuple(cls, elements: Iterable[Literal]) -> Literal:
        literal = cls.__new__(cls)
        literal._kind, literal._elements = "tuple", tuple(elements)
        if not all(isinstance(element, Literal) for element in literal._elements):
            raise TypeError("a tuple literal holds only literals")
        return literal

    @classmethod
    def _from_parsed(cls, parsed: _Parsed) -> Literal:
        if isinstance(parsed, list):
            return cls._tuple(map(cls._from_parsed, parsed))
        return cls._bare(parsed) if isinstance(parsed, str) else cls._over(*parsed)

    @classmethod
    def from_array(cls, x: object, minor_to_major: Iterable[int] | None = None) -> Literal:
        """A copy of a tensor-like, laid out in the order `minor_to_major`."""
        t = dense(x)
        order = _checked_order(minor_to_major, t.ndim)
        literal = cls.__new__(cls)
        literal._lay_out(_core.from_literal(_core.permute(t, order[::-1])), order)
        return literal

    @classmethod
    def from_text(cls, text: str | bytes) -> Literal:
        """Read XLA's text form, such as `f32[2]{0} {1, 2.5}`, or an HLO constant.

        Raises ValueError with the line, the column and the cause.
        """
        return cls._from_parsed(_core.parse_text(text))

    @classmethod
    def from_proto(cls, data: bytes | bytearray | memoryview) -> Literal:
        """Read a serialized xla.LiteralProto. Needs the protobuf package."""
        from .proto import check_size, read_literal

        check_size(memoryview(data).nbytes)
        return read_literal(bytes(data))

    def to_text(self) -> str:
        """XLA's one-line text form, with the fewest digits that read back to the same bits."""
        if self._elements is not None:
            return f"( {', '.join(element.to_text() for element in self._elements)} )"
        if self._tensor is None:
            return self._kind
        xla_facts(self._tensor.dtype)
        return f"{self._shape_text()} {_core.print_values(_core.row_major(self._tensor))}"

    def to_proto(self) -> bytes:
        """A serialized xla.LiteralProto. Needs the protobuf package."""
        from .proto import write_literal

        return write_literal(self)

    @property
    def dtype(self) -> _core.dtype | None:
        """An array's element type, or None."""
        return None if self._tensor is None else self._tensor.dtype

    @property
    def shape(self) -> tuple[int, ...] | None:
        """An array's shape, with the true sizes of dynamic axes, or None."""
        return None if self._tensor is None else self._tensor.shape

    @property
    def minor_to_major(self) -> tuple[int, ...] | None:
        """An array's axes from fastest to slowest, or None."""
        return self._order

    @property
    def elements(self) -> tuple[Literal, ...] | None:
        """A tuple's literals, or None."""
        return self._elements

    def _array(self) -> Tensor:
        if self._tensor is None:
            raise TypeError(f"Unsupported literal type: {self._shape_text()}")
        return self._tensor

    def _holding(self, t: Tensor) -> Literal:
        return Literal.from_array(t, self._order)

    def _physical(self) -> Tensor:
        """The elements as they lie in memory."""
        return _core.permute(self._array(), (self._order or ())[::-1])

    def _shape_text(self) -> str:
        if self._elements is not None:
            return f"({', '.join(element._shape_text() for element in self._elements)})"
        if self._tensor is None:
            return f"{self._kind}[]"
        dtype = self._tensor.dtype
        layout = f"{{{','.join(map(str, self._order))}}}" if self._order else ""
        name = dtype._xla[0] if dtype._xla else dtype.name
        return f"{name}[{','.join(map(str, self._tensor.shape))}]{layout}"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self._array().__array__(dtype, copy)

    def __repr__(self) -> str:
        return f"<Literal {self._shape_text()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _core.reduce(self)
