"""The mapping that `load` returns for a file of named tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _core
from .._core import Tensor, as_tensor
from .._tensors.indirect import boxes, dense, slices

if TYPE_CHECKING:
    from pathlib import Path

# Is called with the number of elements that are newly done.
Progress = Callable[[int], object]

PIECE_BYTES = 16 << 20


class Entry(NamedTuple):
    """A tensor that is described now and made on each use, so that a checkpoint holds no data."""

    shape: tuple[int, ...]
    # Of a quantized tensor, that of its codes.
    dtype: _core.dtype
    read: Callable[[], Tensor]
    # As stored, with any scales.
    nbytes: int
    scheme: str | None = None
    # Raises ValueError if the file behind the tensor has been overwritten.
    check: Callable[[], None] = lambda: None
    # The bytes of a float4 tensor, which `read` unpacks, for a quantized weight to use in place.
    packed: Entry | None = None
    # Makes the elements in row-major pieces, where that takes less memory than `read`.
    stream: Callable[[], Iterator[Tensor]] | None = None
    # A small tensor that is quantized in the same way, where `read` has to do the quantizing.
    like: Tensor | None = None

    @classmethod
    def of(
        cls,
        t: Tensor,
        read: Callable[[], Tensor] | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> Entry:
        """Describes `t`, and holds on to it unless `read` can make it again."""
        nbytes = getattr(t, "nbytes", t.size * t.dtype.itemsize)
        return cls(t.shape, t.dtype, read or (lambda: t), nbytes, getattr(t, "scheme", None), check)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def kind(self) -> str:
        """What a listing calls it: the name of its scheme, or else of its dtype."""
        return self.scheme or self.dtype.name

    def _pieces(self) -> Iterator[Tensor]:
        t = self.read()
        if t.device != "cpu":
            t = dense(t)
        for box in boxes(t.shape, PIECE_BYTES // t.dtype.itemsize):
            yield dense(t[slices(box)])

    def chunks(self, progress: Progress) -> Iterator[Any]:
        """Arrays of the elements' bytes, row-major and little-endian, with nothing packed."""
        for piece in (self.stream or self._pieces)():
            if piece.dtype.kind == "f":  # as integers, which spares the slow import of ml_dtypes
                piece = _core.reinterpret(piece, f"uint{8 * piece.dtype.itemsize}")
            array = piece.numpy()
            if not (array.flags.c_contiguous and array.dtype.isnative):
                array = _core.from_literal(piece).numpy()
            yield array.reshape(-1).view("u1")
            progress(piece.size)


class Origin(NamedTuple):
    """What a quantized model has besides the tensors that are listed."""

    # The stored tensors that are not listed as they are: the parts of weights, and the next.
    parts: dict[str, Entry]
    # The names of those that belong to no weight, such as the scales of activations.
    unlisted: list[str]
    # Its quantization_config, if that and the stored tensors are a model that transformers loads.
    section: dict[str, Any] | None
    # The settings and the scales that quantize activations or the attention cache.
    activations: list[str]
    # The settings or tensors without which its weights are those of another model.
    transforms: list[str]


class Checkpoint(Mapping[str, Tensor]):
    """A read-only mapping from names to tensors, as `load` returns. It is shown as a table.

    A tensor stays valid after its checkpoint is gone. An unknown name raises KeyError.
    """

    __module__ = "pyscalar"

    # What `load` knows that saving it again needs.
    _origin: Origin | None = None
    _files: tuple[Path, ...] = ()

    # A Mapping compares its values, which for tensors is elementwise. `compare` does that job.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(
        self,
        tensors: Mapping[str, object],
        metadata: dict[str, Any] | Callable[[], dict[str, Any]] | None = None,
    ) -> None:
        self._entries = {
            name: t if isinstance(t, Entry) else Entry.of(as_tensor(t))
            for name, t in tensors.items()
        }
        self._metadata = {} if metadata is None else metadata
        # A loop over model[name] makes the tensor once. The pages of all others can be released.
        self._latest: dict[str, Tensor] = {}

    @property
    def metadata(self) -> dict[str, Any]:
        """What the file holds besides tensors, such as a GGUF file's keys, as a dict."""
        if callable(self._metadata):
            self._metadata = self._metadata()
        return self._metadata

    def __getitem__(self, name: str) -> Tensor:
        t = self._latest.get(name)
        if t is None:
            self._latest = {}
            t = self._entries[name].read()
            self._latest = {name: t}
        else:
            self._entries[name].check()
        return t

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __reduce__(self) -> tuple[Any, ...]:
        return Checkpoint, (dict(self), self.metadata)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self._entries)

    def _footnote(self) -> str:
        """A line to show under the table."""
        return ""

    def __repr__(self) -> str:
        from .listing import as_text

        return as_text(self._entries, self._footnote())

    def _repr_html_(self) -> str:
        from .listing import as_html

        return as_html(self._entries, self._footnote())
