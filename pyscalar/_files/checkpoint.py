"""The mapping that `load` returns for a file of named tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._core import Tensor, as_tensor


class Entry:
    """A tensor that is described now and made on each use, so that a checkpoint holds no data.

    `kind` is the name of its dtype or scheme, and `nbytes` its size as stored. `copies` says
    that reading it allocates its elements, rather than viewing them.
    """

    __slots__ = ("copies", "kind", "nbytes", "read", "shape")

    def __init__(
        self,
        shape: tuple[int, ...],
        kind: str,
        nbytes: int,
        read: Callable[[], Tensor],
        copies: bool = False,
    ) -> None:
        self.shape = shape
        self.kind = kind
        self.nbytes = nbytes
        self.read = read
        self.copies = copies

    @classmethod
    def of(cls, t: Tensor, read: Callable[[], Tensor] | None = None) -> Entry:
        """Describes `t`, and holds on to it unless `read` can make it again."""
        nbytes = getattr(t, "nbytes", t.size * t.dtype.itemsize)
        return cls(t.shape, getattr(t, "scheme", t.dtype.name), nbytes, read or (lambda: t))


class Checkpoint(Mapping[str, Tensor]):
    """A read-only mapping from names to tensors, as `load` returns. It is shown as a table.

    A tensor stays valid after its checkpoint is gone. An unknown name raises KeyError.
    """

    __module__ = "pyscalar"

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
