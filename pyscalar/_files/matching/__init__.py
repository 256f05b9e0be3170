"""Pairs a model's tensors with those of its port, whose converter renamed and rearranged them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ..._core import Tensor

if TYPE_CHECKING:
    from .arranging import Arrangement

__all__ = ["Matches", "match"]


class Matches(Mapping[str, Tensor]):
    """One model's tensors, named and arranged as another has them; `match` makes it.

    how: a mapping from each name to a few words on where its tensor came from.
    missing: the names in `expected` of the weights that `actual` lacks.
    unexpected: the names in `actual` of the weights that `expected` lacks. They fail a `compare`.
    """

    __module__ = "pyscalar"
    # A Mapping compares its values, which for tensors is elementwise. `compare` does that job.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, arrangement: Arrangement) -> None:
        self._arrangement = arrangement
        self.how: dict[str, str] = {name: arrangement.how(name) for name in arrangement.links}
        self.missing: list[str] = arrangement.missing
        self.unexpected: list[str] = arrangement.unexpected
        # `compare` reads these two.
        self._only_in_actual, self._not_needed = self.unexpected, arrangement.not_needed

    def __getitem__(self, name: str) -> Tensor:
        return self._arrangement.tensor(name)

    def __contains__(self, name: object) -> bool:
        return name in self.how

    def __iter__(self) -> Iterator[str]:
        return iter(self.how)

    def __len__(self) -> int:
        return len(self.how)

    def explain(self, *names: str) -> dict[str, str]:
        """Say why these tensors, by default all, differ from their partners, where samples tell.

        The result maps a name to words such as "holds the values of layers.3.v_proj.weight".
        """
        from .faults import find_faults

        return find_faults(self._arrangement, names or self)

    def __repr__(self) -> str:
        counts = f"{len(self.missing)} missing, {len(self.unexpected)} unexpected"
        return f"<pyscalar.Matches: {len(self)} paired, {counts}>"


def match(actual: Mapping[str, object], expected: Mapping[str, object]) -> Matches:
    """Give the tensors of `actual` the names and the arrangement that `expected` has for them.

    Both are checkpoints or flat mappings, and either may be the port: a GGUF file, an ONNX model,
    or the same weights under other names. `compare(match(port, original), original)` then checks
    a conversion. What converters do on purpose is undone, and nothing else, so that a fault still
    shows. Each tensor is read and arranged when it is taken.

    Raises TypeError for other arguments, ValueError for a GGUF architecture whose changes are not
    known, and ImportError if a GGUF file's names need the gguf package and it is absent.
    """
    from .arranging import arrange

    return Matches(arrange(actual, expected))
