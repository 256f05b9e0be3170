"""Choosing among the partitions of a file."""

from collections.abc import Sequence
from typing import TypeVar

_T = TypeVar("_T")


def pick(partitions: Sequence[_T], index: int | None) -> _T:
    count = len(partitions)
    if index is None and count > 1:
        raise ValueError(
            f"the file holds {count} partitions; choose one with index=0 to {count - 1}"
        )
    if not -count <= (index or 0) < count:
        raise ValueError(f"index {index} is out of range: the file holds {count} partition(s)")
    return partitions[index or 0]
