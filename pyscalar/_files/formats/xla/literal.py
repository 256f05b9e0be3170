"""The Literal and Snapshot classes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .... import _core
from ...._core import Tensor
from ...._tensors.indirect import TensorHolder, dense
from .tree import Tree, checked_order, copy_in_order, in_order, physical, view_in_order, xla_facts

if TYPE_CHECKING:
    from numpy.typing import NDArray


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
        self._order = checked_order(minor_to_major, flat.ndim)
        self._tensor = view_in_order(flat, self._order)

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
    def _from_tree(cls, tree: Tree) -> Literal:
        if isinstance(tree, list):
            return cls._tuple([cls._from_tree(element) for element in tree])
        if isinstance(tree, str):
            return cls._bare(tree)
        literal = cls.__new__(cls)
        values, literal._order, literal._shape_proto = tree
        literal._tensor = in_order(values, literal._order)
        return literal

    def _tree(self) -> Tree:
        if self._elements is not None:
            return [element._tree() for element in self._elements]
        if self._tensor is None:
            return self._kind
        return self._tensor, self._order or (), self._shape_proto

    def _outline(self) -> list[Literal | int]:
        """The leaves in order, with each tuple's length after its elements. A pickle of this is
        flat, so it needs no more of the C stack however deep the tuples are nested."""
        if self._elements is None:
            return [self]
        inner = [item for element in self._elements for item in element._outline()]
        return [*inner, len(self._elements)]

    @classmethod
    def _from_outline(cls, *outline: Literal | int) -> Literal:
        stack: list[Literal] = []
        for item in outline:
            if isinstance(item, Literal):
                stack.append(item)
            elif 0 <= item <= len(stack):
                stack[len(stack) - item :] = [cls._tuple(stack[len(stack) - item :])]
            else:
                raise ValueError(f"a tuple literal lacks some of its {item} elements")
        (literal,) = stack
        return literal

    @classmethod
    def from_array(cls, x: object, minor_to_major: Iterable[int] | None = None) -> Literal:
        """A copy of a tensor-like, laid out in the order `minor_to_major`.

        Raises ValueError if that is not a permutation of the axes.
        """
        t = dense(x)
        order = checked_order(minor_to_major, t.ndim)
        return cls._from_tree((copy_in_order(t, order), order, None))

    @classmethod
    def from_text(cls, text: str | bytes) -> Literal:
        """Read XLA's text form, such as `f32[2]{0} {1, 2.5}`, or a StableHLO attribute, such as
        `dense<[1.0, 2.5]> : tensor<2xf32>`, or the line that makes a constant in either language.

        Raises ValueError with the line, the column and the cause.
        """
        return cls._from_tree(_core.parse_text(text))

    @classmethod
    def from_proto(cls, data: bytes | bytearray | memoryview) -> Literal:
        """Read a serialized xla.LiteralProto. Needs the protobuf package.

        Raises ValueError with the cause.
        """
        from . import proto, wire

        wire.check_size(memoryview(data).nbytes)
        return cls._from_tree(proto.read_literal(wire.as_bytes(bytes(data))))

    def to_text(self) -> str:
        """XLA's one-line text form, with the fewest digits that read back to the same bits.

        Raises TypeError for a dtype that XLA lacks.
        """
        return _core.print_text(tuple(self._text_parts()))

    def _text_parts(self) -> list[str | Tensor]:
        if self._elements is not None:
            parts = [part for element in self._elements for part in (", ", *element._text_parts())]
            return ["( ", *parts[1:], " )"]
        if self._tensor is None:
            return [self._kind]
        xla_facts(self._tensor.dtype)
        return [f"{self._shape_text()} ", self._tensor]

    def to_proto(self) -> bytes:
        """A serialized xla.LiteralProto. Needs the protobuf package.

        Raises TypeError for a dtype that XLA lacks, and ValueError past 2 GiB.
        """
        from . import proto

        return proto.write_literal(self._tree())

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
        return physical(self._array(), self._order or ())

    def _shape_text(self) -> str:
        if self._elements is not None:
            return f"({', '.join([element._shape_text() for element in self._elements])})"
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


class Snapshot:
    """The literals of one execution: `arguments`, and `result`, which is None if not recorded."""

    __module__ = "pyscalar"

    def __init__(self, arguments: tuple[Literal, ...], result: Literal | None) -> None:
        self.arguments = arguments
        self.result = result

    def __repr__(self) -> str:
        return f"Snapshot(arguments={self.arguments}, result={self.result})"
