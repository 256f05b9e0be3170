"""The mapping that `load` returns for a file of named tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._core import Tensor


class Entry:
    """A tensor that is described now and made on each use, so that a checkpoint holds no data.

    `kind` is the name of its dtype or scheme, and `nbytes` its size as stored.
    """

    __slots__ = ("kind", "nbytes", "read", "shape")

    def __init__(
        self, shape: tuple[int, ...], kind: str, nbytes: int, read: Callable[[], Tensor]
    ) -> None:
        self.shape = shape
        self.kind = kind
        self.nbytes = nbytes
        self.read = read

    @classmethod
    def of(cls, t: Tensor) -> Entry:
        nbytes = getattr(t, "nbytes", t.size * t.dtype.itemsize)
        return cls(t.shape, getattr(t, "scheme", t.dtype.name), nbytes, lambda: t)


class Checkpoint(Mapping[str, Tensor]):
    """A read-only mapping from names to tensors, as `load` returns. It is shown as a table.

    A tensor stays valid after its checkpoint is gone. An unknown name raises KeyError.
    """

    __module__ = "pyscalar"

    def __init__(
        self, tensors: Mapping[str, Tensor | Entry], metadata: Mapping[str, Any] | None = None
    ) -> None:
        self._entries = {
            name: t if isinstance(t, Entry) else Entry.of(t) for name, t in tensors.items()
        }
        self._metadata = {} if metadata is None else metadata

    @property
    def metadata(self) -> Mapping[str, Any]:
        """What the file holds besides tensors, such as a GGUF file's keys."""
        return self._metadata

    def __getitem__(self, name: str) -> Tensor:
        return self._entries[name].read()

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
